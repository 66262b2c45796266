"""ray_serve_config as people write it."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import serving
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray import busy
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import serve_file
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import cluster_plan
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve, usage

SHORT = "applications:\n- import_path: app:app\n"


@pytest.fixture
def read(tmp_path):
    for name in ("app.py", "hosts.yml", "src/inner.py", "src/big.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "serve[1].yaml").write_bytes(text.encode(encoding))
        return serve_file.read(str(tmp_path / "serve[1].yaml"), [str(tmp_path / "hosts.yml")])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [SHORT, "---\r\n" + SHORT.replace("\n", "\r\n"), SHORT + "http_options:\n---\n"])
def test_a_short_file_gets_loopback_and_the_code_beside_it(read, text, encoding):
    config, [(_, code)] = read(text, encoding)
    assert config == {
        "applications": [{"name": "default", "import_path": "app:app", "runtime_env": {}}],
        "http_options": {"host": "127.0.0.1", "port": 8000},
    }
    assert code.names == ["app.py", "src/big.csv", "src/inner.py"]


def test_the_files_own_choices_stay(read, tmp_path):
    (tmp_path / "more.txt").write_text("# comment\nnumpy\n")
    config, [(runtime_env, code)] = read(
        """
http_options: {host: 0.0.0.0, port: 80}
applications:
- import_path: inner:app
  args: {fast: true, since: 2026-01-01}
  runtime_env: {working_dir: src, excludes: ["*.csv"], pip: more.txt, env_vars: {A: no, B: 1.10}}
- {name: 2, import_path: "a:b", runtime_env: {working_dir: "s3://bucket/code.zip"}}
- {name: boxed, import_path: "a:b", runtime_env: {image_uri: image}}
"""
    )
    assert config["http_options"] == {"host": "0.0.0.0", "port": 80} and code.names == ["inner.py"]
    assert runtime_env == {"working_dir": "src", "pip": ["numpy"], "env_vars": {"A": "no", "B": "1.10"}}
    assert config["applications"][0]["args"] == {"fast": True, "since": "2026-01-01"}
    assert [each["name"] for each in config["applications"]] == ["default", "2", "boxed"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "list of `applications`"),
        ("import_path: app:app", "list of `applications`"),
        ("applications: {import_path: a:b}", "applications is not a list of maps"),
        ("applications: [{name: a}]", r"applications\[0\].import_path is missing"),
        (SHORT + SHORT, r"applications \(line 3\) twice"),
        (SHORT + "\tname: a", "Indent with spaces"),
        (SHORT + "http_options: {port: http}", "http_options.port is 'http'"),
        (SHORT + "  runtime_env: [a]", "runtime_env is not a map"),
        (SHORT + "  runtime_env: {env_vars: {KEY: [hunter22]}}", "env_vars.KEY is not text"),
        (SHORT + "  runtime_env: {working_dir: absent}", "working_dir is 'absent'"),
        (SHORT + "  runtime_env: {py_modules: [src]}", "py_modules is 'src'. Give a URL"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=f"^ray_serve_config is .*{message}") as error:
        read(text)
    assert "hunter22" not in str(error.value)


@pytest.mark.parametrize(("given", "found"), [(["numpy"], ["numpy", "ray[serve]"]), (["ray[tune,serve]"],) * 2])
def test_serve_is_among_the_packages_once(given, found):
    assert resolve.parse({"ray_serve_config": "absent.yaml", "ray_pip_packages": given})["pip_packages"] == found


def test_a_config_for_the_head_alone_is_refused():
    hosts = {"head": resolve.parse({"ray_serve_config": "a.yaml"}), "worker": resolve.parse({})}
    with pytest.raises(InputError, match="ray_serve_config is unset for worker"):
        cluster_plan.require_agreement(hosts)


@pytest.mark.parametrize(("target", "instead"), [("slurm", "serve run"), ("kubernetes", "RayService")])
def test_a_scheduler_names_what_to_use_instead(target, instead):
    with pytest.raises(InputError, match=f"ray_serve_config is .* does not apply .*{instead}"):
        usage.require_target(target, resolve.parse({"ray_serve_config": "a.yaml"}))


def test_serves_messages_quote_no_variable():
    config = {"applications": [{"runtime_env": {"env_vars": {"KEY": "a-long-secret"}}}]}
    said = "bad a-long-secret\nimport_path\n  Field required [type=missing, input_value={'a': ...g-secret'}]"
    assert serving.masked(said, config) == "bad ********\nimport_path\n  Field required"


@pytest.mark.parametrize(
    ("status", "replicas", "counts"),
    [("RUNNING", [], True), ("DEPLOY_FAILED", ["RUNNING"], True), ("DEPLOY_FAILED", ["STARTING"], False)],
)
def test_an_application_is_work_unless_it_has_failed_and_serves_nothing(status, replicas, counts):
    actors = [{"class_name": "ServeController"}, *({"class_name": "ServeReplica:a:f"} for _ in replicas)]
    application = {"status": status, "deployments": {"f": {"replicas": [{"state": each} for each in replicas]}}}
    answers = {"/api/jobs/": [], serving.ROUTE: {"applications": {"a": application}}}
    work = busy.find(lambda _, path: answers.get(path, {"data": {"result": {"result": actors}}}), 0)
    assert work.actors == ["Serve application a"] * counts

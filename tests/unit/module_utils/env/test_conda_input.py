import json
import os

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import activation, conda_lock, lock
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import cluster_plan
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import conda_file, resolve

FILE = """name: demo
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10  # a comment
  - conda-forge::numpy >=2,<3
  - pytorch=2.5.*=cuda*
  - pip:
      - ray[tune]==2.61.0
variables: {DEBUG: no, VERSION: 1.10}
prefix: /home/somebody/envs/demo
"""
READ = {
    "conda": ["python=3.10", "numpy >=2,<3", "pytorch=2.5.*=cuda*"],
    "pip": ["ray[tune]==2.61.0"],
    "variables": {"DEBUG": "no", "VERSION": "1.10"},
}


def settings(**variables):
    return resolve.place(resolve.parse(variables), is_head=True, embedded=False)


@pytest.mark.parametrize(
    "saved", [FILE.encode(), FILE.replace("\n", "\r\n").encode("utf-8-sig"), FILE.encode("utf-16")]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "e.yml").write_bytes(saved)
    assert conda_file.read(tmp_path / "e.yml") == READ


@pytest.mark.parametrize("channel", ["defaults", "anaconda", "https://repo.anaconda.com/pkgs/main"])
def test_anacondas_channel_beside_conda_forge_is_passed_over_with_a_warning(tmp_path, channel):
    (tmp_path / "e.yml").write_text(FILE.replace("[conda-forge, nodefaults]", f"[{channel}, conda-forge]"))
    given = settings(ray_conda_file=str(tmp_path / "e.yml"))
    assert lock.inputs_of(given) == lock.inputs_of({**given, "conda_file": READ})
    (warning,) = conda_file.warnings(given["conda_file"])
    assert f"{channel}, which is not used" in warning and not list(conda_file.warnings(READ))


def test_requirements_files_are_read_from_beside_the_file_that_names_them(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "e.yml").write_text("dependencies:\n- pip:\n  - -r more/a.txt\n")
    (tmp_path / "more/a.txt").write_text("# first\ncowsay==6.0 \\\n  --hash=sha256:00\n\n-r b.txt\n")
    (tmp_path / "more/b.txt").write_text("humanize  # second\n-r a.txt\n")
    assert conda_file.read(tmp_path / "e.yml")["pip"] == ["cowsay==6.0", "humanize"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("channels: [defaults]\ndependencies: [numpy]", "channels is 'defaults'.*conda-forge only"),
        ("channels: [conda-forge, bioconda]\ndependencies: [numpy]", "channels is 'bioconda'"),
        ("channels: ['https://me:pw@host/c']\ndependencies: [numpy]", r"https://\*+host/c.*conda-forge only"),
        ("dependencies: ['pytorch::pytorch']", "'pytorch::pytorch'.*conda-forge only"),
        ("dependencies: ['numpy[channel=bioconda]']", "conda-forge only"),
        ("dependencies: [numpy pandas]", "one package in each entry"),
        ("dependencies: [--offline]", "one package in each entry"),
        ("dependencies: [{numpy: 2}]", "numpy=2.1"),
        ("dependencies: [a]\ndependencies: [b]", r"dependencies \(line 2\) is given twice"),
        ("dependencies:\n\t- a", "Line 2 is not valid YAML"),
        ("dependancies: [a]", "Use dependencies"),
        ("dependencies: [{pip: [-e .]}]", "ray_git_repos"),
        ("dependencies: [{pip: ['--extra-index-url https://a']}]", "ray_pip_index_url"),
        ("dependencies: [{pip: [-r absent.txt]}]", "Cannot read .*absent.txt"),
        ("name: empty", "no dependencies"),
    ],
)
def test_a_bad_file_stops_the_plan_but_not_the_settings_that_down_needs(tmp_path, text, words):
    (tmp_path / "e.yml").write_text(text)
    own = settings(ray_conda_file=str(tmp_path / "e.yml"))
    with pytest.raises(InputError, match=f"ray_conda_file is '.*e.yml'.*{words}"):
        cluster_plan.require_agreement({"head": own})


def test_two_places_for_ray_are_refused():
    with pytest.raises(InputError, match="ray_conda_env and ray_conda_packages are both set"):
        settings(ray_conda_env="a", ray_conda_packages=["numpy"])


def test_a_lock_follows_the_files_content_and_keeps_its_name_without_conda(tmp_path):
    assert lock.inputs_of(settings()) == versions.lock_inputs(settings())
    names = []
    for name, text in (("a", FILE), ("b", FILE.replace("demo", "other")), ("c", FILE.replace("<3", "<4"))):
        (tmp_path / name).write_text(text)
        names.append(lock.file_name(settings(ray_conda_file=str(tmp_path / name))))
    assert names[0] == names[1] != names[2]


def test_an_existing_environment_whose_python_is_too_old_is_refused_by_host():
    probe = {"given_env": {"python": "3.8.5", "ray": None}}
    with pytest.raises(InputError, match=r"ray_conda_env on head has Python 3\.8\.5"):
        cluster_plan.environment("head", {"head": settings(ray_conda_env="py38_pytorch")}, {"head": probe}, None)


def test_a_solved_python_that_is_too_old_is_refused():
    class Solver:
        def records(self, *_, **__):
            return [{"name": "python", "version": "3.8.20"}]

    begun = {"inputs": lock.inputs_of(settings(ray_conda_packages=["python=3.8"])), "platforms": {}, "ray": "2.61.0"}
    with pytest.raises(HostError, match=r"has Python 3\.8\.20, and Ray 2\.61\.0 needs 3\.10"):
        conda_lock.solve(Solver(), begun, "Linux-x86_64", "2.36", [])


def test_an_environment_is_found_by_name_in_a_system_root_and_its_scripts_are_run(tmp_path, monkeypatch):
    prefix = tmp_path / "anaconda/envs/ml"
    for folder in ("bin", "conda-meta", "etc/conda/activate.d"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "conda-meta/state").write_text(json.dumps({"env_vars": {"TEAM": "vision"}}))
    (prefix / "etc/conda/activate.d/a.sh").write_text('echo hello; export LINES_OF="$TEAM\nand more"; local_one=1')
    monkeypatch.setattr(activation, "SYSTEM_ROOTS", (str(tmp_path / "*conda*"),))
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home")})
    assert activation.find("ml", None) == prefix
    assert activation.variables(settings(), f"{prefix}/bin/python") == {}
    assert activation.variables(settings(ray_conda_env="ml"), f"{prefix}/bin/python") == {
        **dict.fromkeys(("CONDA_PREFIX", "CONDA_DEFAULT_ENV"), str(prefix)),
        "TEAM": "vision",
        "LINES_OF": "vision\nand more",
    }
    with pytest.raises(HostError, match="'vision', and this host has ml"):
        activation.find("vision", None)

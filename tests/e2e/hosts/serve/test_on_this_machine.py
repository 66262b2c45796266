"""Ray Serve on a cluster of this machine: tests/lab/run --hosts 0 -- pytest THIS_FILE

One cluster serves every test, in order.
"""

import json
import os
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from serve_project import SECRET, Project
from ssh_cluster import STATE, Run, run, until

# Ray drops code that nothing uses after this time. It is ten minutes by default.
EXPIRY = 20


class Local:
    def __init__(self, project):
        self.vars = {
            "ray_serve_config": str(project.path),
            "ray_num_cpus": 2,
            "ray_env_vars": {"RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S": str(EXPIRY)},
        }

    def play(self, playbook, *arguments, ok=True, **variables) -> Run:
        given = json.dumps({**self.vars, **variables})
        done = run(["ansible-playbook", f"playbooks/{playbook}.yml", "-e", given, *arguments], ok)
        assert SECRET not in done.output
        return done

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {(STATE / 'token').read_text().strip()}"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:8265{path}", data, headers, method=method)
        return json.loads(urllib.request.urlopen(request, timeout=120).read() or "{}")

    def applications(self):
        return self.call("GET", "/api/serve/applications/")["applications"]

    def replicas(self):
        return {each["replica_id"] for each in self.applications()["hello"]["deployments"]["Hello"]["replicas"]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def cluster(project):
    made = Local(project)
    yield made
    made.play("down", ray_force=True)
    assert not (STATE / "node").exists()


def answer(port=8000, route="hello"):
    try:
        return json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/{route}", timeout=60))
    except OSError:
        return {}


def launcher():
    return json.loads((STATE / "node/config/launcher.json").read_text())


def test_up_installs_serve_and_deploys_on_loopback(cluster):
    said = cluster.play("up", "--diff").text
    assert "Serve application hello: RUNNING, 1 replica, at http://127.0.0.1:8000/hello" in said
    assert (answer()["word"], answer()["secret"]) == ("first", SECRET)
    assert subprocess.check_output(["ss", "-Hltn", "sport = 8000"], text=True).split()[3::5] == ["127.0.0.1:8000"]
    assert cluster.play("up").changed == set()
    assert "Serve: http://127.0.0.1:8000" in cluster.play("connect").text


def test_a_change_is_made_in_place(cluster, project):
    started, replicas = launcher()["started"], cluster.replicas()
    project.configure(deployment={"num_replicas": 2})
    assert cluster.play("up", "--check").changed == {"localhost"} and cluster.replicas() == replicas
    assert "RUNNING, 2 replicas" in cluster.play("up").text and cluster.replicas() > replicas
    project.configure()
    project.say("second")
    cluster.play("up")
    assert answer()["word"] == "second" and launcher()["started"] == started


def test_a_failure_has_serves_own_cause_and_the_old_code_goes_on(cluster, project):
    (project.folder / "words.py").write_text("import os\nraise RuntimeError('no ' + os.environ['API_KEY'])")
    assert "hello is DEPLOY_FAILED. RuntimeError: no ********" in cluster.play("up", ok=False).text
    assert answer()["word"] == "second"
    project.say("second")
    project.configure(deployment={"num_replicas": "many"})
    assert "num_replicas" in cluster.play("up", ok=False).text


def test_up_tries_again_what_has_failed_though_nothing_has_changed(cluster, project, tmp_path):
    project.configure({"NEEDED": str(tmp_path / "model")})
    assert "FileNotFoundError" in cluster.play("up", ok=False).text
    assert "Serve application hello: DEPLOY_FAILED" in cluster.play("status").text
    (tmp_path / "model").touch()
    assert "RUNNING, 1 replica" in cluster.play("up").text


def test_with_no_replica_it_is_still_work_and_keeps_its_code(cluster, project):
    project.say("third")
    scaling = {"min_replicas": 0, "initial_replicas": 0, "max_replicas": 1}
    project.configure(deployment={"autoscaling_config": scaling}, http_options={"port": 8001})
    assert "RUNNING, 0 replicas" in cluster.play("up").text
    assert "would end these jobs: Serve application hello." in cluster.play("down", ok=False).text
    time.sleep(EXPIRY)
    assert answer(8001)["word"] == "third" and not answer(8000)


def test_a_ray_that_restarts_gets_it_again(cluster):
    started = launcher()["started"]
    mark = f"RAYFLEET_NODE={STATE}/node/config".encode()
    pids = subprocess.check_output(["pgrep", "-x", "gcs_server"], text=True).split()
    (gcs,) = (pid for pid in pids if mark in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    os.kill(int(gcs), signal.SIGKILL)
    until(lambda: launcher()["started"] != started)
    assert until(lambda: answer(8001), 180)["word"] == "third"


def test_other_applications_outlast_an_update_and_the_unsetting(cluster, project):
    ours = cluster.applications()["hello"]["deployed_app_config"]
    theirs = {"name": "theirs", "route_prefix": "/theirs", "import_path": "hello:app"}
    theirs["runtime_env"] = {"working_dir": ours["runtime_env"]["working_dir"]}
    cluster.call("PUT", "/api/serve/applications/", {"applications": [ours, theirs]})
    until(lambda: answer(8001, "theirs"))
    project.configure()
    assert "a restart would end theirs" in cluster.play("up", ok=False).text
    project.configure(http_options={"port": 8001})
    cluster.play("up")
    started = launcher()["started"]
    cluster.play("up", ray_serve_config=None, ray_pip_packages=["ray[serve]"])
    assert list(cluster.applications()) == ["theirs"] and answer(8001, "theirs") and launcher()["started"] == started
    cluster.call("DELETE", "/api/serve/applications/")


def test_unsetting_needs_no_force_though_it_takes_the_packages_away(cluster):
    cluster.play("up")
    cluster.play("up", ray_serve_config=None)
    assert not answer(8001) and not list((STATE / "node").glob("**/serve.json"))

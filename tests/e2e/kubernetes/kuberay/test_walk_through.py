"""One cluster on Spot nodes, from `up` to `down`, through the playbooks and with a real Ray behind the port-forward."""

import base64
import json
import re
import socket
import subprocess
import tarfile
import urllib.error
import urllib.request

import pytest
from cloud_driver import Ansible
from kube_driver import SPOT, eventually
from lab.kubernetes.server import writes

SECRET = "a-value-that-nobody-may-see"
FILE = {
    "plugin": "rayfleet.cluster.kubernetes",
    "name": "walk",
    "platform": "aks",
    "team": {"name": "vision", "quota": {"cpu": "32000m"}, "priority": 100},
    "pools": {"spot": {"min": 0, "initial": 1, "max": 8, "vars": {"ray_resources": {"a licence": 2}}}},
    "vars": {"ray_pip_packages": ["cowsay"], "ray_env_vars": {"MY_KEY": SECRET}, "ray_join_timeout": 300},
}
JOB = """
import os, ray
ray.init()

@ray.remote(resources={"a licence": 1})
def work():
    import cowsay
    return len(os.environ["MY_KEY"]), os.environ["RAYFLEET_SETUP"].count("$(mktemp)")

print("the worker says", ray.get(work.remote()))
"""


class Walk(Ansible):
    heard = ""

    def __call__(self, playbook, *arguments, ok=True, **variables):
        path = "site.yml" if playbook == "up" else f"playbooks/{playbook}.yml"
        inventory = self.write("walk.rayfleet.yml", FILE)
        done = self.run(
            "ansible-playbook", path, "-i", inventory, "-vvv", "--diff", "-e", json.dumps(variables), *arguments, ok=ok
        )
        self.heard += done.stdout + done.stderr
        return done.stdout + done.stderr

    @property
    def state(self):
        return self.home / ".rayfleet/walk"


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return Walk(tmp_path_factory.mktemp("walk"))


def changed(output):
    return "changed=1" in output.rpartition("PLAY RECAP")[2]


@pytest.mark.full
def test_check_mode_shows_the_manifests_and_makes_nothing(walk, client):
    output = walk("up", "--check")
    assert "+kind: RayCluster" in output and "install KubeRay's operator" in output
    assert not client.get("namespaces", "vision") and not client.list("deployments") and not walk.state.exists()


def test_the_scheduler_puts_workers_on_spot_and_the_head_and_the_operator_elsewhere(walk, client):
    assert "RayCluster vision/walk (context lab) is ready, with 1 worker." in walk("up")
    places = {pod["metadata"]["generateName"].split("-")[1]: pod["spec"] for pod in client.list("pods")}
    on_spot = {name: SPOT in client.get("nodes", pod["nodeName"])["metadata"]["labels"] for name, pod in places.items()}
    assert on_spot == {"operator": False, "head": False, "spot": True}
    assert SPOT not in json.dumps([places["operator"], places["head"]])
    assert places["head"]["priority"] == 100


def test_a_rerun_makes_no_writing_call(walk):
    before = writes()
    assert not changed(walk("up"))
    assert writes() == before


def test_submit_runs_a_job_with_the_packages_and_variables_on_a_worker(walk, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    output = walk("submit", ray_entrypoint="python job.py", ray_working_dir=str(tmp_path))
    assert f"the worker says ({len(SECRET)}, 1)" in output


def test_status_has_rays_nodes_under_their_pods_names(walk, client):
    walk("status")
    nodes = json.loads((walk.state / "status.json").read_text())["nodes"]
    assert [(node["role"], node["pool"], node["state"]) for node in nodes] == [
        ("head", "head", "alive"),
        ("worker", "spot", "alive"),
    ]
    assert {node["name"] for node in nodes} == {pod["metadata"]["name"] for pod in client.list("pods", "vision")}
    assert nodes[1]["resources"]["a licence"] == 2


def test_the_role_runs_the_commands_with_no_inventory(walk, tmp_path):
    role = "rayfleet.cluster.ray_kubernetes"
    tasks = [
        {"ansible.builtin.import_role": {"name": role, "tasks_from": name}}
        for name in ("status", "doctor", "submit", "connect", "logs")
    ]
    given = {"ray_job_action": "list", "ray_disconnect": True, "ray_logs_dest": str(tmp_path / "logs.tgz")}
    play = {"hosts": "localhost", "gather_facts": False, "vars": {"rayfleet_kubernetes": FILE, **given}, "tasks": tasks}
    said = walk.run("ansible-playbook", walk.write("own.yml", [play])).stdout
    for words in ("alive", "0 problems", "python job.py", "No tunnel was open.", "2 of 2 pods, and the events"):
        assert words in " ".join(said.split())


def test_connect_brings_the_dashboard_to_loopback_alone_and_it_wants_the_token(walk):
    with socket.create_server(("127.0.0.1", 8265)):
        assert "Dashboard: http://127.0.0.1:8266" in walk("connect")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen("http://127.0.0.1:8266/api/jobs/")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", 8266))
    script = (
        f'. {walk.state}/env; curl -sf -H "Authorization: Bearer $(cat $RAY_AUTH_TOKEN_PATH)" '
        "$RAY_API_SERVER_ADDRESS/api/jobs/"
    )
    assert "python job.py" in subprocess.check_output(script, shell=True, text=True)


@pytest.mark.full
def test_connect_is_idempotent_and_can_be_undone(walk):
    assert not changed(walk("connect"))
    assert "The tunnel is closed." in walk("connect", ray_disconnect=True)
    assert "Dashboard: http://127.0.0.1:8265" in walk("connect")


@pytest.mark.full
def test_a_running_job_holds_up_a_change_that_restarts_the_head_until_it_is_stopped(walk):
    walk("submit", ray_entrypoint="sleep 600", ray_job_id="long", ray_detach=True)
    before = writes()
    output = walk("up", ray_num_cpus=3, ok=False)
    assert "This change restarts the head" in output and "these jobs: long." in output
    assert [call for call in writes()[len(before) :] if not re.search("review|portforward|dryRun=All", call)] == []
    assert "is stopped" in walk("submit", ray_job_action="stop", ray_job_id="long")
    assert "FAILED" in walk("submit", ray_entrypoint="exit 3", ok=False)


@pytest.mark.full
def test_doctor_is_content_and_sync_says_what_to_do_instead(walk):
    assert "0 problems, 0 warnings." in walk("doctor")
    assert "ray_working_dir" in walk("sync", ray_push="README.md", ok=False)


def test_logs_bundles_pods_events_and_rays_files_and_nothing_shows_a_secret(walk, client, tmp_path):
    walk("logs", ray_logs_dest=str(tmp_path / "logs.tgz"))
    with tarfile.open(tmp_path / "logs.tgz") as bundle:
        files = {each.name: bundle.extractfile(each).read().decode(errors="replace") for each in bundle}
    assert {"events.txt", "raycluster.yaml", "ray-worker.log", "gcs_server.out"} <= {
        name.split("/")[-1] for name in files
    }
    token = base64.b64decode(client.get("secrets", "walk", "vision")["data"]["auth_token"]).decode()
    assert (walk.state / "token").read_text() == token
    assert (walk.state / "token").stat().st_mode & 0o077 == 0
    for secret in (token, SECRET, base64.b64encode(SECRET.encode()).decode()):
        assert secret not in walk.heard + "".join(files.values())


@pytest.mark.full
def test_a_log_of_the_head_can_be_followed(walk):
    command = ["ansible-playbook", "playbooks/logs.yml", "-i", walk.folder / "walk.rayfleet.yml"]
    with subprocess.Popen([*command, "-e", "ray_logs_follow=autoscaler"], stdout=subprocess.PIPE, text=True) as run:
        found = any("monitor.py" in line or "autoscaler.py" in line for line in run.stdout)
        run.kill()
    assert found
    assert "no log 'none.log'" in walk("logs", ray_logs_follow="none.log", ok=False)


@pytest.mark.full
def test_the_tunnel_follows_a_replaced_head_and_carries_other_ports(walk, client):
    def heads():
        pods = client.list("pods", "vision", labelSelector="ray.io/node-type=head")
        return {pod["metadata"]["name"]: pod["status"].get("podIP") for pod in pods}

    assert "The head's port 9000: 127.0.0.1:9000" in walk("connect", ray_forward_ports=[9000])
    [old] = heads()
    client.delete("pods", old, "vision")
    [address] = eventually(lambda: old not in (now := heads()) and list(filter(None, now.values())))
    with socket.create_server((address, 9000)) as server, socket.create_connection(("127.0.0.1", 9000)) as caller:
        server.settimeout(60)
        caller.sendall(b"hello")
        assert server.accept()[0].recv(5) == b"hello"


def test_down_removes_the_cluster_the_team_the_operator_and_the_tunnel(walk, client):
    port = json.loads((walk.state / "tunnel.json").read_text())["ports"]["dashboard"]
    secrets = "the Secret vision/walk-env, the Secret vision/walk.program"
    assert f"Removed the RayCluster vision/walk, {secrets}, KubeRay's operator" in " ".join(walk("down").split())
    assert not client.list("rayclusters") and not client.list("pods", "vision") and not client.list("deployments")
    assert not client.get("priorityclasses", "ray-vision") and not walk.state.exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    active = client.list("namespaces", fieldSelector="status.phase=Active")
    assert not {"vision", "kuberay-system"} & {each["metadata"]["name"] for each in active}
    # These were there before.
    assert len(client.list("customresourcedefinitions")) == 3

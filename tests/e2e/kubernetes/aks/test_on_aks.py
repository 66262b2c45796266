"""Whole playbooks on the Azure stand-in and a real API server: tests/lab/run --cloud azure --kubernetes."""

import os
import re

import pytest
from cloud_driver import ROOT, Ansible
from imported import FILES
from kube_driver import IDLE
from lab.clouds import control
from lab.kubernetes import server
from lab.kubernetes.client import Client

AKS = "/resourceGroups/my-group/providers/Microsoft.ContainerService/managedClusters/my-aks"
SPOT, POOL = "kubernetes.azure.com/scalesetpriority", "kubernetes.azure.com/agentpool"
T4, V100 = "Standard_NC4as_T4_v3", "Standard_NC6s_v3"


class World(Ansible):
    def __init__(self, folder):
        super().__init__(folder)
        self.azure = control.connect()
        self.api = Client(os.path.join(os.path.dirname(os.environ["KUBECONFIG"]), "system"))

    def do(self, playbook, inventory, *arguments, ok=True):
        """What it said, on one line, and the writing calls that it made."""
        self.azure.clear_requests()
        earlier = len(server.writes())
        playbook = "site.yml" if playbook == "up" else f"playbooks/{playbook}.yml"
        done = self.run("ansible-playbook", playbook, "-i", inventory, *arguments, ok=ok)
        writes = [f"{each['method']} {each['path']}" for each in self.azure.writes()] + server.writes()[earlier:]
        lasting = [each for each in writes if not re.search("dryRun=All|selfsubjectaccessreviews", each)]
        return " ".join((done.stdout + done.stderr).split()), lasting

    def file(self, user, **keys):
        aks = {"resource_group": "my-group", "cluster": "my-aks"}
        state = {"ray_state_dir": str(self.folder / user)}
        content = {"plugin": "rayfleet.cluster.kubernetes", "team": {"name": user}, "aks": aks, "vars": state, **keys}
        content["annotations"] = IDLE
        return self.write(f"{user}.rayfleet.yml", content)

    def pools(self, owner=None):
        """By name, or by the Ray pool for one owner."""
        pools = self.azure.call("GET", AKS)["properties"]["agentPoolProfiles"]
        if not owner:
            return {pool["name"]: pool for pool in pools}
        return {p["tags"]["rayfleet-pool"]: p for p in pools if p.get("tags", {}).get("rayfleet-owner") == owner}


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def assert_runs_on(pod, pool):
    """A toleration only allows a node. It takes the selector too."""
    tolerated = {f"{each['key']}={each.get('value')}:{each['effect']}" for each in pod["tolerations"]}
    assert set(pool["nodeTaints"]) <= tolerated
    assert pod["nodeSelector"] == {POOL: pool["name"], **pool.get("nodeLabels", {})}


def test_one_up_gives_ray_on_spot_nodes_and_one_down_takes_it_all_away(world, monkeypatch):
    inventory, source = ROOT / "inventories/aks", os.environ["KUBECONFIG"]
    monkeypatch.delenv("KUBECONFIG")
    before, state = world.azure.resources(), world.home / ".rayfleet/ray"

    said, _ = world.do("up", inventory, "--diff")
    assert "1 x Standard_D2s_v5 Spot, scaling from 0 to 2" in said and "ready, with 1 worker" in said
    [pool] = world.pools("default/ray").values()
    wanted = {"scaleSetPriority": "Spot", "scaleSetEvictionPolicy": "Delete", "enableAutoScaling": True, "count": 1}
    assert wanted.items() <= pool.items() and pool["nodeLabels"] == {SPOT: "spot"}
    [worker] = world.api.list("pods", "default", labelSelector="ray.io/node-type=worker")
    assert_runs_on(worker["spec"], pool)
    [head] = world.api.list("pods", "default", labelSelector="ray.io/node-type=head")
    [operator] = world.api.list("pods", "kuberay-system")
    assert SPOT not in str(head["spec"]) + str(operator["spec"])
    token = re.search(r'"token": "(\w+)"', (state / "kubeconfig").read_text())[1]
    assert token in (ROOT / source).read_text() and token not in said
    assert ((state / "kubeconfig").stat().st_mode & 0o777, state.stat().st_mode & 0o777) == (0o600, 0o700)

    said, writes = world.do("up", inventory)
    assert "changed=0" in said and writes == []
    assert [each["method"] for each in world.azure.requests()] == ["GET"]

    world.do("submit", inventory, "-e", 'ray_entrypoint="sleep 600" ray_job_id=long ray_detach=true')
    said, writes = world.do("down", inventory, ok=False)
    assert f"these jobs: long. Still billed: the nodes of the node pool {pool['name']}." in said.replace("\\n", " ")
    assert writes == []
    world.do("down", inventory, "-e", "ray_force=true")
    assert world.azure.resources() == before and not state.exists()
    assert world.api.list("rayclusters") == world.api.list("deployments") == []


@pytest.mark.full
def test_check_mode_shows_the_plan_and_a_mistake_stops_before_any_node_is_paid_for(world):
    file = world.file("carol", pools={"gpu": {"size": T4, "count": 3}})
    said, writes = world.do("up", file, "--check", "--diff")
    assert (
        "pools.gpu would get the node pool gpu" in said
        and f"3 x {T4} Spot" in said
        and "DaemonSet kube-system/rayfleet-nvidia-gpu" in said
    )
    assert writes == [] and not (world.folder / "carol").exists()
    said, _ = world.do("up", world.file("carol", pools={"gpu": {"pod": {"hostNetwrok": True}}}), ok=False)
    assert "hostNetwrok" in said and world.azure.writes() == []


@pytest.mark.full
def test_two_users_of_one_name_stay_apart_and_a_pool_in_use_outlives_its_owner(world):
    before = world.azure.resources()
    world.azure.set_stock(T4, 0)
    pools = {"gpu": {"size": [T4, V100], "count": 1}, "old": {"spot": False, "count": 1}}
    said, _ = world.do("up", world.file("alice", head={"size": "Standard_D4s_v3"}, pools=pools))
    world.azure.set_stock(T4, None)
    hers = world.pools("alice/ray")
    assert f"skips {T4}" in said and hers["gpu"]["vmSize"] == V100 and hers["head"]["scaleSetPriority"] == "Regular"
    for pod in world.api.list("pods", "alice"):
        assert_runs_on(pod["spec"], hers[pod["metadata"]["labels"]["ray.io/group"].removesuffix("group")])
    [worker] = world.api.list("pods", "alice", labelSelector="ray.io/group=gpu")
    assert {"cpu": "6", "nvidia.com/gpu": "1"}.items() <= worker["spec"]["containers"][0]["resources"]["limits"].items()
    [plugin] = world.api.list("daemonsets", "kube-system")
    assert_runs_on(plugin["spec"]["template"]["spec"], {**hers["gpu"], "nodeLabels": {}})

    borrowed = {"node_pool": hers["gpu"]["name"], "min": 0, "max": 1}
    bob = world.file("bob", pools={"gpu": {"count": 1}, "borrowed": borrowed})
    world.do("up", bob)
    assert world.pools("alice/ray") == hers and list(world.pools("bob/ray")) == ["gpu"]
    his = world.pools("bob/ray")

    alice = world.file("alice", head={"size": "Standard_D4s_v3"}, pools={"gpu": {"size": T4, "count": 1}})
    said, writes = world.do("up", alice, ok=False)
    assert "ray_allow_replace=true" in said and writes == []
    said, writes = world.do("up", alice, "-e", "ray_allow_replace=true", ok=False)
    assert "used by RayCluster bob/ray" in said and writes == []

    alice = world.file("alice", head={"size": "Standard_D4s_v3"}, pools={"gpu": pools["gpu"]})
    said, _ = world.do("up", alice)
    assert sorted(world.pools("alice/ray")) == ["gpu", "head"], said

    said, _ = world.do("down", alice)
    assert "stays, since it is used by RayCluster bob/ray" in said
    assert list(world.pools("alice/ray")) == ["gpu"] and world.pools("bob/ray") == his
    assert len(world.api.list("daemonsets", "kube-system")) == 1

    world.do("down", bob)
    assert list(world.pools("alice/ray")) == ["gpu"] and world.pools("bob/ray") == {}
    guest = {"nodeSelector": {POOL: hers["gpu"]["name"]}, "containers": [{"name": "a", "image": "a"}]}
    node = world.api.list("nodes", labelSelector=f"{POOL}={hers['gpu']['name']}")[0]["metadata"]["name"]
    world.api.create("pods", {"metadata": {"name": "guest"}, "spec": {**guest, "nodeName": node}}, "default")
    assert "used by Pod default/guest" in world.do("down", alice)[0]
    world.api.delete("pods", "guest", "default")
    world.do("down", alice)
    assert world.azure.resources() == before and world.api.list("daemonsets", "kube-system") == []


def test_a_polyaxon_spec_is_a_ray_job_that_the_api_server_takes(world):
    text = (FILES / "polyaxon.yaml").read_text().replace("termination:\n", "termination:\n  ttl: 30\n")
    path = world.write("polyaxon.yaml", text)
    world.do("up", path, "-e", "ray_detach=true")
    spec = world.api.get("rayjobs", "speech-tuning", "default")["spec"]
    groups = {each["groupName"]: each for each in spec["rayClusterSpec"]["workerGroupSpecs"]}
    assert [groups["trainers"][key] for key in ("minReplicas", "replicas", "maxReplicas")] == [0, 0, 6]
    assert spec["entrypoint"].endswith(" job 'python tune.py --epochs 30'")
    assert spec["rayClusterSpec"]["autoscalerOptions"]["idleTimeoutSeconds"] == 420
    world.do("down", path, "-e", "ray_force=true")
    assert world.api.list("rayjobs") == []

"""The modules aks_node_pool and aks_kubeconfig, with the real SDK against the stand-in."""

import importlib
import json
import os
import runpy
import threading

import pytest
import yaml
from ansible.module_utils.testing import patch_module_args
from ansible_collections.rayfleet.cluster.plugins.doc_fragments.aks import ModuleDocFragment
from ansible_collections.rayfleet.cluster.plugins.module_utils._aks import kubeconfig

MODULES = "ansible_collections.rayfleet.cluster.plugins.modules"
SPOT = "kubernetes.azure.com/scalesetpriority"
T4, V100 = "Standard_NC4as_T4_v3", "Standard_NC6s_v3"
ENTRA = {
    "users": [
        {
            "name": "u",
            "user": {
                "exec": {
                    "command": "kubelogin",
                    "args": [
                        *("get-token", "--environment", "AzurePublicCloud", "--server-id", "s"),
                        *("--client-id", "c", "--tenant-id", "t", "--login", "devicecode"),
                    ],
                }
            },
        }
    ]
}

pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")


@pytest.fixture
def aks(azure):
    return azure.add_aks()


@pytest.fixture
def call(aks, capsys):
    def call(module="node_pool", **args):
        pool = {"name": "ray", "max": 3} if module == "node_pool" else {}
        args = {"resource_group": "my-group", "cluster": "my-aks", **pool, **args}
        with patch_module_args(args), pytest.raises(SystemExit):
            runpy.run_module(f"{MODULES}.aks_{module}", run_name="__main__")
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def converge(azure, call):
    """Check mode predicts the change and writes nothing; then it is made; then there is none."""

    def converge(module="node_pool", **args):
        azure.clear_requests()
        predicted = call(module, _ansible_check_mode=True, **args)
        assert predicted.get("changed") and azure.writes() == [], predicted
        made = call(module, **args)
        assert made.get("changed") and made["diff"] == predicted["diff"], made
        azure.clear_requests()
        assert call(module, **args)["changed"] is False
        assert [request["method"] for request in azure.requests()] in (["GET"], [])
        return made

    return converge


@pytest.fixture
def pool(azure, aks):
    return lambda name="ray": azure.call("GET", f"{aks}/agentPools/{name}")["properties"]


def names(azure):
    return [each["name"] for each in azure.resources() if each["type"].endswith("agentPools")]


def test_a_spot_pool_is_made_changed_and_removed_and_what_aks_adds_is_no_change(azure, converge, pool):
    settings = {"initial": 2, "labels": {"a": "b"}, "taints": ["c=d:NoSchedule"], "zones": [2, 1], "max_price": 0.5}
    made = converge(**settings)
    wanted = {"scaleSetPriority": "Spot", "scaleSetEvictionPolicy": "Delete", "enableAutoScaling": True, "mode": "User"}
    assert {**wanted, "minCount": 0, "count": 2, "maxCount": 3, "spotMaxPrice": 0.5}.items() <= pool().items()
    assert pool()["nodeLabels"] == {"a": "b", SPOT: "spot"} and f"{SPOT}=spot:NoSchedule" in pool()["nodeTaints"]
    assert [each["key"] for each in made["tolerations"]] == ["c", SPOT]
    assert set(made) - {"changed", "diff", "invocation"} == set(yaml.safe_load(module("node_pool").RETURN))

    diff = converge(**{**settings, "initial": 0, "max": 9, "labels": {}})["diff"]
    assert diff["after"] == {"node pool ray maxCount": 9, "node pool ray nodeLabels": {SPOT: "spot"}}
    assert pool()["count"] == 2

    converge(state="absent")
    assert names(azure) == ["system"]


def test_a_change_that_takes_a_new_pool_needs_consent(azure, call, converge, pool):
    call()
    for change in ({"size": [T4]}, {"spot": False}, {"max_price": 1}, {"zones": [1]}, {"disk_gb": 200}):
        azure.clear_requests()
        assert "Set allow_replace" in call(**change)["msg"] and azure.writes() == []
    converge(spot=False, allow_replace=True)
    assert pool()["scaleSetPriority"] == "Regular" and "nodeTaints" not in pool()


def test_a_pool_that_is_not_ours_is_never_changed_or_deleted(azure, call):
    call(owner="alice")
    azure.clear_requests()
    for state in ("present", "absent"):
        assert "belongs to alice" in call(state=state)["msg"]
        assert "rayfleet did not make it" in call(name="system", state=state)["msg"]
    assert azure.writes() == []


def test_a_sold_out_size_gives_way_to_the_next_and_stays_given_up(azure, call, pool):
    azure.set_stock(T4, 1)
    assert call(size=[T4, V100], initial=2)["size"] == pool()["vmSize"] == V100
    azure.set_stock(T4, None)
    assert call(size=[T4, V100], initial=2)["changed"] is False


def test_a_pool_whose_creation_failed_is_not_left_behind(azure, call):
    azure.set_stock(T4, 1)
    assert "AllocationFailed" in call(size=[T4], initial=2)["msg"]
    assert names(azure) == ["system"]


def test_a_failed_update_is_tried_again(azure, call, converge, pool):
    call()
    azure.fail("PUT", "agentPools", code="InternalOperationError", late=True)
    assert "InternalOperationError" in call(max=5)["msg"]
    assert converge(max=5)["diff"]["before"] == {"node pool ray state": "Failed"}


def test_it_waits_while_somebody_else_works_on_the_cluster(azure, call, pool):
    azure.fail("PUT", "agentPools", 409, "OperationNotAllowed", "Another operation is in progress", times=2)
    assert call()["changed"] and pool()["provisioningState"] == "Succeeded"


def test_it_waits_for_a_pool_that_an_interrupted_run_began(azure, aks, call):
    call()
    properties = azure.node_pools.find(f"{aks}/agentPools/ray")["properties"]
    properties["provisioningState"] = "Creating"
    azure.clear_requests()

    def finish():
        while len(azure.requests()) < 2:
            threading.Event().wait(0.01)
        properties["provisioningState"] = "Succeeded"

    threading.Thread(target=finish, daemon=True).start()
    assert call(max=4)["changed"] and [write["status"] for write in azure.writes()] == [200]


def test_in_a_network_of_your_own_a_pool_joins_the_subnet_of_the_system_pool(azure, call):
    network = "/resourceGroups/my-group/providers/Microsoft.Network/virtualNetworks/net"
    subnets = [{"name": "nodes", "properties": {"addressPrefix": "10.0.0.0/20"}}]
    properties = {"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}, "subnets": subnets}
    subnet = azure.call("PUT", network, {"location": "westus2", "properties": properties})["id"] + "/subnets/nodes"
    own = azure.add_aks("own", vnetSubnetID=subnet)
    assert call(cluster="own")["changed"]
    assert azure.call("GET", f"{own}/agentPools/ray")["properties"]["vnetSubnetID"] == subnet


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"name": "ray-workers"}, "name is 'ray-workers'. Use up to 12"),
        ({"cluster": "my-ask"}, "There is my-aks in my-group"),
        ({"resource_group": "other"}, "The resource group other has no such AKS cluster"),
        ({"size": ["Standard_D2s_v33"]}, "Did you mean Standard_D2s_v3?"),
        ({"size": ["Standard_B2s"]}, "It cannot be a Spot VM"),
        ({"zones": [7]}, "Its zones here are: 1, 2, 3"),
        ({"initial": 3}, "3 nodes need 6 of the quota lowPriorityCores, and 4 is free"),
        ({"min": 4}, "min is 4"),
        ({"max": 0}, "max is 0"),
        ({"max_price": 0}, "max_price is 0"),
        ({"max_price": 1, "spot": False}, "not Spot"),
        ({"taints": ["gpu"]}, "taints[0] is 'gpu'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_write(azure, call, args, words):
    azure.set_quota("lowPriorityCores", 4)
    assert words in call(**args)["msg"] and azure.writes() == []


def test_a_stopped_cluster_a_missing_right_and_a_missing_library_are_named(azure, aks, call, monkeypatch):
    with monkeypatch.context() as patch:
        for name, value in azure.add_caller("guest", ["Reader"]).items():
            patch.setenv(name, value)
        assert "managedClusters/agentPools/write" in call()["msg"]
    with monkeypatch.context() as patch:
        find = importlib.util.find_spec
        patch.setattr(importlib.util, "find_spec", lambda name, *a: None if "container" in name else find(name, *a))
        assert "pip install -r requirements-aks.txt" in call()["msg"]
    azure.call("POST", f"{aks}/stop")
    assert "az aks start -g my-group -n my-aks" in call()["msg"]


def test_the_kubeconfig_is_private_and_follows_the_cluster(azure, aks, call, converge, tmp_path):
    source, dest = tmp_path / "source", tmp_path / "new/kubeconfig"
    azure.aks.kubeconfigs[aks.lower()] = source
    source.write_text("token: s3cret\n")
    assert "s3cret" not in json.dumps(converge("kubeconfig", dest=str(dest)))
    assert yaml.safe_load(dest.read_text()) == {"token": "s3cret"}
    assert (dest.stat().st_mode & 0o777, dest.parent.stat().st_mode & 0o777) == (0o600, 0o700)

    source.write_text("token: rotated\n")
    azure.call("POST", f"{aks}/rotateClusterCertificates")
    converge("kubeconfig", dest=str(dest))
    source.write_text("token: renewed\n")
    os.utime(dest, (0, 0))
    converge("kubeconfig", dest=str(dest))
    assert yaml.safe_load(dest.read_text()) == {"token": "renewed"}

    converge("kubeconfig", dest=str(dest), state="absent")
    assert not dest.exists()
    for state in ("present", "absent"):
        assert "rayfleet did not write it" in call("kubeconfig", dest=str(source), state=state)["msg"]


def test_with_entra_id_kubelogin_uses_our_credentials_and_never_prompts(azure, aks, call, tmp_path, monkeypatch):
    source, dest = tmp_path / "source", tmp_path / "kubeconfig"
    azure.aks.kubeconfigs[aks.lower()] = source
    source.write_text(yaml.safe_dump(ENTRA))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "az aks install-cli" in call("kubeconfig", dest=str(dest))["msg"]
    (tmp_path / "kubelogin").touch(0o755)
    assert call("kubeconfig", dest=str(dest))["changed"]
    arguments = " ".join(yaml.safe_load(dest.read_text())["users"][0]["user"]["exec"]["args"])
    assert arguments == "get-token --login spn --server-id s --tenant-id t --environment AzurePublicCloud"
    assert os.environ["AZURE_CLIENT_SECRET"] not in dest.read_text()


def test_with_az_kubelogin_signs_in_to_the_clusters_tenant(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "kubelogin").touch(0o755)
    arguments = yaml.safe_load(kubeconfig._signing_in(yaml.safe_dump(ENTRA), "cli"))["users"][0]["user"]["exec"]["args"]
    assert " ".join(arguments) == "get-token --login azurecli --server-id s --tenant-id t"


def module(name):
    return importlib.import_module(f"{MODULES}.aks_{name}")


@pytest.mark.parametrize("name", ["node_pool", "kubeconfig"])
def test_the_documentation_has_every_option_as_the_code_does(name):
    texts = ModuleDocFragment.DOCUMENTATION, module(name).DOCUMENTATION
    documented = {key: option for text in texts for key, option in yaml.safe_load(text)["options"].items()}
    assert {key: {k: v for k, v in option.items() if k != "description"} for key, option in documented.items()} == (
        module(name).OPTIONS
    )

"""The head's identity, and what the head can do with it."""

import json

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.arm import Arm
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError, NoRights
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from cloud_driver import JOIN_KEY, OTHER_KEY, PUBLIC_KEY, as_head, fill, use
from lab.clouds.azure.access import ROLES

GROUP = "/resourceGroups/rayfleet-demo"
HERE = {"location": "westus2"}
DEFAULTS, LIMIT = {"autoscaler": None}, {"autoscaler": None, "max_hours": 8}
WRITE_BLOB = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/write"


def assigned(azure):
    return sorted((role, scope.split("/", 3)[-1]) for _, role, scope in azure.access.assignments.values())


def kinds(azure):
    return sorted({item["type"].rpartition("/")[2] for item in azure.resources()})


def make(azure, path, body=None, group="theirs"):
    azure.call("PUT", f"/resourceGroups/{group}", HERE)
    return azure.call("PUT", f"/resourceGroups/{group}/providers/{path}", {**HERE, **(body or {})})


def identity(azure, name, roles=()):
    made = make(azure, f"Microsoft.ManagedIdentity/userAssignedIdentities/{name}")
    for number, role in enumerate(roles):
        definition = f"{azure.root}/providers/Microsoft.Authorization/roleDefinitions/{ROLES[role][0]}"
        properties = {"roleDefinitionId": definition, "principalId": made["properties"]["principalId"]}
        path = f"/providers/Microsoft.Authorization/roleAssignments/00000000-0000-0000-0000-00000000000{number}"
        azure.call("PUT", path, {"properties": properties})
    return made["id"]


def subnet(azure):
    subnets = [{"name": "s", "properties": {"addressPrefix": "10.9.0.0/24"}}]
    body = {"properties": {"addressSpace": {"addressPrefixes": ["10.9.0.0/16"]}, "subnets": subnets}}
    return make(azure, "Microsoft.Network/virtualNetworks/net", body)["id"] + "/subnets/s"


@pytest.fixture
def connect(azure):
    return lambda run: as_head(azure, run)


def test_a_head_needs_no_sdk_but_that_of_compute(azure, fleet, connect, monkeypatch):
    run = fleet.up(settings=LIMIT)
    monkeypatch.setattr(Arm, "libraries", {"compute": Arm.libraries["compute"]})
    head = connect(run)
    fill(head, "cpu", 3)
    assert len({vm.address for vm in head.vms()} - {""}) == 4
    head.remove()
    assert azure.resources() == []


def test_a_head_scales_with_one_role_and_a_rerun_changes_nothing(azure, fleet, connect):
    sizes = ["Standard_NC4as_T4_v3", "Standard_NC8as_T4_v3"]
    file = {"pools": {"cpu": {"max": 3}, "gpu": {"size": sizes, "max": 2}}, "vars": {"password": "hunter2"}}
    run = fleet.up(settings=DEFAULTS, **file)
    handover = run.results["handover"]
    assert assigned(azure) == [("Virtual Machine Contributor", GROUP[1:].lower())]
    gpu = {"scaler": "ray", "min": 0, "max": 2, "cpus": 4, "memory": 28 * 2**30, "gpus": 1, "gpu_type": "T4"}
    assert gpu.items() <= handover["pools"]["gpu"].items()
    assert "hunter2" not in json.dumps(handover) and JOIN_KEY not in json.dumps(handover)
    paths = [request["path"] for request in azure.writes()]
    assert "demo-head" in paths[next(at for at, path in enumerate(paths) if "roleAssignments" in path) - 1]

    azure.publish_image("Canonical:ubuntu-24_04-lts:server:24.04.202701010")
    azure.set_stock(sizes[0], 0)
    head = connect(run)
    fill(head, "cpu", 3)
    fill(head, "gpu", 1)
    workers = [vm for vm in head.vms() if vm.pool != "head"]
    assert head.lacking() == [] and all(vm.address for vm in workers)
    assert [vm.placement.size for vm in workers if vm.pool == "gpu"] == [sizes[1]]
    made = [request["body"] for request in azure.writes() if request["method"] == "PUT"][-1]
    profile = made["properties"]["virtualMachineProfile"]
    assert profile["storageProfile"]["imageReference"]["version"] == "24.04.202612010"
    assert PUBLIC_KEY in json.dumps(profile) and JOIN_KEY in azure.vms()[-1]["user_data"]

    azure.clear_requests()
    again = fleet.up(settings=DEFAULTS, **file)
    assert (again.changed, azure.writes(), again.results["handover"]) == (False, [], handover)
    assert not any(request["path"].endswith("/skus") for request in azure.requests())
    fleet.down(**file)
    assert azure.resources() == []


def test_rights_that_have_not_arrived_are_no_refusal(azure, fleet, connect):
    azure.configure(rights_delay=600)
    head = connect(fleet.up(settings=LIMIT))
    placement = head.cluster.pools["cpu"].placements[0]
    for call in (head.vms, lambda: head.grow("cpu", placement, 1), head.remove):
        with pytest.raises(NoRights, match="AuthorizationFailed"):
            call()
    assert "Microsoft.Compute/virtualMachineScaleSets/write" in head.lacking()
    azure.access.in_force_from.update(dict.fromkeys(azure.access.in_force_from, 0))
    assert len(head.members("cpu")) == 2


def test_a_head_uses_the_subnet_image_and_identity_of_others_and_down_withdraws_that(azure, fleet, connect):
    source = {"properties": {"hyperVGeneration": "V2", "storageProfile": {"osDisk": {"osType": "Linux"}}}}
    image = make(azure, "Microsoft.Compute/images/own", source)["id"]
    pool = {"image": image, "identity": identity(azure, "app"), "max": 2, "zones": [1, 2]}
    file, before = {"network": {"subnet": subnet(azure)}, "pools": {"cpu": pool}}, azure.resources()
    run = fleet.up(settings=LIMIT, **file)
    azure.set_stock("Standard_D2s_v5", 0, zone=1)
    fill(connect(run), "cpu", 2)
    assert len(fleet.workers(**file)) == 2
    assert not azure.may("demo-head", "Microsoft.Network/virtualNetworks/subnets/write", file["network"]["subnet"])

    connect(run).remove()
    assert [role for role, _ in assigned(azure)] == [
        "Managed Identity Operator",
        "Reader",
        "Virtual Machine Contributor",
    ]
    fleet.down(**file)
    assert azure.resources() == before


def test_a_contributor_gets_a_notice_unless_a_setting_needs_the_rights(azure, fleet, monkeypatch):
    use(monkeypatch, azure.add_caller("dev", ["Contributor"]))
    bucket = azure.add_bucket("runs")
    for name, settings in (
        ("max_hours", LIMIT),
        ("autoscaler", {"autoscaler": True}),
        ("storage_path", {"storage_path": bucket}),
    ):
        with pytest.raises(InputError, match=f"ray_{name}.* You may not assign roles.*name an identity"):
            fleet.up(settings=settings)
    assert azure.writes() == []

    run = fleet.up(settings=DEFAULTS)
    assert "runs without the autoscaler: pools.cpu" in run.text and len(fleet.workers()) == 2
    assert run.results["handover"]["scale"] is False and assigned(azure) == []
    assert not fleet.up(settings=DEFAULTS).changed


def test_a_contributor_can_name_an_identity_that_has_the_rights(azure, fleet, connect, monkeypatch):
    weak, strong = identity(azure, "weak"), identity(azure, "strong", ["Virtual Machine Contributor"])
    use(monkeypatch, azure.add_caller("dev", ["Contributor"]))
    with pytest.raises(InputError, match="identity weak lacks Virtual Machine Contributor"):
        fleet.up(settings=LIMIT, head={"identity": weak})
    run = fleet.up(settings=LIMIT, head={"identity": strong})
    assert "the pools and then itself. Until you run down, these remain, at about $0.055 an hour" in run.text
    fill(connect(run), "cpu", 3)
    connect(run).remove()
    assert fleet.vms() == [] and len(assigned(azure)) == 1


def test_a_named_identity_stays_the_heads_only_one_unless_more_is_asked_for(azure, fleet, connect):
    file = {"identity": identity(azure, "app")}
    assert "identity app lacks" in fleet.up(settings=DEFAULTS, **file).text
    assert (
        azure.call("GET", f"{GROUP}/providers/Microsoft.Compute/virtualMachines/demo-head")["identity"]["type"]
        == "UserAssigned"
    )
    run = fleet.up(settings={"autoscaler": True}, **file)
    fill(connect(run), "cpu", 3)
    worker = fleet.workers(**file)[0].name
    assert len(fleet.workers(**file)) == 3 and not azure.may(worker, "Microsoft.Compute/virtualMachines/read", GROUP)


def test_a_running_head_gains_and_loses_its_roles_in_place(azure, fleet, connect, monkeypatch):
    fleet.up()
    vms = fleet.vms()
    azure.clear_requests()
    assert "role Contributor for the head" in fleet.plan(settings=LIMIT, check=True).text and azure.writes() == []
    run = fleet.up(settings=LIMIT)
    assert fleet.vms() == vms and connect(run).lacking() == []
    fleet.up(settings=DEFAULTS)
    assert [role for role, _ in assigned(azure)] == ["Virtual Machine Contributor"]

    use(monkeypatch, azure.add_caller("colleague", ["Contributor"]))
    run = fleet.up(settings=DEFAULTS, keys=([OTHER_KEY], "theirs"))
    assert run.results["handover"]["scale"] and not run.changed
    assert fleet.down()[1] == [] and azure.resources() == []


def test_a_rebuilt_head_takes_over_the_roles(azure, fleet, connect):
    fleet.up(settings=DEFAULTS)
    run = fleet.up(settings=DEFAULTS, allow_replace=True, head={"zones": [2]})
    assert connect(run).lacking() == [] and len(assigned(azure)) == 1


def test_an_assignment_that_is_refused_late_costs_the_autoscaler_or_takes_a_limited_cluster_back(azure, fleet):
    azure.fail("PUT", "roleAssignments", status=403, code="AuthorizationFailed", times=None)
    with pytest.raises(CloudError, match=r"(?s)ray_max_hours needs rights.*has been removed"):
        fleet.up(settings=LIMIT)
    assert azure.resources() == []
    run = fleet.up(settings=DEFAULTS)
    assert "without the autoscaler" in run.text and not run.results["handover"]["scale"]


def test_a_head_removes_its_own_group_in_one_call(azure, fleet, connect):
    run = fleet.up(settings=LIMIT)
    assert "deletes the resource group rayfleet-demo. Nothing remains" in run.text
    azure.clear_requests()
    connect(run).remove()
    assert len(azure.writes()) == 1 and azure.resources() == []
    assert fleet.down() == ([], [])


def test_up_waits_for_a_removal_that_is_under_way(azure, fleet, connect):
    head, old = connect(fleet.up(settings=LIMIT)), {vm.identity for vm in fleet.vms()}
    azure.configure(operation_delay=0.5)
    head.remove()
    azure.configure(operation_delay=0)
    fleet.up(settings=LIMIT)
    assert len({vm.identity for vm in fleet.vms()} - old) == 3


@pytest.mark.parametrize("group", ["rayfleet-demo", "theirs"])
def test_a_head_spares_what_others_keep_in_its_group(azure, fleet, connect, group):
    file, path = {"resource_group": group}, "Microsoft.Network/networkSecurityGroups/kept"
    azure.call("PUT", "/resourceGroups/theirs", HERE)
    head = connect(fleet.up(settings=LIMIT, **file))
    azure.call("PUT", f"/resourceGroups/{group}/providers/{path}", HERE)
    assert "the NAT gateway and its address" in fleet.plan(settings=LIMIT, **file).text
    azure.clear_requests()
    head.remove()
    assert azure.writes()[-1]["path"].endswith("/demo-head")
    assert not {"virtualMachines", "virtualMachineScaleSets", "disks"} & set(kinds(azure))

    assert connect(fleet.up(settings=LIMIT, **file)).lacking() == [] and len(fleet.workers(**file)) == 2
    fleet.down(**file)
    assert kinds(azure) == ["networkSecurityGroups", "resourceGroups"]


def test_a_head_gets_no_role_on_a_group_that_holds_the_vms_of_others(azure, fleet):
    team, delete = {"resource_group": "team"}, "Microsoft.Compute/virtualMachines/delete"
    azure.call("PUT", "/resourceGroups/team", HERE)
    assert fleet.up(settings=DEFAULTS, **team).results["handover"]["scale"]
    assert not fleet.plan(settings=DEFAULTS, **team).plan.changed

    azure.clear_requests()
    with pytest.raises(InputError, match=r"ray_max_hours needs rights.*team also holds .*demo-head"):
        fleet.up(settings=LIMIT, name="other", **team)
    assert azure.writes() == []
    second = fleet.up(settings=DEFAULTS, name="other", **team)
    assert "without the autoscaler" in second.text and "head of the cluster demo may manage every VM" in second.text
    assert "team also holds" in fleet.up(settings=DEFAULTS, **team).text
    assert not any(azure.may(head, delete, "/resourceGroups/team") for head in ("demo-head", "other-head"))


def test_a_limit_stays_in_force_when_a_neighbour_moves_in(fleet):
    fleet.up(settings=LIMIT)
    fleet.up(name="other", resource_group="rayfleet-demo", pools={})
    run = fleet.up(settings=LIMIT)
    assert run.results["handover"]["remove"] and "every VM in rayfleet-demo, other-head too" in run.text


def test_each_pool_has_one_scaler(fleet):
    ruled = {"min": 1, "max": 3, "autoscale_rules": [{"above": 70, "change": 1}]}
    run = fleet.up(settings=DEFAULTS, pools={"ruled": ruled, "fixed": {"count": 1}, "off": {"count": 0}})
    scalers = {name: pool["scaler"] for name, pool in run.results["handover"]["pools"].items()}
    assert scalers == {"ruled": "azure", "fixed": "ray", "off": "none"}


def test_a_rerun_keeps_a_replacement_until_the_file_changes(fleet, connect):
    fill(connect(fleet.up(settings=DEFAULTS, pools={"cpu": {"count": 2}})), "cpu", 3)
    assert not fleet.up(settings=DEFAULTS, pools={"cpu": {"count": 2}}).changed and len(fleet.workers()) == 3
    fleet.up(settings=DEFAULTS, pools={"cpu": {"min": 1, "initial": 2, "max": 4}})
    fill(connect(fleet.up(settings=DEFAULTS, pools={"cpu": {"min": 1, "initial": 2, "max": 4}})), "cpu", 4)
    fleet.up(settings=DEFAULTS, pools={"cpu": {"min": 1, "initial": 2, "max": 3}})
    assert len(fleet.workers()) == 3


def test_nodes_may_use_the_bucket_and_nothing_else(azure, fleet, connect):
    settings = {**DEFAULTS, "storage_path": azure.add_bucket("runs") + "/a"}
    azure.add_bucket("other")
    with pytest.raises(InputError, match="labstore has no container absent"):
        fleet.up(settings={"storage_path": settings["storage_path"].replace("runs", "absent")})
    before, containers = azure.resources(), sorted(azure.containers.records)
    run = fleet.up(settings=settings)
    fill(connect(run), "cpu", 3)
    for vm in fleet.vms():
        assert [azure.may(vm.name, WRITE_BLOB, scope) for scope in containers] == [False, True]
        assert azure.may(vm.name, "Microsoft.Compute/virtualMachines/read", GROUP) == (vm.pool == "head")
    assert not fleet.up(settings=settings).changed
    fleet.down()
    assert azure.resources() == before


def test_nodes_may_use_each_mounted_bucket(azure, fleet):
    urls = [azure.add_bucket(name) for name in ("one", "other", "two")]
    with pytest.raises(InputError, match=r"ray_bucket_mounts.*no container absent"):
        fleet.up(settings={"bucket_mounts": {"/mnt/a": urls[0].replace("one@", "absent@")}})
    settings = {"bucket_mounts": {"/mnt/a": urls[0], "/mnt/b": urls[2], "/mnt/c": "s3://other"}}
    before, containers = azure.resources(), sorted(azure.containers.records)
    fleet.up(settings=settings)
    assert {tuple(azure.may(vm.name, WRITE_BLOB, scope) for scope in containers) for vm in fleet.vms()} == {
        (True, False, True)
    }
    assert not fleet.up(settings=settings).changed
    fleet.down()
    assert azure.resources() == before

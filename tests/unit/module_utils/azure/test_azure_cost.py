"""What is Azure's own in a cluster's cost."""

import time

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.arm import IP, STACK, VNET
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.prices import AzurePrices
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.cost import standing
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.prices import DISK, MONTH, VM, Item, Use
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.stops import Stop
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._listing import search
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import autoscaling
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud import billed
from cloud_driver import as_head

LIMIT = {"autoscaler": False, "max_cost": 10}


def test_a_disk_costs_its_tier_and_a_size_may_be_spelt_in_any_case(azure):
    month = {("Standard_LRS", 4): 32 * 0.048, ("Premium_ZRS", 129): 256 * 0.165 * 1.5, ("StandardSSD_LRS", 8): 0.6}
    wanted = {Item(DISK, "eastus", kind, gb=gb): price / MONTH for (kind, gb), price in month.items()}
    wanted[Item(VM, "eastus", "standard_nc24ads_a100_V4")] = 3.673
    assert AzurePrices().look_up([*wanted, Item(VM, "eastus", "Standard_B2s", spot=True)]) == pytest.approx(wanted)


@pytest.mark.parametrize(("call", "billed"), [("powerOff", True), ("deallocate", False)])
def test_a_vm_that_is_off_is_billed_until_it_is_deallocated(azure, fleet, call, billed):
    fleet.up(pools={})
    azure.call("POST", f"/resourceGroups/rayfleet-demo/providers/Microsoft.Compute/virtualMachines/demo-head/{call}")
    assert Use.of(fleet.vms(pools={})[0]).running == ("vm demo-head" in azure.bill()["billed"]) == billed


def test_a_limit_is_refused_where_the_network_would_stay_billed(azure, fleet):
    azure.call("PUT", "/resourceGroups/ours", {"location": "westus2"})
    with pytest.raises(InputError, match="the NAT gateway and its address and the head's public address would stay"):
        fleet.plan(resource_group="ours", settings=LIMIT)
    assert azure.writes() == []
    assert "ends the cluster before it has cost $10.00" in fleet.plan(settings=LIMIT).text


def test_a_limit_is_a_sum_in_dollars_and_needs_a_head_that_lasts():
    assert resolve.parse({"ray_max_cost": "$12.50"})["max_cost"] == 12.5
    for value in (0, -1, "ten", "1,000", True):
        with pytest.raises(InputError, match="ray_max_cost is"):
            resolve.parse({"ray_max_cost": value})
    with pytest.raises(InputError, match=r"ray_max_cost is .*head\.spot"):
        autoscaling.require_lasting_head(resolve.parse({"ray_max_cost": 1}), {"head": {"spot": True}})


def test_a_limit_is_refused_for_a_caller_who_cannot_give_the_head_its_rights(azure, fleet, monkeypatch):
    for name, value in azure.add_caller("someone", ["Contributor"]).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="ray_max_cost needs rights"):
        fleet.plan(settings=LIMIT)


def test_a_limit_is_refused_for_a_head_that_could_not_give_up_the_nat_gateway(azure, fleet):
    with pytest.raises(InputError, match=r"ray_max_cost is 10.*the NAT gateway would stay billed"):
        fleet.plan(network={"public_ip": False}, settings=LIMIT)
    assert azure.writes() == []


@pytest.mark.parametrize("named", [{}, {"resource_group": "made-by-us"}])
def test_a_head_that_stops_itself_leaves_only_its_disk_billed(azure, fleet, named):
    file = {**named, "tags": {"note": "[draft]"}}
    run = fleet.up(**file, settings=LIMIT)
    as_head(azure, run).stop(Stop(1, "ray_max_cost", True, 9))
    hourly, cloud = azure.bill()["hourly"], fleet.connect(**file)
    assert cloud.still_billed() == ["the head's disk"] and len(azure.bill()["billed"]) == 1
    assert f"you run down: the head's disk, at {standing(hourly)}" in run.text
    assert billed.of_stopped(cloud)["hourly"] == pytest.approx(hourly, abs=1e-6)
    (entry,) = search.run(["azure"], "auto", None).entries
    assert entry.hourly == pytest.approx(hourly, abs=1e-6)


def test_up_and_down_wait_for_an_address_that_azure_is_still_releasing(azure, fleet):
    def stop_slowly():
        head = as_head(azure, fleet.up(settings=LIMIT))
        assert fleet.vms()[0].public_address
        azure.configure(operation_delay=0.1)
        head.stop(Stop(int(time.time()), "ray_max_cost", True, 1))
        assert "publicIPAddresses" in str(azure.resources())

    stop_slowly()
    stop_slowly()
    fleet.down()
    assert azure.resources() == []


def test_a_head_that_cannot_stop_itself_keeps_its_way_out(azure, fleet):
    head = as_head(azure, fleet.up(settings=LIMIT))
    azure.fail("POST", "deallocate", status=409, code="OperationNotAllowed")
    with pytest.raises(CloudError):
        head.stop(Stop(1, "ray_max_cost"))
    assert fleet.vms()[0].public_address


def test_a_stack_of_that_name_that_is_not_ours_does_not_keep_the_head_running(azure, fleet):
    head = as_head(azure, fleet.up(settings=LIMIT))
    template = {"$schema": "any", "contentVersion": "1.0.0.0", "resources": [{"type": IP.type, "name": "theirs"}]}
    template["resources"][0].update(apiVersion="2024-05-01", location="westus2")
    template["resources"][0]["properties"] = {"publicIPAllocationMethod": "Static"}
    theirs = {"template": template, "actionOnUnmanage": {"resources": "detach"}, "denySettings": {"mode": "none"}}
    path = f"/resourceGroups/rayfleet-demo/providers/{STACK.type}/demo-head-ip-release"
    before = azure.call("PUT", path, {"properties": theirs})
    head.stop(Stop(1, "ray_max_cost"))
    assert [vm.state for vm in fleet.vms()] == ["stopped"] and azure.call("GET", path) == before


def test_a_limit_is_refused_for_a_public_head_in_the_users_subnet(azure, fleet):
    place, subnets = {"location": "westus2"}, [{"name": "a", "properties": {"addressPrefix": "10.9.0.0/24"}}]
    azure.call("PUT", "/resourceGroups/mine", place)
    network = {"addressSpace": {"addressPrefixes": ["10.9.0.0/16"]}, "subnets": subnets}
    made = azure.call("PUT", f"/resourceGroups/mine/providers/{VNET.type}/mine", {**place, "properties": network})
    with pytest.raises(InputError, match="may not change an interface in your subnet"):
        fleet.plan(network={"subnet": f"{made['id']}/subnets/a", "public_ip": True}, settings=LIMIT)


def test_the_network_that_a_head_keeps_in_the_users_group_is_named_and_priced(azure, fleet):
    azure.call("PUT", "/resourceGroups/mine", {"location": "westus2"})
    run = fleet.up(resource_group="mine", settings={"autoscaler": False, "max_hours": 1})
    as_head(azure, run).stop(Stop(1, "ray_max_hours", True, 9))
    hourly, cloud = azure.bill()["hourly"], fleet.connect(resource_group="mine")
    assert len(cloud.still_billed()) == 4
    assert billed.of_stopped(cloud)["hourly"] == pytest.approx(hourly, abs=1e-6)


def test_a_stopped_head_that_is_started_in_the_portal_has_a_way_out_for_its_limits(azure, fleet):
    def is_private():
        (subnet,) = fleet.connect().arm.get(VNET, "demo-vnet")["properties"]["subnets"]
        return not subnet["properties"]["defaultOutboundAccess"]

    fleet.up(settings=LIMIT)
    fleet.connect().stop(Stop(1, "stop"), check=False)
    assert not is_private() and len(azure.bill()["billed"]) == 1
    fleet.up(settings=LIMIT)
    assert is_private()

"""A pool grows by what it lacks, and never loses a worker over it, whatever its scale set gives as the capacity."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from cloud_driver import as_head, fill

COMPUTE = "/resourceGroups/rayfleet-demo/providers/Microsoft.Compute"
UBUNTU = "Canonical:ubuntu-24_04-lts:server"


def cpu(count, **keys):
    return {"cpu": {"count": count, **keys}}


def running(azure):
    return {vm["name"] for vm in azure.vms() if vm["state"] == "running" and vm["name"] != "demo-head"}


def scale_set(azure):
    (found,) = azure.scale_sets.records.values()
    return found


def delete_by_hand(azure, name):
    azure.call("DELETE", f"{COMPUTE}/virtualMachines/{name}")


def evict(azure, name):
    azure.configure(stale_capacity=True)
    azure.evict(name, 0)


@pytest.mark.parametrize("lose", [delete_by_hand, evict])
@pytest.mark.parametrize("target", [8, 10])
def test_a_pool_that_lost_workers_grows_by_what_it_lacks(azure, fleet, lose, target):
    fleet.up(pools=cpu(10))
    for name in sorted(running(azure))[:3]:
        lose(azure, name)
    before = running(azure)
    fleet.up(pools=cpu(target))
    assert before < running(azure) and len(running(azure)) == target and len(azure.vms()) == 1 + 3 + target


def test_the_head_grows_a_pool_whose_workers_are_still_being_deleted(azure, fleet):
    head = as_head(azure, fleet.up(pools=cpu(6), settings={"autoscaler": True}))
    staying = sorted(running(azure))
    for name in staying[:3]:
        azure.vm_kind.find(azure.machine(name).resource)["properties"]["provisioningState"] = "Deleting"
    fill(head, "cpu", 4)
    assert set(staying) < running(azure) and len(running(azure)) == 7


def test_a_capacity_below_the_number_of_vms_is_not_trusted(azure, fleet):
    fleet.up(pools=cpu(6))
    for name in sorted(running(azure))[:2]:
        delete_by_hand(azure, name)
    before = running(azure)
    azure.configure(reported_capacity=0)
    fleet.up(pools=cpu(5))
    assert before < running(azure) and len(running(azure)) == 5


@pytest.mark.parametrize("left", [0, 1])
def test_a_capacity_that_has_drifted_to_azures_limit_does_not_stop_a_pool(azure, fleet, left):
    fleet.up(pools=cpu(1))
    if not left:
        delete_by_hand(azure, *running(azure))
    before = running(azure)
    scale_set(azure)["sku"]["capacity"] = 1000
    fleet.up(pools=cpu(2))
    assert before < running(azure) and len(running(azure)) == 2
    assert len(azure.scale_sets.records) == 1 + left


def test_a_pool_that_azure_scales_gets_no_second_scale_set(azure, fleet):
    rules = {"max": 5, "autoscale_rules": [{"above": 80, "change": 1}]}
    fleet.up(pools={"cpu": {"min": 2, **rules}})
    before = running(azure)
    azure.configure(reported_capacity=0)
    with pytest.raises(CloudError, match="has 2 VMs and a capacity of 0"):
        fleet.up(pools={"cpu": {"min": 3, **rules}})
    assert running(azure) == before and len(azure.scale_sets.records) == 1


def test_deallocated_workers_are_started_one_by_one(azure, fleet):
    fleet.up(pools=cpu(3, eviction_policy="Deallocate"))
    before = running(azure)
    for name in sorted(before)[:2]:
        azure.evict(name, 0)
    azure.configure(boot_delay=0.1)
    fleet.up(pools=cpu(3, eviction_policy="Deallocate"))
    assert running(azure) == before


@pytest.mark.parametrize("by", ["controller", "head"])
def test_new_workers_move_on_from_a_withdrawn_image_version_and_the_others_stay(azure, fleet, by):
    pools = {"cpu": {"initial": 1, "max": 3}}
    run = fleet.up(pools=pools, settings={"autoscaler": True})
    before = running(azure)
    azure.deprecate_image(f"{UBUNTU}:24.04.202612010")
    azure.publish_image(f"{UBUNTU}:24.04.202701010")
    if by == "head":
        fill(as_head(azure, run), "cpu", 2)
    else:
        pools = cpu(2)
        fleet.up(pools=pools)
    (added,) = running(azure) - before
    profile = azure.call("GET", f"{COMPUTE}/virtualMachines/{added}")["properties"]["storageProfile"]
    assert before < running(azure) and profile["imageReference"]["exactVersion"] == "24.04.202701010"
    assert not fleet.plan(pools=pools).plan.changed


def test_a_version_that_the_file_names_is_never_swapped_and_its_end_is_announced(azure, fleet):
    image = f"{UBUNTU}:24.04.202609150"
    azure.deprecate_image(image, scheduled=True)
    run = fleet.up(image=image, pools={"cpu": {"initial": 1, "max": 3}}, settings={"autoscaler": True})
    assert "will withdraw this version" in run.text
    azure.deprecate_image(image)
    fill(as_head(azure, run), "cpu", 2)
    assert len(running(azure)) == 1

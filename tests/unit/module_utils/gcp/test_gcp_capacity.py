"""Checks before spending, fallbacks, and what a refusal leaves behind."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError

A, B, C = "us-central1-a", "us-central1-b", "us-central1-c"
N1, T4 = "n1-standard-4", "nvidia-tesla-t4"


def gpu(**keys):
    return {"gpu": {"size": N1, "gpu": T4, **keys}}


def placed(fleet):
    assert {vm.state for vm in fleet.vms()} == {"running"}
    return sorted(tuple(vm.placement) for vm in fleet.workers())


@pytest.mark.parametrize(
    ("quotas", "keys", "message"),
    [
        ({"PREEMPTIBLE_NVIDIA_T4_GPUS": 3}, {}, "4 of the quota PREEMPTIBLE_NVIDIA_T4_GPUS, and 3 is left"),
        ({"PREEMPTIBLE_NVIDIA_T4_GPUS": 0, "NVIDIA_T4_GPUS": 3}, {}, "4 of the quota NVIDIA_T4_GPUS, and 3"),
        ({"GPUS_ALL_REGIONS": 0}, {"size": "g2-standard-4", "gpu": None}, "4 of the quota GPUS_ALL_REGIONS"),
        ({"CPUS": 17}, {"spot": False}, "16 of the quota CPUS, and 15 is left"),
    ],
)
def test_a_short_quota_is_named_before_any_write(gcp, fleet, quotas, keys, message):
    for name, limit in quotas.items():
        gcp.set_quota(name, limit)
    with pytest.raises(CloudError, match=message):
        fleet.up(head={"size": "e2-standard-2"}, pools=gpu(count=4, **keys))
    assert gcp.writes() == []


def test_a_zone_whose_refusal_comes_late_counts_as_sold_out_too(gcp, fleet):
    gcp.configure(late_refusals=True)
    gcp.set_stock(T4, 0, spot=True)
    with pytest.raises(CloudError, match=r"pools.gpu has 0 of 2 VMs:\n.*: sold out. .*does not have enough resources"):
        fleet.up(pools=gpu(count=2))
    assert fleet.workers() == []
    run = fleet.up(pools=gpu(count=2, on_demand_fallback=True))
    assert placed(fleet) == [(N1, A, False)] * 2
    assert "pools.gpu runs 2 VMs on-demand" in run.text


def test_a_zone_supplies_three_of_eight_the_next_the_rest_and_down_finds_both(gcp, fleet):
    gcp.set_stock(T4, 3, zone=A)
    pools = gpu(zones=[C, A, B], count=8)
    run = fleet.up(pools=pools)
    assert placed(fleet) == [(N1, A, True)] * 3 + [(N1, B, True)] * 5
    assert len({vm.name for vm in fleet.workers()}) == 8
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in run.text and f"{C}: not offered" in run.text
    assert not fleet.up(pools=pools).changed
    fleet.up(pools=gpu(zones=[C, A, B], count=4))
    assert placed(fleet) == [(N1, A, True)] * 3 + [(N1, B, True)]
    fleet.down()
    assert gcp.resources() == []


def test_fallbacks_are_requested_before_any_vm_has_booted(gcp, fleet):
    gcp.configure(boot_delay=3600)
    gcp.set_stock(T4, 1, zone=A)
    gcp.set_stock(T4, 2, zone=B)
    run = fleet.plan(zone=[A, B], pools=gpu(size=[N1, "g2-standard-4"], count=6))
    run.create_until(lambda: len(gcp.vms()) == 7)
    workers = [(vm["size"], vm["zone"]) for vm in gcp.vms() if vm["spot"]]
    assert workers == [(N1, A), *[(N1, B)] * 2, *[("g2-standard-4", A)] * 3]


def test_what_the_quota_still_allows_is_taken_after_a_request_was_refused_whole(gcp, fleet):
    gcp.set_quota("PREEMPTIBLE_CPUS", 9)
    gcp.fail("POST", "bulkInsert", status=403, code="quotaExceeded")
    fleet.up(pools=gpu(count=3, on_demand_fallback=True))
    assert placed(fleet) == [(N1, A, False), (N1, A, True), (N1, A, True)]


def test_workers_never_take_the_quota_that_the_head_needs(gcp, fleet):
    gcp.set_quota("CPUS", 12)
    gcp.throttle("POST", "instances$", times=2)
    fleet.up(pools=gpu(count=4, spot=False), min_workers=2)
    assert len(placed(fleet)) == 2 and len(fleet.vms()) == 3


@pytest.mark.parametrize("lost", [1, 3])
def test_vms_that_vanish_while_being_made_are_asked_for_again_in_the_same_zone(gcp, fleet, lost):
    fleet.up(pools={})
    gcp.vanish(lost)
    fleet.up(pools=gpu(zones=[A, B], count=3))
    assert placed(fleet) == [(N1, A, True)] * 3


def test_a_gpu_that_has_been_shut_down_is_refused_and_one_that_will_be_is_named(gcp, fleet):
    with pytest.raises(InputError, match=r"nvidia-tesla-p100 is obsolete"):
        fleet.up(pools=gpu(gpu="nvidia-tesla-p100"))
    assert gcp.writes() == []
    assert "Google has deprecated nvidia-tesla-t4, which ends on 2027-08-01." in fleet.plan(pools=gpu()).text
    assert "deprecated" not in fleet.plan(pools=gpu(size="g2-standard-4", gpu=None)).text


@pytest.mark.parametrize(("status", "code"), [(503, "INTERNAL_ERROR"), (500, "A_CODE_OF_TOMORROW")])
def test_an_operation_that_ends_in_a_zones_own_trouble_leads_to_the_next_zone(gcp, fleet, status, code):
    gcp.fail("POST", f"{A}/instances", status=status, code=code, times=None, late=True)
    run = fleet.up(zone=[A, B], pools=gpu(count=2))
    assert {vm.placement.zone for vm in fleet.vms()} == {B} and len(fleet.vms()) == 3
    assert f"{A}: unavailable. {code}" in run.text


def test_an_operation_that_finds_fault_with_the_request_is_not_repeated_elsewhere(gcp, fleet):
    gcp.fail("POST", "bulkInsert", code="CONDITION_NOT_MET", status=412, times=None, late=True)
    with pytest.raises(CloudError, match=r"rejected\. CONDITION_NOT_MET"):
        fleet.up(zone=[A, B], pools=gpu(count=2))
    assert not any(B in call["path"] for call in gcp.writes())


def test_the_plan_says_that_downloads_through_nat_are_billed(fleet):
    assert "Cloud NAT bills each GiB" in fleet.plan().text
    assert "Cloud NAT" not in fleet.plan(network={"nat": False}).text


def test_gpus_are_named_as_ray_names_them(fleet):
    sizes = {"g4-standard-48": "RTX-PRO-6000", "a2-ultragpu-1g": "A100", "g2-standard-4": "L4"}
    pools = {size: {"size": size, "max": 1} for size in sizes}
    handover = fleet.up(zone=[A, B], pools=pools, settings={"autoscaler": None}).results["handover"]
    assert {name: pool["gpu_type"] for name, pool in handover["pools"].items()} == sizes


def test_a_head_of_a_public_image_that_cannot_serve_workers_is_refused(gcp, fleet):
    image = "projects/rocky-linux-cloud/global/images/family/rocky-linux-8"
    with pytest.raises(CloudError, match=r"rocky-linux-8.*systemd 247"):
        fleet.up(image=image)
    assert gcp.writes() == []
    assert fleet.plan(pools=gpu(image=image)).plan.changed and fleet.plan(image=image, pools={}).plan.changed

"""Checks before spending, fallbacks, and what a refusal leaves behind."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError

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
        fleet.up(pools=gpu(count=4, **keys))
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

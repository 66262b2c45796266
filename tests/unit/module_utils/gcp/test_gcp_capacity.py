"""Checks before spending, fallbacks, and what a refusal leaves behind."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import quota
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
    ("keys", "message"),
    [
        ({"pools": gpu(zones=C)}, f"{C}: not offered. The zone has no GPU named {T4}. It has: nvidia-l4"),
        ({"pools": gpu(gpu="nvidia-l4")}, "nvidia-l4 cannot be attached"),
        ({"pools": gpu(gpu_count=8)}, "gpu_count is 8. Use a power of two, up to 4"),
        ({"pools": gpu(size="n1-standrad-4", max=2)}, f"no such machine type. Did you mean {N1}"),
        ({"head": {"size": "t2a-standard-2"}}, "needs an ARM64 image"),
        ({"head": {"disk_gb": 50, "image": "deep-learning"}}, "head.disk_gb is 50. The image needs 100"),
        ({"image": "global/images/family/nothing"}, "image of .* is 'global/images/family/nothing'"),
        ({"zone": "us-central1-z"}, f"is 'us-central1-z'. Use one of: {A}"),
        ({"zone": "atlantis-north1-a"}, "There is no region atlantis-north1"),
        ({"project": "no-such-project"}, "There is no such project"),
        ({"network": {"subnet": "regions/us-central1/subnetworks/nothing"}}, "There is no such subnet"),
    ],
)
def test_what_gcp_does_not_offer_is_refused_before_any_write(gcp, fleet, keys, message):
    with pytest.raises(InputError, match=message):
        fleet.up(**keys)
    assert gcp.writes() == []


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


@pytest.mark.parametrize("late", [False, True])
def test_a_sold_out_zone_reads_differently_and_goes_on_demand_only_if_allowed(gcp, fleet, late):
    gcp.configure(late_refusals=late)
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


@pytest.mark.parametrize("refused_whole", [False, True])
def test_what_the_quota_still_allows_is_taken_before_falling_back(gcp, fleet, refused_whole):
    gcp.set_quota("PREEMPTIBLE_CPUS", 9)
    if refused_whole:
        gcp.fail("POST", "bulkInsert", status=403, code="quotaExceeded")
    fleet.up(pools=gpu(count=3, on_demand_fallback=True))
    assert placed(fleet) == [(N1, A, False), (N1, A, True), (N1, A, True)]


def test_workers_never_take_the_quota_that_the_head_needs(gcp, fleet):
    gcp.set_quota("CPUS", 12)
    gcp.throttle("POST", "instances$", times=2)
    fleet.up(pools=gpu(count=4, spot=False), min_workers=2)
    assert len(placed(fleet)) == 2 and len(fleet.vms()) == 3


def test_fewer_workers_are_accepted_only_on_request_and_a_rerun_tries_again(gcp, fleet):
    gcp.set_stock(T4, 2)
    pools = gpu(initial=3, max=4)
    with pytest.raises(CloudError, match="has 2 of 3"):
        fleet.up(pools=pools)
    assert "has 2 of 3" in fleet.up(pools=pools, min_workers=2).text
    gcp.set_stock(T4, 3)
    fleet.up(pools=pools)
    assert len(placed(fleet)) == 3


def test_the_head_falls_back_too(gcp, fleet):
    gcp.set_stock("e2-standard-2", 0, zone=A)
    fleet.up(zone=[A, B], pools={})
    assert [(vm.placement.zone, vm.state) for vm in fleet.vms()] == [(B, "running")]


@pytest.mark.parametrize("lost", [1, 3])
def test_vms_that_vanish_while_being_made_are_asked_for_again_in_the_same_zone(gcp, fleet, lost):
    fleet.up(pools={})
    gcp.vanish(lost)
    fleet.up(pools=gpu(zones=[A, B], count=3))
    assert placed(fleet) == [(N1, A, True)] * 3


def test_rejected_creates_show_gcps_message_try_no_fallback_and_leave_no_orphan(gcp, fleet):
    fleet.up(pools={})
    before = gcp.resources()
    for late in (False, True):
        gcp.fail("POST", "bulkInsert", status=412, code="conditionNotMet", message="Ask IT.", late=late)
        with pytest.raises(CloudError, match=r"rejected. conditionNotMet: Ask IT\."):
            fleet.up(pools=gpu(zones=[A, B], count=2))
        assert gcp.resources() == before


@pytest.mark.parametrize(("path", "late"), [("instances$", False), ("instances$", True), ("routers$", True)])
def test_a_new_cluster_that_cannot_have_a_head_is_taken_back(gcp, fleet, path, late):
    gcp.fail("POST", path, code="INTERNAL_ERROR", message="It broke.", late=late)
    with pytest.raises(CloudError, match=r"(?s)INTERNAL_ERROR: It broke\..*has been removed"):
        fleet.up()
    assert gcp.resources() == []


def test_the_quota_check_tells_what_stops_a_start_from_what_stops_growth(gcp, fleet):
    gcp.set_quota("PREEMPTIBLE_CPUS", 4)

    def check(**pool):
        return quota.check(fleet.cloud(fleet.cluster(pools={"cpu": pool})))

    assert check(initial=2, max=2) == {"problems": [], "cautions": []}
    growing, starting = check(initial=2, max=5), check(count=3)
    assert growing["problems"] == [] and "only 2 of 5" in growing["cautions"][0]
    assert starting["cautions"] == [] and "only 2 of 3" in starting["problems"][0]
    assert gcp.writes() == []

"""Checks before spending, prices, fallbacks, and what a refusal leaves behind."""

import socket

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure import arm
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import quota
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError

T4, BIG_T4 = "Standard_NC4as_T4_v3", "Standard_NC8as_T4_v3"


def gpu(**keys):
    return {"gpu": {"size": T4, **keys}}


def placed(fleet):
    return sorted((*vm.placement, vm.state) for vm in fleet.workers())


def count(azure, kind):
    return sum(item["type"].endswith(kind) for item in azure.resources())


def test_the_plan_shows_the_price_and_writes_nothing(azure, fleet):
    one, three = (fleet.plan(check=True, pools=gpu(count=number)) for number in (1, 3))
    head, dear = fleet.plan(pools={}).price, fleet.plan(pools=gpu(count=1, spot=False)).price
    assert 0 < head < one.price < dear
    assert three.price - head == pytest.approx(3 * (one.price - head))
    assert f"pools.gpu: 0 -> 3 (3 x {T4} Spot at $" in three.text
    assert f"Price: ${three.price:.4f} an hour" in three.text
    assert azure.writes() == []


def test_an_unreachable_price_list_is_mentioned_and_stops_nothing(fleet, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAYFLEET_AZURE_PRICES_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/prices")
        run = fleet.plan()
    assert run.price is None and "price list could not be reached" in run.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pools": gpu(size="Standard_NC4as_T4_v2", max=2)}, f"Did you mean {T4}"),
        ({"pools": gpu(size="Standard_B2s")}, "cannot be a Spot VM"),
        ({"head": {"size": "Standard_D2ps_v5"}}, "needs an Arm64 image"),
        ({"head": {"zones": 1}, "location": "westus"}, "zones here are: none"),
        ({"head": {"disk_gb": 10}}, "head.disk_gb is 10. The image needs"),
        ({"image": "Canonical:nothing:server:latest"}, "image is 'Canonical:nothing:server:latest'"),
        ({"location": "atlantis"}, "atlantis"),
    ],
)
def test_what_azure_does_not_offer_is_refused_before_any_write(azure, fleet, keys, message):
    with pytest.raises((InputError, CloudError), match=message):
        fleet.up(**keys)
    assert azure.writes() == []


def test_spot_quota_and_missing_capacity_read_differently_and_neither_goes_on_demand(azure, fleet):
    azure.set_quota("lowPriorityCores", 6)
    with pytest.raises(CloudError, match="needs 8 of the quota lowPriorityCores, and 6 is left"):
        fleet.up(pools=gpu(count=2))
    assert azure.writes() == []
    azure.set_quota("lowPriorityCores", 100)
    azure.set_stock(T4, 0, spot=True)
    with pytest.raises(CloudError, match=r"pools.gpu has 0 of 2 VMs:\n.*Spot: sold out. SkuNotAvailable"):
        fleet.up(pools=gpu(count=2))
    assert fleet.workers() == []
    run = fleet.up(pools=gpu(count=2, on_demand_fallback=True))
    assert placed(fleet) == [(T4, "", False, "running")] * 2
    assert "pools.gpu runs 2 VMs on-demand" in run.text and "dearest fallback" in run.text


def test_pools_and_the_head_are_checked_against_one_quota(azure, fleet):
    azure.set_quota("standardDSv3Family", 8)
    with pytest.raises(CloudError, match=r"pools.b can get only 1 of 2"):
        fleet.plan(pools={"a": {"count": 2, "spot": False}, "b": {"count": 2, "spot": False}})


def test_what_the_quota_still_allows_is_taken_before_falling_back(azure, fleet):
    azure.set_quota("lowPriorityCores", 9)
    fleet.up(pools=gpu(count=3, on_demand_fallback=True))
    assert placed(fleet) == [(T4, "", False, "running"), (T4, "", True, "running"), (T4, "", True, "running")]


def test_partial_fills_are_kept_and_the_rest_comes_from_the_next_zone_and_size(azure, fleet):
    azure.set_stock(T4, 3, zone="1")
    azure.set_stock(T4, 1, zone="2")
    azure.restrict(BIG_T4, zones=["1"])
    pools = gpu(size=[T4, BIG_T4], zones=[1, 2], count=6)
    run = fleet.up(pools=pools)
    assert [vm[:2] for vm in placed(fleet)] == [(T4, "1")] * 3 + [(T4, "2")] + [(BIG_T4, "2")] * 2
    assert "ZonalAllocationFailed" in run.text and "NotAvailableForSubscription" in run.text
    assert count(azure, "networkInterfaces") == 7
    assert not fleet.up(pools=pools).changed
    fleet.up(pools=gpu(size=[T4, BIG_T4], zones=[1, 2], count=3))
    assert [vm[:2] for vm in placed(fleet)] == [(T4, "1")] * 3
    fleet.down()
    assert azure.resources() == []


def test_the_fallback_is_requested_while_the_first_vms_still_boot(azure, fleet):
    azure.configure(boot_delay=3600)
    azure.set_stock(T4, 1)
    run = fleet.plan(pools=gpu(size=[T4, BIG_T4], count=3))
    run.create_until(lambda: sum(vm["size"] == BIG_T4 for vm in azure.vms()) == 2)
    assert not any(vm["running"] for vm in azure.vms())


def test_fewer_workers_are_accepted_only_on_request_and_a_rerun_tries_again(azure, fleet):
    azure.set_stock(T4, 2)
    pools = gpu(initial=3, max=4)
    with pytest.raises(CloudError, match="has 2 of 3"):
        fleet.up(pools=pools)
    assert "has 2 of 3" in fleet.up(pools=pools, min_workers=2).text
    assert placed(fleet) == [(T4, "", True, "running")] * 2
    azure.set_stock(T4, 3)
    fleet.up(pools=pools)
    assert len(fleet.workers()) == 3


def test_the_head_falls_back_too(azure, fleet):
    azure.set_stock("Standard_D2s_v3", 0)
    fleet.up(head={"size": ["Standard_D2s_v3", "Standard_D2s_v5"]}, pools={})
    assert [(vm.placement.size, vm.state) for vm in fleet.vms()] == [("Standard_D2s_v5", "running")]


def test_a_regular_pool_sends_no_spot_fields(azure, fleet):
    fleet.up(pools=gpu(count=1, spot=False, eviction_policy="Delete", max_price=1))
    for call in azure.writes():
        assert not any(field in str(call["body"]) for field in ("evictionPolicy", "billingProfile", "Spot"))
    assert placed(fleet) == [(T4, "", False, "running")]


def test_five_rejected_creates_show_azures_message_and_leave_no_orphan(azure, fleet):
    fleet.up(pools={})
    before = azure.resources()
    for late in (False, True, False, True, False):
        azure.fail("PUT", "virtualMachineScaleSets", code="RequestDisallowedByPolicy", message="Ask IT.", late=late)
        with pytest.raises(CloudError, match=r"RequestDisallowedByPolicy: Ask IT\."):
            fleet.up(pools=gpu(size=[T4, BIG_T4], count=2))
        assert azure.resources() == before


@pytest.mark.parametrize(("path", "late"), [("virtualMachines/", False), ("virtualMachines/", True), ("natGate", True)])
def test_a_new_cluster_that_cannot_have_a_head_is_taken_back(azure, fleet, path, late):
    azure.fail("PUT", path, code="InternalExecutionError", message="It broke.", late=late)
    with pytest.raises(CloudError, match=r"(?s)InternalExecutionError: It broke\..*has been removed"):
        fleet.up()
    assert azure.resources() == []


def test_throttling_and_a_lost_reply_neither_fail_the_run_nor_double_the_pool(azure, fleet):
    azure.throttle("PUT", "virtualMachineScaleSets", retry_after=0)
    azure.throttle("GET", "operations", retry_after=0)
    fleet.up(pools=gpu(count=1))
    azure.fail("PATCH", "virtualMachineScaleSets", status=503, after=True)
    fleet.up(pools=gpu(count=3))
    assert len(azure.vms()) == 4


def test_a_throttle_is_waited_out_however_many_turns_are_lost_but_not_for_ever(azure, fleet, monkeypatch):
    fleet.up(pools=gpu(count=1))
    azure.throttle("GET", "virtualMachines/[^/]*head", times=15, retry_after=0.01)
    assert len(fleet.vms()) == 2
    monkeypatch.setattr(arm, "_THROTTLED_SECONDS", 0.1)
    azure.throttle("GET", "virtualMachines/[^/]*head", times=1000, retry_after=0.01)
    with pytest.raises(CloudError, match="TooManyRequests"):
        fleet.vms()


def test_the_quota_check_tells_what_stops_a_start_from_what_stops_growth(azure, fleet):
    azure.set_quota("lowPriorityCores", 4)

    def check(**pool):
        return quota.check(fleet.cloud(fleet.cluster(pools={"cpu": pool})))

    assert check(initial=2, max=2) == {"problems": [], "cautions": []}
    growing, starting = check(initial=2, max=5), check(count=3)
    assert growing["problems"] == [] and "only 2 of 5" in growing["cautions"][0]
    assert starting["cautions"] == [] and "only 2 of 3" in starting["problems"][0]
    assert azure.writes() == []

"""Stopping and resuming, for every cloud in the registry, against its stand-in."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import stop_stages, stops
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.stops import Stop
from cloud_cases import CASES
from cloud_driver import as_head, impatient  # noqa: F401

pytestmark = pytest.mark.providers

BY_HAND = Stop(1_800_000_000, stops.COMMAND, False)
BY_A_LIMIT = Stop(1_800_000_060, "ray_max_hours", True, 12.3456)
POOLS = {"cpu": {"min": 0, "initial": 2, "max": 3}}


@pytest.fixture
def known(provider):
    return CASES[provider]


def head(fleet):
    (vm,) = (vm for vm in fleet.vms() if vm.pool == "head")
    return vm


def stop(fleet, record=BY_HAND, check=False):
    return stop_stages.stop(fleet.connect(), record, check)


def billed_kinds(stand_in):
    return {kind for kind, figures in stand_in.bill()["kinds"].items() if figures["hourly"]}


@pytest.mark.parametrize("record", [BY_HAND, BY_A_LIMIT, Stop(99_999_999_999, "ray_idle_minutes", None, 10**9)])
def test_a_record_is_one_tag_that_every_cloud_takes(record):
    assert stops.parse(record.tag) == record == stops.parse(f"{record.tag}-a-later-field")
    assert len(record.tag) <= 63 and set(record.tag) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-")
    assert stops.parse("") is stops.parse("by Bob") is None


def test_stop_leaves_only_the_heads_disk_billed_and_up_brings_back_the_same_head(stand_in, fleet):
    fleet.up(pools=POOLS, settings={"autoscaler": True})
    first = head(fleet)
    stand_in.clear_requests()
    preview = stop(fleet, check=True)
    assert preview["changed"] and stand_in.writes() == []

    done = stop(fleet)
    assert done["diff"] == preview["diff"] and "Still billed: the head's disk." in done["summary"][1]
    assert [(vm.pool, vm.state, stops.parse(vm.stopped)) for vm in fleet.vms()] == [("head", "stopped", BY_HAND)]
    assert billed_kinds(stand_in) == {"disk"} and len(stand_in.bill()["billed"]) == 1
    stand_in.clear_requests()
    again = stop(fleet, BY_A_LIMIT)
    assert not again["changed"] and "2027-01-15 08:00:00 UTC by the stop command" in again["summary"][0]
    assert stand_in.writes() == []

    assert fleet.up(pools=POOLS, settings={"autoscaler": True}).plan.disruption is None
    resumed = head(fleet)
    assert (resumed.identity, resumed.address, resumed.stopped) == (first.identity, first.address, "")
    assert resumed.public_address not in ("", first.public_address)
    assert [vm.state for vm in fleet.vms()] == ["running"] * 3
    assert not fleet.up(pools=POOLS, settings={"autoscaler": True}).changed


@pytest.mark.parametrize("by", ["stop", "the console"])
def test_a_start_that_is_sold_out_says_so_and_loses_nothing_even_with_the_go_ahead(stand_in, fleet, known, by):
    pools = {"cpu": {"size": known.larger, "count": 1}} if by == "stop" else {}
    fleet.up(pools=pools)
    first = head(fleet)
    stop(fleet) if by == "stop" else stand_in.call("POST", known.stop_head)
    stand_in.set_stock(known.size, 0)
    for _ in range(2):
        with pytest.raises(CloudError, match=r"(?s)could not be started.*sold out.*nothing on its disk is lost"):
            fleet.up(pools=pools, allow_replace=True)
        assert [(vm.identity, vm.state) for vm in fleet.vms()] == [(first.identity, "stopped")]
        assert billed_kinds(stand_in) == {"disk"}
    assert by != "stop" or stops.parse(head(fleet).stopped) == BY_HAND
    fleet.up(pools=pools, head={"size": known.larger}, allow_replace=True)
    assert (head(fleet).identity, head(fleet).state) == (first.identity, "running")


def test_a_change_that_needs_a_new_disk_is_put_to_the_guard_while_the_head_is_stopped(fleet, known):
    fleet.up(pools={})
    stop(fleet)
    disruption = fleet.plan(pools={}, head=known.new_head, allow_replace=True).plan.disruption
    assert disruption["erases"] and disruption["head"] == "stopped"


def test_a_cluster_that_fills_its_quota_can_resume(stand_in, fleet, known):
    keys, quota = known.stoppable_head or ({"spot": True}, known.spot_quota)
    stand_in.set_quota(quota, 2)
    file = {"head": {**keys, "size": known.size}, "pools": {}}
    fleet.up(**file)
    fleet.connect(**file).stop(BY_HAND, check=False)
    fleet.up(**file)
    assert head(fleet).state == "running"


def test_the_head_starts_alone_for_its_results_and_is_put_back_or_removed(stand_in, fleet, known):
    fleet.up()
    stop(fleet, BY_A_LIMIT)
    stand_in.set_stock(known.size, 0)
    with pytest.raises(CloudError, match="sold out"):
        stop_stages.start(fleet.connect(), check=False)
    assert billed_kinds(stand_in) == {"disk"}
    stand_in.set_stock(known.size, 1)
    started = stop_stages.start(fleet.connect(), check=False)
    assert [(vm.state, bool(vm.public_address)) for vm in fleet.vms()] == [("running", True)]
    assert not stop_stages.start(fleet.connect(), check=False)["changed"]
    stop(fleet, Stop(*started["record"]))
    assert stops.parse(head(fleet).stopped) == BY_A_LIMIT and billed_kinds(stand_in) == {"disk"}
    fleet.down()
    assert stand_in.resources() == []


def test_a_head_stops_itself_with_the_rights_of_a_limit_and_names_what_is_still_billed(stand_in, fleet):
    itself = as_head(stand_in, fleet.up(settings={"autoscaler": False, "max_hours": 1}))
    assert itself.lacking() == []
    itself.stop(BY_A_LIMIT)
    assert [(vm.pool, vm.state, stops.parse(vm.stopped)) for vm in fleet.vms()] == [("head", "stopped", BY_A_LIMIT)]
    assert billed_kinds(stand_in) <= {"disk", "address"}
    assert len(fleet.connect().still_billed()) == len(stand_in.bill()["billed"]) <= 2
    stop(fleet)
    assert billed_kinds(stand_in) == {"disk"} and stops.parse(head(fleet).stopped) == BY_A_LIMIT


def test_a_head_deletes_its_workers_and_goes_on(stand_in, fleet):
    as_head(stand_in, fleet.up(settings={"autoscaler": False, "max_hours": 1})).delete_workers()
    assert [(vm.pool, vm.state) for vm in fleet.vms()] == [("head", "running")]


def test_stop_without_a_head_deletes_the_workers_and_says_so(stand_in, fleet):
    assert "has no VMs to stop" in stop(fleet)["summary"][0]
    fleet.up()
    fleet.connect().delete([head(fleet)])
    assert "has no head to keep" in stop(fleet)["summary"][0] and fleet.vms() == []

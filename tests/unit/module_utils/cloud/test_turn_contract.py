"""The turn that each cloud keeps, and how two runs contend for it, against the records-only stand-ins."""

import json
import re
import threading

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.turn import AzureTurns
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import calls, turn_store
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud import contention
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud.contention import Holder
from cloud_driver import ROOT, Driver, impatient, use  # noqa: F401
from cloud_turns import at_work, contender

pytestmark = pytest.mark.providers


@pytest.fixture
def store(fleet):
    return fleet.connect().turn_store()


def test_of_runs_that_start_at_one_moment_one_gets_the_turn_and_nothing_stays(stand_in, fleet, store):
    stand_in.configure(operation_delay=0.05)
    stores = [fleet.connect().turn_store() for _ in range(5)]
    (own,) = filter(None, calls.each(lambda each: each.create("mine"), stores))
    assert store.renew(own._replace(text="still mine"))
    assert store.read()[:2] == (own.identity, "still mine")
    assert not stand_in.bill()["hourly"]
    store.release(own)
    assert store.read() is None and stand_in.resources() == []


@pytest.mark.parametrize(
    ("later", "said"),
    [
        ({"goal": "b"}, "ann@laptop is running `up` with other settings on this cluster"),
        ({"command": "down", "goal": "down"}, "ann@laptop is running `up` on this cluster.* --force"),
    ],
)
def test_a_run_that_wants_something_else_is_refused(fleet, store, later, said):
    with at_work(fleet) as own:
        with pytest.raises(InputError, match=said):
            contender(fleet, "bob", **later).take()
        assert store.read().identity == own.identity


@pytest.mark.parametrize("goal", ["a", contention.UNDECIDED])
def test_a_run_that_may_want_the_same_waits_for_the_end(fleet, store, goal):
    is_waiting = threading.Event()
    later = contender(fleet, "bob", say=lambda _: is_waiting.set())
    with at_work(fleet, goal):
        taking = calls.start(later.take)
        assert is_waiting.wait(60) and not taking.done()
    assert taking.result().identity == store.read().identity and later.has_waited


def test_the_turn_of_a_dead_controller_lapses_and_that_one_cannot_touch_the_next(fleet, store, monkeypatch):
    monkeypatch.setattr(turn_store, "LAPSE_SECONDS", 0.2)
    dead = contender(fleet, "ann").take()
    own = contender(fleet, "bob", goal="b").take()
    assert not store.renew(contention.renewed(dead))
    store.release(dead)
    store.evict(dead)
    assert store.read()[:2] == own[:2]


def test_a_forced_down_takes_the_turn_away(fleet, store, monkeypatch):
    monkeypatch.setattr(turn_store, "LAPSE_SECONDS", 1)
    with at_work(fleet):
        own = contender(fleet, "bob", "down", "down", forced=True).take()
    assert store.read()[:2] == own[:2]


def test_the_turn_is_no_part_of_the_cluster(stand_in, fleet, store):
    own = store.create("mine")
    assert not [name for name in fleet.down(check=True)[0] if "turn" in name]
    first = fleet.up(pools={})
    assert first.plan.fresh and not fleet.plan(pools={}).plan.changed
    store.release(own)
    assert store.read() is None and len(fleet.vms()) == 1
    own = store.create("mine")
    deleted, notes = fleet.down()
    assert not [name for name in deleted + notes if "turn" in name]
    store.release(own)
    assert stand_in.resources() == []


def test_a_turn_lasts_through_a_down_in_a_resource_group_of_the_users(azure):
    azure.call("PUT", "/resourceGroups/theirs", {"location": "westus2"})
    before, fleet = azure.resources(), Driver("azure", resource_group="theirs")
    store = fleet.connect().turn_store()
    own = store.create("mine")
    fleet.up(pools={})
    fleet.down()
    assert store.renew(own)
    store.release(own)
    assert azure.resources() == before


def test_the_rights_that_the_manual_lists_are_enough(stand_in, provider, fleet, monkeypatch):
    if provider == "aws":
        roles = [json.loads(re.search(r"```json\n(.*?)```", (ROOT / "docs/targets/aws.md").read_text(), re.S)[1])]
    elif provider == "azure":
        stand_in.call("PUT", "/resourceGroups/rayfleet-demo", {"location": "westus2"})
        roles = {"Contributor": "/resourceGroups/rayfleet-demo"}
    else:
        roles = ["roles/compute.instanceAdmin.v1"]
    use(monkeypatch, stand_in.add_caller("member", roles))
    store = fleet.connect().turn_store()
    own = store.create("mine")
    assert store.renew(own)
    store.release(own)
    assert store.read() is None


def test_a_request_whose_answer_is_lost_still_ends_with_the_turn(stand_in, provider, fleet, store, monkeypatch):
    monkeypatch.setattr(turn_store, "LAPSE_SECONDS", 0.2)
    method, path = {
        "aws": ("POST", "CreateLaunchTemplate"),
        "azure": ("PUT", "ray-turn"),
        "gcp": ("POST", "resourcePolicies"),
    }[provider]
    stand_in.fail(method, path, status=503, code="ServiceUnavailable", after=True, times=1)
    assert contender(fleet, "ann").take().identity == store.read().identity


@pytest.mark.parametrize("provider", ["aws"])
def test_a_turn_that_ec2_does_not_list_yet_keeps_others_out_and_is_released(stand_in, store):
    stand_in.configure(read_lag=1)
    own = store.create("mine")
    assert store.create("theirs") is None
    store.release(own)
    assert stand_in.resources() == []


@pytest.mark.parametrize("provider", ["azure"])
def test_a_late_request_that_overwrites_the_tags_does_not_get_the_turn(fleet, store, monkeypatch):
    own = store.create("mine")
    with monkeypatch.context() as patch:
        patch.setattr(AzureTurns, "_get", lambda self: None)
        assert fleet.connect().turn_store().create("theirs") is None
    assert store.read().text == "theirs"
    assert store.renew(own) and store.read().text == "mine"


def test_a_resource_of_that_name_that_is_not_ours_stays(stand_in, provider, fleet):
    if provider == "aws":
        body = {"LaunchTemplateName": "rayfleet/demo/turn", "LaunchTemplateData": {"InstanceType": "m6i.large"}}
        stand_in.call("POST", "ec2/CreateLaunchTemplate", body)
    elif provider == "azure":
        group, place = "/resourceGroups/rayfleet-demo", {"location": "westus2"}
        stand_in.call("PUT", group, place)
        stand_in.call("PUT", f"{group}/providers/Microsoft.Network/networkSecurityGroups/demo-ray-turn", place)
    else:
        body = {"name": "demo-ray-turn", "snapshotSchedulePolicy": {"schedule": {"dailySchedule": {"daysInCycle": 1}}}}
        stand_in.call("POST", "regions/us-central1/resourcePolicies", body)
    before = stand_in.resources()
    with pytest.raises(turn_store.NameInUse):
        contender(fleet, "bob", "down", "down", forced=True).take()
    assert stand_in.resources() == before


def test_the_stored_text_fits_a_tag_and_one_of_a_later_format_is_a_rivals():
    holder = Holder("down", "0" * 16, "é" * 32 + "@" + "x" * 255, 10**6)
    assert len(holder.text) <= 256 and Holder.parse(holder.text).renewals == 10**6
    assert Holder.parse('[2, "up", "a", "ann", 0]').goal not in ("a", contention.UNDECIDED)

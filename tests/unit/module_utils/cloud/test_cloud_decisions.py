"""Resize decisions, and the fill's answers to what a cloud can do to it."""

import itertools

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.pools import AzurePools
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import calls, resize
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.fill import MAX_REQUESTS, Fill, Progress
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import (
    NO_QUOTA,
    Polling,
    Refusal,
    Request,
    Vm,
)
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.spec import Placement, Pool

FIRST, SECOND, UNLISTED = (Placement(size, "", True) for size in ("first", "second", "unlisted"))
POOL = Pool.parse({"size": ["first", "second"], "min": 1, "initial": 2, "max": 4})


def vm(name, placement=FIRST, state="running", **rest):
    return Vm(name, "cpu", placement, state, **rest)


@pytest.mark.parametrize(("present", "started", "target"), [(3, False, 2), (0, True, 1), (3, True, 3), (6, True, 4)])
def test_a_started_pool_keeps_its_size_within_its_bounds(present, started, target):
    assert resize.target(POOL, [vm(str(number)) for number in range(present)], [], started) == target


def test_vms_that_are_asked_for_count_once_whether_or_not_they_are_listed():
    request = [Request(FIRST, 3, "operation", 0)]
    assert resize.expected(POOL, [], request) == 3
    assert resize.expected(POOL, [vm("a", state="pending"), vm("b", SECOND)], request) == 4
    assert resize.expected(POOL, [vm("a", state="failed")], request) == 2


def test_the_order_of_removal():
    vms = [
        vm("outdated", UNLISTED),
        vm("booting", state="pending"),
        vm("fallback", SECOND),
        vm("new", created="2026-02"),
        vm("old", created="2026-01"),
    ]
    for keep in range(6):
        going = resize.surplus(POOL, [vm("stopped", state="stopped"), *vms], keep)
        assert going == [vm("stopped", state="stopped"), *vms[: 5 - keep]]


class Scripted:
    """The pool interface, with `fate` saying what becomes of each new VM: a state, or None if it vanishes."""

    polling = Polling(4.0, 100)

    def __init__(self, fate, quota=100):
        self.fate, self.quota, self.vms, self.asked, self._names = fate, quota, [], [], itertools.count()

    def members(self, pool):
        return list(self.vms)

    def grow(self, pool, placement, count):
        if len(self.vms) + count > self.quota:
            raise Refusal(NO_QUOTA, "Over quota.", self.quota - len(self.vms))
        self.asked.append((placement.size, count))
        for number in itertools.islice(self._names, count):
            if state := self.fate(placement, number):
                self.vms.append(vm(str(number), placement, state, sold_out=state == "failed"))
        return "grow", count

    def delete(self, vms):
        self.vms = [each for each in self.vms if each not in vms]
        return ["delete"]

    def done(self, handle):
        failed = [each for each in self.vms if each.state == "failed"]
        if handle == "grow" and failed:
            raise Refusal("sold out", "None left.")
        return True


def fill(cloud, target, monkeypatch):
    monkeypatch.setattr(calls, "pause", lambda age, slow: 0)
    progress = Progress(target)
    Fill(cloud, "cpu", POOL, progress).run()
    return progress


def test_a_vm_that_vanishes_is_asked_for_again(monkeypatch):
    cloud = Scripted(lambda placement, number: None if number == 1 else "running")
    assert fill(cloud, 3, monkeypatch).refusals == {}
    assert cloud.asked == [("first", 3), ("first", 1)]


def test_a_placement_whose_vms_always_vanish_is_given_up(monkeypatch):
    cloud = Scripted(lambda placement, number: None if placement == FIRST else "running")
    assert "keep vanishing" in fill(cloud, 2, monkeypatch).explain()[0]
    assert cloud.asked == [("first", 2)] * MAX_REQUESTS + [("second", 2)]


def test_failed_vms_give_their_quota_back_before_the_fallback_is_judged(monkeypatch):
    cloud = Scripted(lambda placement, number: "failed" if number in (1, 2) else "running", quota=3)
    assert list(fill(cloud, 3, monkeypatch).refusals) == [FIRST]
    assert [(each.placement, each.state) for each in cloud.vms] == [(FIRST, "running"), *[(SECOND, "running")] * 2]


def test_a_failure_from_an_earlier_run_is_swept_and_its_placement_tried_again(monkeypatch):
    cloud = Scripted(lambda placement, number: "running")
    cloud.vms = [vm("stale", state="failed", sold_out=True)]
    fill(cloud, 1, monkeypatch)
    assert cloud.vms == [vm("0")]


def test_polling_stays_within_what_azure_allows_one_operation():
    age = 0.0
    for polls in itertools.count(1):
        age += calls.pause(age, AzurePools.polling.slow_pause)
        assert polls <= 45 + age / 4
        if age > calls.PATIENCE:
            break

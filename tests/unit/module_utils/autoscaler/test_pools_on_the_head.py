"""The head's side of scaling against each cloud's records, with the test in the place of Ray and of the clock."""

import itertools
import time

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._autoscaler.pool import LOST_SECONDS, Pool
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from cloud_driver import Driver, as_head
from lab.clouds.fixtures import aws, azure, gcp  # noqa: F401

pytestmark = pytest.mark.providers

CLOUDS = {
    "azure": (Driver("azure"), "Standard_D2s_v5"),
    "gcp": (Driver("gcp"), "n1-standard-2"),
    "aws": (Driver("aws"), "m5.large"),
}
OTHER_SIZE = {"azure": "Standard_D4s_v3", "gcp": "n1-standard-4", "aws": "m5.xlarge"}
JOIN_TIMEOUT = 600


class Head:
    def __init__(self, provider, cloud):
        self.cloud, self.size, self.other_size = cloud, CLOUDS[provider][1], OTHER_SIZE[provider]
        self.denied = {"azure": "AuthorizationFailed", "gcp": "forbidden", "aws": "UnauthorizedOperation"}[provider]
        self._provider, self._ids = provider, itertools.count()
        self.nodes, self.events, self.errors, self.skipped = [], [], {}, 0

    def start(self, **pool):
        fleet, size = CLOUDS[self._provider]
        run = fleet.up(settings={"autoscaler": True}, pools={"cpu": {"size": size, **pool}})
        handover = run.results["handover"]
        self.pool = Pool(
            as_head(self.cloud, run),
            "cpu",
            {"min": handover["pools"]["cpu"]["min"], "max": handover["pools"]["cpu"]["max"], "resources": {"CPU": 2}},
            {"join_timeout": JOIN_TIMEOUT, "drain_seconds": 30, "worker_idle_minutes": 5},
            lambda kind, pool, text, vm="": self.events.append((kind, text)),
            lambda address, since: self.errors.get(address, ""),
            lambda: time.time() + self.skipped,
        )
        for vm in self.vms():
            self.join(vm)
        self.round()
        return self.vms()

    def vms(self):
        return [vm for vm in self.cloud.vms() if vm["name"] != "demo-head" and vm["state"] not in ("gone", "stopped")]

    def join(self, vm):
        node = {"id": f"node{next(self._ids)}", "address": vm["address"], "pool": "cpu", "alive": True}
        node.update(draining=False, idle=0, activity="", resources={"CPU": 2}, reason="")
        self.nodes.append(node)
        return node

    def round(self, later=0):
        """The pool's thread has a turn, and Ray asks for what the pool's min lacks."""
        self.skipped += later
        self.work()
        self.to_drain = self.pool.observe(self.nodes, 0)
        kind, nodes = self.pool.view()
        if len(nodes) < kind["min_workers"]:
            self.pool.add(kind["min_workers"] - len(nodes), "")
        for _ in range(4):
            if not (self.pool.wake.is_set() or self.busy):
                break
            self.work()

    def work(self):
        self.pool.wake.clear()
        self.busy = self.pool.work() < 10

    def shown(self):
        return sorted(node["status"] for node in self.pool.view()[1].values())

    def said(self, kind):
        return " ".join(text for its, text in self.events if its == kind)

    def delete(self, vm):
        found = (item for item in self.cloud.resources() if item["name"] == vm["name"] and "disk" not in item["type"])
        self.cloud.call("DELETE", next(found)["id"])


@pytest.fixture(params=CLOUDS)
def head(request):
    return Head(request.param, request.getfixturevalue(request.param))


@pytest.fixture
def reused_addresses(head):
    """Azure and GCP give a new VM the lowest free address. EC2 draws one at random, which may be that one."""
    if head.cloud.name == "aws":
        head.cloud.configure(lowest_addresses=True)


def test_a_notice_brings_one_replacement_before_the_vm_goes_and_none_after(head):
    victim, _ = head.start(count=2)
    head.nodes[0]["draining"] = True
    head.round()
    assert len(head.vms()) == 3 and head.shown() == ["starting", "up-to-date"]
    head.cloud.evict(victim["name"], notice=0)
    head.round()
    assert len(head.vms()) == 2
    assert head.said("eviction") == f"{victim['name']} is leaving: it has notice, and takes no new tasks"

    # An idle node leaves at once, and one whose eviction is called off comes back.
    other = head.vms()[0]
    head.nodes[1].update(alive=False, reason="rayfleet: evicted by a test")
    head.round()
    assert len(head.vms()) == 3 and "is leaving: evicted by a test" in head.said("eviction")
    head.join(other)
    head.round()
    assert head.shown() == ["starting", "starting", "up-to-date"]


@pytest.mark.usefixtures("reused_addresses")
def test_a_new_vm_is_not_taken_for_the_silent_one_whose_address_it_has(head):
    (victim,) = head.start(count=1)
    head.cloud.evict(victim["name"], notice=0)
    head.round()
    head.round()
    (new,) = head.vms()
    assert new["address"] == victim["address"] and "is gone, with no notice" in head.said("eviction")
    assert head.shown() == ["starting"]
    node = head.join(new)
    head.round()
    assert head.pool.view()[1][new["name"]]["id"] == node["id"]


@pytest.mark.usefixtures("reused_addresses")
def test_a_new_vm_is_not_taken_for_another_pools_silent_one(head):
    (gone,) = head.start(min=0, initial=1, max=1)
    head.delete(gone)
    head.nodes[:] = []
    head.round()
    head.join(gone).update(pool="gpu", resources={"GPU": 1})
    head.round()
    head.pool.add(1, "a task")
    head.round()
    head.round()
    assert [vm["address"] for vm in head.vms()] == [gone["address"]]
    assert head.shown() == ["starting"] and "GPU" not in head.pool.resources


def test_vms_that_vanish_while_created_configured_or_removed_stop_nothing(head):
    head.start(min=1, max=3)
    head.cloud.configure(boot_delay=1)
    head.pool.add(1, "a task")
    head.pool.work()
    head.cloud.configure(boot_delay=0)
    head.delete(head.vms()[1])
    deadline = time.time() + 30
    while [vm["state"] for vm in head.vms()] != ["running"] * 2:
        assert time.time() < deadline, head.events
        head.round(later=15)
        if head.shown() == ["up-to-date"] and head.pool.view()[0]["max_workers"] > 1:
            head.pool.add(1, "a task")

    head.round()
    head.delete(head.vms()[1])
    head.round()
    assert head.shown() == ["up-to-date"] and "is gone before it joined" in head.said("eviction")

    (last,) = head.vms()
    head.nodes[0]["alive"] = False
    head.pool.remove(last["name"], "idle")
    listed = head.pool.cloud.members
    head.pool.cloud.members = lambda pool: (listed(pool), head.delete(last), vars(head.pool.cloud).pop("members"))[0]
    head.round(later=200)
    assert [vm["name"] != last["name"] for vm in head.vms()] == [True]


def test_a_sold_out_pool_falls_back_and_when_nothing_is_left_lets_ray_choose_another(head):
    head.start(min=0, max=5, size=[head.size, head.other_size], on_demand_fallback=True)
    head.cloud.set_stock(head.size, 1, spot=True)
    head.cloud.set_stock(head.other_size, 1, spot=True)
    head.cloud.set_stock(head.size, 0, spot=False)
    head.cloud.set_stock(head.other_size, 1, spot=False)
    head.pool.add(4, "4 tasks")
    for _ in range(4):
        head.round()
    got = {(vm["size"], vm["spot"]) for vm in head.vms()}
    assert got == {(head.size, True), (head.other_size, True), (head.other_size, False)}
    assert "cpu got 3 of 4 new VMs" in head.said("refused") and "sold out" in head.pool.summary()["problem"]
    assert head.pool.view()[0]["max_workers"] == 3
    head.round(later=11)
    assert head.pool.view()[0]["max_workers"] == 5


def test_calls_that_fail_lose_no_request_and_cause_no_fallback(head):
    head.start(min=0, max=2, on_demand_fallback=True)
    head.pool.add(2, "2 tasks")
    head.cloud.fail("*", "(?i)bulkInsert|CreateFleet|virtualMachineScaleSets/[^/]+$", 403, head.denied, times=None)
    for _ in range(6):
        with pytest.raises(CloudError):
            head.pool.work()
    assert head.shown() == ["requested"] * 2
    head.cloud.clear_faults()
    head.round()
    assert [vm["spot"] for vm in head.vms()] == [True, True]


def test_demand_that_grows_while_vms_boot_is_met_exactly(head):
    head.start(min=0, max=9)
    head.cloud.configure(boot_delay=0.5)
    for count in (2, 1, 3):
        head.pool.add(count, "tasks")
        head.round()
    deadline = time.time() + 30
    while head.pool.work() < 10:
        assert len(head.shown()) == 6 and time.time() < deadline
        time.sleep(0.1)
    assert len(head.vms()) == 6


def test_a_vm_that_never_joins_is_deleted_and_reported_and_the_pool_waits(head):
    head.start(min=0, max=2)
    head.pool.add(2, "2 tasks")
    head.round()
    broken, slow = head.vms()
    head.errors[broken["address"]] = "the disk is on fire"
    head.round()
    assert head.vms() == [slow] and "the disk is on fire" in head.said("failed")
    assert head.pool.view()[0]["max_workers"] == 1
    head.round(later=JOIN_TIMEOUT + 1)
    assert head.vms() == [] and f"{slow['name']} is deleted: it did not join in time" in head.said("failed")


def test_a_node_that_leaves_has_time_to_return_and_is_then_replaced(head):
    (old,) = head.start(count=1)
    head.nodes[0]["alive"] = False
    head.round(later=LOST_SECONDS - 30)
    assert head.vms() == [old] and head.shown() == ["out of touch"]
    head.round(later=31)
    assert [vm["name"] != old["name"] for vm in head.vms()] == [True] and old["name"] in head.said("lost")


def test_a_surplus_worker_is_deleted_by_name_once_its_tasks_have_ended(head):
    first, second = head.start(min=0, initial=2, max=2)
    head.nodes[0]["draining"] = True
    head.pool.remove(first["name"], "max_workers_per_type")
    head.round()
    assert len(head.vms()) == 2 and head.shown() == ["up-to-date"]

    # Its launcher starts Ray again, and that node must take no task either.
    head.nodes[0]["alive"] = False
    again = head.join(first)
    head.round()
    assert head.to_drain == [again["id"]]
    again["alive"] = False
    head.round()
    assert head.vms() == [second] and head.said("eviction") == ""

    head.nodes[1]["idle"] = 42
    head.round()
    assert "idle for 42 s of 5 min" in head.pool.summary()["kept"][second["address"]]

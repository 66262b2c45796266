"""The head's count and ray_max_cost on every cloud in the registry, with a clock that the test moves."""

import json
import random
import time
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._autoscaler import (
    cost_limit,
    ledger_file,
    limits_service,
    meter,
)
from ansible_collections.rayfleet.cluster.plugins.module_utils._autoscaler.ledger import Seen
from ansible_collections.rayfleet.cluster.plugins.module_utils._autoscaler.limits import Activity
from ansible_collections.rayfleet.cluster.plugins.module_utils._autoscaler.paths import Places
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import plan, quote, spending
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.prices import Rates
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.stops import Stop
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from cloud_cases import CASES
from cloud_driver import as_head, fill, impatient  # noqa: F401

pytestmark = pytest.mark.providers

NOTICE = 60
# For what no cloud does in a way of its own.
on_one_cloud = pytest.mark.parametrize("provider", ["gcp"])


class World:
    """A cluster whose head runs the real meter and limits. Ray is said to be busy, and systemd is left out."""

    def __init__(self, stand_in, fleet, top, monkeypatch):
        self.stand_in, self.fleet, self.skipped, real = stand_in, fleet, 0, time.time
        self.pools = {"gpu": {**CASES[stand_in.name].gpu, "min": 1, "max": 4}}
        self.layout = Layout({"cluster_name": "demo", "service": "detached", "node_dir": top})
        self.places = places = Places(self.layout)
        places.ledger, places.ledger_in_memory = top / "disk/ledger.json", top / "run/ledger.json"
        places.pauses, places.stopped, places.limits_state = top / "pauses", top / "stopped", top / "limits.json"
        for module in (ledger_file, cost_limit, limits_service):
            monkeypatch.setattr(module, "Places", lambda _: places)
        monkeypatch.setattr(limits_service, "activity", lambda _: Activity("a job"))
        monkeypatch.setattr(ledger_file, "booted", lambda: self.booted)
        monkeypatch.setattr(time, "time", lambda: real() + self.skipped)
        self.counted = 0
        self.booted, self.noticed, self.ended, self.keeps_results = 0, None, None, False

    def settings(self, limit):
        return {"autoscaler": True, "max_cost": limit, "limit_notice_seconds": NOTICE}

    def up(self, limit=100):
        run = self.fleet.up(pools=self.pools, settings=self.settings(limit))
        self.head = as_head(self.stand_in, run)
        given = {**run.results["handover"]["cost"], "vms": list(map(Seen.of, self.fleet.vms(pools=self.pools)))}
        ledger_file.take(self.layout, json.loads(json.dumps(given)), Changes())
        ending = SimpleNamespace(has_given_notice=False, give_notice=self.give_notice, carry_out=self.carry_out)
        ending.install_libraries = ending.check_rights = ending.call_off = tuple
        config = {"settings": {**self.settings(limit), "idle_minutes": None}}
        source = cost_limit.CostLimit(self.layout, config["settings"], time.time)
        self.service = limits_service.LimitsService(self.layout, config, [source], ending, time.time)
        return run

    def give_notice(self, end):
        self.noticed = self.noticed or time.time()

    def carry_out(self, end):
        """The cloud takes its time."""
        self.ended = time.time()
        record = Stop(int(self.ended), end.cause, True, ledger_file.note_stop(self.layout, by_itself=True))
        self.skipped += 45
        self.head.stop(record) if self.keeps_results else self.head.remove()

    def count(self):
        self.counted = self.skipped
        assert meter.count(self.layout, lambda _: meter.answer(self.head, self.pools)["vms"]) == ""

    def wait(self, seconds, counting=True):
        for _ in range(0, seconds, 2):
            self.skipped += 2
            if counting and self.skipped - self.counted >= meter.SECONDS:
                self.count()
            self.service.step()
            assert not self.service.source_error
            if self.ended:
                return

    def boot(self, after):
        self.skipped += after
        self.places.ledger_in_memory.unlink()
        self.booted = time.time()

    def workers(self):
        return self.head.members("gpu")

    def spent(self):
        return ledger_file.report(self.layout)["spent"]

    def price(self):
        return self.fleet.plan(pools=self.pools).cost["hourly_max"]


@pytest.fixture
def world(stand_in, fleet, tmp_path, monkeypatch):
    return World(stand_in, fleet, tmp_path, monkeypatch)


def test_the_count_follows_the_meter_through_scaling_evictions_a_reboot_and_a_stop(world, stand_in):
    world.up()
    chance = random.Random(1)
    for turn in range(8):
        fill(world.head, "gpu", chance.randint(len(world.workers()), 4) or 1)
        world.wait(chance.randrange(12, 50, 2))
        victim = chance.choice(world.workers())
        # The head is down for a minute, and this worker goes in that time.
        world.skipped += 30 * (turn == 5)
        stand_in.evict(victim.name, notice=0) if turn % 2 else world.head.delete([victim])
        if turn == 5:
            world.boot(after=30)
    world.count()
    cost = ledger_file.report(world.layout)
    assert cost["spent"] == pytest.approx(stand_in.bill()["spent"], rel=0.02)
    assert cost["hourly"] == pytest.approx(stand_in.bill()["hourly"], rel=1e-4)

    record = Stop(int(time.time()), "ray_idle_minutes", True, ledger_file.note_stop(world.layout, by_itself=True))
    world.head.stop(record)
    world.boot(after=1800)
    cloud = world.fleet.connect(pools=world.pools)
    vms = cloud.vms()
    stopped = spending.of_stopped(quote.Lookup(cloud.price_list(), quote.unpriced(cloud, vms)).result(), vms, vms[0])
    assert stopped["hourly"] == pytest.approx(stand_in.bill()["hourly"], rel=1e-4) == cost["stopped_hourly"]
    assert stopped["spent"] == pytest.approx(stand_in.bill()["spent"], rel=0.02)
    world.up()
    world.wait(30)
    assert world.spent() == pytest.approx(stand_in.bill()["spent"], rel=0.02)


@on_one_cloud
@pytest.mark.parametrize("before", [0, 60])
def test_a_worker_that_goes_while_the_head_reboots_is_miscounted_by_half_of_that_time_at_most(world, stand_in, before):
    world.up()
    # Past the least time that a VM is billed for.
    world.skipped += 60
    world.count()
    hourly = ledger_file.report(world.layout)["pools"]["gpu"]["hourly"]
    world.skipped += before
    stand_in.evict(world.workers()[0].name, notice=0)
    world.boot(after=60 - before)
    world.count()
    assert (world.spent() - stand_in.bill()["spent"]) / hourly * 3600 == pytest.approx(30 - before, abs=5)


@pytest.mark.parametrize(
    ("provider", "case"),
    [
        *((name, "grows at the last moment") for name in providers.TITLES),
        *(("gcp", case) for case in ("steady", "the meter dies", "up is running")),
    ],
)
def test_the_bill_stops_before_the_limit(world, stand_in, case):
    most = world.price()
    limit = most * 240 / 3600
    world.up(limit)
    if case == "up is running":
        world.places.pause("a run", limit)
        world.places.paused_until = lambda: time.time() + 600
    if case == "grows at the last moment":
        world.wait(2)
        while world.service.end.time - NOTICE > time.time() + 12:
            world.wait(10)
    if case != "steady":
        fill(world.head, "gpu", 4)
    world.wait(1200, counting=case != "the meter dies")
    bill = stand_in.bill()
    assert world.ended and bill["billed"] == []
    assert limit / 2 < bill["spent"] < limit
    assert case == "the meter dies" or world.ended - world.noticed > NOTICE * 0.6


@on_one_cloud
def test_a_run_that_raises_the_limit_is_not_ended_by_the_old_one(world):
    limit = world.price() * 100 / 3600
    world.up(limit)
    world.places.pause("a run", limit * 10)
    world.wait(200, counting=False)
    assert not world.ended and not world.noticed


@on_one_cloud
def test_a_cluster_that_has_spent_its_limit_is_refused_but_gives_up_its_results(world, stand_in, fleet):
    limit, world.keeps_results = world.price() * 150 / 3600, True
    run = world.up(limit)
    assert "Billed from then until you run down: the head's disk" in run.text and "a month" in run.text
    world.wait(1200)
    assert stand_in.bill()["hourly"] == pytest.approx(run.cost["stopped_hourly"], rel=1e-4)
    stand_in.clear_requests()
    with pytest.raises(InputError, match=r"The cluster has spent \$.* Raise the limit above ([\d.]+),") as refusal:
        fleet.plan(pools=world.pools, settings=world.settings(limit))
    enough = float(str(refusal.value).partition("above ")[2].partition(",")[0])
    assert "is spent" in fleet.plan(pools=world.pools, settings=world.settings(enough)).text
    assert stand_in.writes() == []

    world.places.stopped.touch()
    world.boot(after=600)
    world.ended, world.service.is_ending = None, False
    world.wait(280, counting=False)
    assert not world.ended
    world.wait(40, counting=False)
    assert world.ended


@on_one_cloud
def test_the_limit_holds_during_a_long_resume(world, monkeypatch):
    limit = world.price() * 300 / 3600
    world.up(limit)
    ledger_file.note_stop(world.layout, by_itself=False)
    world.places.stopped.touch()
    world.boot(after=1)
    monkeypatch.setattr(world.places, "paused_until", lambda: time.time() + 60)
    world.wait(1000)
    assert world.ended and world.stand_in.bill()["spent"] <= limit


@on_one_cloud
def test_a_running_heads_count_refuses_a_limit_that_it_has_passed(world, fleet):
    world.up()
    world.skipped += 600
    counted = ledger_file.report(world.layout)
    cloud = fleet.provider.connect(fleet.cluster(pools=world.pools), world.settings(counted["spent"]))
    for known in (counted, None):
        with pytest.raises(InputError, match="The cluster has spent"):
            plan.make(cloud, False, None, False, counted=known)


@on_one_cloud
def test_a_head_that_is_rebuilt_goes_on_from_the_old_ones_count(world, fleet, stand_in):
    world.up()
    world.skipped += 600
    counted = ledger_file.report(world.layout)
    cluster = fleet.cluster(pools=world.pools, head={"disk_gb": 90})
    made = plan.make(fleet.provider.connect(cluster), True, None, False, counted=counted)[0]
    assert sum(made.earlier[0].values()) == pytest.approx(counted["spent"]) and Rates.load(made.rates).prices
    assert plan.make(fleet.connect(pools=world.pools), True, None, False, counted=counted)[0].earlier is None


@on_one_cloud
def test_a_limit_that_cannot_be_kept_is_refused_before_anything_is_made(world, stand_in, fleet, monkeypatch):
    def refuse(*_):
        raise CloudError("No route.")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"without prices\. No route\."):
        patch.setattr(type(fleet.connect().price_list()), "look_up", refuse)
        fleet.plan(pools=world.pools, settings=world.settings(100))
    with pytest.raises(InputError, match=r"Ending the cluster at full scale .* lower a pool's max"):
        fleet.plan(pools=world.pools, settings=world.settings(world.price() / 60))
    assert stand_in.writes() == []


@on_one_cloud
def test_a_run_whose_head_has_ended_leaves_no_workers(world, stand_in, fleet):
    run = fleet.plan(pools=world.pools, settings=world.settings(100)).stage("create")
    as_head(stand_in, run).stop(Stop(1, "ray_max_cost"))
    with pytest.raises(CloudError, match="so the workers were deleted"):
        run.stage("settle")
    assert not [name for name in stand_in.bill()["billed"] if name.startswith("vm ")]

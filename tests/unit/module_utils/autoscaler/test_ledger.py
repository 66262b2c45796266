"""The head's count, with round prices and no cloud."""

import dataclasses
import json

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._autoscaler.ledger import Ledger, Seen
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.cost import Earlier
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.prices import (
    Billing,
    Charge,
    Item,
    Rates,
    Use,
    VmItems,
    epoch,
)
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.spec import Placement

HOUR, START = 3600, 1_000_000
SMALL, SPOT = Placement("small", "", False), Placement("large", "", True)
HEAD_VM, WORKER_VM, DISK = Item("VM", "r", "small"), Item("VM", "r", "large", spot=True), Item("disk", "r", gb=30)
ADDRESS, NAT = Item("address", "r"), Item("NAT", "r")
PRICES = {HEAD_VM: 1, WORKER_VM: 10, DISK: 0.1, ADDRESS: 0.01, NAT: 0.5}
BILLING = Billing(
    {("head", SMALL): VmItems((HEAD_VM,), (DISK,)), ("cpu", SPOT): VmItems((WORKER_VM,), (DISK,))},
    [Charge("the address", ADDRESS, while_stopped=True), Charge("NAT", NAT, workers=2)],
)
RATES = Rates(BILLING, PRICES, {"head": 1, "cpu": 4})
HEAD = Seen("head", Use("head", SMALL), START)
# As release 0.3.0 stores it.
STORED = """{"format": 1, "since": 10, "at": 3610, "listed": 3610, "floor": 0, "stopping": 0, "by_itself": false,
"resumed": 0, "spent": {"head": 2.0}, "unpriced": {},
"vms": {"h": [["h", ["head", ["s", "", false], true], 10, "10.0.0.2"], 10, 0]},
"rates": {"vms": [["head", ["s", "", false], [["VM", "r", "s", "", false, 0, "", 0, 0, 0]], []]],
"network": [["NAT", ["NAT", "r", "", "", false, 0, "", 0, 0, 0], 32, false]], "least_seconds": 60, "left_out": [],
"prices": [[["VM", "r", "s", "", false, 0, "", 0, 0, 0], 2.0]], "most": {"head": 1}, "former": [], "problem": ""}}"""


def worker(name, hours=0, running=True, address=""):
    return Seen(name, Use("cpu", SPOT._replace(zone="b"), running), START + hours * HOUR, address)


def at(hours):
    return START + hours * HOUR


def spent(ledger):
    cost = Ledger.load(json.loads(json.dumps(ledger.plain()))).cost()
    return {name: part["spent"] for name, part in {**cost["pools"], "network": cost["network"]}.items()}


def begin(rates=RATES):
    return Ledger.begin(rates, HEAD, START)


def test_a_vm_counts_from_when_it_was_made_until_halfway_to_when_it_was_missed():
    ledger = begin()
    ledger.observe([worker("a", 1)], at(2))
    ledger.observe([], at(4))
    assert spent(ledger) == pytest.approx({"head": 4.4, "cpu": 2 * 10.1, "network": 0.04 + 2 * 0.5})


def test_a_worker_that_came_and_went_between_two_listings_is_counted_once_with_its_least_time():
    ledger = begin(dataclasses.replace(RATES, billing=dataclasses.replace(BILLING, least_seconds=60)))
    ledger.observe([worker("listed", 1)], at(1))
    ledger.observe([], at(1) + 10)
    before, unpriced = spent(ledger)["cpu"], Seen("odd", Use("cpu", SMALL), at(1))
    departed = [(vm, at(1) + 5) for vm in (worker("brief", 1), worker("listed", 1), worker("old"), unpriced)]
    for _ in range(2):
        ledger.add_missed([*departed, (worker("backwards", 1), at(0))], at(1) + 10)
    assert spent(ledger)["cpu"] - before == pytest.approx((10 * 60 + 0.1 * 5) / HOUR)


def test_a_stopped_worker_costs_its_disk_and_nat_has_a_cap():
    ledger = begin()
    ledger.observe([*map(worker, "abc"), worker("d", running=False)], at(1))
    assert spent(ledger) == pytest.approx({"head": 1.1, "cpu": 30.4, "network": 1.01})
    assert ledger.cost()["hourly_max"] == pytest.approx(1.1 + 40.4 + 1.01)


def test_a_vm_that_one_listing_misses_is_not_counted_twice():
    ledger = begin()
    for seconds, vms in ((HOUR - 20, [worker("a")]), (HOUR - 10, []), (HOUR, [worker("a")])):
        ledger.observe(vms, START + seconds)
    assert spent(ledger)["cpu"] == pytest.approx(10.1)


def test_a_worker_that_was_known_by_its_address_is_not_counted_twice():
    ledger = begin()
    ledger.observe([Seen("10.0.0.5", Use("cpu", SPOT), START, "10.0.0.5")], at(1))
    ledger.add([HEAD, worker("a", address="10.0.0.5")], at(2))
    assert spent(ledger)["cpu"] == pytest.approx(20.2) and set(ledger.vms) == {"head", "a"}


def test_a_short_lived_vm_is_billed_its_least_time():
    ledger = begin(dataclasses.replace(RATES, billing=dataclasses.replace(BILLING, least_seconds=60)))
    ledger.observe([worker("a")], START + 10)
    assert spent(ledger)["cpu"] == pytest.approx((600 + 1) / HOUR)
    ledger.observe([], START + 30)
    assert spent(ledger)["cpu"] == pytest.approx((600 + 2) / HOUR)


def test_hours_with_no_price_make_the_sum_unknown_until_they_get_one():
    ledger = begin(dataclasses.replace(RATES, prices={**{item: PRICES[item] for item in PRICES if item != WORKER_VM}}))
    ledger.observe([worker("a")], at(1))
    ledger.observe([], at(1))
    cost = ledger.cost()
    assert cost["spent"] is None and cost["unknown"] == ["large Spot"] and spent(ledger)["head"] == pytest.approx(1.1)
    ledger.reprice(RATES, at(2))
    assert spent(ledger)["cpu"] == pytest.approx(10.1)


def test_new_rates_count_from_now_and_keep_what_they_lack():
    ledger = begin()
    ledger.observe([worker("a")], at(1))
    without_the_pool = Billing({("head", SMALL): BILLING.vms["head", SMALL]})
    ledger.reprice(Rates(without_the_pool, {HEAD_VM: 2}, {"head": 1}), at(1))
    ledger.advance(at(2))
    assert spent(ledger) == pytest.approx({"head": 1.1 + 2.1, "cpu": 20.2, "network": 0.51})


@pytest.mark.parametrize(
    ("hours", "stop", "more"),
    [
        (0.1, None, 1.1 + 10.1 + 0.51),
        (10, None, 0.1 + 10.1 + 0.51),
        (10, "by itself", 0.1 + 0.01),
        (10, "by the command", 0.1),
    ],
)
def test_the_time_that_the_head_was_down(hours, stop, more):
    ledger = begin()
    ledger.observe([worker("a")], at(1))
    before = ledger.cost()["spent"]
    if stop:
        ledger.stopping, ledger.by_itself = at(1), stop == "by itself"
    ledger.boot(at(1 + hours))
    ledger.advance(at(1 + hours))
    assert ledger.cost()["spent"] == pytest.approx(before + hours * more)


@pytest.mark.parametrize(("off", "starts"), [(10, 1), (HOUR, 2)])
def test_a_head_is_billed_its_least_time_at_each_start_but_not_for_a_reboot(off, starts):
    ledger = begin(Rates(dataclasses.replace(BILLING, least_seconds=60), {**PRICES, DISK: 0}, RATES.most))
    ledger.advance(START + 20)
    ledger.boot(START + 20 + off)
    ledger.advance(START + 25 + off)
    assert spent(ledger)["head"] == pytest.approx(starts * 60 / HOUR)


def test_a_new_head_carries_the_count_on():
    ledger = Ledger.begin(RATES, HEAD._replace(created=at(6)), at(6), Earlier({"cpu": 100}, START, at(5)))
    ledger.observe([worker("old")], at(7))
    assert spent(ledger)["cpu"] == pytest.approx(100 + 2 * 10.1) and ledger.cost()["since"] == START


def test_a_clock_that_is_set_back_takes_nothing_off():
    ledger = begin()
    ledger.observe([worker("a")], at(2))
    before = spent(ledger)
    ledger.observe([], at(1))
    assert spent(ledger) == pytest.approx(before)


def test_a_stored_ledger_opens():
    ledger = Ledger.load(json.loads(STORED))
    ledger.advance(7210)
    assert ledger.cost()["spent"] == 4


@pytest.mark.parametrize("text", ["2026-01-01T00:00:00.5000000Z", "2025-12-31T16:00:00.500-08:00"])
def test_the_clouds_times_are_read(text):
    assert epoch(text) == 1767225600.5 and epoch("") == 0

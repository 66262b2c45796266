"""The prices of every cloud in the registry, against its stand-in's own meter."""

import json
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import price_cache, quote
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.prices import VM, Rates
from cloud_cases import CASES
from cloud_driver import impatient  # noqa: F401

pytestmark = pytest.mark.providers


@pytest.fixture
def known(provider):
    return CASES[provider]


@pytest.fixture
def price_list(fleet):
    """The class, for tests that change what it answers."""
    return type(fleet.connect().price_list())


def refuse(*_):
    raise CloudError("No route.")


def test_the_plans_price_is_what_the_cloud_then_bills(stand_in, fleet, known):
    disks = {"disk_gb": 200, "data_disks": [{"size_gb": 100}]}
    # In one zone, since Spot prices may differ between them.
    gpu = {**known.gpu, "zones": known.zone or None, "count": 2}
    pools = {"gpu": gpu, "cpu": {"size": known.larger, "spot": False, "count": 1, **disks}}
    run = fleet.up(pools=pools)
    assert run.cost["hourly"] == run.cost["hourly_max"] == pytest.approx(stand_in.bill()["hourly"], rel=1e-4)
    parts = [*run.cost["pools"].values(), run.cost["network"]]
    assert sum(part["hourly"] for part in parts) == pytest.approx(run.cost["hourly"])
    assert f"Price: ${run.price:.4f} an hour now" in run.text and "Not counted: traffic" in run.text
    again = fleet.plan(pools=pools).cost
    assert again["hourly"] == again["hourly_max"] == run.price and again["spent"] > run.cost["spent"] == 0
    fleet.down()
    assert stand_in.bill()["billed"] == []


def test_full_scale_is_every_pool_at_its_max_in_its_dearest_fallback(stand_in, fleet, known):
    scaling = {"size": [known.size, known.larger], "on_demand_fallback": True, "min": 1, "max": 3}
    cost = fleet.plan(pools={"cpu": scaling}).cost
    fleet.up(pools={"cpu": {"size": known.larger, "spot": False, "count": 3}})
    assert cost["hourly"] < cost["hourly_max"] == pytest.approx(stand_in.bill()["hourly"], rel=1e-4)


def test_a_price_that_the_list_lacks_is_unknown_and_not_zero(fleet, known, price_list, monkeypatch):
    look_up = price_list.look_up

    def without_spot(self, items):
        return {item: price for item, price in look_up(self, items).items() if not (item.kind == VM and item.spot)}

    monkeypatch.setattr(price_list, "look_up", without_spot)
    run = fleet.plan(pools={"gpu": {**known.gpu, "max": 1}})
    assert run.cost["hourly"] > 0 and run.cost["hourly_max"] is None and run.cost["pools"]["head"]["hourly_max"] > 0
    assert f"No price is known for: {known.gpu['size']} Spot" in run.text
    assert fleet.plan(pools={"gpu": {**known.gpu, "count": 1}}).cost["hourly"] is None


def test_prices_are_cached_and_outlast_a_list_that_is_down(fleet, price_list, monkeypatch):
    price = fleet.plan().price
    monkeypatch.setattr(price_list, "look_up", lambda *_: pytest.fail("the list was asked again"))
    assert fleet.plan(check=True).price == price
    monkeypatch.setattr(price_list, "look_up", refuse)
    monkeypatch.setattr(price_cache, "FRESH_SECONDS", 0)
    assert fleet.plan(check=True).price == price
    monkeypatch.setattr(price_cache, "USABLE_SECONDS", 0)
    run = fleet.plan(check=True)
    assert run.price is None and "The price is not known. No route." in run.text


def test_a_slow_list_does_not_hold_up_a_run(fleet, price_list, monkeypatch):
    answer, look_up = threading.Event(), price_list.look_up
    monkeypatch.setattr(price_list, "look_up", lambda *arguments: answer.wait() and look_up(*arguments))
    monkeypatch.setattr(quote, "BRIEFLY", 0)
    try:
        run = fleet.plan()
    finally:
        answer.set()
    assert run.price is None and quote.LATE in run.text
    monkeypatch.setattr(quote, "BRIEFLY", 20)
    assert Rates.load(run.stage("create").results["handover"]["cost"]["rates"]).prices
    assert "an hour at full scale" in run.text


@pytest.mark.parametrize(("unknown", "waits"), [([], False), (["a size"], True)])
def test_a_rerun_waits_for_the_list_only_if_the_head_lacks_a_price(unknown, waits):
    seen = []
    lookup = SimpleNamespace(result=lambda patient, at_once: seen.append(patient or not at_once))
    quote.for_the_plan(lookup, False, {"unknown": unknown})
    assert seen == [waits]


def test_rates_survive_being_stored(fleet):
    stored = json.loads(json.dumps(fleet.plan().plan.rates))
    assert stored["prices"] and json.loads(json.dumps(Rates.load(stored).plain())) == stored

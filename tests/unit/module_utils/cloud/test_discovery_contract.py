"""What `list` must find on every cloud in the registry, with no cluster file and nothing on the controller."""

import time

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import builders, discovery, images, tags
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.limit_mark import LimitMark
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.sdk import NotSetUp
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._listing import search, table
from cloud_cases import CASES
from cloud_driver import OTHER_KEY, PUBLIC_KEY, Driver, impatient  # noqa: F401
from discovery_cases import DISCOVERY

pytestmark = pytest.mark.providers


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LOGNAME", "first")
    return tmp_path


def hold_key(home, key):
    (home / ".ssh").mkdir(exist_ok=True)
    (home / ".ssh/id_ed25519").touch()
    (home / ".ssh/id_ed25519.pub").write_text(key)


def ask(provider):
    return search.run([provider + DISCOVERY[provider].narrowed], "auto", None)


def listing(provider):
    found = ask(provider)
    assert found.unread == []
    return found


def only_entry(provider):
    (entry,) = listing(provider).entries
    return entry


def remove(fleet, entry):
    """With nothing but the file that the list has made."""
    return fleet.provider.connect(fleet.provider.spec.parse(entry.removal.file, also_known=["plugin"])).destroy(False)


def test_a_cluster_is_listed_at_the_meters_price_and_its_file_removes_all_of_it(stand_in, provider, fleet):
    assert listing(provider).entries == []
    stand_in.configure(page_size=2)
    pools = {"cpu": {"count": 2, "data_disks": [{"size_gb": 64}]}, "gpu": {**CASES[provider].gpu, "count": 1}}
    file = {"pools": pools, "ssh": {"user": "ops"}}
    fleet.up(**file, settings={"autoscaler": True, "max_hours": 1})
    stand_in.clear_requests()
    entry = only_entry(provider)
    assert stand_in.writes() == []
    assert (entry.name, entry.kind, entry.state, entry.nodes) == ("demo", "cluster", "running", 4)
    assert (entry.place, entry.mine, entry.owner) == (fleet.connect().place, True, "first")
    assert 0 <= time.time() - entry.created < 600 and entry.removal.file["ssh"]["user"] == "ops"
    assert entry.hourly == pytest.approx(stand_in.bill()["hourly"], abs=1e-5)
    remove(fleet, entry)
    assert stand_in.resources() == [] and listing(provider).entries == []


@pytest.mark.full
def test_the_calls_do_not_grow_with_the_vms(stand_in, provider, fleet):
    def calls(count):
        fleet.up(pools={"cpu": {"count": count}})
        assert only_entry(provider).nodes == count + 1
        stand_in.clear_requests()
        listing(provider)
        return len(stand_in.requests())

    assert calls(1) == calls(12)


def test_a_cluster_outside_the_default_place_is_found(stand_in, provider, fleet, monkeypatch):
    fleet.up(pools={})
    DISCOVERY[provider].move_default(stand_in, monkeypatch)
    found = search.run([provider], "auto", None)
    assert len(found.read[provider]) > 1 and found.unread == []
    remove(fleet, found.entries[0])
    assert stand_in.resources() == []


def test_a_stopped_head_and_workers_without_one_are_priced_as_they_are_billed(stand_in, provider, fleet):
    fleet.up(pools={"cpu": {"count": 1}})
    DISCOVERY[provider].stop_head(stand_in)
    entry = only_entry(provider)
    assert (entry.state, entry.nodes) == ("stopped", 1)
    assert entry.hourly == pytest.approx(stand_in.bill()["hourly"], abs=1e-5)
    cloud = fleet.connect()
    for vms, state, kind in (
        (cloud.members("head"), "no head", "cluster"),
        (fleet.workers(), "left over", "resources"),
    ):
        for handle in cloud.delete(vms):
            while not cloud.done(handle):
                time.sleep(0.01)
        if kind == "resources":
            cloud.finish([])
        entry = only_entry(provider)
        assert (entry.state, entry.kind) == (state, kind)
        assert entry.hourly == pytest.approx(stand_in.bill()["hourly"], abs=1e-5)
    remove(fleet, entry)
    assert stand_in.resources() == []


def test_a_builder_and_an_image_are_leftovers_and_an_image_in_use_is_in_its_clusters_price(stand_in, provider, fleet):
    name, store = images.name_of("demo", "base", {}), fleet.connect().images(None)
    builder = fleet.provider.connect(builders.cluster_of(fleet.cluster(), ["head"]))
    builders.start(fleet.provider, store, [(builders.Job(name, ["head"]), builder)], [PUBLIC_KEY])
    left = only_entry(provider)
    assert left.kind == "builder" and left.hourly == pytest.approx(stand_in.bill()["hourly"], abs=1e-5)
    store.capture(name, builder)
    remove(fleet, left)
    image = only_entry(provider)
    assert (image.name, image.kind) == (name, "image") and image.hourly > 0 and time.time() - image.created < 600
    assert "rayfleet deletes no image" in image.removal.obstacle
    fleet.up(pools={})
    assert set(image.billed) < set(only_entry(provider).billed)


def test_a_cluster_is_mine_by_its_makers_mark_or_my_key(stand_in, provider, fleet, home, monkeypatch):
    fleet.up(pools={})
    monkeypatch.setenv("LOGNAME", "second")
    hold_key(home, OTHER_KEY)
    found = listing(provider)
    assert table.report(found, False)["clusters"] == [] and len(table.report(found, True)["clusters"]) == 1
    assert "Not shown: 1 made by others (first), at $0." in "\n".join(table.lines(found, False))
    hold_key(home, PUBLIC_KEY)
    assert only_entry(provider).mine


@pytest.mark.full
def test_a_cluster_with_no_makers_mark_is_shown_but_not_taken_for_mine(provider, fleet, home):
    run = fleet.plan(pools={})
    run.plan.state["maker"] = ""
    run.finish()
    found = listing(provider)
    (shown,) = table.report(found, False)["clusters"]
    assert shown["mine"] is None and found.entries[0].removal.doubt
    hold_key(home, PUBLIC_KEY)
    assert only_entry(provider).mine and not only_entry(provider).removal.doubt


def test_the_limits_are_read_from_the_head_and_a_rerun_keeps_them(stand_in, provider, fleet):
    fleet.up(pools={})
    assert only_entry(provider).end == "none"
    assert [fleet.connect().mark_limits(LimitMark(4102444800, 30, 12.5).tag) for _ in range(2)] == [True, False]
    assert not fleet.up(pools={}).changed
    entry = only_entry(provider)
    assert entry.ends == 4102444800 and entry.end == "2100-01-01 00:00:00 UTC or idle for 30 min or $12.50 spent"
    assert fleet.vms()[0].limits == LimitMark(4102444800, 30, 12.5).tag
    fleet.connect().mark_limits(LimitMark().tag)
    assert only_entry(provider).end == "none"


@pytest.mark.full
def test_the_end_of_a_head_without_that_tag_is_unknown_and_not_none(provider, fleet, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tags, "LIMITS", "unrelated")
        fleet.up(pools={})
    assert only_entry(provider).end == "unknown"


def test_a_price_list_that_cannot_be_had_gives_no_price_of_zero(stand_in, provider, fleet, home, monkeypatch):
    fleet.up(pools={})
    monkeypatch.setenv("RAYFLEET_PRICE_CACHE", str(home / "empty"))
    stand_in.fail(*DISCOVERY[provider].prices, times=100)
    found = listing(provider)
    assert found.entries[0].hourly is None and table.report(found, False)["hourly"] is None
    assert "$" not in (text := "\n".join(table.lines(found, False))) and "No price is known for" in text


def test_a_cloud_that_fails_is_never_shown_as_having_no_clusters(stand_in, provider, fleet):
    fleet.up(pools={})
    stand_in.fail(*DISCOVERY[provider].vms, times=100)
    found = ask(provider)
    assert found.failed and "Injected." in table.failures(found) and not table.report(found, False)["complete"]
    assert "no clusters" not in "\n".join(table.lines(found, False))


@pytest.mark.full
def test_a_newer_releases_cluster_is_named_and_hides_no_other(provider, fleet, monkeypatch):
    fleet.up(pools={})
    with monkeypatch.context() as patch:
        patch.setattr(tags, "CURRENT_FORMAT", "2")
        Driver(provider, name="newer", network={"cidr": "10.33.0.0/20"}).up(pools={})
    found = ask(provider)
    assert [entry.name for entry in found.entries] == ["demo"]
    assert "The resources of newer are in format 2" in table.failures(found)


def test_without_a_sign_in_no_call_is_made(stand_in, provider, monkeypatch):
    for name in DISCOVERY[provider].sign_in:
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(NotSetUp):
        discovery.sign_in(provider)
    assert stand_in.requests() == []

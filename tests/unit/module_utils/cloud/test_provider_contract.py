"""What every cloud in the registry must do, against its stand-in. What differs between them is in cloud_cases.py."""

import itertools
import json
import re
import subprocess
import sys
import zipfile

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.quota_check import check_quota
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible import host_code
from cloud_cases import CASES
from cloud_driver import JOIN_KEY, OTHER_KEY, ROOT, as_head, fill, impatient  # noqa: F401

pytestmark = pytest.mark.providers


def each(field):
    pairs = [(name, case) for name in providers.TITLES for case in getattr(CASES[name], field)]
    return pytest.mark.parametrize(("provider", "case"), pairs)


@pytest.fixture
def known(provider):
    return CASES[provider]


@pytest.fixture
def gpu(known):
    return lambda **keys: {"gpu": {**known.gpu, **keys}}


def cpu(**keys):
    return {"cpu": keys}


def placed(fleet):
    assert {vm.state for vm in fleet.vms()} == {"running"}
    return sorted(tuple(vm.placement) for vm in fleet.workers())


def test_the_cloud_has_its_inventory_plugin_role_and_requirements(provider):
    page = "docs/targets/{}.md"
    for path in ("plugins/inventory/{}.py", "roles/ray_{}/tasks/main.yml", "requirements-{}.txt", page):
        assert (ROOT / path.format(provider)).is_file()


def run_alone(code):
    """The words that this prints in a Python that has our host code and no site-packages."""
    start = """
import sys, types
sys.modules["rayfleet"] = package = types.ModuleType("rayfleet")
package.__path__ = [sys.argv[1]]
"""
    command = [sys.executable, "-IS", "-c", start + code, ROOT / "plugins/module_utils"]
    return subprocess.check_output(command, text=True).split()


def test_loading_every_provider_imports_no_library():
    code = "from rayfleet._core import providers as p; print(*(m.PROVIDER.name for m in p.each('provider').values()))"
    assert run_alone(code) == list(providers.TITLES)


def test_a_workers_bundle_has_each_clouds_eviction_notices(tmp_path):
    code = "from rayfleet._bootstrap import bundle; import pathlib"
    run_alone(f"{code}; bundle.install(pathlib.Path('{tmp_path}/bundle.zip'), bundle.Changes())")
    files = zipfile.ZipFile(tmp_path / "bundle.zip").namelist()
    assert {f"rayfleet/_{name}/eviction.py" for name in providers.TITLES} < set(files)


def test_a_head_is_sent_its_own_cloud_only_and_a_node_each_clouds_eviction_notices(provider):
    sent = host_code.closure("_autoscaler.main", f"_{provider}.provider")
    others = [name for name in providers.TITLES if name != provider]
    # A node's code knows how every cloud names its disks, in a few lines that need no library.
    assert {name.rpartition(".")[2] for other in others for name in sent if f"._{other}." in name} <= {"disks"}
    assert f"rayfleet._{provider}.provider" in sent
    sent = host_code.closure("_node.eviction")
    assert [name for name in sent if name.startswith(f"rayfleet._{provider}.")] == [f"rayfleet._{provider}.eviction"]


def test_default_cluster_goes_up_reruns_without_writing_and_leaves_nothing(stand_in, fleet, known):
    assert fleet.up().changed
    assert sorted((vm["size"], vm["spot"], vm["state"]) for vm in stand_in.vms()) == [
        (known.size, spot, "running") for spot in (False, True, True)
    ]
    stand_in.clear_requests()
    assert not fleet.up().changed
    assert known.removed < set(fleet.down(check=True)[0])
    assert stand_in.writes() == []
    assert known.removed < set(fleet.down()[0])
    assert stand_in.resources() == []
    assert fleet.down() == ([], [])


def test_a_second_controller_changes_nothing_and_no_result_holds_the_join_key(stand_in, fleet):
    run = fleet.up()
    assert JOIN_KEY not in json.dumps([run.plan.plain(), run.lines, run.results])
    stand_in.clear_requests()
    assert not fleet.up(keys=([OTHER_KEY], "another-join-key")).changed
    assert stand_in.writes() == []


def test_a_head_scales_with_the_handover_that_the_last_release_stored(stand_in, fleet, known):
    run = fleet.up(settings={"autoscaler": True}, pools=cpu(max=1))
    handover = run.results["handover"]
    assert handover["format"] == 1
    handover["memo"] = {**known.released_state, **{key: handover["memo"][key] for key in known.released_ids}}
    head = as_head(stand_in, run)
    fill(head, "cpu", 1)
    assert head.lacking() == [] and placed(fleet) == [(known.size, known.zone, True)]


def test_shrink_names_its_workers_first_and_then_deletes_only_those(fleet):
    fleet.up(pools=cpu(count=2))
    old = {vm.identity for vm in fleet.workers()}
    fleet.up(pools=cpu(count=4))
    grown = fleet.workers()
    assert old < {vm.identity for vm in grown}
    run = fleet.plan(pools=cpu(count=2)).stage("create").stage("settle")
    surplus = run.results["surplus"]
    assert len(surplus) == 2 and fleet.workers() == grown
    run.stage("shrink")
    assert fleet.workers() == [vm for vm in grown if vm.address not in surplus]


def test_shrink_goes_on_when_a_chosen_worker_was_evicted_meanwhile(stand_in, fleet):
    fleet.up(pools=cpu(count=3))
    run = fleet.plan(pools=cpu(count=1)).stage("create").stage("settle")
    stand_in.evict(run.plan.surplus[0], notice=0)
    run.stage("shrink")
    assert len(fleet.workers()) == 1


@each("evictions")
def test_a_rerun_makes_up_for_an_evicted_worker(stand_in, fleet, case):
    keys, restarted = case
    fleet.up(pools=cpu(count=2, **keys))
    for count in (2, 3):
        evicted = fleet.workers()[0]
        stand_in.evict(evicted.name, notice=0)
        assert fleet.up(pools=cpu(count=count, **keys)).changed
        workers = fleet.workers()
        assert [vm.state for vm in workers] == ["running"] * count
        assert (evicted.identity in {vm.identity for vm in workers}) == restarted


@each("replacements")
def test_a_change_that_replaces_workers_is_named_and_waits_for_a_go_ahead(stand_in, fleet, gpu, case):
    keys, named = case
    fleet.up(pools=gpu(count=2))
    old, pools, before = fleet.workers(), gpu(count=2, **keys), len(stand_in.resources())
    stand_in.clear_requests()
    with pytest.raises(InputError, match="ray_allow_replace=true") as refused:
        fleet.up(pools=pools)
    assert all(re.search(f"pools.gpu: {change}", str(refused.value)) for change in named)
    assert "need a go-ahead" in fleet.plan(pools=pools, check=True).text
    assert stand_in.writes() == []
    assert set(fleet.up(pools=pools, allow_replace=True).results["surplus"]) == {vm.address for vm in old}
    new = fleet.workers()
    assert [vm.placement.size for vm in new] == [pools["gpu"]["size"]] * 2
    assert not {vm.name for vm in new} & {vm.name for vm in old} and len(stand_in.resources()) == before
    assert not fleet.up(pools=pools).changed


def test_old_workers_stay_when_their_replacements_cannot_be_had(stand_in, fleet, known):
    fleet.up(pools=cpu(count=2))
    stand_in.set_stock(known.larger, 0)
    with pytest.raises(CloudError, match=known.sold_out):
        fleet.up(pools=cpu(count=2, size=known.larger), allow_replace=True)
    assert [vm.state for vm in fleet.workers()] == ["running", "running"]


def test_the_head_keeps_its_disk_for_a_restart_or_a_new_size_and_its_address_always(stand_in, fleet, known):
    def head():
        (vm,) = (vm for vm in fleet.vms() if vm.pool == "head")
        assert vm.state == "running"
        return vm

    fleet.up()
    first, workers = head(), fleet.workers()
    stand_in.call("POST", known.stop_head)
    assert fleet.up().changed and head().identity == first.identity
    fleet.up(head={"size": known.larger}, allow_replace=True)
    assert (head().identity, head().placement.size) == (first.identity, known.larger)
    fleet.up(head=known.new_head, allow_replace=True)
    assert head().identity != first.identity and head().address == first.address
    assert fleet.workers() == workers
    assert not fleet.up(head=known.new_head).changed


@each("moves")
def test_a_cluster_cannot_move_and_down_finds_it_all_the_same(stand_in, fleet, case):
    fleet.up()
    stand_in.clear_requests()
    with pytest.raises(InputError, match=r"remove (it|the cluster) first"):
        fleet.up(allow_replace=True, **case)
    assert stand_in.writes() == []
    fleet.down(**case)
    assert stand_in.resources() == []


@each("not_offered")
def test_what_the_cloud_does_not_offer_is_refused_before_any_write(stand_in, fleet, case):
    keys, error, message = case
    with pytest.raises(error, match=message):
        fleet.up(**keys)
    assert stand_in.writes() == []


def test_short_quota_and_missing_capacity_read_differently_and_neither_goes_on_demand(stand_in, fleet, known, gpu):
    stand_in.set_quota(known.gpu_spot_quota, 6)
    with pytest.raises(CloudError, match=f"needs 8 of the quota {known.gpu_spot_quota}[^,]*, and 6 is left"):
        fleet.up(pools=gpu(count=2))
    assert stand_in.writes() == []
    stand_in.set_quota(known.gpu_spot_quota, 100)
    stand_in.set_stock(known.gpu_stock, 0, spot=True)
    with pytest.raises(CloudError, match=rf"pools.gpu has 0 of 2 VMs:\n.*Spot.*: sold out. {known.sold_out}"):
        fleet.up(pools=gpu(count=2))
    assert fleet.workers() == []
    run = fleet.up(pools=gpu(count=2, on_demand_fallback=True))
    assert placed(fleet) == [(known.gpu["size"], known.zone, False)] * 2
    assert "pools.gpu runs 2 VMs on-demand" in run.text
    assert run.price is None or "dearest fallback" in run.text


def test_what_the_quota_still_allows_is_taken_before_falling_back(stand_in, fleet, known, gpu):
    stand_in.set_quota(known.gpu_spot_quota, 9)
    fleet.up(pools=gpu(count=3, on_demand_fallback=True))
    assert placed(fleet) == [(known.gpu["size"], known.zone, spot) for spot in (False, True, True)]


def test_fewer_workers_are_accepted_only_on_request_and_a_rerun_tries_again(stand_in, fleet, known, gpu):
    stand_in.set_stock(known.gpu_stock, 2)
    pools = gpu(initial=3, max=4)
    with pytest.raises(CloudError, match="has 2 of 3"):
        fleet.up(pools=pools)
    assert "has 2 of 3" in fleet.up(pools=pools, min_workers=2).text
    assert placed(fleet) == [(known.gpu["size"], known.zone, True)] * 2
    stand_in.set_stock(known.gpu_stock, 3)
    fleet.up(pools=pools)
    assert len(placed(fleet)) == 3


def test_the_head_falls_back_too(stand_in, fleet, known):
    head, second = known.head_fallback
    stand_in.set_stock(known.size, 0, zone=known.zone or None)
    fleet.up(head=head, pools={})
    assert [(vm.placement[:2], vm.state) for vm in fleet.vms()] == [(second, "running")]


def test_rejected_creates_show_the_clouds_message_try_no_fallback_and_leave_no_orphan(stand_in, fleet, known, gpu):
    method, path, status, code = known.rejection
    fleet.up(pools={})
    before = stand_in.resources()
    for late in (False, True, False, True, False):
        stand_in.fail(method, path, status=status, code=code, message="Ask IT.", late=late)
        with pytest.raises(CloudError, match=rf"rejected\. .*{code}: Ask IT\."):
            fleet.up(pools=gpu(count=2, **known.fallback))
        assert stand_in.resources() == before


@each("head_failures")
def test_a_new_cluster_that_cannot_have_a_head_is_rolled_back(stand_in, fleet, case):
    method, path, late, code = case
    stand_in.fail(method, path, code=code, message="It broke.", late=late)
    with pytest.raises(CloudError, match=rf"(?s){code}: It broke\..*has been removed"):
        fleet.up()
    assert stand_in.resources() == []


def test_the_quota_check_tells_what_stops_a_start_from_what_stops_growth(stand_in, fleet, known):
    stand_in.set_quota(known.spot_quota, 4)

    def check(**pool):
        return check_quota(fleet.connect(pools={"cpu": pool}))

    assert check(initial=2, max=2) == {"problems": [], "cautions": []}
    growing, starting = check(initial=2, max=5), check(count=3)
    assert growing["problems"] == [] and "only 2 of 5" in growing["cautions"][0]
    assert starting["cautions"] == [] and "only 2 of 3" in starting["problems"][0]
    assert stand_in.writes() == []


class Interrupted(BaseException):
    pass


@each("interruptions")
@pytest.mark.parametrize("then", ["up", "down"])
def test_a_run_interrupted_after_some_writes_is_completed_or_removed(stand_in, fleet, known, monkeypatch, case, then):
    write, sent = getattr(*known.write), itertools.count()

    def interrupt(*arguments, **options):
        if next(sent) >= case:
            raise Interrupted
        return write(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(*known.write, interrupt)
        fleet.up()
    assert stand_in.resources()
    if then == "up":
        fleet.up()
        assert [vm["state"] for vm in stand_in.vms()] == ["running"] * 3
    fleet.down()
    assert stand_in.resources() == []

"""What `run` needs of every cloud: its mark, the head's rights, receipts in a bucket, and the controller's watch."""

import os

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import handover, ownership, receipts
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs import run_record
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs.run_record import Run
from ansible_collections.rayfleet.cluster.plugins.module_utils._runs import store
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import layout
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud import abandoned
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud.bucket_receipt import BucketReceipt
from cloud_cases import CASES
from cloud_driver import as_head, impatient, use  # noqa: F401

pytestmark = pytest.mark.providers

SETTINGS = {"autoscaler": False}
# The roles of somebody who can make VMs and give no rights, and of somebody who can use a bucket's objects.
BUILDER = {"azure": ["Contributor"], "gcp": ["roles/editor"], "aws": ["PowerUserAccess"]}
WITH_DATA = {"azure": ["Owner", "Storage Blob Data Contributor"], "gcp": ["roles/owner"], "aws": ["*"]}
WITHOUT_DATA = {"azure": ["Owner"], "gcp": ["roles/compute.admin"], "aws": ["AmazonEC2FullAccess"]}


@pytest.fixture
def file(provider):
    return {"pools": {"cpu": {"size": CASES[provider].size, "count": 1}}}


def as_user(monkeypatch, stand_in, roles):
    use(monkeypatch, stand_in.add_caller("dev", roles[stand_in.name]))


@pytest.mark.parametrize("for_run", [True, False])
def test_the_vms_say_whether_a_run_made_them_from_their_creation_on(fleet, file, for_run):
    assert ownership.made_by_run(fleet.vms())
    fleet.plan(settings=SETTINGS, for_run=for_run, **file).stage("create")
    assert ownership.made_by_run(fleet.vms(**file)) == for_run
    fleet.up(settings=SETTINGS, for_run=not for_run, **file)
    assert ownership.made_by_run(fleet.vms(**file)) == for_run
    ownership.Caller(str, take_over=False).require_own(fleet.connect(**file), fleet.vms(**file))


def test_the_head_of_a_run_may_end_its_cluster(stand_in, fleet, file):
    run = fleet.up(settings=SETTINGS, for_run=True, **file)
    assert run.results["handover"]["remove"] and as_head(stand_in, run).lacking() == []


def test_a_run_goes_on_without_those_rights_and_says_what_that_costs(stand_in, fleet, file, monkeypatch):
    as_user(monkeypatch, stand_in, BUILDER)
    with pytest.raises(InputError, match="Or run without ray_detach"):
        fleet.up(settings={**SETTINGS, "detach": True}, for_run=True, **file)
    assert not stand_in.bill()["billed"]
    run = fleet.up(settings=SETTINGS, for_run=True, **file)
    assert "KEEP THIS COMMAND RUNNING" in run.text and "without the autoscaler" not in run.text
    assert not run.results["handover"]["remove"]


def receipt_of(fleet, path, job="the-job"):
    return BucketReceipt(
        {"provider": fleet.provider.name, "cluster": fleet.cluster().plain()}, {"storage_path": path}, job
    )


def test_a_head_leaves_its_run_in_the_bucket_for_any_controller(stand_in, fleet, monkeypatch, tmp_path):
    as_user(monkeypatch, stand_in, WITH_DATA)
    path = stand_in.add_bucket("results") + "/my team/é"
    place = receipt_of(fleet, path).offer()
    assert place and not stand_in.objects and receipt_of(fleet, path).find() is None
    run = Run("run-1", "the-job", "", "job", "job", "/job", False, 0, 1, place, status="FAILED", exit_code=3)
    (tmp_path / ".rayfleet").mkdir()
    store.accept(tmp_path, run, {}, None)
    (run_record.folder_of(tmp_path, run.id) / run_record.LOG).write_text("loss ✓\n")

    made = fleet.up(settings={**SETTINGS, "storage_path": path}, for_run=True)
    as_head(stand_in, made)
    assert receipts.can_write(tmp_path)
    receipts.write_all(handover.objects(made.results["handover"]), tmp_path, {"spent": 2.5})
    assert run_record.unfetched(tmp_path) == []
    assert list(stand_in.objects) == [("results", "my team/é/rayfleet-runs/demo/the-job.json")]

    fleet.down()
    assert receipt_of(fleet, path, "another-job").find() is None
    assert receipt_of(fleet, path).find() == (run, "loss ✓\n", {"spent": 2.5})
    for _ in range(2):
        receipt_of(fleet, path).delete()
    assert not stand_in.objects


def test_a_controller_that_could_not_read_a_receipt_offers_no_place_for_one(stand_in, fleet, monkeypatch, capsys):
    as_user(monkeypatch, stand_in, WITHOUT_DATA)
    path = stand_in.add_bucket("results")
    for given in (path, "/mnt/shared", None):
        assert (receipt_of(fleet, given).offer(), receipt_of(fleet, given).find()) == ("", None)
    assert "WARNING" not in capsys.readouterr().err
    with pytest.raises(InputError, match="To give the earlier run up"):
        receipt_of(fleet, path).find(is_expected=True)


@pytest.mark.parametrize("status", [429, 503])
def test_a_bucket_that_fails_for_now_does_not_start_a_job_again(stand_in, fleet, monkeypatch, status):
    def read(*_):
        error = CloudError("Try later.")
        error.status = status
        raise error

    monkeypatch.setattr(receipts, "read", read)
    with pytest.raises(InputError, match="The job was not started"):
        receipt_of(fleet, stand_in.add_bucket("results")).find()


@pytest.fixture
def head_files(tmp_path, monkeypatch):
    """The head's config folder, and an `ssh` that runs its command here, or fails while the file `down` exists."""
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\ntest -e {tmp_path}/down && exit 255\nfor last; do :; done; echo Welcome; sh -c "$last"')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(layout, "CONFIG", tmp_path)
    (tmp_path / "demo").mkdir()
    return tmp_path / "demo"


def test_a_cluster_is_bare_only_if_no_controller_has_reached_its_head(fleet, file, head_files, tmp_path):
    fleet.up(settings=SETTINGS, for_run=True, **file)
    assert len(abandoned.bare_vms(fleet.connect(**file), tmp_path)) == 2
    for name in ("made-by-run.json", "node.json"):
        (head_files / name).touch()
        assert abandoned.bare_vms(fleet.connect(**file), tmp_path) is None
        (head_files / name).unlink()
    (tmp_path / "down").touch()
    with pytest.raises(CloudError, match="does not answer"):
        abandoned.bare_vms(fleet.connect(**file), tmp_path)


@pytest.fixture
def watches(monkeypatch):
    """The watches that have been started, which wait for nothing."""
    started = []
    monkeypatch.setattr(abandoned.on_exit, "in_background", started.append)
    monkeypatch.setattr(abandoned, "WAIT_SECONDS", 0)
    monkeypatch.setattr(abandoned, "_PAUSE_SECONDS", 0)
    return started


@pytest.mark.parametrize("for_run", [True, False])
def test_the_watch_removes_the_bare_cluster_of_a_run(fleet, file, head_files, tmp_path, watches, for_run):
    fleet.up(settings=SETTINGS, for_run=for_run, **file)
    for _ in range(2):
        abandoned.watch(lambda: fleet.connect(**file), tmp_path)
    watches[0](lambda: False)
    assert len(fleet.vms(**file)) == 2
    watches[1](lambda: False)
    assert (fleet.down(check=True, **file)[0] == []) == for_run


def test_the_watch_waits_for_the_playbooks_end_and_leaves_a_cluster_that_changes(tmp_path, monkeypatch, watches):
    runs, looks = [True, True], [None, {"head"}, set()]
    monkeypatch.setattr(abandoned, "bare_vms", lambda *_: pytest.fail("too early") if runs else looks.pop())
    abandoned.watch(object, tmp_path)
    watches[0](lambda: bool(runs and runs.pop()))
    assert not looks


@pytest.mark.parametrize("case", ["left alone", "resumed", "paused", "fetched from", "made anew"])
def test_the_watch_stops_a_head_again_that_a_killed_command_has_started(
    fleet, file, head_files, tmp_path, watches, monkeypatch, case
):
    def stop():
        tries.append(None)
        # The guard refuses the first, as while a job runs.
        return len(tries) == 2

    tries, where = [], layout.Layout({"cluster_name": "demo", "service": "systemd"})
    where.scaling, where.stopped = tmp_path, tmp_path / "stopped.json"
    monkeypatch.setattr(abandoned, "Layout", lambda _: where)
    monkeypatch.setattr(abandoned, "_TRIES", 3)
    fleet.up(settings=SETTINGS, **file)
    (tmp_path / "pauses").mkdir()
    marks = {"paused": tmp_path / "pauses/run", "fetched from": head_files / "run-fetching"}
    for path in {marks.get(case, where.stopped), where.stopped} if case != "resumed" else ():
        path.touch()
    with monkeypatch.context() as patch:
        patch.setattr(abandoned.time, "time", lambda: 0 if case == "made anew" else 2**40)
        abandoned.watch_start(lambda: fleet.connect(**file), tmp_path, stop)
    watches[0](lambda: False)
    assert len(tries) == (2 if case == "left alone" else 0)

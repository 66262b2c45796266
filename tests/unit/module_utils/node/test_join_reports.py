"""The head's wait for workers, cut into pieces so that the controller can count them."""

import json
import os
import time
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._node import join_reports
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import milestones

LAYOUT = SimpleNamespace(read=lambda name: {"pools": {}})
NODES = {"a": {"address": "10.0.0.5"}, "b": {"address": "10.0.0.6"}}


@pytest.fixture
def head(monkeypatch, tmp_path):
    """Its clock moves only when it sleeps. A worker is alive from the second that `joins_at` gives."""
    head = SimpleNamespace(now=0, joins_at={})

    def sleep(seconds):
        head.now += seconds

    def nodes():
        return [{"address": address, "state": "alive"} for address, at in head.joins_at.items() if at <= head.now]

    monkeypatch.setattr(join_reports, "time", SimpleNamespace(monotonic=lambda: head.now, sleep=sleep))
    monkeypatch.setattr(join_reports, "Dashboard", lambda _: SimpleNamespace(nodes=nodes))
    monkeypatch.setattr(join_reports, "folder", lambda _: tmp_path)
    return head


def watch(**settings):
    settings, progress, absent = {"join_timeout": 600, "min_workers": None, **settings}, {}, []
    while True:
        errors, progress = join_reports.await_workers(LAYOUT, settings, NODES, progress)
        if not progress:
            return absent, errors
        absent.append(list(progress["absent"]))


def test_progress_is_reported_early_and_at_each_join(head):
    head.joins_at = {"10.0.0.5": 20, "10.0.0.6": 50}
    assert watch() == ([["a", "b"], ["b"]], {})


@pytest.mark.parametrize(("fewest", "end"), [(None, 600), (1, 20 + join_reports._GRACE_SECONDS)])
def test_a_report_of_progress_does_not_put_off_the_deadline(head, fewest, end):
    head.joins_at = {"10.0.0.5": 20}
    assert list(watch(min_workers=fewest)[1]) == ["b"]
    assert end <= head.now <= end + 2


def test_milestones_age_by_the_clock_of_the_head_and_a_report_without_any_is_passed_over(head, tmp_path):
    (tmp_path / "10.0.0.5.json").write_text(json.dumps({"state": "joined", "plan": "x"}))
    (tmp_path / "10.0.0.6.json").write_text(json.dumps({"state": "joined", "marks": {"called": 7}}))
    os.utime(tmp_path / "10.0.0.6.json", (0, time.time() - 1000))
    (found,) = join_reports.milestones_by_address(LAYOUT).values()
    assert found["reported"] >= 1000 and found["called"] - found["reported"] == pytest.approx(7)
    own = milestones.of_this_worker()
    assert own["powered"] >= own["booted"] > 0


def test_workers_count_before_the_head_is_up_but_not_by_a_report_from_before_its_start(head, tmp_path):
    layout = SimpleNamespace(
        read=LAYOUT.read, launcher_state=lambda: {"state": "starting", "started": time.time() - 60}
    )
    for address in ("10.0.0.5", "10.0.0.6"):
        (tmp_path / f"{address}.json").write_text(json.dumps({"state": "joined", "marks": {}}))
    os.utime(tmp_path / "10.0.0.6.json", (0, time.time() - 1000))
    poll = join_reports.startup_progress(layout, {"join_timeout": 600}, NODES, {})
    assert poll() is None
    head.now = 5
    progress = poll()
    assert progress == {"absent": {"b": "joined"}, "left": 600}
    poll = join_reports.startup_progress(layout, {"join_timeout": 600}, NODES, progress)
    head.now = 10
    assert poll() is None

"""A job's files on its workers, with no Ray: a folder stands for each worker's copy of the code."""

import contextlib
import fcntl
import os
import shutil
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs import store, worker_files
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs.collector import Visits, Worker

CODE = {"train.py": "code", "conf/a.yml": "lr: 1"}


def write(folder, content):
    for name, text in content.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


class Cluster:
    """Two workers, which have been idle since before any job began."""

    own_id = "head"

    def __init__(self, top):
        self.top, self.now, self.lock = top, 1000.0, threading.Lock()
        self.active, self.used, self.silent, self.calls, self.notes = {"a": 0.0, "b": 0.0}, set(), set(), [], {}
        (top / "jobs/.rayfleet").mkdir(parents=True)
        for folder in (top / "code.aside", *map(self.copy, self.active)):
            write(folder, CODE)

    def copy(self, name):
        return self.top / name / "working_dir_files/package"

    def job(self, name="job"):
        return Visits(self, self.top / "jobs" / name, self.top / "code.aside", lambda: self.now)

    def work(self, name, content):
        self.now += 30
        self.active[name] = self.now
        self.used.add(name)
        write(self.copy(name), content)

    def collected(self):
        return files(self.top / "jobs/job/from-workers")

    def workers(self):
        return [Worker(name, "10.0.0.1", self.now - active, False) for name, active in self.active.items()]

    def drivers(self):
        return ["01000000"]

    def has_run(self, _, worker):
        return worker.id in self.used

    def start(self, worker, function, *arguments):
        return worker.id, function, arguments

    def result(self, started, _):
        name, function, arguments = started
        if name in self.silent:
            raise TimeoutError
        with self.lock, contextlib.chdir(self.copy(name)):
            self.calls.append((name, function.__name__))
            self.active[name] = self.now + 1
            return function(*arguments)

    def recall(self, key):
        return self.notes.get(key, 0)

    def note(self, key, moment):
        self.notes[key] = moment


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


def test_what_each_worker_wrote_arrives_in_its_own_folder_and_the_code_does_not(cluster, monkeypatch):
    monkeypatch.setattr(worker_files, "_BATCH_BYTES", 4)
    job = cluster.job()
    cluster.work("a", {"out/part": "of several pieces", "empty": "", "conf/a.yml": "lr: 2", "__pycache__/x.pyc": "x"})
    cluster.work("b", {"out/part": "another"})
    (cluster.copy("b") / "latest").symlink_to("out/part")
    report = job.at_the_end()
    assert cluster.collected() == {
        **{"10.0.0.1-a/out/part": "of several pieces", "10.0.0.1-a/empty": "", "10.0.0.1-a/conf/a.yml": "lr: 2"},
        **{"10.0.0.1-b/out/part": "another", "10.0.0.1-b/latest": "another"},
    }
    assert not report.incomplete and "from-workers" in report.lines[0]
    assert not os.listdir(cluster.top / "jobs/.rayfleet")


def test_a_worker_that_the_job_has_not_used_is_left_idle_and_nothing_is_said(cluster):
    job = cluster.job()
    cluster.work("a", {})
    assert not job.at_the_end().lines and cluster.calls == [("a", "written")]


def test_the_last_task_counts_before_ray_has_reported_it(cluster):
    job = cluster.job()
    cluster.work("a", {"part": "late"})
    cluster.active["a"] = 0
    job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-a/part": "late"}


def test_an_idle_worker_gets_one_visit_from_each_job_so_that_it_can_still_be_scaled_down(cluster):
    jobs = [cluster.job(), cluster.job("other")]
    cluster.work("a", {"part": "early"})
    for _ in range(5):
        for job in jobs:
            cluster.now += 20
            job.to_idle_workers()
    assert cluster.calls.count(("a", "written")) == 2 and cluster.collected() == {"10.0.0.1-a/part": "early"}
    cluster.calls.clear()
    jobs[0].at_the_end()
    assert cluster.calls == [("a", "written")]


def test_what_does_not_fit_on_the_head_fails_the_job_and_outlasts_rays_copy(cluster, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20, total=100))
    job = cluster.job()
    cluster.work("a", {"data/big": "x" * 10, "score": "0.9"})
    report = job.at_the_end()
    shutil.rmtree(cluster.copy("a"))
    kept = cluster.top / "a/rayfleet-kept/package"
    assert cluster.collected() == {"10.0.0.1-a/score": "0.9"} and files(kept) == {"data/big": "x" * 10}
    assert report.incomplete and "data/big could not" in report.lines[1] and str(kept) in report.lines[1]


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_lost_worker_is_named_and_does_not_fail_the_job(cluster, is_listed):
    job = cluster.job()
    cluster.work("a", {"part": "lost"})
    job.to_idle_workers()
    cluster.work("b", {"part": "saved"})
    cluster.silent.add("a")
    if not is_listed:
        del cluster.active["a"]
    report = job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-b/part": "saved"}
    assert not report.incomplete and "going or gone: 10.0.0.1." in report.lines[1]


def test_a_copy_stops_when_others_have_taken_the_room_meanwhile(cluster, monkeypatch):
    free = iter([100, 100, 11])
    monkeypatch.setattr(worker_files, "_BATCH_BYTES", 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free), total=100))
    job = cluster.job()
    cluster.work("a", {"small": "12", "larger": "1234"})
    report = job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-a/small": "12"} and report.incomplete and "no room" in report.lines[1]


def test_a_worker_that_is_lost_during_a_copy_does_not_fail_the_job(cluster, monkeypatch):
    def read(_):
        del cluster.active["a"]
        raise RuntimeError("The node has died.")

    monkeypatch.setattr(worker_files, "read", read)
    job = cluster.job()
    cluster.work("a", {"part": "lost"})
    report = job.at_the_end()
    assert not report.incomplete and "going or gone: 10.0.0.1." in report.lines[0]


def test_a_stop_sees_that_files_are_still_being_collected(tmp_path):
    folder = os.open(store.prepare(tmp_path, "job", False, "", "")["path"], os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_SH)
    assert store.is_collecting(tmp_path, "job") and not store.is_collecting(tmp_path, "another")
    os.close(folder)
    assert not store.is_collecting(tmp_path, "job")

"""A job's files on its workers, with no Ray: a folder stands for each worker's copy of the code."""

import contextlib
import fcntl
import json
import os
import shutil
import threading
import time
from concurrent.futures import Executor, Future
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs import (
    on_worker,
    record,
    store,
    visits,
    worker_files,
)
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs.worker_tasks import Worker

CODE = {"train.py": "code", "conf/a.yml": "lr: 1"}


def write(folder, content):
    for name, text in content.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


class AtOnce(Executor):
    def submit(self, function, *arguments):
        done = Future()
        done.set_result(function(*arguments))
        return done


class Cluster:
    """Two workers, which have been idle since before any job began. As in Ray, an actor keeps its worker busy, and a
    draining worker takes no task and ends once it is idle."""

    own_id = "head"

    def __init__(self, top):
        self.top, self.now, self.lock = top, 1000.0, threading.Lock()
        self.active, self.used, self.silent, self.calls, self.notes = {"a": 0.0, "b": 0.0}, set(), set(), [], {}
        # By worker, whether its running work holds a resource.
        self.running, self.draining, self.actors, self.jobs = {}, set(), set(), []
        self.dead_actors, self.detached = set(), set()
        (top / "jobs/.rayfleet").mkdir(parents=True)
        for folder in (top / "code.aside", *map(self.copy, self.active)):
            write(folder, CODE)

    def copy(self, name):
        return self.top / name / "working_dir_files/package"

    def job(self, name="job", in_home=False):
        here = self.top / "code.aside"
        scope = on_worker.Scope(None if in_home else on_worker.code_in(here), self.now)
        made = visits.Visits(View(self), self.top / "jobs" / name, scope, here, True, lambda: self.now, AtOnce())
        self.jobs.append(made)
        return made

    def work(self, name, content):
        """A task that is too short for any poll to see."""
        self.now += 30
        self.active[name] = self.now
        self.used.add(name)
        write(self.copy(name), content)

    def begin(self, name, content, holds_a_resource=True):
        self.work(name, content)
        self.running[name] = holds_a_resource

    def passes(self, seconds):
        for _ in range(seconds):
            self.now += 1
            for job in self.jobs:
                job.poll()

    def held(self):
        return sorted(name for _, name in self.actors)

    def collected(self, job="job"):
        return files(self.top / "jobs" / job / "from-workers")

    def workers(self):
        for name in list(self.active):
            if name in self.running or name in self.held():
                self.active[name] = self.now
            elif name in self.draining:
                del self.active[name]
        return [
            Worker(name, "10.0.0.1", self.now - active, name in self.draining, self.running.get(name, False))
            for name, active in self.active.items()
        ]


class View:
    """One collector's connection to it."""

    def __init__(self, cluster):
        self.cluster, self.own_id, self.workers = cluster, cluster.own_id, cluster.workers

    def drivers(self):
        return ["01000000"]

    def has_run(self, _, worker):
        return worker.id in self.cluster.used

    def hold(self, worker):
        self.cluster.actors.add((self, worker.id))

    def release(self, worker):
        self.cluster.actors.discard((self, worker.id))
        self.cluster.dead_actors.discard(worker.id)

    def detached_actors(self, _):
        return self.cluster.detached

    def start(self, worker, function, *arguments):
        return worker.id, function, arguments

    def result(self, started, _):
        cluster, (name, function, arguments) = self.cluster, started
        is_refused = name in cluster.draining and (self, name) not in cluster.actors
        if name in cluster.silent or name not in cluster.active or is_refused:
            raise TimeoutError
        if name in cluster.dead_actors:
            raise RuntimeError("The actor has died.")
        if function is on_worker.is_at_work:
            return name in cluster.running
        with cluster.lock, contextlib.chdir(cluster.copy(name)):
            cluster.calls.append((name, function.__name__))
            cluster.active[name] = cluster.now
            return function(*arguments)

    def recall(self, key):
        return self.cluster.notes.get(key, 0)

    def note(self, key, moment):
        self.cluster.notes[key] = moment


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


@pytest.mark.parametrize("jobs", [1, 2, 8])
@pytest.mark.parametrize("seen_after", [0, 20])
def test_every_job_copies_a_workers_files_and_then_leaves_it_idle_so_that_it_is_scaled_down(cluster, jobs, seen_after):
    names = [f"job{number}" for number in range(jobs)]
    for name in names:
        cluster.job(name)
    cluster.work("a", {"part": "early"})
    cluster.now += seen_after
    cluster.passes(300)
    assert [cluster.collected(name) for name in names] == [{"10.0.0.1-a/part": "early"}] * jobs
    assert cluster.workers()[0].idle_seconds > 250 and not cluster.held()
    cluster.calls.clear()
    cluster.jobs[0].at_the_end()
    assert cluster.calls == [("a", "written")]


def test_short_work_that_another_jobs_actor_has_hidden_is_copied_too(cluster):
    first = cluster.job()
    cluster.begin("a", {})
    cluster.passes(5)
    cluster.jobs.clear()
    second = cluster.job("second")
    cluster.jobs[:] = [first]
    cluster.work("a", {"part": "hidden"})
    cluster.passes(5)
    del cluster.running["a"]
    cluster.passes(30)
    second.poll()
    assert cluster.collected("second") == {"10.0.0.1-a/part": "hidden"}


@pytest.mark.parametrize("holds_a_resource", [True, False])
def test_a_drained_worker_stays_until_the_head_has_what_its_last_task_wrote(cluster, holds_a_resource):
    job = cluster.job()
    cluster.begin("a", {"first": "1"}, holds_a_resource)
    cluster.passes(20)
    cluster.draining.add("a")
    cluster.passes(1)
    assert cluster.collected() == {"10.0.0.1-a/first": "1"}
    write(cluster.copy("a"), {"last": "2"})
    del cluster.running["a"]
    cluster.passes(2)
    assert "a" not in cluster.active and cluster.collected() == {"10.0.0.1-a/first": "1", "10.0.0.1-a/last": "2"}
    assert len(job.at_the_end().lines) == 1


def test_a_busy_worker_is_copied_at_intervals_and_what_it_deletes_goes_from_the_head_too(cluster):
    write(cluster.top / "jobs/job/from-workers/10.0.0.1-a", {"of-an-earlier-attempt": "0"})
    job = cluster.job()
    cluster.begin("a", {"steps/1/model": "1"})
    cluster.passes(35)
    assert cluster.collected()["10.0.0.1-a/steps/1/model"] == "1"
    shutil.rmtree(cluster.copy("a") / "steps/1")
    write(cluster.copy("a"), {"steps/2/model": "2"})
    cluster.passes(35)
    del cluster.active["a"]
    report = job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-a/of-an-earlier-attempt": "0", "10.0.0.1-a/steps/2/model": "2"}
    assert os.listdir(cluster.top / "jobs/job/from-workers/10.0.0.1-a/steps") == ["2"]
    assert not report.incomplete and "going or gone: 10.0.0.1." in report.lines[1]


def test_a_busy_workers_files_leave_half_the_room_until_it_is_drained(cluster, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=30, total=100))
    cluster.job()
    cluster.begin("a", {"large": "x" * 15, "small": "1"})
    cluster.passes(35)
    assert list(cluster.collected()) == ["10.0.0.1-a/small"]
    cluster.draining.add("a")
    cluster.passes(1)
    assert len(cluster.collected()) == 2


def test_a_large_file_that_is_rewritten_during_its_copy_keeps_the_earlier_one(cluster, monkeypatch):
    def read(*arguments):
        pieces = on_worker.read(*arguments)
        write(cluster.copy("a"), {"model": "the third"})
        return pieces

    monkeypatch.setattr(worker_files, "_BATCH_BYTES", 2)
    cluster.job()
    cluster.begin("a", {"model": "first"})
    cluster.passes(35)
    write(cluster.copy("a"), {"model": "later"})
    monkeypatch.setattr(worker_files, "read", read)
    cluster.passes(30)
    assert cluster.collected() == {"10.0.0.1-a/model": "first"}
    monkeypatch.setattr(worker_files, "read", on_worker.read)
    cluster.passes(30)
    assert cluster.collected() == {"10.0.0.1-a/model": "the third"}


def test_a_worker_that_works_for_another_job_is_not_held(cluster):
    cluster.job()
    cluster.running["a"] = True
    cluster.passes(100)
    assert not cluster.held() and not cluster.calls


def test_an_actor_that_has_died_is_replaced(cluster):
    cluster.job()
    cluster.begin("a", {"part": "1"})
    cluster.silent.add("a")
    cluster.passes(32)
    assert not cluster.held()
    cluster.silent.clear()
    cluster.passes(40)
    assert cluster.held() == ["a"] and cluster.collected() == {"10.0.0.1-a/part": "1"}


def test_from_a_home_comes_only_what_was_written_since_ray_started_and_the_head_lacks(cluster, monkeypatch):
    cluster.now = time.time() - 100
    monkeypatch.setattr(on_worker, "_raylet_started", lambda: time.time() - 10)
    monkeypatch.setattr(visits, "_LAG_SECONDS", 0)
    job = cluster.job(in_home=True)
    cluster.work("a", {"out/part": "1", ".cache/pip/x": "2", ".aws/credentials": "3", "shared": "4"})
    for name in CODE:
        os.utime(cluster.copy("a") / name, (time.time() - 50,) * 2)
    shutil.copy2(cluster.copy("a") / "shared", cluster.top / "code.aside")
    job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-a/out/part": "1"} and {name for name, _ in cluster.calls} == {"a"}


def test_a_home_gives_up_neither_a_renewed_mount_nor_a_login_and_never_fails_the_job(cluster, monkeypatch, tmp_path):
    cluster.now = time.time() - 100
    monkeypatch.setattr(on_worker, "_raylet_started", lambda: 0)
    monkeypatch.setattr(visits, "_LAG_SECONDS", 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20, total=100))
    monkeypatch.setenv("HOME", str(cluster.copy("a") / "home/ray"))
    monkeypatch.setenv("RAYFLEET_NODE", str(tmp_path))
    job = cluster.job(in_home=True)
    shutil.rmtree(cluster.copy("a"))
    cluster.work("a", {"part": "1", "key": "2", "home/ray/.netrc": "3", "large": "x" * 50})
    stamp = record.stamp((cluster.copy("a") / "key").stat())
    os.utime(cluster.copy("a") / "part", ns=(stamp[1] + 1,) * 2)
    (tmp_path / "mounted.json").write_text(json.dumps({"stamps": [stamp]}))
    report = job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-a/part": "1"} and "large could not" in report.lines[1]
    assert not report.incomplete


def test_a_checkpoint_stays_until_the_next_one_has_arrived(cluster, monkeypatch):
    def read(*_):
        raise RuntimeError("The node has died.")

    cluster.job()
    cluster.begin("a", {"one": "1"})
    cluster.passes(35)
    (cluster.copy("a") / "one").rename(cluster.copy("a") / "two")
    monkeypatch.setattr(worker_files, "read", read)
    cluster.passes(35)
    assert cluster.collected() == {"10.0.0.1-a/one": "1"}


def test_a_file_and_a_folder_can_take_each_others_place(cluster):
    job = cluster.job()
    cluster.begin("a", {"file": "1", "folder/inner": "1"})
    cluster.passes(35)
    shutil.rmtree(cluster.copy("a"))
    write(cluster.copy("a"), {"file/inner": "2", "folder": "2"})
    assert not job.at_the_end().incomplete
    assert cluster.collected() == {"10.0.0.1-a/file/inner": "2", "10.0.0.1-a/folder": "2"}


def test_a_file_that_has_shrunk_is_copied_only_once_it_has_stayed_so(cluster):
    cluster.job()
    cluster.begin("a", {"model": "whole"})
    cluster.passes(35)
    write(cluster.copy("a"), {"model": "ha"})
    cluster.passes(30)
    assert cluster.collected() == {"10.0.0.1-a/model": "whole"}
    cluster.passes(30)
    assert cluster.collected() == {"10.0.0.1-a/model": "ha"}


def test_a_large_file_that_keeps_growing_is_copied_as_far_as_it_was_listed(cluster, monkeypatch):
    def read(*arguments):
        with open("log", "a") as log:
            log.write("+")
        return on_worker.read(*arguments)

    monkeypatch.setattr(worker_files, "_BATCH_BYTES", 2)
    monkeypatch.setattr(worker_files, "read", read)
    cluster.job()
    cluster.begin("a", {"log": "1234"})
    cluster.passes(65)
    assert cluster.collected() == {"10.0.0.1-a/log": "1234++"}


def test_a_task_makes_the_last_copy_if_the_actor_has_died(cluster):
    job = cluster.job()
    cluster.begin("a", {"part": "1"})
    cluster.passes(5)
    cluster.dead_actors.add("a")
    assert len(job.at_the_end().lines) == 1 and cluster.collected() == {"10.0.0.1-a/part": "1"}


def test_a_worker_stays_held_if_work_and_a_drain_begin_during_its_last_copy(cluster, monkeypatch):
    def read(*arguments):
        monkeypatch.setattr(worker_files, "read", on_worker.read)
        cluster.begin("a", {"late": "2"})
        cluster.draining.add("a")
        job._look()
        return on_worker.read(*arguments)

    job = cluster.job()
    cluster.work("a", {"early": "1"})
    monkeypatch.setattr(worker_files, "read", read)
    cluster.passes(20)
    assert cluster.collected() == {"10.0.0.1-a/early": "1", "10.0.0.1-a/late": "2"}


def test_a_worker_that_is_busy_for_another_job_is_held_soon_after_this_one_has_come(cluster):
    cluster.job()
    cluster.running["a"] = True
    cluster.passes(600)
    cluster.used.add("a")
    cluster.passes(6)
    assert cluster.held() == ["a"]


def test_after_the_job_only_the_workers_of_its_detached_actors_are_copied_wherever_those_move(cluster):
    job = cluster.job()
    cluster.work("a", {})
    job.at_the_end()
    cluster.detached = {""}
    assert job.follow_detached_actors()
    cluster.detached = {"b"}
    cluster.begin("a", {"of-another-job": "1"})
    cluster.begin("b", {"late": "2"}, holds_a_resource=False)
    assert job.follow_detached_actors()
    cluster.passes(35)
    cluster.detached = {"head"}
    assert not job.follow_detached_actors() and cluster.collected() == {"10.0.0.1-b/late": "2"}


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
    job.poll()
    cluster.work("b", {"part": "saved"})
    cluster.silent.add("a")
    if not is_listed:
        del cluster.active["a"]
    report = job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-b/part": "saved"}
    assert not report.incomplete and "going or gone: 10.0.0.1." in report.lines[1]


def test_a_copy_stops_when_others_have_taken_the_room_meanwhile(cluster, monkeypatch):
    free = iter([100, 100, 100, 11])
    monkeypatch.setattr(worker_files, "_BATCH_BYTES", 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free), total=100))
    job = cluster.job()
    cluster.work("a", {"small": "12", "larger": "1234"})
    report = job.at_the_end()
    assert cluster.collected() == {"10.0.0.1-a/small": "12"} and report.incomplete and "no room" in report.lines[1]


def test_a_worker_that_is_lost_during_a_copy_does_not_fail_the_job(cluster, monkeypatch):
    def read(*_):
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

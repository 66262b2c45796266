"""Runs with the real store, supervisor and job runner, and a stand-in for Ray that can go at any point."""

import json
import math
import random
import socket
import stat
import time
import zipfile
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs import run_record
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs.run_record import Attempt
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import gcs
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray import job_folders
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.guard import REMOVAL, Disruption, RunningWork
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.job_folders import Home
from ansible_collections.rayfleet.cluster.plugins.module_utils._runs import calls, marks, service, store, supervisor
from ansible_collections.rayfleet.cluster.plugins.module_utils._runs.log_copy import LogCopy
from ansible_collections.rayfleet.cluster.plugins.module_utils._runs.supervisor import RayState, Supervisor
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes, to_json
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import guard
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands.target import HeadState
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from jobs_api import JobsApi, node

SECRET = "hf_correct-horse"
# It waits in its first attempt, and succeeds in a later one if it finds its checkpoint and its code.
RESUMES = 'echo "key $KEY"; test -e saved && exec cat code.txt; touch saved; exec sleep 600'


class Head:
    """It is the supervisor's Site too."""

    def __init__(self, top):
        self.top, self.settings = top, {"cluster_name": "ray", "service": "detached", "node_dir": str(top / "node")}
        self.layout, self.submitted, self.now, self.starts, self.ending = Layout(self.settings), [], 0, 0, False
        Changes().write(self.layout.config / "node.json", to_json({"role": "head", "python": "python3"}))
        Changes().write(self.layout.config / marks.SUPERVISED, to_json({}))
        self.api, self.folders = None, job_folders.on_this_host(self.layout)
        self.restart_ray()
        self.restart_supervisor()

    def head(self):
        return SimpleNamespace(keeps_workers_homes=True, dashboard=self.api, folders=self.folders, changes=Changes())

    def ray(self):
        return self.state

    def is_ending(self):
        return self.ending

    def restart_ray(self):
        if self.api:
            self.api.kill()
        self.starts += 1
        self.api, self.state = JobsApi(self.top / f"session{self.starts}", self.submitted), RayState(self.starts, True)

    def restart_supervisor(self):
        self.supervisor = Supervisor(self.layout.jobs, self, lambda: self.now)

    def hand_over(self, command, retries=0, with_code=True, name="job"):
        with zipfile.ZipFile(self.top / "code.zip", "w") as archive:
            archive.writestr("code.txt", "the code\n")
        request = {"entrypoint": command, "runtime_env": {}, "submission_id": name, "secrets": {"KEY": SECRET}}
        archive = str(self.top / "code.zip") if with_code else None
        order = {"job": command, "code": "", "retries": retries, "receipt": "", "request": request, "archive": archive}
        self.id = calls.hand_over(self.settings, {**order, "then_stop": False}, None, Changes())["run"]["id"]
        self.stored = run_record.folder_of(self.layout.jobs, self.id)
        return self.id

    @property
    def run(self):
        return run_record.load(self.stored)

    def step(self, seconds=1):
        self.now += seconds
        self.supervisor.step()

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.run
            self.step(0.05)
            time.sleep(0.005)

    def until_saved(self):
        self.until((self.layout.jobs / "job/saved").exists)

    def finish(self):
        self.until(lambda: not self.run.is_open)
        answer = calls.follow(self.settings, self.id, 0)
        assert answer["done"]
        return self.run.status, self.run.exit_code, answer["text"]


@pytest.fixture
def head(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(gcs, "draining", lambda *_: {})
    monkeypatch.setattr(gcs, "raylets", lambda *_: {})
    made = Head(tmp_path)
    yield made
    made.api.kill()
    assert "Traceback" not in capsys.readouterr().out


def holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_a_job_is_handed_over_once_until_it_is_fetched(head):
    first = head.hand_over("echo hello")
    assert head.hand_over("echo hello") == first
    assert head.finish() == ("SUCCEEDED", 0, "hello\n")
    assert head.hand_over("echo hello") == first and head.submitted == ["job"]
    calls.mark_fetched(head.settings, first, Changes())
    assert head.hand_over("echo hello") != first
    assert head.finish()[0] == "SUCCEEDED" and head.submitted == ["job", "job.2"]
    assert [run["fetched"] for run in calls.look(head.settings)["runs"]] == [True, False]


def test_a_lost_head_costs_a_retry_in_the_same_folder_and_the_secrets_last_only_until_the_end(head):
    head.hand_over(RESUMES, retries=1)
    head.until_saved()
    (kept,) = holding(head.layout.software, SECRET)
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600 and stat.S_IMODE(kept.parent.stat().st_mode) == 0o700
    assert head.folders.clear(None, [], check=True).in_use == ["job"]
    head.restart_ray()
    head.restart_supervisor()
    lines = ["key ********", "rayfleet: the job was lost with the head."]
    lines += ["rayfleet: retry 1 of 1 starts, as the job job-retry-1.", "key ********", "the code", ""]
    assert head.finish() == ("SUCCEEDED", 0, "\n".join(lines))
    assert holding(head.layout.software, SECRET) == []


def test_a_job_is_lost_for_good_when_its_retries_are_used_up(head):
    head.hand_over("sleep 600", retries=1)
    for count in (1, 2):
        head.until(lambda count=count: len(head.submitted) == count)
        head.restart_ray()
    assert head.finish()[:2] == ("LOST", 1) and len(head.submitted) == 2
    assert head.run.message == "It was lost with the head, and ray_job_retries is 1."


@pytest.mark.parametrize("with_code", [True, False])
def test_a_job_that_succeeds_just_before_the_head_goes_is_not_run_again(head, with_code):
    head.hand_over("echo done", retries=3, with_code=with_code)
    head.step()
    head.api.processes["job"].wait()
    head.restart_ray()
    head.restart_supervisor()
    assert head.finish() == ("SUCCEEDED", 0, "done\n") and head.submitted == ["job"]


def test_a_supervisor_that_is_killed_after_every_step_submits_once_and_copies_each_line_once(head):
    head.hand_over("for n in 1 2 3 4 5; do echo $n $KEY; sleep 0.02; done", retries=3)
    head.until(lambda: head.restart_supervisor() or not head.run.is_open)
    assert head.finish()[2] == "".join(f"{n} ********\n" for n in range(1, 6)) and head.submitted == ["job"]


def test_an_attempt_that_was_recorded_and_never_reached_ray_costs_no_retry(head):
    head.hand_over("true")
    head.api.refusal = "not yet"
    head.step()
    head.api.refusal = ""
    head.restart_supervisor()
    assert head.finish()[0] == "SUCCEEDED" and len(head.run.attempts) == 1


def test_a_job_that_ray_refuses_fails_with_rays_reason(head):
    head.hand_over("true", retries=2)
    head.api.refusal = f"bad runtime_env {SECRET}"
    head.step()
    head.step(supervisor.REFUSAL_SECONDS)
    assert head.finish()[:2] == ("FAILED", 1) and head.run.message == "Ray answers 400: bad runtime_env ********"


def dead(ago=0, message="Unexpected termination"):
    return node("w", "DEAD", end_time_ms=(time.time() - ago) * 1000, state_message=message)


@pytest.mark.parametrize(
    ("worker", "used", "is_lost"),
    [
        ("alive", "tasks", False),
        ("dead", "tasks", True),
        ("dead", "actors", True),
        ("dead", "", False),
        ("dead before", "tasks", False),
        ("scaled down", "tasks", False),
        ("draining", "tasks", True),
        ("silent", "tasks", True),
    ],
)
def test_a_failure_is_retried_only_if_a_worker_went_from_under_the_job(head, monkeypatch, worker, used, is_lost):
    head.hand_over("test -e saved || { touch saved; exit 7; }", retries=1)
    head.step()
    nodes = {"dead": dead(), "dead before": dead(60), "scaled down": dead(0, "rayfleet: removed by the autoscaler")}
    head.api.records["nodes"].append(nodes.get(worker, node("w")))
    if used:
        head.api.records[used] = [{"node_id": "w", "job_id": "02000000", "creation_time_ms": time.time() * 1000}]
    monkeypatch.setattr(gcs, "draining", lambda *_: {"w": 0} if worker == "draining" else {})
    with socket.socket() as raylet:
        raylet.bind(("127.0.0.1", 0))
        if worker != "silent":
            raylet.listen()
        monkeypatch.setattr(gcs, "raylets", lambda *_: {"w": raylet.getsockname()})
        assert head.finish()[:2] == (("SUCCEEDED", 0) if is_lost else ("FAILED", 7))
    assert head.run.attempts[0].lost.startswith("the worker w (") == is_lost


@pytest.mark.parametrize("worker", ["absent", "draining"])
def test_a_retry_waits_for_the_workers_but_not_for_ever(head, monkeypatch, worker):
    head.api.records["nodes"].append(node("w"))
    head.hand_over(RESUMES, retries=1)
    head.until_saved()
    head.restart_ray()
    if worker == "draining":
        head.api.records["nodes"].append(node("w"))
        monkeypatch.setattr(gcs, "draining", lambda *_: {"w": 0})
    for _ in range(3):
        head.step()
    assert head.submitted == ["job"]
    head.step(supervisor.NODES_SECONDS)
    assert head.finish()[0] == "SUCCEEDED"


def test_a_job_that_fails_at_the_heads_notice_is_retried_only_after_that(head):
    head.hand_over("test -e saved || { touch saved; exit 1; }", retries=1)
    head.step()
    head.ending = True
    head.until(lambda: head.run.attempts[0].lost)
    head.step(10 * supervisor.GIVE_UP_SECONDS)
    assert head.run.is_open and head.submitted == ["job"]
    head.ending = False
    assert head.finish()[0] == "SUCCEEDED"


@pytest.mark.parametrize("how", ["gone", "silent"])
def test_a_run_ends_when_ray_stays_away(head, how):
    head.hand_over("sleep 600", retries=5)
    head.step()
    head.api.answers, head.state = False, RayState(None, False) if how == "gone" else head.state
    for seconds in (1, 1, supervisor.GIVE_UP_SECONDS - 10):
        head.step(seconds)
    assert head.run.is_open
    head.step(10)
    assert head.finish()[:2] == ("LOST", 1) and "Ray has been away for 30 min" in head.run.message


@pytest.mark.parametrize("has_started", [True, False])
def test_a_stopped_run_is_not_retried(head, has_started):
    head.hand_over("sleep 600", retries=5)
    if has_started:
        head.step()
    store.mark(head.layout.jobs, head.id, run_record.STOP)
    assert head.finish()[:2] == ("STOPPED", 143) and len(head.submitted) == has_started


def test_the_end_is_recorded_on_a_disk_that_the_job_has_filled(head, monkeypatch):
    head.hand_over("exit 3")
    head.step()
    write = run_record.write

    def write_if_there_is_room(path, data):
        if (head.stored / run_record.RESERVE).exists():
            raise OSError(28, "No space left on device")
        write(path, data)

    monkeypatch.setattr(run_record, "write", write_if_there_is_room)
    assert head.finish()[:2] == ("FAILED", 3)


def test_down_deletes_the_records_and_an_expiry_only_the_secrets(head):
    head.hand_over("true")
    service.remove(head.layout, Changes(), expired=True)
    assert head.finish()[:2] == ("LOST", 1) and holding(head.layout.software, SECRET) == []
    assert job_folders.close(head.layout, Changes())
    service.remove(head.layout, Changes())
    assert not job_folders.close(head.layout, Changes()) and not head.layout.jobs.exists()
    with pytest.raises(HostError, match="no record of run-"):
        calls.follow(head.settings, head.id, 0)


@pytest.mark.parametrize("with_code", [True, False])
@pytest.mark.parametrize("is_fetched", [True, False])
def test_down_fetches_or_keeps_the_log_of_a_run_that_nobody_has_fetched(head, tmp_path, with_code, is_fetched):
    head.hand_over("echo accuracy 0.9", with_code=with_code)
    head.finish()
    if is_fetched:
        calls.mark_fetched(head.settings, head.id, Changes())
    settings = resolve.parse({"ray_outputs_dir": str(tmp_path / "out")})
    guard.protect(
        Disruption(REMOVAL, erases=True), HeadState(RunningWork(), head.folders, Home(math.inf)), settings, False
    )
    service.remove(head.layout, Changes())
    assert job_folders.close(head.layout, Changes()) != is_fetched
    for top in (tmp_path / "out", head.layout.jobs):
        logs = {path.name: path.read_text() for path in top.glob("job/*")}
        assert logs == ({} if is_fetched else {f"{head.id}-output.log": "accuracy 0.9\n"})


def test_a_cluster_that_was_there_is_never_claimed(head, tmp_path):
    bare = {**head.settings, "node_dir": str(tmp_path / "bare")}
    assert calls.look(bare) == {"runs": []} | dict.fromkeys(
        ["has_node", "made_by_run", "started_by_run", "is_up"], False
    )
    for settings in (head.settings, bare):
        calls.claim(settings, Changes())
    assert [calls.look(each)["made_by_run"] for each in (head.settings, bare)] == [False, True]


def test_a_stored_record_of_the_first_format_opens_and_a_newer_one_is_refused(head):
    head.hand_over("true")
    attempt = {"job_id": "a", "started": 1, "ray_started": 1, "nodes": 2, "ray_log": "/log", "log_start": 0}
    stored = {"format": 1, "id": head.id, "job": "j", "code": "", "job_id": "a", "folder": "a", "path": "/a"}
    stored |= {"in_home": False, "retries": 0, "created": 1, "attempts": [attempt], "status": "FAILED", "exit_code": 4}
    (head.stored / "run.json").write_text(json.dumps(stored))
    assert (head.run.exit_code, head.run.attempts[0].nodes) == (4, 2)
    (head.stored / "run.json").write_text(json.dumps({**stored, "format": 2}))
    with pytest.raises(HostError, match="newer rayfleet"):
        calls.look(head.settings)


@pytest.mark.parametrize("seed", range(20))
def test_the_copy_of_a_log_is_the_same_however_it_is_cut_and_resumed(tmp_path, seed):
    chance, source, log = random.Random(seed), tmp_path / "ray.log", tmp_path / "output.log"
    text = "".join(chance.choice([SECRET, "hf_", "é✓", "\n", "text "]) for _ in range(40))
    log.write_text("earlier\n")
    attempt, data = Attempt("a", 0, 0, 1, str(source), len("earlier\n")), text.encode()
    copy = LogCopy(attempt, log, [SECRET])
    for end in [*sorted(chance.sample(range(len(data)), 15)), len(data)]:
        source.write_bytes(data[:end])
        copy = LogCopy(attempt, log, [SECRET]) if chance.random() < 0.3 else copy
        copy.advance()
    copy.advance(is_last=True)
    assert log.read_text() == "earlier\n" + text.replace(SECRET, "********")


def test_a_job_that_the_heads_stop_ends_is_retried_even_if_it_exits_with_0(head):
    head.hand_over("test -e saved && exit 0; trap 'exit 0' TERM; sleep 600 & touch saved; wait", retries=1)
    head.until_saved()
    head.ending = True
    head.api.request("POST", "/api/jobs/job/stop")
    head.until(lambda: head.run.attempts[0].ended)
    assert head.run.attempts[0].lost == "the head, which was stopped"
    head.ending = False
    assert head.finish()[0] == "SUCCEEDED" and len(head.submitted) == 2

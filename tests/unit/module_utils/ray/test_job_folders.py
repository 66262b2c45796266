"""Job folders with the real programs and no Ray: a folder stands where Ray would have unpacked the code."""

import contextlib
import glob
import io
import os
import resource
import signal
import subprocess
import sys
import tarfile
import time
from functools import partial
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray import guard, job_history, jobs, results
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.dashboard import NotFound
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.guard import Disruption, RunningWork
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.job_folders import Home, JobFolders, run_program
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes, to_json
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access.transport import run_there
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import outputs
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands.guard import protect
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands.target import HeadState
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer.rsync import Transfer

CODE = {"train.py": "code", "conf/a.yml": "lr: 1", "conf/b.yml": "lr: 2"}
REMOVAL = Disruption(guard.REMOVAL, erases=True, billed="2 VMs")


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


class Head:
    def __init__(self, top):
        self.top, self.root, self.home, self.outputs = top, top / "the jobs", top / "home", top / "outputs"
        self.folders = JobFolders(str(self.root), run_program, sys.executable, sys.executable)

    def start(self, name, command, key=""):
        prepared = self.folders.prepare(name, in_home=False, key=key)
        self.source = self.top / f"_ray_pkg_job_{time.monotonic_ns()}"
        for path, text in CODE.items():
            (self.source / path).parent.mkdir(parents=True, exist_ok=True)
            (self.source / path).write_text(text)
        words = [sys.executable, "-IBS", self.root / ".rayfleet/run.pyz", prepared.name, command]
        return subprocess.Popen(words, cwd=self.source, start_new_session=True)

    def run(self, name, command, key=""):
        return self.start(name, command, key).wait()

    def start_and_wait_for(self, name, command):
        job = self.start(name, f"{command}; touch ready; exec sleep 600")
        while not (self.root / name / "ready").exists():
            assert job.poll() is None
            time.sleep(0.02)
        return job

    def protect(self, running=(), force=False, limit=2**30, check=False, home=None):
        settings = {"force": force, "outputs_limit": limit, "outputs_dir": str(self.outputs), "cluster_name": "ray"}
        state = HeadState(RunningWork(*running), self.folders, home or Home(None))
        return protect(REMOVAL, state, settings, check).lines


@pytest.fixture
def head(tmp_path, monkeypatch):
    made = Head(tmp_path)
    made.home.mkdir()
    monkeypatch.setenv("HOME", str(made.home))
    return made


def test_only_what_the_job_wrote_stays_and_ray_gets_its_copy_back(head):
    command = "mkdir out .venv; cp -p conf/a.yml out; printf 'lr: 3' > conf/b.yml; touch .venv/pyvenv.cfg; exit 7"
    assert head.run("a", command) == 7
    assert files(head.root / "a") == {"out/a.yml": "lr: 1", "conf/b.yml": "lr: 3"}
    assert not head.source.is_symlink() and files(head.source) == CODE


def test_a_stopped_job_may_still_write_its_checkpoint(head):
    job = head.start("a", "trap 'printf saved > checkpoint; exit 0' TERM; sleep 600 & touch ready; wait")
    while not (head.root / "a/ready").exists():
        time.sleep(0.02)
    os.killpg(job.pid, signal.SIGTERM)
    job.wait()
    assert files(head.root / "a") == {"checkpoint": "saved", "ready": ""}


def test_the_next_job_drops_the_code_of_a_killed_job_but_not_of_a_running_one(head):
    killed, running = head.start_and_wait_for("killed", "true"), head.start_and_wait_for("running", "true")
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    try:
        head.run("next", "true")
        assert files(head.root / "killed") == {"ready": ""}
        assert files(head.root / "running") == {**CODE, "ready": ""}
        assert head.folders.clear(None, [], check=False).in_use == ["running"]
        assert sorted(os.listdir(head.root)) == [".rayfleet", "running"]
    finally:
        os.killpg(running.pid, signal.SIGKILL)
        running.wait()


def test_a_reused_id_gets_a_new_folder_and_another_attempt_gets_the_same(head):
    for key in ("first run", "first run", "second run"):
        head.run("a", "printf x >> steps", key)
    assert [files(head.root / name) for name in ("a", "a.2")] == [{"steps": "xx"}, {"steps": "x"}]
    assert head.folders.locate("steps", "a") == str(head.root / "a.2")


def test_a_path_that_the_latest_job_lacks_is_looked_for_in_the_home(head):
    (head.home / "data").touch()
    assert head.folders.locate("data", None) == str(head.home)
    head.run("a", "touch model")
    assert [head.folders.locate(path, None) for path in ("data", "mod*")] == [str(head.home), str(head.root / "a")]
    with pytest.raises(HostError, match="has no such path"):
        head.folders.locate("data", "a")
    with pytest.raises(HostError, match="ray_job_id is 'b'"):
        head.folders.locate("model", "b")


def test_clear_follows_no_link(head):
    (head.home / "data").write_text("mine")
    head.run("a", "ln -s ~ home")
    assert head.folders.clear(None, [], check=True).cleared == ["a"] and (head.root / "a").exists()
    head.folders.clear(None, [], check=False)
    assert files(head.home) == {"data": "mine"} and not (head.root / "a").exists()


def test_the_home_s_results_are_what_was_written_since_the_first_job(head):
    (head.home / "dataset").touch()
    os.utime(head.home / "dataset", (0, 0))
    head.run("a", "mkdir ~/.cache ~/ray_results; printf 1 | tee ~/.cache/x ~/ray_results/y ~/mounted")
    assert [each.files for each in head.folders.measure(Home(None, [str(head.home / "mounted")]))] == [1]
    head.folders.clear(None, [], check=False)
    head.protect()
    assert files(head.outputs) == {"home/ray_results/y": "1", "home/mounted": "1"}


def test_a_hidden_file_in_the_home_is_a_result_unless_it_is_a_program_s_cache_or_login(head):
    since = Home(1)
    for name in (".cache/pip/x", ".aws/credentials", ".netrc", ".env", ".bash_history", ".ray/auth_token"):
        (head.home / name).parent.mkdir(parents=True, exist_ok=True)
        (head.home / name).write_text("theirs")
    assert head.folders.unfetched(since) == []
    head.run("a", "mkdir ~/.aim; printf 1 | tee ~/.aim/run ~/.checkpoint.pt")
    assert head.folders.unfetched(since) == ["home"]
    head.protect()
    assert files(head.outputs) == {"home/.aim/run": "1", "home/.checkpoint.pt": "1"}


def test_a_notebooks_folder_gives_no_login_and_only_notebooks_if_it_holds_the_cluster_s_own_files(head):
    for name in ("books/.ssh/key", "books/data.csv", "books/new.ipynb", "log/syslog"):
        Changes().write(head.top / name, "text")
    head.protect(home=Home(1, notebooks=str(head.top)))
    assert set(files(head.outputs)) == {"jupyter-dir/books/new.ipynb"}
    head.outputs = head.top / "second"
    head.protect(home=Home(1, notebooks=str(head.top / "books")))
    assert set(files(head.outputs)) == {"jupyter-dir/new.ipynb", "jupyter-dir/data.csv"}


@pytest.mark.parametrize(("folder", "fetched"), [("books", "jupyter-dir/new"), ("home/books", "home/books/new")])
def test_new_notebooks_are_fetched_once_wherever_their_folder_is(head, folder, fetched):
    layout = Layout({"cluster_name": "ray", "service": "detached", "node_dir": head.top / "node"})
    Changes().write(layout.config / "jupyter.json", to_json({"dir": str(head.top / folder)}))
    for name in ("old", "new"):
        Changes().write(head.top / folder / name, "cells")
    os.utime(head.top / folder / "old", (0, 0))
    home = results.home(layout, ask_ray=False)._replace(since=1)
    assert head.folders.unfetched(home) == [fetched.partition("/")[0]]
    head.protect(home=home)
    assert files(head.outputs) == {fetched: "cells"} and head.folders.unfetched(home) == []


def test_a_fetch_overwrites_nothing_and_a_repeated_one_adds_nothing(head):
    (head.outputs / "a").mkdir(parents=True)
    (head.outputs / "a/model").write_text("last week's")
    head.run("a", "printf new > model; ln -s model latest")
    assert "Would fetch" in head.protect(check=True)[0] and os.listdir(head.outputs) == ["a"]
    head.protect()
    head.protect()
    assert files(head.outputs) == {"a/model": "last week's", "a.2/model": "new", "a.2/latest": "new"}


def test_one_refusal_names_the_work_the_results_and_the_bill_and_force_fetches_what_fits(head):
    head.run("small", "printf 12345 > x")
    head.run("large", "head -c 2000 /dev/zero > x")
    with pytest.raises(InputError) as refusal:
        head.protect([["night"]], limit=1000)
    for words in ("these jobs: night.", "large (2.0 KiB)", "Still billed: 2 VMs.", "ray_force=true."):
        assert words in str(refusal.value)
    assert not head.outputs.exists()
    assert "Not fetched" in head.protect([["night"]], force=True, limit=1000)[-1]
    assert files(head.outputs) == {"small/x": "12345"}


def test_a_fetch_that_fails_stops_the_run_unless_it_is_forced(head):
    head.run("a", "printf 1 > x")
    head.outputs.touch()
    with pytest.raises(InputError, match="cannot be fetched to"):
        head.protect()
    assert "cannot be fetched to" in head.protect(force=True)[-1]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    def archive(*members):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as file:
            for name, target in members:
                member = tarfile.TarInfo(name)
                member.type, member.linkname = (tarfile.SYMTYPE, target) if target else (tarfile.REGTYPE, "")
                file.addfile(member)
        return io.BytesIO(packed.getvalue())

    outside = tmp_path / "outside"
    outside.mkdir()
    for number, members in enumerate(([("../outside/x", "")], [("a/link", str(outside)), ("a/link/x", "")])):
        with pytest.raises((InputError, OSError)):
            outputs.unpack(archive(*members), tmp_path / str(number))
    assert not os.listdir(outside)


def test_a_folder_that_is_an_environment_and_holds_results_stays(head):
    head.run("a", "mkdir out; touch out/pyvenv.cfg out/model.pt")
    assert "out/model.pt" in files(head.root / "a")


def test_clear_leaves_a_folder_that_no_job_made(head):
    head.run("a", "touch x")
    (head.root / "theirs").mkdir()
    (head.root / "theirs/data").touch()
    (head.root / ".rayfleet/...json").touch()
    assert head.folders.clear(None, [], check=False).cleared == ["a"]
    assert (head.root / "theirs/data").exists()


def test_a_result_that_cannot_be_read_is_named_and_the_others_are_fetched(head):
    head.run("a", "mkdir closed; touch closed/x; printf 1 > model; chmod 0 closed")
    # Root would read it.
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
    head.folders._channel = lambda words, line, out: run_program([*drop, *words], line, out)
    with pytest.raises(InputError, match=r"cannot read these results.*a/closed"):
        head.protect()
    head.protect(force=True)
    assert files(head.outputs) == {"a/model": "1"}


def test_what_a_login_prints_does_not_spoil_a_fetch(head):
    way = SimpleNamespace(remote_shell=lambda: 'printf "Welcome!"; exec sh -c "$*"')
    head.folders._channel = partial(run_there, way)
    head.run("a", "seq 500000 > numbers")
    head.protect()
    assert files(head.outputs / "a") == files(head.root / "a")


def test_a_controller_with_over_a_thousand_open_files_can_fetch():
    limits, out = resource.getrlimit(resource.RLIMIT_NOFILE), io.BytesIO()
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 4096), limits[1]))
        for _ in range(1024):
            stack.enter_context(open(os.devnull))
        run_there(SimpleNamespace(remote_shell=lambda: 'exec sh -c "$*"'), ["cat"], b"result", out)
    assert out.getvalue() == b"result"


def test_a_result_counts_as_fetched_until_it_changes(head):
    head.run("one", "echo a > model")
    head.run("two", "echo a > model")
    assert head.folders.unfetched(Home(None)) == ["one", "two"]
    head.protect(check=True)
    assert head.folders.unfetched(Home(None)) == ["one", "two"]
    head.protect(limit=2, force=True)
    assert head.folders.unfetched(Home(None)) == ["one"]
    head.protect()
    assert head.folders.unfetched(Home(None)) == []
    assert head.protect(limit=1) == []
    model = head.root / "two/model"
    os.utime(model, ns=(0, model.stat().st_mtime_ns + 1))
    assert head.folders.unfetched(Home(None)) == ["two"]
    with pytest.raises(InputError, match="go on and lose two"):
        head.protect(limit=1)


@pytest.mark.parametrize(
    ("pull", "dest", "options", "left"),
    [
        ("", "got/", [], []),
        ("out", "got/", [], []),
        ("out/", "got", [], []),
        ("out/*", "got/", [], []),
        ("out/a", "renamed", [], ["b"]),
        ("out", "got/", ["--exclude=a"], ["a"]),
    ],
)
def test_sync_marks_just_the_files_that_have_arrived(head, pull, dest, options, left):
    head.run("job", "mkdir out; echo 1 > out/a; echo 22 > out/b")
    transfer = Transfer(False, f"{head.root}/job/{pull}", f"{head.top}/{dest}", options)
    before = head.folders.at_source(transfer.source)
    subprocess.run(["rsync", "-rlt", *options, *glob.glob(transfer.source), transfer.dest], check=True)
    head.folders.mark_fetched(transfer.arrived(before))
    assert sorted(head.folders.at_source(f"{head.root}/job/out/")) == left
    assert head.folders.unfetched(Home(None)) == ["job"] * bool(left)


class Ray:
    """A dashboard whose jobs stop when they are told to."""

    logs = None

    def __init__(self, **statuses):
        self.jobs = {
            name: {"submission_id": name, "status": status, "entrypoint": "x", "start_time": time.time_ns() // 1000}
            for name, status in statuses.items()
        }

    def request(self, method, path):
        name, _, verb = path.removeprefix("/api/jobs/").partition("/")
        if name and name not in self.jobs:
            raise NotFound(name)
        if verb == "stop":
            self.jobs[name]["status"] = "STOPPED"
        if verb == "logs":
            self.jobs[name]["metadata"] = {"rayfleet_secrets": "place"}
            return {"logs": f"{name} has the key hunter22\n"}
        return self.jobs[name] if name else list(self.jobs.values())

    def stored(self, place):
        return '{"KEY": "hunter22"}'


def test_the_job_list_and_the_logs_outlast_every_stop(head):
    def view(ray):
        found = jobs.LocalHead(SimpleNamespace(jobs=head.root), Changes())
        found.dashboard, found.folders = ray, head.folders
        return found

    job_history.end_and_save(view(Ray(first="SUCCEEDED", long="RUNNING")), "ray_max_hours is 2")
    job_history.end_and_save(view(Ray(first="FAILED")), "the cluster was stopped")
    resumed = view(Ray(new="RUNNING"))
    listed = [(job["id"], job["status"]) for job in jobs.listing(resumed)["jobs"]]
    assert listed == [("first", "SUCCEEDED"), ("long", "STOPPED"), ("first", "FAILED"), ("new", "RUNNING")]
    followed = jobs.follow(resumed, "long", 0)
    assert (followed["text"], followed["done"]) == ("long has the key ********\n", True)
    assert followed["message"] == "It was ended because ray_max_hours is 2."
    assert jobs.stop(resumed, "first")["status"] == "FAILED"
    with pytest.raises(HostError, match="has no job 'other'"):
        jobs.follow(resumed, "other", 0)


def test_a_disks_own_folder_is_no_job(head):
    (head.root / "lost+found").mkdir(parents=True)
    (head.root / "lost+found/#12").write_text("x")
    assert head.folders.measure() == []

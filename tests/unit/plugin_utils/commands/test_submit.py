"""What `submit` sends, through the real programs of the head, to a server that stands for Ray's dashboard."""

import io
import json
import os
import random
import shutil
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray import jobs
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.dashboard import DashboardClient
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray.job_folders import JobFolders, run_program
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access.cache import Cache
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import job_request, outputs, submit
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.bodies[self.command] = self.rfile.read(int(self.headers["Content-Length"]))
        refusal = self.server.refusals.get(self.command, b"")
        self.send_response(500 if refusal else 200)
        self.end_headers()
        self.wfile.write(refusal)

    do_POST = do_PUT

    def log_message(self, *_):
        pass


class Target:
    """It counts the bytes that go from the controller to the head."""

    def __init__(self, top, server):
        self.project, self.root, self.server, self.sent = top / "project", top / "jobs", server, 0
        self.project.mkdir()
        self.cache = Cache({"state_dir": str(top / "state")})
        folders = JobFolders(str(self.root), run_program, sys.executable, sys.executable)
        dashboard = DashboardClient(server.server_address, ("", 0), "")
        self.head = SimpleNamespace(dashboard=dashboard, folders=folders, changes=Changes())

    def upload(self, path):
        self.sent += os.path.getsize(path)
        return path

    def on_head(self, function, *args):
        self.sent += len(text := json.dumps(args))
        return function(self.head, *json.loads(text))

    def submit(self):
        """The bytes that were sent."""
        self.sent, settings = 0, resolve.parse({"ray_working_dir": str(self.project)})
        submit.send(self, *job_request.build(settings, "true", None, None, {}))
        with zipfile.ZipFile(io.BytesIO(self.server.bodies.pop("PUT"))) as package:
            received = {each.filename: (each.external_attr >> 16, package.read(each)) for each in package.infolist()}
        files = (path for path in self.project.rglob("*") if path.is_file())
        assert received == {str(at.relative_to(self.project)): (at.stat().st_mode, at.read_bytes()) for at in files}
        return self.sent


@pytest.fixture
def target(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.refusals = {}, {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Target(tmp_path, server)
        server.shutdown()


def test_a_second_submit_of_ten_thousand_files_sends_only_the_changed_one(target):
    content = random.Random(0).randbytes
    for number in range(10_000):
        (target.project / f"{number}.py").write_bytes(content(100))
    assert target.submit() > 10_000 * 100
    (target.project / "7.py").write_bytes(content(5000))
    assert 5000 < target.submit() < 5000 + 500


@pytest.mark.parametrize(("method", "end"), [("PUT", b"\n"), ("POST", b"\n"), ("POST", b"\n.\n")])
def test_a_refusal_shows_the_last_line_of_ray_s_traceback(target, method, end):
    target.server.refusals[method] = b"Traceback (most recent call last):\n  ...\nValueError: no room" + end
    (target.project / "train.py").touch()
    with pytest.raises(HostError, match=r"Ray answers 500 to [^:]+: ValueError: no room$"):
        target.submit()


def test_every_kind_of_change_arrives(target):
    for name in ("same time", "mode", "gone", "becomes a folder"):
        (target.project / name).write_text("old")
    target.submit()
    before = (target.project / "same time").stat()
    (target.project / "same time").write_text("new")
    os.utime(target.project / "same time", ns=(before.st_atime_ns, before.st_mtime_ns))
    (target.project / "mode").chmod(0o755)
    for name in ("gone", "becomes a folder"):
        (target.project / name).unlink()
    (target.project / "becomes a folder").mkdir()
    (target.project / "becomes a folder/größe").touch()
    target.submit()
    target.submit()
    assert len(os.listdir(target.root / ".rayfleet/code")) == 1


def test_status_counts_the_code_that_is_kept_and_clear_deletes_it(target):
    for seed in range(3):
        (target.project / "data").write_bytes(random.Random(seed).randbytes(50 * 1024))
        target.submit()
    folders = target.head.folders
    assert outputs.usage(folders.measure())[0].startswith(f"Job folders take 50.1 KiB in {target.root}: .rayfleet/code")
    assert ".rayfleet/code: 50.1 KiB" in outputs.cleared(folders.clear(None, [], check=False), None, check=False)
    assert folders.measure() == []


@pytest.mark.parametrize("loss", ["new head", "cut short", "cleared"])
def test_a_head_that_has_lost_the_files_is_sent_all(target, loss):
    (target.project / "data").write_bytes(random.Random(0).randbytes(5000))
    target.submit()
    if loss == "new head":
        shutil.rmtree(target.root)
    elif loss == "cut short":
        os.truncate(next((target.root / ".rayfleet/code").iterdir()), 100)
    else:
        target.head.folders.clear(None, [], check=False)
    assert target.submit() > 5000 > target.submit()


def test_a_secret_that_is_written_in_two_pieces_is_masked(tmp_path, monkeypatch):
    job = {"submission_id": "a", "status": "RUNNING", "entrypoint": "", "metadata": {"rayfleet_secrets": "place"}}
    dashboard = SimpleNamespace(logs=tmp_path, request=lambda *_: job, stored=lambda _: '{"KEY": "gehéim42"}')
    shown, position = "", 0
    for piece, job["status"] in (("key: gehé", "RUNNING"), ("im42, geh", "RUNNING"), ("en, ge", "FAILED")):
        with open(tmp_path / "job-driver-a.log", "a", encoding="utf-8") as log:
            log.write(piece)
        answer = jobs.follow(SimpleNamespace(dashboard=dashboard), "a", position)
        shown, position = shown + answer["text"], answer["position"]
    assert shown == "key: ********, gehen, ge" and answer["done"]


@pytest.mark.parametrize(
    ("names", "secrets", "words"),
    [
        (["UNSET"], None, "secret UNSET, which is unset"),
        (["KEY=hunter2"], None, "takes the names"),
        ([], "hunter2", "is not a map"),
        ([], {"SHOWN": "hunter2"}, "also in ray_runtime_env.env_vars"),
        ([], {"KEY": "hunter2" * 20_000}, "over 128 KiB"),
    ],
)
def test_a_bad_secret_is_refused_and_not_shown(names, secrets, words):
    with pytest.raises(InputError, match=words) as refusal:
        settings = resolve.parse({"ray_job_secrets_from_env": names})
        job_request.build(settings, "true", {"env_vars": {"SHOWN": "1"}}, secrets, {})
    assert "hunter2" not in str(refusal.value)

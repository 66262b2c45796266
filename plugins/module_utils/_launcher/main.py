"""Runs one Ray node and keeps it in its cluster.

SIGTERM drains the node and SIGINT ends it at once; both exit 0. Whatever else ends Ray, it is started again.
"""

from __future__ import annotations

import collections
import contextlib
import os
import resource
import select
import signal
import subprocess
import sys
import time
from typing import Any

from . import config, gcs, logs, masks, prepare, processes
from .watch import Connection

_READY = "Ray runtime started."
_RAYLET_GONE = "the raylet is gone"
_PRUNE_SECONDS = 60
# How long the autoscaler may take to delete a VM that it has drained.
_REMOVAL_SECONDS = 120
NEW_HEAD = "the head was restarted"
# As in the node's unit, and then the most that an older macOS allows.
_OPEN_FILES = (65536, 10240)


class Launcher:
    def __init__(self, node: config.Node) -> None:
        self.node = node
        self.settings = node.settings
        self.stop_signal = 0
        self.failures = 0
        self.error = ""
        self.output: collections.deque[str] = collections.deque(maxlen=25)
        self.head: Connection | None = None
        self.raylet: Connection | None = None
        self.keeper: subprocess.Popen[bytes] | None = None
        self.cluster_id: bytes | None = None
        self.pruned = self.started = 0.0
        self.wakeup, write_end = os.pipe()
        os.set_blocking(write_end, False)
        signal.set_wakeup_fd(write_end)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.on_signal)

    def on_signal(self, number: int, _frame: Any) -> None:
        if self.stop_signal != signal.SIGINT:
            self.stop_signal = number

    def report(self, state: str) -> None:
        config.report(
            self.node, state=state, failures=self.failures, error=self.error, started=self.started, serves=True
        )

    def pause(self, seconds: float, *sources: Any) -> list[Any]:
        """Wait for a signal or for input, and return the sources that have some."""
        ready = select.select([self.wakeup, *filter(None, sources)], [], [], seconds)[0]
        if self.wakeup in ready:
            os.read(self.wakeup, 64)
        return ready

    def run(self) -> None:
        quick_failures = 0
        raise_limits()
        self.report("waiting")
        while not self.stop_signal:
            processes.kill_all(self.node.folder)
            self.wait_out_eviction()
            self.wait_for_head()
            if self.stop_signal or self.eviction():
                continue
            began, self.started = time.monotonic(), time.time()
            self.error = prepare.run(self) or self.run_ray()
            self.wait_out_removal()
            if not self.stop_signal and not self.eviction():
                self.failures += 1
                print(f"starting again: {self.error.splitlines()[0]}", flush=True)
                self.report("failed")
                quick_failures = quick_failures + 1 if time.monotonic() - began < 30 else 0
                self.pause(0 if self.error == NEW_HEAD else 1 + min(quick_failures, 4))
        self.report("stopped")

    def eviction(self) -> dict[str, Any]:
        path = self.settings["environment"].get(config.NOTICE)
        return config.read_json(path) if path and self.settings["role"] == "worker" else {}

    def wait_out_eviction(self) -> None:
        """A worker that rejoined now would take work that it cannot finish."""
        if notice := self.eviction():
            self.error = f"is being evicted by {notice['reason']}"
            print(f"staying out: this node {self.error}", flush=True)
            self.report("evicted")
            while self.eviction() and not self.stop_signal:
                self.pause(0.5)

    def wait_out_removal(self) -> None:
        """A worker that the autoscaler has drained would otherwise be back, and be given work, before its VM goes."""
        if self.settings["role"] != "worker" or not self.error.startswith(_RAYLET_GONE):
            return
        with contextlib.suppress(OSError):
            host, port = self.settings["head"]
            if gcs.death_reason(host, port, self.node.token, self.settings["address"]).startswith(gcs.SCALED_DOWN):
                print("staying out: the autoscaler is deleting this VM", flush=True)
                self.report("removed")
                self.pause(0 if self.stop_signal else _REMOVAL_SECONDS)

    def ask_head(self) -> bytes | None:
        """Connect to the head, keep the connection, and return its cluster id."""
        self.head = Connection(*self.settings["head"])
        if config.uses_tls(self.node.variables):
            self.head.close()
            self.head = None
            return None
        try:
            return gcs.cluster_id(self.head, self.node.token)
        except OSError:
            self.head.close()
            self.head = None
            raise

    def wait_for_head(self) -> None:
        """A worker started before its head would sit in Ray's slow retries."""
        began = time.monotonic()
        while self.settings["role"] == "worker" and not self.stop_signal:
            try:
                self.cluster_id = self.ask_head()
                return
            except OSError as error:
                problem = "cannot reach the head at {} port {}: {}".format(*self.settings["head"], error)
                if problem != self.error:
                    self.error = problem
                    print(problem, flush=True)
                    self.report("waiting")
                self.pause(0.2 if time.monotonic() - began < 60 else 1)

    def run_ray(self) -> str:
        """Run Ray until it or its cluster ends, and say why it did."""
        logs.unlink_job_folders(self.settings["temp"])
        script = os.path.join(os.path.dirname(__file__), "ray_start.py")
        self.output.clear()
        try:
            ray = subprocess.Popen(
                [self.settings["python"], "-u", script, *self.settings["arguments"]],
                env=self.node.environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            return f"cannot run Ray: {error}"
        with ray:
            self.report("starting")
            try:
                cause = self.supervise(ray)
                self.drain(ray)
            finally:
                processes.send(-ray.pid, signal.SIGKILL)
                processes.kill_all(self.node.folder)
                for connection in filter(None, (self.head, self.raylet)):
                    connection.close()
                self.head = self.raylet = None
        return cause

    def supervise(self, ray: subprocess.Popen[bytes]) -> str:
        started = False
        while not self.stop_signal:
            ready = self.pause(1, ray.stdout, self.head, self.raylet)
            if ray.stdout in ready:
                self.forward_output(ray)
            elif ray.poll() is not None:
                break
            if not started and any(_READY in line for line in self.output):
                started, self.error = True, ""
                self.output.clear()
                self.report("running")
            if ray.returncode is not None:
                break
            if self.head_is_new(self.head in ready):
                return NEW_HEAD
            if started and self.raylet_is_gone(self.raylet in ready):
                return "\n".join([_RAYLET_GONE, *self.output])
            if started and (not self.pruned or time.monotonic() - self.pruned > _PRUNE_SECONDS):
                self.prune()
            if started:
                self.keep_serving()
        if not started:
            self.prune()
        return "\n".join([f"`ray start` exited with {ray.returncode}", *self.output])

    def keep_serving(self) -> None:
        """The keeper is a process of its own, so that only a head with applications pays for its libraries."""
        if self.keeper and self.keeper.poll() is None:
            return
        if os.path.exists(os.path.join(self.node.folder, config.SERVE)):
            # With the marker, it ends when Ray does.
            env = {**os.environ, config.MARKER: self.node.folder}
            command = [sys.executable, "-IBS", os.path.dirname(os.path.dirname(__file__)), self.node.folder, "--serve"]
            with contextlib.suppress(OSError):
                self.keeper = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL)

    def prune(self) -> None:
        self.pruned = time.monotonic()
        logs.prune(self.settings["temp"], self.settings["log_size"], lambda: processes.open_files(self.node.folder))
        if public := self.settings.get("claim"):
            self.publish_claim(public)

    def publish_claim(self, path: str) -> None:
        """Restore the claim in /var/tmp, from which other users read it and systemd-tmpfiles removes old files."""
        with contextlib.suppress(OSError):
            if os.path.lexists(path):
                os.utime(path, follow_symlinks=False)
                return
            with open(os.path.join(self.node.folder, "claim.json"), "rb") as claim, open(path, "xb") as copy:
                os.fchmod(copy.fileno(), 0o644)
                copy.write(claim.read())

    def forward_output(self, ray: subprocess.Popen[bytes]) -> None:
        text = os.read(ray.stdout.fileno(), 65536).decode(errors="replace") if ray.stdout else ""
        if not text:
            ray.wait()
        for line in filter(str.strip, masks.masked(text, [self.node.token]).splitlines()):
            # Ray's INFO lines advise `ray stop`, which would end every cluster on the host.
            if "\tINFO " not in line and not line.endswith("-----"):
                self.output.append(line)
                print(line, flush=True)

    def head_is_new(self, readable: bool) -> bool:
        """Whether the head has restarted. One that is only unreachable is left to Ray's own timeout."""
        if self.head and readable and not _alive(self.head):
            self.head = None
        if self.head or not self.cluster_id:
            return False
        try:
            return self.ask_head() != self.cluster_id
        except OSError:
            return False

    def raylet_is_gone(self, readable: bool) -> bool:
        if self.raylet and readable and not _alive(self.raylet):
            self.raylet = None
            self.pause(0.3)
        try:
            self.raylet = self.raylet or Connection(self.settings["address"], self.settings["ports"]["raylet"])
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
        return False

    def drain(self, ray: subprocess.Popen[bytes]) -> None:
        if self.stop_signal != signal.SIGTERM:
            return
        self.report("draining")
        ray.terminate()
        deadline = time.monotonic() + self.settings["drain_seconds"] + 5
        while ray.poll() is None and self.stop_signal == signal.SIGTERM and time.monotonic() < deadline:
            if ray.stdout in self.pause(0.2, ray.stdout):
                self.forward_output(ray)


def raise_limits() -> None:
    """A login's limits, which a Slurm job and a detached node inherit, are too low for Ray.

    The GCS holds a connection to every worker process, and 1,024 open files are usual. A unit sets its soft limits to
    its hard ones, and so is left as it is.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for most in _OPEN_FILES:
        wanted = most if hard == resource.RLIM_INFINITY else min(most, hard)
        with contextlib.suppress(OSError, ValueError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            break
    for limit in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_NPROC):
        with contextlib.suppress(OSError, ValueError):
            hard = resource.getrlimit(limit)[1]
            resource.setrlimit(limit, (hard, hard))


def _alive(connection: Connection) -> bool:
    try:
        connection.receive()
    except OSError:
        connection.close()
        return False
    return True


def main() -> None:
    node = config.Node(sys.argv[1])
    home = os.path.expanduser("~")
    if os.path.dirname(home) == node.settings["data"]:
        os.makedirs(home, mode=0o700, exist_ok=True)
    os.chdir(home if os.path.isdir(home) else node.settings["data"])
    with contextlib.suppress(OSError):
        open(os.path.join(node.settings["data"], config.FIRST_START), "x").close()
    if sys.argv[2:] == ["--await-gpus"]:
        sys.exit(prepare.await_gpus(Launcher(node)) or 0)
    if sys.argv[2:] == ["--serve"]:
        from . import serving

        serving.keep(node)
    else:
        Launcher(node).run()

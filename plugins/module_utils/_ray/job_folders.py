"""The folders that submitted jobs run in, on a head of any target. Each call sends _jobs, which does the work."""

from __future__ import annotations

import base64
import io
import json
import os
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import IO, Any, NamedTuple

from .._env.env import base_python
from .._jobs import (
    collector,
    fetched,
    history,
    home_files,
    on_worker,
    packages,
    ray_helpers,
    record,
    run_record,
    runner,
    store,
    visits,
    worker_files,
    worker_tasks,
)
from .._jobs.store import Folder
from .._launcher import trees
from .._system import programs
from .._system.changes import Changes
from .._system.layout import Layout
from .._system.system import HostError, as_user

# Runs a command on the head as Ray's user, with one line as its input, and writes its output to the file.
# If the command fails, it raises HostError with the command's own message.
Channel = Callable[[Sequence[str], bytes, IO[bytes]], None]

# It needs no file on the head, so it works on a full disk.
_LOADER = """
import json, sys, types
sources, *request = json.loads(sys.stdin.readline())
for name, text in sources.items():
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__ = name.rpartition(".")[0]
    exec(compile(text, name, "exec"), vars(module))
module.serve(*request)
"""


class Home(NamedTuple):
    """The results outside the jobs' folders.

    In the home of Ray's user and in a folder of `notebooks` elsewhere, they are the files written `since` then, except
    those to `skip`. In the `shared` folder, all files are. With `logs`, the log of a run that nobody has fetched counts
    as a file in its job's folder.
    """

    since: float | None
    skip: Sequence[str] = ()
    shared: str = ""
    logs: bool = False
    notebooks: str = ""


class Prepared(NamedTuple):
    name: str
    path: str
    root: str


class Cleared(NamedTuple):
    cleared: list[str]
    size: int
    in_use: list[str]
    left: list[list[str]]


def _sources(last: Any) -> dict[str, str]:
    """In the order of their imports."""
    more = {fetched: [store], runner: [on_worker, ray_helpers, worker_files, worker_tasks, visits, collector]}
    needed = (trees, record, home_files, *more.get(last, []), last)
    modules = {"rayfleet." + ".".join(each.__name__.split(".")[-2:]): each for each in needed}
    parents = dict.fromkeys(("rayfleet", "rayfleet._launcher", "rayfleet._jobs"), "")
    return {**parents, **{name: programs.source(module) for name, module in modules.items()}}


class JobFolders:
    """`python` runs the calls, and `job_python` is the one that a job finds, which differs in a container."""

    def __init__(self, root: str, channel: Channel, python: str, job_python: str) -> None:
        self.root, self.job_python = root, job_python
        self._channel, self._python = channel, python

    def _call(self, out: IO[bytes], step: str, program: Any = store, **options: Any) -> None:
        line = json.dumps([_sources(program), step, self.root, options]) + "\n"
        self._channel([self._python, "-IBS", "-c", _LOADER], line.encode(), out)

    def _ask(self, step: str, **options: Any) -> Any:
        out = io.BytesIO()
        self._call(out, step, **options)
        return json.loads(out.getvalue())

    def prepare(self, job_id: str, in_home: bool, key: str = "", collects: bool = False) -> Prepared:
        program = base64.b64encode(programs.archive(_sources(runner), "rayfleet._jobs.runner")).decode()
        made = self._ask("prepare", job_id=job_id, in_home=in_home, key=key, runner=program, collects=collects)
        return Prepared(**made)

    def upload(self, archive: bytes, change: packages.Change, to: packages.Destination) -> bool:
        text = base64.b64encode(archive).decode()
        return bool(self._ask("upload", program=packages, archive=text, change=change, to=to))

    def cancel(self, name: str) -> None:
        self._ask("cancel", name=name)

    def measure(self, home: Home | None = None) -> list[Folder]:
        return [Folder(*each) for each in self._ask("measure", home=home and home._asdict())]

    def locate(self, path: str, job_id: str | None, shared: str = "") -> str:
        return str(self._ask("locate", path=path, job_id=job_id, shared=shared))

    def is_collecting(self, job_id: str) -> bool:
        return bool(self._ask("is_collecting", job_id=job_id))

    def pack(self, names: Sequence[str], home: Home, out: IO[bytes]) -> None:
        self._call(out, "pack", names=names, home=home._asdict())

    def pack_matches(self, pattern: str, out: IO[bytes]) -> None:
        self._call(out, "pack_matches", pattern=pattern)

    def unfetched(self, home: Home) -> list[str]:
        return list(self._ask("unfetched", program=fetched, home=home._asdict()))

    def unfetched_among(self, folders: Sequence[str]) -> list[str]:
        return list(self._ask("unfetched_among", program=fetched, folders=folders))

    def stamps(self, names: Sequence[str], home: Home) -> fetched.Stamps:
        """Take these before the folders are packed, and give them to `mark_fetched` once the copy is safe."""
        return dict(self._ask("in_folders", program=fetched, names=names, home=home._asdict()))

    def at_source(self, source: str) -> dict[str, list[Any]]:
        return dict(self._ask("at_source", program=fetched, source=source))

    def mark_fetched(self, stamps: fetched.Stamps) -> None:
        self._ask("mark", program=fetched, stamps=stamps)

    def history(self) -> list[dict[str, Any]]:
        return list(self._ask("load", program=history))

    def earlier_log(self, job: Mapping[str, Any]) -> str:
        return str(self._ask("log", program=history, job=job))

    def save_history(self, jobs: Sequence[Mapping[str, Any]], logs: Mapping[str, str]) -> None:
        self._ask("save", program=history, jobs=jobs, logs=logs)

    def clear(self, job_id: str | None, running: Collection[str], check: bool) -> Cleared:
        return Cleared(**self._ask("clear", job_id=job_id, running=list(running), check=check))

    def close(self, check: bool) -> list[Folder]:
        return [Folder(*each) for each in self._ask("close", check=check)]


def run_program(words: Sequence[str], line: bytes, out: IO[bytes], **options: Any) -> None:
    """The channel to this machine."""
    sink = subprocess.PIPE if isinstance(out, io.BytesIO) else out
    try:
        done = subprocess.run(words, input=line, stdout=sink, stderr=subprocess.PIPE, **options)
    except subprocess.TimeoutExpired as error:
        raise HostError(f"The jobs' folders could not be read within {error.timeout:g} s.") from None
    if done.returncode:
        raise HostError(done.stderr.decode(errors="replace").strip() or f"{words[0]} exited with {done.returncode}.")
    out.write(done.stdout or b"")


def on_this_host(layout: Layout, timeout: float | None = None) -> JobFolders:
    """Root works as the owner of the cluster's data, who is Ray's user until `down`."""
    options = as_user(layout.data.stat().st_uid if layout.systemd and layout.data.exists() else None, os.environ)

    def channel(words: Sequence[str], line: bytes, out: IO[bytes]) -> None:
        run_program(words, line, out, cwd="/", timeout=timeout, **options)

    return JobFolders(str(layout.jobs), channel, base_python(), layout.node().get("python", ""))


def close(layout: Layout, changes: Changes) -> bool:
    """For `down`, once Ray has stopped: leave only the folders with results, and return whether there are any."""
    if not layout.jobs.exists():
        return False
    folders = on_this_host(layout)
    try:
        # Records that Ray's user wrote must not steer what root deletes, so a second `down` only looks.
        looks = changes.check or (layout.systemd and not layout.node())
        has_results = bool(folders.close(looks) or (not changes.check and run_record.unfetched(layout.jobs)))
    except (HostError, record.StoreError):
        # Folders that cannot be read may hold results, and must not keep the cluster from being removed.
        return True
    if not has_results:
        changes.remove(layout.jobs)
    return has_results

"""What is known of each submitted job, and which of the files in its folder it wrote.

ROOT/NAME/                   the folder that a job runs in
ROOT/NAME/from-workers/      what its tasks wrote on workers, with a folder for each so that no file replaces another
ROOT/.rayfleet/NAME.json     its record
ROOT/.rayfleet/first         made when the first job was submitted
ROOT/.rayfleet/run.pyz       the program that runs a job in its folder
ROOT/.rayfleet/code/         the latest working directories, as they were submitted
ROOT/.rayfleet/history/      the jobs from before a stop: see history.py
ROOT/.rayfleet/fetched.data  which results have been fetched: see fetched.py
ROOT/.rayfleet/runs/         the jobs of `run`: see run_record.py
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._launcher import trees

FORMAT = 1
PRIVATE = ".rayfleet"
FROM_WORKERS = "from-workers"
KEPT_CODE = f"{PRIVATE}/code"
RUNS = f"{PRIVATE}/runs"
# In a run's folder there, which is named by its jobs' key. run_record.py describes them.
REQUEST, RUN_SUCCEEDED, RUN_LOG, RUN_FETCHED = "request.json", "succeeded", "output.log", "fetched"
# Ray's own copy of the code waits under this suffix while a link to the job's folder stands in its place.
ASIDE = ".aside"
_OF_A_VENV = {"pyvenv.cfg", "bin", "etc", "include", "lib", "lib64", "share", ".gitignore", ".lock", "CACHEDIR.TAG"}


class StoreError(Exception):
    """A message for the user."""


class Record(NamedTuple):
    """`name` is the folder's, which differs from the job's `id` when an earlier job had that id too."""

    id: str
    name: str
    started: float
    # A job with no working directory runs in the home of Ray's user, where file mounts and repositories are.
    in_home: bool
    # Jobs with the same key are attempts at one job, and use one folder.
    key: str
    # Where Ray unpacked the code, and the size and time of each file that was copied from there.
    source: str
    code: dict[str, list[int]]

    def save(self, root: Path) -> None:
        path = record_path(root, self.name)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps({"format": FORMAT, **self._asdict()}), "utf-8")
        draft.replace(path)


def record_path(root: Path, name: str) -> Path:
    return root / PRIVATE / f"{name}.json"


def load(root: Path, name: str) -> Record:
    """A folder whose record is missing or cut short counts as written by its job throughout."""
    path = record_path(root, name)
    try:
        stored = json.loads(path.read_text("utf-8"))
    except (FileNotFoundError, ValueError):
        return Record(name, name, 0, in_home=False, key="", source="", code={})
    if stored.pop("format") > FORMAT:
        raise StoreError(f"{path} was written by a newer rayfleet. Upgrade the collection.")
    return Record(**{**stored, "name": name})


def load_all(root: Path) -> list[Record]:
    """Oldest first."""
    names = {path.stem for path in (root / PRIVATE).glob("*.json")}
    names |= {path.name for path in root.glob("*") if path.is_dir() and not path.is_symlink()}
    # The folders may have a disk to themselves.
    names = {name for name in names if not name.startswith(".") and name != "lost+found"}
    return sorted((load(root, name) for name in names), key=lambda record: (record.started, record.name))


def stamp(info: os.stat_result) -> list[int]:
    return [info.st_size, info.st_mtime_ns]


def is_generated(folder: Path) -> bool:
    """Python's caches and environments, such as the one that `uv run` makes beside the code, are not results."""
    names = set(os.listdir(folder))
    return folder.name == "__pycache__" or "conda-meta" in names or ("pyvenv.cfg" in names and names <= _OF_A_VENV)


def is_readable(path: Path, info: os.stat_result) -> bool:
    """A job that uses sudo or a container may leave files that Ray's user cannot read."""
    return stat.S_ISLNK(info.st_mode) or os.access(path, os.R_OK | (os.X_OK if stat.S_ISDIR(info.st_mode) else 0))


def entries(top: Path, mounts: set[str], prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """By relative path: the files, the links, and the folders that are generated or unreadable. No mounts."""
    try:
        names = sorted(os.listdir(top / prefix))
    except (FileNotFoundError, NotADirectoryError):
        return
    for name in (prefix + each for each in names):
        with contextlib.suppress(FileNotFoundError):
            info = os.lstat(top / name)
            if str(top / name) in mounts:
                continue
            if stat.S_ISDIR(info.st_mode) and is_readable(top / name, info) and not is_generated(top / name):
                yield from entries(top, mounts, f"{name}/")
            else:
                yield name, info


def is_content(info: os.stat_result) -> bool:
    return stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)


def may_be_result(path: Path, info: os.stat_result) -> bool:
    return is_content(info) or not is_readable(path, info)


def results(root: Path, record: Record) -> Iterator[tuple[str, os.stat_result]]:
    folder = Path(trees.real(root / record.name))
    for name, info in entries(folder, trees.mounts()):
        if may_be_result(folder / name, info) and record.code.get(name) != stamp(info):
            yield name, info


def unfetched_log(root: Path, record: Record) -> list[tuple[str, os.stat_result]]:
    """In the folder of the job's run: its log, if that has any text and `run` has not fetched it."""
    folder = root / RUNS / record.key
    with contextlib.suppress(FileNotFoundError):
        if record.key and not (folder / RUN_FETCHED).exists() and (info := os.lstat(folder / RUN_LOG)).st_size:
            return [(RUN_LOG, info)]
    return []


def restore_source(record: Record) -> None:
    """Give Ray its copy of the code back, so that Ray deletes it in its own time."""
    aside = record.source + ASIDE
    if os.path.islink(record.source):
        os.unlink(record.source)
        if os.path.isdir(aside):
            os.rename(aside, record.source)
    elif record.source:
        trees.remove(aside)


def drop_code(root: Path, record: Record) -> None:
    """Leave only what the job wrote in its folder."""
    folder = Path(trees.real(root / record.name))
    dropped = [
        name
        for name, info in entries(folder, trees.mounts())
        if (stat.S_ISDIR(info.st_mode) and is_readable(folder / name, info)) or record.code.get(name) == stamp(info)
    ]
    for name in dropped:
        if (folder / name).is_dir():
            trees.remove(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    parents = {parent for name in dropped for parent in Path(name).parents} - {Path()}
    for parent in sorted(parents, reverse=True):
        with contextlib.suppress(OSError):
            (folder / parent).rmdir()
    # On a full disk the old record stays, and it is still true.
    with contextlib.suppress(OSError):
        record._replace(source="", code={}).save(root)


def is_in_use(folder: Path) -> bool:
    """Whether another process works in the folder, such as a detached actor. Ray's idle workers do not count."""
    inside = trees.real(folder) + "/"
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_inside = int(process.name) != os.getpid() and f"{os.readlink(process / 'cwd')}/".startswith(inside)
            if is_inside and not (process / "cmdline").read_bytes().startswith(b"ray::IDLE"):
                return True
    return False


def tidy(root: Path) -> None:
    """Drop the code of the jobs that could not do so themselves: they were killed, or an actor outlived them."""
    for record in load_all(root):
        if record.code and not is_in_use(root / record.name):
            # Another job may be doing the same.
            with contextlib.suppress(OSError):
                restore_source(record)
                drop_code(root, record)

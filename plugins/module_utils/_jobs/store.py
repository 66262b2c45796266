"""Makes, measures, packs and clears the job folders of a head. It runs as Ray's user, who owns them."""

from __future__ import annotations

import base64
import contextlib
import fcntl
import glob
import io
import itertools
import json
import os
import stat
import sys
import tarfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from .._launcher import trees
from . import home_files
from . import record as records
from .record import FROM_WORKERS, PRIVATE, Record, StoreError

HOME, SHARED, NOTEBOOKS = "home", "shared-storage", "jupyter-dir"
RUNNER = f"{PRIVATE}/run.pyz"
_FIRST = f"{PRIVATE}/first"
_NAMED = 5

Files = Iterable[tuple[str, os.stat_result]]


class Folder(NamedTuple):
    """The `files` that were written in it and their `size`. `used` also counts code that is still there."""

    name: str
    path: str
    files: int
    size: int
    used: int
    unreadable: Sequence[str] = ()


def prepare(root: Path, job_id: str, in_home: bool, key: str, runner: str, collects: bool = False) -> dict[str, str]:
    """Record a job that is about to be submitted. `runner` is the program's zip file, in base64.

    A job in the home gets a folder only if it `collects` its workers' files.
    """
    has_folder = collects or not in_home
    (root / PRIVATE).mkdir(0o700, parents=True, exist_ok=True)
    if not (root / _FIRST).exists():
        (root / _FIRST).touch()
    program = base64.b64decode(runner)
    if (key or has_folder) and not ((root / RUNNER).exists() and (root / RUNNER).read_bytes() == program):
        draft = root / f"{RUNNER}.{os.getpid()}"
        draft.write_bytes(program)
        draft.replace(root / RUNNER)
    earlier = [record for record in records.load_all(root) if key and record.key == key]
    record = earlier[-1] if earlier else Record(job_id, _reserve(root, job_id), 0, in_home, key, "", {})
    if has_folder:
        (root / record.name).mkdir(exist_ok=True)
    record._replace(started=time.time()).save(root)
    return {"name": record.name, "path": str(Path.home() if in_home else root / record.name), "root": str(root)}


def numbered(name: str) -> Iterator[str]:
    """NAME, NAME.2, NAME.3 and so on, for jobs that have the same id."""
    return (name if number == 1 else f"{name}.{number}" for number in itertools.count(1))


def _reserve(root: Path, job_id: str) -> str:
    names = numbered(job_id)
    while True:
        name = next(names)
        if name not in (HOME, SHARED, NOTEBOOKS) and not os.path.lexists(root / name):
            with contextlib.suppress(FileExistsError):
                records.record_path(root, name).touch(exist_ok=False)
                return name


def cancel(root: Path, name: str) -> None:
    """Forget a job that Ray did not accept. A folder with files in it stays."""
    with contextlib.suppress(OSError):
        if (root / name).exists():
            (root / name).rmdir()
        records.record_path(root, name).unlink()


def in_folder(top: str) -> Files:
    found = records.entries(Path(top), trees.mounts())
    return ((name, info) for name, info in found if records.may_be_result(Path(top, name), info))


def written_in(top: Path, root: Path, since: float | None, skip: Iterable[str]) -> Files:
    """What was written since the first job started, in a folder that holds other files too."""
    starts = [start for start in (since, (root / _FIRST).exists() and (root / _FIRST).stat().st_mtime) if start]
    return home_files.written_since(top, min(starts), [root, *skip]) if starts else ()


def outside_jobs(root: Path, home: Mapping[str, Any]) -> dict[str, tuple[Path, Files]]:
    """By name, the other folders with results, and those results. None is read until it is asked for."""
    found, since, own = {}, home["since"], Path(os.path.realpath(Path.home()))
    if shared := home["shared"]:
        found[SHARED] = Path(shared), in_folder(shared)
    if notebooks := home["notebooks"]:
        written = written_in(Path(notebooks), root, since, [*home["skip"], str(own)])
        # A folder such as / also holds what the system and Ray write.
        is_wide = Path(trees.real(root)).is_relative_to(os.path.realpath(notebooks))
        found[NOTEBOOKS] = Path(notebooks), (file for file in written if not is_wide or file[0].endswith(".ipynb"))
    found[HOME] = Path.home(), written_in(own, root, since, home["skip"])
    return found


def _folder(name: str, path: Path, files: Files, used: int = 0) -> Folder:
    found = {str(path / file): info for file, info in files}
    unreadable = [file for file, info in found.items() if not records.is_readable(Path(file), info)]
    size = sum(info.st_size for info in found.values())
    return Folder(name, str(path), len(found), size, max(used, size), unreadable[:_NAMED])


def measure(root: Path, home: Mapping[str, Any] | None = None) -> list[Folder]:
    """The folders that hold anything, oldest first. With `home`, those outside the jobs' come last.

    The working directories that are kept for the next `submit` take space, and hold no results.
    """
    found = []
    for record in records.load_all(root):
        folder = root / record.name
        used = sum(entry.info.st_size for entry in trees.walk(folder)) if record.code else 0
        logs = records.unfetched_log(root, record) if home and home["logs"] else []
        logs = [(str(root / records.RUNS / record.key / name), info) for name, info in logs]
        found.append(_folder(record.name, folder, itertools.chain(records.results(root, record), logs), used))
    kept = root / records.KEPT_CODE
    found.append(Folder(records.KEPT_CODE, str(kept), 0, 0, sum(entry.info.st_size for entry in trees.walk(kept))))
    if home is not None:
        found += [_folder(name, *place) for name, place in outside_jobs(root, home).items()]
    return [folder for folder in found if folder.files or folder.used]


def _matches(folder: Path, path: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(str(folder)), path)))


def locate(root: Path, path: str, job_id: str | None, shared: str = "") -> str:
    """Where a relative path to fetch starts: in the job's or the latest job's folder, the shared one, or the home."""
    other = Path(shared) if shared and _matches(Path(shared), path) else Path.home()
    known = records.load_all(root)
    named = [record for record in known if job_id in (None, record.id, record.name)]
    if job_id and not named:
        there = ", ".join(record.name for record in known[-10:]) or "none"
        raise StoreError(
            f"ray_job_id is {job_id!r}, and the head has no folder of such a job. The latest are: {there}."
        )
    if not named or (named[-1].in_home and Path(path).parts[:1] != (FROM_WORKERS,)):
        return str(other)
    folder = root / named[-1].name
    if _matches(folder, path):
        return str(folder)
    if not job_id and _matches(other, path):
        return str(other)
    others = ", ".join([record.name for record in known if _matches(root / record.name, path)][-10:])
    fix = f"These jobs have it, and ray_job_id chooses one: {others}." if others else "Give a path that the job wrote."
    raise StoreError(
        f"ray_pull is {path!r}, and the folder of the job {named[-1].id}, {folder}, has no such path. {fix}"
    )


class _Padded(io.BufferedReader):
    """A running job may shorten a file after its size has gone into the archive."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size).ljust(size or 0, b"\0")


def _add(archive: tarfile.TarFile, top: Path, files: Files, prefix: str) -> None:
    for name, info in files:
        member = tarfile.TarInfo(prefix + name)
        member.mode, member.mtime = stat.S_IMODE(info.st_mode), int(info.st_mtime)
        # `measure` has named what cannot be read.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if stat.S_ISLNK(info.st_mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(top / name)
                archive.addfile(member)
                continue
            with _Padded(io.FileIO(top / name)) as file:
                member.size = os.fstat(file.fileno()).st_size
                archive.addfile(member, file)


def pack(root: Path, names: Iterable[str], home: Mapping[str, Any], out: BinaryIO) -> None:
    """A tar archive of what was written in these folders, each under its name."""
    others = outside_jobs(root, home)
    with tarfile.open(fileobj=out, mode="w|") as archive:
        for name in names:
            if name in others:
                _add(archive, *others[name], f"{name}/")
            else:
                record = records.load(root, name)
                _add(archive, root / name, records.results(root, record), f"{name}/")
                logs = records.unfetched_log(root, record) if home["logs"] else []
                _add(archive, root / records.RUNS / record.key, logs, f"{name}/{record.key}-")


def _ours(root: Path) -> list[Record]:
    """The jobs whose folders we made and so may delete. Root does not follow a link that Ray's user may have made."""
    if os.geteuid() == 0 and (root.is_symlink() or (root / PRIVATE).is_symlink()):
        raise StoreError(f"{root} leads through a link, so root does not delete in it. Delete its folders yourself.")
    return [record for record in records.load_all(root) if records.record_path(root, record.name).exists()]


def _all_below(path: str) -> Iterator[str]:
    """The files and links at a path, and in the folders below it."""
    if os.path.isdir(path) and not os.path.islink(path):
        for name in sorted(os.listdir(path)):
            yield from _all_below(os.path.join(path, name))
    else:
        yield path


def pack_matches(pattern: str, out: BinaryIO) -> None:
    """A tar archive of what an absolute path with wildcards names, each file under its whole path."""
    matches = [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern))
    found = [(path[1:], os.lstat(path)) for match in matches for path in _all_below(match)]
    if not (files := [(name, info) for name, info in found if records.is_content(info)]):
        raise StoreError(f"The head has no file in {pattern}. Give another ray_pull.")
    with tarfile.open(fileobj=out, mode="w|") as archive:
        _add(archive, Path("/"), files, "")


def clear(root: Path, job_id: str | None, running: Collection[str], check: bool) -> dict[str, Any]:
    """Delete the folder of one job or of all, except where a job or an actor still works."""
    known = _ours(root)
    chosen = [record for record in known if job_id in (None, record.id, record.name)]
    latest = {record.id: record.name for record in known}
    busy = {latest.get(each) for each in running} | {r.name for r in chosen if records.is_in_use(root / r.name)}
    # A run that waits for its next attempt needs its checkpoints.
    busy |= {r.name for r in chosen if r.key and (root / records.RUNS / r.key / records.REQUEST).exists()}
    sizes = {folder.name: folder.used for folder in measure(root)}
    cleared, left = [], []
    for record in (each for each in chosen if each.name not in busy):
        left += trees.remove(root / record.name, check=check).left
        trees.remove(records.record_path(root, record.name), check=check)
        cleared.append(record.name)
    if not job_id and records.KEPT_CODE in sizes:
        left += trees.remove(root / records.KEPT_CODE, check=check).left
        cleared.append(records.KEPT_CODE)
    in_use = [record.name for record in chosen if record.name in busy]
    return {"cleared": cleared, "size": sum(sizes.get(name, 0) for name in cleared), "in_use": in_use, "left": left}


def is_collecting(root: Path, job_id: str) -> bool:
    """Whether files may still arrive from this job's workers. collector.py holds a lock on its folder until then."""
    for record in (record for record in _ours(root) if record.id == job_id):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, folder := os.open(root / record.name, os.O_RDONLY))
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


def keep_logs(root: Path) -> None:
    """Before the runs' records are deleted: move each log that nobody has fetched into its job's folder."""
    for record in _ours(root):
        for name, _ in records.unfetched_log(root, record):
            (root / record.name).mkdir(exist_ok=True)
            (root / records.RUNS / record.key / name).rename(root / record.name / f"{record.key}-{name}")


def close(root: Path, check: bool) -> list[Folder]:
    """Once Ray has gone: drop the code and the folders with no results, and return the others."""
    if not check:
        records.tidy(root)
    kept = [folder for folder in measure(root) if folder.files]
    if not check:
        names = {folder.name for folder in kept}
        for record in _ours(root):
            if record.name not in names and not trees.remove(root / record.name).left:
                trees.remove(records.record_path(root, record.name))
        trees.remove(root / RUNNER)
        trees.remove(root / records.KEPT_CODE)
    return kept


def serve(step: str, root: str, options: dict[str, Any]) -> None:
    """Answer on standard output: with the archive for the steps that pack, and otherwise with JSON."""
    functions = (prepare, cancel, measure, locate, is_collecting, clear, close)
    steps: dict[str, Any] = {each.__name__: each for each in functions}
    folder = Path(root).expanduser()
    try:
        if step == "pack":
            pack(folder, out=sys.stdout.buffer, **options)
        elif step == "pack_matches":
            pack_matches(out=sys.stdout.buffer, **options)
        else:
            print(json.dumps(steps[step](folder, **options)))
    except (StoreError, OSError) as error:
        sys.exit(str(error))

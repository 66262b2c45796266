"""Packs a folder of the controller for a host."""

from __future__ import annotations

import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ansible.utils.display import Display

from ...module_utils._core.values import InputError, listed, refuse
from ...module_utils._jobs.packages import MAX_BYTES as MAX_JOB_BYTES
from .selection import Scope, Selection, repository_scope

_LEFT_OUT = (".git", ".venv", "venv", "__pycache__")
# What a zip file spends on each file, besides its name, which it holds twice.
_ENTRY_BYTES = 76
_SAMPLES, _SAMPLE_BYTES = 256, 2**16


class Words(NamedTuple):
    """What messages call the folder, its list of patterns, and what it is sent for."""

    folder: str
    excludes: str
    purpose: str


OF_A_JOB = Words("ray_working_dir", "ray_runtime_env.excludes", "the job")


def _sizes(selection: Selection, scope: Scope, words: Words) -> dict[str, int]:
    """It stops once the names alone are too much, since a link may lead to a whole data set."""
    sizes, spent = {}, 0
    for name in (name for name in selection.names(scope) if not name.endswith("/")):
        sizes[name] = (selection.root / name).stat().st_size
        spent += _ENTRY_BYTES + 2 * len(name)
        if spent > MAX_JOB_BYTES:
            raise too_big(selection.root, sizes, words)
    return sizes


def _packed_size(folder: Path, sizes: Mapping[str, int]) -> int:
    """An estimate, from samples that are spread evenly over all bytes."""
    step = sum(sizes.values()) // _SAMPLES
    total, at = 0, step // 2
    for name, size in sizes.items():
        total += _ENTRY_BYTES + 2 * len(name)
        while at < size:
            with open(folder / name, "rb") as file:
                file.seek(max(min(at, size - _SAMPLE_BYTES), 0))
                sample = file.read(_SAMPLE_BYTES)
            total += step * len(zlib.compress(sample, 1, wbits=-15)) // max(len(sample), 1)
            at += step
        at -= size
    return total


def too_big(folder: Path, names: Iterable[str], words: Words) -> InputError:
    """The refusal of a working directory, with its biggest parts."""
    parts: Counter[str] = Counter()
    for name in names:
        parts["".join(name.partition("/")[:2])] += (folder / name).stat().st_size
    biggest = ", ".join(f"{part} ({size / 2**20:,.1f} MiB)" for part, size in parts.most_common(5))
    problem = f"It packs to over Ray's {MAX_JOB_BYTES // 2**20} MiB. Its biggest parts are {biggest}"
    fix = f"Add what {words.purpose} does not need to .gitignore or {words.excludes}, and put data in ray_file_mounts"
    return refuse(words.folder, str(folder), f"{problem}. {fix}")


def _choose(folder: Path, excludes: Sequence[str], words: Words) -> tuple[dict[str, int], list[str]]:
    # A folder of which its repository ignores all, such as a build's output, was still asked for by name.
    for scope in (repository_scope(folder), Scope()):
        selection = Selection(folder, [*excludes, *_LEFT_OUT], [".gitignore"], as_job=True)
        if sizes := _sizes(selection, scope, words):
            break
    return sizes, selection.skipped


def job_files(folder: Path, excludes: Sequence[str] = (), words: Words = OF_A_JOB) -> list[str]:
    """A working directory without what git ignores, virtual environments and `excludes`. It must fit Ray's limit."""
    try:
        sizes, skipped = _choose(folder, excludes, words)
        # Close to the limit only the archive can tell, so the caller checks that too.
        if sum(sizes.values()) > MAX_JOB_BYTES and _packed_size(folder, sizes) > MAX_JOB_BYTES * 1.1:
            raise too_big(folder, sizes, words)
    except OSError as error:
        fix = f"Fix that, or leave it out with {words.excludes}"
        raise refuse(words.folder, str(folder), f"Cannot read {error.filename}: {error.strerror}. {fix}") from None
    if not sizes:
        Display().warning(f"{words.folder} is sent empty: {folder} holds no file, or patterns leave out every one.")
    if skipped:
        Display().warning(f"{words.folder} is sent without {listed(skipped, 10)}.")
    return sorted(sizes)


def pack(folder: Path, names: Iterable[str], archive: str) -> None:
    """For files that are compressed already."""
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as file:
        for name in names:
            file.write(folder / name, name)

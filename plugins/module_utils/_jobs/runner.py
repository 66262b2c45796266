"""Runs a job's entrypoint in the job's own folder. Ray starts it in its temporary copy of the working directory.

While the job runs, a link to its folder stands in place of that copy. So the driver and the tasks on its node see each
other's files, and what they write outlives Ray's session. collector.py brings what tasks write on other nodes.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path
from typing import NoReturn

from . import collector
from . import record as records
from .record import Record

# The package of this job alone is named so. Any other may be in use by other jobs, and is only copied.
OWN_PACKAGE = "_ray_pkg_job_"
# How long the job's actors may take to follow their driver.
_EXIT_SECONDS = 1.5
# The code is dated back by more than any file system's resolution, so that a later write always changes its time.
_BACKDATE_SECONDS = 4


def _copy_code(source: Path, folder: Path) -> dict[str, list[int]]:
    """A file that an earlier attempt at the job wrote stays as it is."""
    code: dict[str, list[int]] = {}
    written = time.time() - _BACKDATE_SECONDS

    def copy(origin: str, dest: str) -> None:
        if not os.path.lexists(dest):
            shutil.copy(origin, dest)
            os.utime(dest, (written, written))
            code[os.path.relpath(dest, folder)] = records.stamp(os.lstat(dest))

    shutil.copytree(source, folder, copy_function=copy, dirs_exist_ok=True)
    return code


def _enter(root: Path, name: str, is_alone: bool) -> Record:
    source, folder = Path.cwd(), root / name
    records.tidy(root)
    # From here on, the next job's `tidy` sees that the folder is in use.
    os.chdir(folder)
    owned = is_alone or source.name.startswith(OWN_PACKAGE)
    record = records.load(root, name)._replace(source=str(source) if owned else "", code=_copy_code(source, folder))
    record.save(root)
    if owned:
        source.rename(record.source + records.ASIDE)
        source.symlink_to(folder)
    return record


def _leave(root: Path, record: Record) -> None:
    records.restore_source(record)
    deadline = time.monotonic() + _EXIT_SECONDS
    while records.is_in_use(root / record.name):
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    records.drop_code(root, record)


def _mark_success(root: Path, record: Record) -> None:
    """For the supervisor of a run, which must not retry the job if the head goes before Ray has reported its end.

    The results reach the disk first, so that a power cut cannot leave the mark without them.
    """
    run = root / records.RUNS / record.key
    if not record.key or not run.is_dir():
        return
    for name, info in records.results(root, record):
        if stat.S_ISREG(info.st_mode):
            with contextlib.suppress(OSError), open(root / record.name / name, "rb") as file:
                os.fsync(file.fileno())
    with open(run / records.RUN_SUCCEEDED, "wb") as mark:
        os.fsync(mark.fileno())


def run(program: str, name: str, entrypoint: str, is_alone: bool = False) -> NoReturn:
    """`program` is this one's path. A job that `is_alone` on its cluster shares no package with another."""
    root, source, collecting = Path(program).parent.parent, Path.cwd(), None
    record = records.load(root, name)
    try:
        record = record if record.in_home else _enter(root, name, is_alone)
    except OSError as error:
        sys.exit(f"The job's code cannot be copied to {root / name}: {error}")
    if (root / name).is_dir():
        sent = Path(record.source + records.ASIDE) if record.source else source
        collecting = collector.Collector(program, root / name, None if record.in_home else source, sent)
    # Ray sends its stop signal to the entrypoint too, and this process must outlast that.
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    code = subprocess.call(entrypoint, shell=True)
    if collecting:
        report = collecting.finish()
        sys.stderr.writelines(f"rayfleet: {line}\n" for line in report.lines)
        code = code or int(report.incomplete)
    # A job that is told to stop may save a checkpoint and exit with 0, and has not finished.
    if code == 0 and not signals:
        with contextlib.suppress(OSError):
            _mark_success(root, record)
    if not record.in_home:
        with contextlib.suppress(OSError):
            _leave(root, record)
    sys.exit(code if code >= 0 else 128 - code)


def main() -> None:
    program, name, *rest = sys.argv
    if name == collector.FLAG and len(rest) > 1:
        collector.main(*rest)
    else:
        run(program, name, rest[0])

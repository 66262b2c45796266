"""Decides when each worker's files are copied to the head.

A worker that works for the job is held: an actor stays there, through which its files are copied at intervals, and at
once if the worker is drained. That actor keeps Ray from seeing the worker as idle, so it leaves when the work ends.
Work that was too short to be seen is made up for by a visit, before the autoscaler deletes the idle worker.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from . import on_worker, record, worker_files
from .on_worker import File, Scope
from .worker_tasks import Cluster, Worker

# A worker that has been idle for the first time has stopped working, and after the second it gets its last copy.
_SETTLED_SECONDS, _IDLE_SECONDS = 3, 10
# Ray reports a worker's idle time this late, and counts a worker as busy for a moment after a visit.
_LAG_SECONDS, _LINGER_SECONDS = 1.5, 4
_ANSWER_SECONDS, _READ_SECONDS = 20, 120
# A busy worker is copied this often, but for no more than a tenth of the time.
_COPY_SECONDS, _PAUSE_FACTOR = 30, 9
# A busy worker is asked this often whether the job has used it, or less often in a large cluster.
_ASK_SECONDS, _ASKED_A_SECOND = 5, 20
# The other threads stay free for workers that are drained.
_THREADS, _THREADS_FOR_BUSY = 16, 4
_FIX = "the job counts as failed. Write large results to a bucket or the shared folder, and scratch to /tmp."


class Report(NamedTuple):
    """Lines for the job's log. With `incomplete`, a worker is known to have files that the head lacks."""

    lines: Sequence[str] = ()
    incomplete: bool = False


@dataclass
class _Watched:
    """The times are the head's."""

    worker: Worker
    mirror: worker_files.Mirror
    # When its last full copy began, and until when the head has all that it wrote.
    visited: float
    saved: float
    # When it was last busy in Ray's eyes, and when it was last seen to run more than the collectors' own calls.
    active: float = 0
    worked: float = 0
    # Its activity until then has been judged.
    judged: float = 0
    # When it last became busy, and whether it has been idle since the last visit, which made it busy too.
    woke: float = 0
    has_settled: bool = True
    is_used: bool = False
    held_since: float = 0
    released: float = 0
    next_check: float = 0
    next_copy: float = 0
    # What its last full copy had to leave there.
    left: str = ""
    step: Future[Any] | None = None


class Visits:
    """`here` is the job's working directory on this node. With `shares_it`, this node's tasks use the job's folder."""

    def __init__(
        self,
        cluster: Cluster,
        folder: Path,
        scope: Scope,
        here: Path,
        shares_it: bool,
        clock: Callable[[], float] = time.time,
        pool: Executor | None = None,
    ) -> None:
        self._cluster, self._folder, self._scope, self._here, self._clock = cluster, folder, scope, here, clock
        self._pool = pool or ThreadPoolExecutor(_THREADS)
        self._skipped = cluster.own_id if shares_it else None
        self._scratch = folder.parent / record.PRIVATE
        # What a busy worker has may be scratch, and must not take the room that the job needs on the head.
        self._spared = max(worker_files.room(self._scratch) / 2, 0)
        self._watched: dict[str, _Watched] = {}
        self._copying: list[Future[Any]] = []
        # After the job's end, the only workers that still work for it.
        self._followed: set[str] | None = None

    def _look(self) -> list[_Watched]:
        found = []
        for worker in (worker for worker in self._cluster.workers() if worker.id != self._skipped):
            if worker.id not in self._watched:
                dest = self._folder / record.FROM_WORKERS / f"{worker.address}-{worker.id[:6]}"
                since = self._scope.since
                self._watched[worker.id] = _Watched(worker, worker_files.Mirror(dest, self._scratch), since, since)
            found.append(each := self._watched[worker.id])
            each.worker, each.active = worker, self._clock() - worker.idle_seconds
            each.worked = self._clock() if worker.occupied else each.worked
        return found

    def _has_worked(self, each: _Watched) -> bool:
        """Since the last visit. The jobs note their visits in the GCS, or each would take another's for work."""
        cluster, name = self._cluster, each.worker.id
        if each.active <= each.visited:
            return False
        if each.active > cluster.recall(f"visited {name}") + _LINGER_SECONDS:
            cluster.note(f"worked {name}", each.active)
        return cluster.recall(f"worked {name}") > each.visited

    def _call(self, each: _Watched, function: Callable[..., Any], *arguments: Any) -> Any:
        seconds = _READ_SECONDS if function is on_worker.read else _ANSWER_SECONDS
        return self._cluster.result(self._cluster.start(each.worker, function, *arguments), seconds)

    def _missing(self, files: Sequence[File]) -> list[File]:
        """A home may be on a file system that the head shares."""
        return [file for file in files if self._scope.code is not None or not file.is_at(self._here / file.name)]

    def _note_visit(self, each: _Watched) -> None:
        """The other jobs also learn of the work that the actor has hidden from them."""
        cluster, name = self._cluster, each.worker.id
        if each.worked > cluster.recall(f"worked {name}"):
            cluster.note(f"worked {name}", each.worked)
        cluster.note(f"visited {name}", self._clock())

    def _release(self, each: _Watched) -> None:
        self._note_visit(each)
        self._cluster.release(each.worker)
        each.held_since, each.woke, each.has_settled, each.released = 0, 0, False, self._clock()

    def _list(self, each: _Watched, listing: Callable[[], Sequence[File]] | None) -> Sequence[File]:
        """A task does what an actor that has died cannot."""
        try:
            return listing() if listing else self._call(each, on_worker.written, self._scope)
        except Exception as error:
            if not each.held_since or isinstance(error, TimeoutError):
                raise
        self._release(each)
        files: Sequence[File] = self._call(each, on_worker.written, self._scope)
        return files

    def _copy_all(self, each: _Watched, listing: Callable[[], Sequence[File]] | None = None) -> bool:
        """Whether the worker has answered. Only the job's end has a `listing`, and is the last copy in any case."""
        files: Sequence[File] = []
        before, each.visited, was_draining, goes_on = each.visited, self._clock(), each.worker.draining, False
        try:
            files = self._missing(self._list(each, listing))
            left = each.mirror.update(partial(self._call, each), files)
            each.left = f"{left} {self._call(each, on_worker.keep, left.names, self._scope)}" if left else ""
            # Work or a drain may have begun during the copy. A worker that was draining gets no more work.
            goes_on = not listing and (each.worked > each.visited or each.worker.draining != was_draining)
            if not goes_on:
                each.saved = math.inf if was_draining else self._clock() + _LINGER_SECONDS
        except Exception as error:
            if not files:
                # The visit of an idle worker may yet do what the actor could not.
                each.visited = before if each.held_since else each.visited
                return False
            each.left = f"its files could not all be copied to the head ({type(error).__name__})."
        finally:
            if not (goes_on and each.held_since):
                self._release(each)
        return True

    def _copy_some(self, each: _Watched) -> None:
        """While it is at work."""
        began, spared = self._clock(), 0 if each.worker.draining else self._spared
        files = self._missing(self._call(each, on_worker.written, self._scope))
        each.mirror.update(partial(self._call, each), files, at_work=True, spared=spared)
        each.next_copy = self._clock() + max(_COPY_SECONDS, (self._clock() - began) * _PAUSE_FACTOR)
        self._note_visit(each)

    def _may_be_at_work(self, each: _Watched) -> bool:
        """As against being busy only with the visits of this job and of others."""
        recall, name = self._cluster.recall, each.worker.id
        if each.worker.occupied or each.has_settled or recall(f"worked {name}") > each.released:
            return True
        return self._clock() > recall(f"visited {name}") + 2 * _COPY_SECONDS

    def _hold_if_used(self, each: _Watched) -> None:
        longest = max(_ASK_SECONDS, len(self._watched) / _ASKED_A_SECOND)
        each.next_check = self._clock() + min((self._clock() - each.woke) / 2, longest)
        if not self._may_be_at_work(each):
            return
        if not each.is_used and (drivers := self._cluster.drivers()):
            each.is_used = self._scope.code is None or self._cluster.has_run(drivers, each.worker)
        if each.is_used:
            self._cluster.hold(each.worker)
            each.held_since, each.next_copy = self._clock(), self._clock() + _COPY_SECONDS

    def _check_work(self, each: _Watched) -> None:
        """Ray shows no task or actor that holds no resource, so the worker is asked."""
        draining, each.next_check = each.worker.draining, self._clock() + _SETTLED_SECONDS
        if each.worker.occupied or self._call(each, on_worker.is_at_work):
            each.worked = self._clock()
            if draining:
                self._copy_some(each)
        elif draining or self._clock() - max(each.worked, each.held_since) >= _IDLE_SECONDS:
            self._copy_all(each)

    def _visit_if_worked(self, each: _Watched) -> None:
        each.judged = self._clock() - _IDLE_SECONDS / 2
        if self._has_worked(each) and self._cluster.drivers():
            self._copy_all(each)
        elif each.saved >= each.visited:
            each.saved = max(each.saved, each.judged)

    def _is_followed(self, each: _Watched) -> bool:
        return self._followed is None or each.worker.id in self._followed

    def _due(self, each: _Watched) -> Callable[[_Watched], None] | None:
        worker, now = each.worker, self._clock()
        if each.held_since:
            if worker.draining or (not worker.occupied and now >= each.next_check):
                return self._check_work
            return self._copy_some if now >= each.next_copy and len(self._copying) < _THREADS_FOR_BUSY else None
        if worker.draining or each.active <= self._scope.since or not self._is_followed(each):
            return None
        if worker.idle_seconds >= _SETTLED_SECONDS:
            each.has_settled, each.woke, each.next_check = True, 0, 0
            return self._visit_if_worked if worker.idle_seconds >= _IDLE_SECONDS and each.active > each.judged else None
        each.woke = each.woke or now
        return self._hold_if_used if now >= each.next_check else None

    def _take(self, step: Callable[[_Watched], None], each: _Watched) -> None:
        """An actor that does not answer is given up, and a later step starts another."""
        try:
            step(each)
        except Exception:
            if each.held_since:
                self._release(each)
                each.has_settled, each.next_check = True, self._clock() + _SETTLED_SECONDS

    def poll(self) -> int:
        """Start what is due, without waiting for it. Return the number of workers."""
        watched = self._look()
        self._copying = [step for step in self._copying if not step.done()]
        for each in watched:
            if (each.step is None or each.step.done()) and (step := self._due(each)):
                each.step = self._pool.submit(self._take, step, each)
                self._copying += [each.step] * (step == self._copy_some)
        return len(watched)

    def _used(self, drivers: Sequence[str]) -> list[_Watched]:
        """The workers that may have files which the head lacks. Ray's idle times do not show the last tasks yet."""
        watched, in_code = self._look(), self._scope.code is not None
        if not in_code and not all(each.held_since for each in watched):
            time.sleep(_LAG_SECONDS)
            watched = self._look()

        def is_used(each: _Watched) -> bool:
            if each.held_since or not self._is_followed(each):
                return bool(each.held_since)
            return self._has_worked(each) or (in_code and (each.is_used or self._cluster.has_run(drivers, each.worker)))

        with ThreadPoolExecutor(32) as pool:
            return [each for each, used in zip(watched, pool.map(is_used, watched)) if used]

    def _visit_last(self, drivers: Sequence[str]) -> list[_Watched]:
        """Return those that gave no answer. They are all asked at once, so that their silence is awaited once."""
        asked = [each for each in self._used(drivers) if each.held_since or not each.worker.draining]
        listings = [self._cluster.start(each.worker, on_worker.written, self._scope) for each in asked]
        deadline = time.monotonic() + _ANSWER_SECONDS

        def answer(listing: Any) -> Any:
            return self._cluster.result(listing, max(deadline - time.monotonic(), 1))

        answers = self._pool.map(self._copy_all, asked, [partial(answer, listing) for listing in listings])
        return [each for each, has_answered in zip(asked, answers) if not has_answered]

    def at_the_end(self) -> Report:
        wait([each.step for each in self._watched.values() if each.step])
        if not (drivers := self._cluster.drivers()):
            return Report()
        lost = self._visit_last(drivers)
        staying = {worker.id for worker in self._cluster.workers() if not worker.draining}
        # A worker that was lost during a copy is no failure of the job.
        gone = [each for each in self._watched.values() if each.worker.id not in staying]
        lost += [each for each in gone if each.left or each.active > each.saved]
        short = [each for each in self._watched.values() if each.left and each.worker.id in staying]
        copied = self._folder / record.FROM_WORKERS
        with contextlib.suppress(OSError):
            copied.rmdir()
        lines = [f"the files that tasks wrote on workers are in {copied}."] * copied.is_dir()
        if named := ", ".join(sorted({each.worker.address for each in lost})):
            lines.append(f"the latest files of these workers may be missing, as they are going or gone: {named}.")
        lines += [f"on the worker {each.worker.address}, {each.left}" for each in short]
        # What stays in a home may be another job's.
        fails = bool(short) and self._scope.code is not None
        return Report([*lines, *[_FIX] * fails], fails)

    def follow_detached_actors(self) -> bool:
        """After the job's end, have the polls serve only the workers of such actors. Return whether there are any."""
        drivers = self._cluster.drivers() if self._watched else []
        nodes = self._cluster.detached_actors(drivers) - {self._cluster.own_id} if drivers else set()
        for name in (nodes - (self._followed or set())) & self._watched.keys():
            self._watched[name].has_settled = True
        self._followed = nodes | (self._followed or set())
        return bool(nodes)

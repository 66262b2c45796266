"""Calling a cloud several times at once, and waiting for it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from .model import CloudError

T = TypeVar("T")
R = TypeVar("R")

# How long any one wait for a cloud may last.
PATIENCE = 1800.0
# Calls in flight for work that takes one call a VM. The clouds allow 10 to 20 a second.
_WIDTH = 16


def start(call: Callable[..., R], *arguments: Any) -> Future[R]:
    """Run `call` on a thread of its own, which holds up neither Ctrl-C nor the end of the process."""
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(call(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def each(call: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Results in order. Every call has ended before the first error is raised, so none is left writing."""
    futures = [start(call, item) for item in items]
    wait(futures)
    return [future.result() for future in futures]


def spread(call: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """As `each`, for any number of items, and with the results in no particular order."""
    every = list(items)
    lanes = [every[lane::_WIDTH] for lane in range(min(_WIDTH, len(every)))]
    return [result for results in each(lambda lane: [call(item) for item in lane], lanes) for result in results]


def together(*calls: Callable[[], Any]) -> list[Any]:
    return each(lambda call: call(), calls)


def pause(age: float, slow: float = 4.0) -> float:
    """Seconds until the next poll of an operation of this age: few at first, and `slow` after about 55 polls."""
    return min(max(age / 2, 0.05), 1.5) if age < 80 else slow


def until(done: Callable[[], bool], what: str, patience: float = 0) -> None:
    began = time.monotonic()
    while not done():
        age = time.monotonic() - began
        if age > (limit := patience or PATIENCE):
            raise CloudError(f"Gave up waiting for {what} after {limit / 60:.0f} minutes. A rerun picks up from here.")
        time.sleep(pause(age))

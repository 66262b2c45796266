"""Asks the API server again and again, at first quickly."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from ....module_utils._core.values import InputError


def polls() -> Iterator[float]:
    """The seconds since the first."""
    began = time.monotonic()
    while True:
        yield (age := time.monotonic() - began)
        time.sleep(min(0.1 + age / 10, 3))


def until(done: Callable[[], object], seconds: float, what: str) -> None:
    for age in polls():
        if done():
            return
        if age > seconds:
            raise InputError(f"Gave up after {seconds:g} s of waiting for {what}. Run again to go on waiting.")

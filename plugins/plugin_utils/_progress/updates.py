"""Carries updates from a task that is still running to the callback `progress`.

Ansible tells a callback nothing until a task ends. Tasks run in forks of the callback's process, and inherit its pipe.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import Any

_write_end: int | None = None
_shows_waits = False


class Listener:
    def __init__(self, shows_waits: bool = False) -> None:
        global _write_end, _shows_waits
        _shows_waits = shows_waits
        self.read_end, _write_end = os.pipe()
        os.set_blocking(self.read_end, False)
        self._rest = b""

    def receive(self) -> list[dict[str, Any]]:
        """The whole messages that have arrived. It never waits."""
        with contextlib.suppress(BlockingIOError):
            while chunk := os.read(self.read_end, 2**16):
                self._rest += chunk
        *lines, self._rest = self._rest.split(b"\n")
        messages = []
        for line in lines:
            # Under the strategy `free`, long messages of two tasks can mix.
            with contextlib.suppress(ValueError):
                messages.append(json.loads(line))
        return messages


def is_watched() -> bool:
    return _write_end is not None


def waiting(text: str, say: Callable[[str], None]) -> None:
    """Tell the user what a task waits for: through a callback that keeps the output short, or else with `say`."""
    if _shows_waits:
        send(waiting=text)
    else:
        say(f"{text}\n")


def send(**update: Any) -> None:
    if _write_end is not None:
        with open(_write_end, "w", closefd=False) as pipe:
            pipe.write(json.dumps({**update, "time": time.monotonic()}) + "\n")

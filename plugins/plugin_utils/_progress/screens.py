"""Where the callback `brief` writes: a terminal with one live line, or a pipe that gets few lines."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, TextIO

_ERASE = "\r\x1b[K"
# With the last line, this leaves two of 25 lines for Ansible's warnings.
_PHASE_LINES, _WAITING_LINES, _MESSAGE_LINES = 6, 3, 13
_FIRST_PAUSE, _PAUSE_GROWTH = 30, 4


class LiveLine:
    """The last line of a terminal. Whatever else is printed erases it first, and keeps it away until `resume`."""

    def __init__(self) -> None:
        self._terminal = sys.stdout.fileno()
        self._lock = threading.RLock()
        self._is_drawn = self._is_paused = self._line_is_open = False
        # A task's own output and warnings reach these streams without passing any callback.
        sys.stdout = _Erasing(sys.stdout, self)  # type: ignore[assignment]
        if sys.stderr.isatty():
            sys.stderr = _Erasing(sys.stderr, self)  # type: ignore[assignment]

    def _send(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self._terminal, text.encode(errors="replace"))

    def draw(self, text: str) -> None:
        with self._lock, contextlib.suppress(OSError):
            if not (self._is_paused or self._line_is_open):
                # A line that wraps could not be erased.
                width = (os.get_terminal_size(self._terminal).columns or 80) - 1
                self._send(_ERASE + " ".join(text.splitlines())[:width])
                self._is_drawn = True

    def pause(self) -> None:
        with self._lock:
            self._send(_ERASE * self._is_drawn)
            self._is_drawn, self._is_paused = False, True

    def resume(self) -> None:
        self._is_paused = False

    def write(self, stream: TextIO, text: str) -> int:
        with self._lock:
            self.pause()
            self._line_is_open = not text.endswith("\n") if text else self._line_is_open
            count = stream.write(text)
            stream.flush()
            return count


class _Erasing:
    def __init__(self, stream: TextIO, line: LiveLine) -> None:
        self._stream, self._line = stream, line

    def write(self, text: str) -> int:
        return self._line.write(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class LineBudget:
    """Keeps what `up` prints into a pipe short, however many nodes it has and however long it takes."""

    def __init__(self) -> None:
        self._phases, self._waits, self._messages = _PHASE_LINES, _WAITING_LINES, _MESSAGE_LINES
        self._pause, self._last_shown = float(_FIRST_PAUSE), 0.0

    def admits_phase(self, now: float) -> bool:
        self._phases, self._last_shown = self._phases - 1, now
        return self._phases >= 0

    def admits_wait(self, now: float) -> bool:
        """A line on what the run waits for comes after a silence, and each after a longer one than the last."""
        if not self._waits or now - self._last_shown < self._pause:
            return False
        self._waits, self._pause, self._last_shown = self._waits - 1, self._pause * _PAUSE_GROWTH, now
        return True

    def fit(self, lines: Sequence[str]) -> list[str]:
        """A message may take most of the lines that are left. Its further lines are joined, so nothing is lost."""
        room = max(self._messages * 3 // 4, 1)
        if len(lines) > room:
            lines = [*lines[: room - 1], " | ".join(filter(None, map(str.strip, lines[room - 1 :])))]
        self._messages -= len(lines)
        return list(lines)

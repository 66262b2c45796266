"""A child process that exchanges lines with us, and the end of whose standard error is kept."""

from __future__ import annotations

import collections
import contextlib
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from .._system.system import as_user


class Child:
    def __init__(
        self, command: Sequence[str], user: str | None, env: Mapping[str, str], keep_open: Sequence[int] = ()
    ) -> None:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options: dict[str, Any] = {**pipes, **as_user(user, env)}
        self.process: Any = subprocess.Popen(
            command, text=True, errors="replace", pass_fds=keep_open, cwd="/", **options
        )
        self._lines: collections.deque[str] = collections.deque(maxlen=12)
        self._reader = threading.Thread(target=self._relay, daemon=True)
        self._reader.start()

    def _relay(self) -> None:
        for line in self.process.stderr:
            print(line, end="", file=sys.stderr, flush=True)
            self._lines.append(line)

    @property
    def stderr_tail(self) -> str:
        return "".join(self._lines).strip()

    def send(self, line: str) -> None:
        print(line.strip(), file=self.process.stdin, flush=True)

    def receive(self) -> str:
        """The next line, which is empty once the process has ended."""
        return str(self.process.stdout.readline())

    def end(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: Any) -> None:
        self.end()
        self._reader.join(2)
        for pipe in (self.process.stdin, self.process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()

"""Keeps Slurm's SIGTERM from Ray.

Where Slurm follows a job by its process tree, the warning of a preemption goes to every descendant, and would end Ray
and srun before any checkpoint. So the work goes on outside that tree, though inside the job's cgroup if there is one,
and the process that Slurm started forwards signals to it and exits with its code.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable
from typing import NoReturn


def _forward_signals(link: socket.socket) -> NoReturn:
    def pass_on(*_: object) -> None:
        with contextlib.suppress(OSError):
            link.send(b"T")

    signal.signal(signal.SIGTERM, pass_on)
    try:
        os._exit(link.recv(1)[0])
    except (OSError, IndexError):
        os._exit(1)


class IsolatedProcess:
    """Its constructor returns in a new process."""

    def __init__(self) -> None:
        outside, self._link = socket.socketpair()
        if child := os.fork():
            self._link.close()
            os.waitpid(child, 0)
            _forward_signals(outside)
        os.setsid()
        if os.fork():
            os._exit(0)
        outside.close()

    def listen(self, warned: Callable[[], None], killed: Callable[[], None]) -> None:
        """Once the process that Slurm started is killed, Slurm counts the job as gone, so `killed` must end it."""

        def work() -> None:
            with contextlib.suppress(OSError):
                while self._link.recv(1):
                    warned()
            killed()

        threading.Thread(target=work, daemon=True).start()

    def exit(self, code: int) -> NoReturn:
        with contextlib.suppress(OSError):
            self._link.send(bytes([code]))
        os._exit(code)

"""Lets a worker finish a message to the playbook before Ctrl-C ends it.

Ansible's workers share one queue. One that dies while it writes there keeps the queue's lock, for which the playbook
then waits for ever.
"""

from __future__ import annotations

import functools
import os
import signal
import threading
from types import FrameType
from typing import Any

from ansible.utils.display import Display

# A playbook that has ended reads no more, so a long message may never be finished.
_LONGEST_WAIT_SECONDS = 2


@functools.cache
def finish_messages_first() -> None:
    """For the main thread of a worker. Elsewhere it does nothing."""
    if not (queue := getattr(Display(), "_final_q", None)):
        return
    put, sending = queue.put, threading.Lock()
    ends: dict[int, Any] = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    heard: list[int] = []

    def put_whole(message: object) -> None:
        with sending:
            put(message)
        if heard:
            os.kill(os.getpid(), heard[0])

    def on_signal(number: int, frame: FrameType | None) -> None:
        heard.append(number)
        if sending.acquire(blocking=False) or len(heard) > 1:
            ends[number](number, frame)
        threading.Timer(_LONGEST_WAIT_SECONDS, os.kill, (os.getpid(), number)).start()

    queue.put = put_whole
    for number in ends:
        signal.signal(number, on_signal)

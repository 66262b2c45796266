"""What a run tells the `rayfleet` command, for its --json and its exit status.

A task's result would not do: Ansible prints all of it, and only when the task has ended.
"""

from __future__ import annotations

import json
import os
from typing import Any


def add(**values: Any) -> None:
    """A later value replaces an earlier one of the same name.

    The command exits with a failed job's `exit_code`, and prints `if_interrupted` after Ctrl-C unless that has been
    set to None again. It shows all other values under --json.
    """
    if values and (path := os.environ.get("RAYFLEET_REPORT")):
        with open(path, "ab", buffering=0) as file:
            file.write(f"{json.dumps(values, default=str)}\n".encode())

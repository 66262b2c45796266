"""What the module ray_setup does on a host."""

from __future__ import annotations

from typing import Any

from .._core import values
from .._core.settings import Settings
from .._env import setup
from .._system.changes import Changes


def run(
    changes: Changes, settings: Settings, env_vars: Any = None, python: str | None = None, index_url: str | None = None
) -> None:
    setup.run_pending(settings, values.variables("env_vars", env_vars), changes, python, index_url)

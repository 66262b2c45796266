"""Saves the controller two costs of every run.

Python's own loader imports this collection's shared code, so that its bytecode is cached. Ansible's loader would
compile every file again, in about 0.2 s.

The garbage collector runs less often, and not at exit. Importing an SDK and reading playbooks make many objects and
little garbage, and a collection in one of Ansible's forks copies the pages that it shares with its parent. With a
cloud's SDK, all that would take about a second.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

_PLUGINS = __name__.rpartition(".")[0]


class _CachingFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith((f"{_PLUGINS}.plugin_utils.", f"{_PLUGINS}.module_utils."))):
            return None
        file = os.path.join(next(iter(path)), f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, file) if os.path.isfile(file) else None


sys.meta_path.insert(0, _CachingFinder)
gc.set_threshold(50_000)
atexit.register(gc.freeze)

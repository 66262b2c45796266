"""Calls that must also work on a host that has no room for Ansible's temporary files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from .action import Action, HostFunction

_NO_ROOM = re.compile("Failed to create temporary directory|failed to transfer file|No space left|quota exceeded")


class WithoutRoom(Action):
    _no_room = False

    def _run_on_host(self, function: HostFunction[...], given: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return super()._run_on_host(function, given)
        except (AnsibleError, OSError) as error:
            if not _NO_ROOM.search(str(error)):
                raise
        self._no_room = True
        return super()._run_on_host(function, given)

    def _is_pipelining_enabled(self, module_style: str, wrap_async: bool = False) -> bool:
        """Pipelining writes nothing on the host. Some hosts' sudo forbids it, so the user's setting is tried first."""
        return self._no_room or bool(super()._is_pipelining_enabled(module_style, wrap_async))

"""Calls that must also work on a host that has no room for Ansible's temporary files."""

from __future__ import annotations

import re
from typing import Any

from ansible.errors import AnsibleError

from ._action import Action

_NO_ROOM = re.compile("Failed to create temporary directory|failed to transfer file|No space left|quota exceeded")


class WithoutRoom(Action):
    _no_room = False

    def call(self, module: str, **args: Any) -> dict[str, Any]:
        try:
            return super().call(module, **args)
        except (AnsibleError, OSError) as error:
            if not _NO_ROOM.search(str(error)):
                raise
        self._no_room = True
        return super().call(module, **args)

    def _is_pipelining_enabled(self, module_style: str, wrap_async: bool = False) -> bool:
        """Pipelining writes nothing on the host. Some hosts' sudo forbids it, so the user's setting is tried first."""
        return self._no_room or bool(super()._is_pipelining_enabled(module_style, wrap_async))

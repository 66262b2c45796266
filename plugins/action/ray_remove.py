"""Takes a cluster off a host, also off one that has no room for Ansible's temporary files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils._action import Action

_NO_ROOM = re.compile("Failed to create temporary directory|failed to transfer file|No space left|quota exceeded")


class ActionModule(Action):
    _no_room = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            return self.call("ray_remove", **args)
        except (AnsibleError, OSError) as error:
            if not _NO_ROOM.search(str(error)):
                raise
        self._no_room = True
        return self.call("ray_remove", **args)

    def _is_pipelining_enabled(self, module_style: str, wrap_async: bool = False) -> bool:
        """Pipelining writes nothing on the host. Some hosts' sudo forbids it, so the user's setting is tried first."""
        return self._no_room or bool(super()._is_pipelining_enabled(module_style, wrap_async))

"""Says what ray_remove has done on all hosts of the play."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._launcher.trees import Left
from ..module_utils._node.remove import Removal
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._commands import removal


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        hosts = {
            host: Removal(list(result["removed"]), [Left(**left) for left in result["remains"]])
            for host, result in self.registered("__ray_removed").items()
        }
        return shown("\n".join(removal.summary(args["cluster"], hosts, self.lost(), self._task.check_mode)))

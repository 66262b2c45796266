"""What the modules that work on a host have in common."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ._core import values
from ._host.changes import Changes
from ._host.system import HostError

_SHORTEST_SECRET = 8

SOURCES = {"index_url": {"type": "str", "no_log": True}, "conda_channel": {"type": "str", "no_log": True}}


def run_module(options: Mapping[str, Any], work: Callable[[dict[str, Any], Changes], Mapping[str, Any] | None]) -> None:
    """Call `work` with the module's parameters, and report its result, its changes and its failure."""
    module = AnsibleModule({"settings": {"type": "dict", "required": True}, **options}, supports_check_mode=True)
    # Ansible would echo the parameters, and mask each secret's value wherever it stands in a result: a variable set
    # to "1" would garble every path and address. So nothing is echoed, and only a failure's message is masked.
    params, module.params = module.params, {}
    secrets, module.no_log_values = module.no_log_values, set()
    # Ray's account must be able to read what root installs, whatever the host's umask.
    os.umask(0o022)
    changes = Changes(module.check_mode)
    try:
        result = work(params, changes) or {}
    except (HostError, OSError) as error:
        secrets |= set(values.variables("env_vars", params.get("env_vars")).values())
        module.no_log_values = {value for value in secrets if len(value) >= _SHORTEST_SECRET}
        module.fail_json(msg=str(error), changed=bool(changes.diff), exception=None)
    module.exit_json(changed=bool(changes.diff), **result, **({"diff": changes.diff} if module._diff else {}))

"""The settings that a VM of each pool will have, worked out by Ansible's own rules before any such host exists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.inventory.host import Host

from ....module_utils._cloud.spec import HEAD, group_name
from ....module_utils._core import values
from ....module_utils._core.values import InputError
from ..._planning import cluster_plan
from ..._settings import registry, resolve
from ..._settings.definition import Scope

_PER_RUN = [setting.key for setting in registry.with_scope(Scope.PER_RUN) if not setting.secret]


def variables_of(task: Any, pool: str) -> dict[str, Any]:
    manager = task.get_variable_manager()
    groups = manager._inventory.groups
    host = Host(f"{pool}-vm")
    for name in ("all", "ray_head") if pool == HEAD else ("all", "ray_workers", group_name(pool)):
        host.add_group(groups[name])
    host.vars = {"rayfleet_pool": pool, **groups["all"].vars.get("rayfleet_pool_vars", {}).get(pool, {})}
    return dict(manager.get_vars(play=task.get_play(), host=host))


def workers(task: Any) -> dict[str, tuple[str, str]]:
    """Each worker's address and pool. Through hostvars, Ansible would first work out every variable of each."""
    hosts = task.get_variable_manager()._inventory.groups["ray_workers"].get_hosts()
    return {host.name: (host.vars["rayfleet_address"], host.vars["rayfleet_pool"]) for host in hosts}


def plans(task: Any, templar: Any, cloud: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For the head and each pool: the `settings`, and the secrets that go with them."""
    found: dict[str, dict[str, Any]] = {}
    for pool in (HEAD, *cloud["cluster"]["pools"]):
        variables = variables_of(task, pool)
        try:
            given = resolve.read(variables, templar.copy_with_new_env(available_variables=variables))
            settings = resolve.place(resolve.parse(given), is_head=pool == HEAD, embedded=False)
        except InputError as error:
            raise InputError(f"For {'the head' if pool == HEAD else f'the pool {pool}'}: {error}") from None
        found[pool] = {
            "settings": settings if pool == HEAD else {**settings, **dict.fromkeys(_PER_RUN)},
            "variables": values.variables("ray_env_vars", given.get("ray_env_vars")),
            "index_url": given.get("ray_pip_index_url"),
            "conda_channel": given.get("ray_conda_channel"),
            "container_login": given.get("ray_container_login"),
        }
    cluster_plan.require_agreement({pool: plan["settings"] for pool, plan in found.items()})
    return found

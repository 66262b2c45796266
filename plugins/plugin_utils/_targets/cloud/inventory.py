"""The inventory plugin of any cloud: a cluster file in, groups and hosts out."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.plugins.inventory import Cacheable, Constructable, get_cache_plugin
from ansible.utils.vars import load_extra_vars

from ....module_utils._cloud import calls, provider
from ....module_utils._cloud.model import PENDING, RUNNING, Vm
from ....module_utils._cloud.ownership import Caller, made_by_run
from ....module_utils._cloud.provider import Cloud
from ....module_utils._cloud.spec import HEAD, PLAYBOOK_GROUPS, Cluster, Placement, group_name
from ....module_utils._core.values import InputError, refuse
from ..._access import state_dirs
from ..._access.state_dirs import Identity
from ..._ansible import command_line
from ..._ansible.cluster_file import ClusterFile
from ..._ansible.host_limit import CLOUD_GROUP
from ..._ansible.inventory_source import ANSIBLE_KEYS
from . import head_state, ssh_login, turn

_CACHED = (
    *("name", "pool", "placement", "state", "identity", "address", "public_address"),
    *("created", "maker", "stopped", "limits"),
)
_RUN_STAGES = {"up", "run", "down", "stop", "bake", "doctor"}

# This comes before `failed_start.undo_at_exit`, so the turn lasts until that has done its work.
turn.end_at_exit()


class CloudInventory(ClusterFile, Constructable, Cacheable):
    """A subclass sets NAME, whose last part is the name of the cloud."""

    loader: Any

    def fill(self, raw: dict[str, Any], path: str, cache: bool) -> None:
        self.provider = provider.load(self.NAME.rpartition(".")[2])
        cluster = self.provider.spec.parse(raw, also_known=ANSIBLE_KEYS)
        self.set_options(direct={key: raw[key] for key in ANSIBLE_KEYS if raw.get(key) is not None})
        if (name := self._early(cluster, "ray_cluster_name")) != cluster.name:
            raise refuse("ray_cluster_name", name, "Remove it: the file's key name sets it")
        given, take_over = self._early(cluster, "ray_state_dir"), self._early(cluster, "ray_take_over")
        key = self._cache_key(cluster, path)
        cloud = functools.cache(lambda: self.provider.connect(cluster))
        place = self._cached(key and f"{key}_place", cache, lambda: cloud().place)
        state_dir = state_dirs.choose(cluster.name, given, lambda: Identity(self.provider.name, place))
        caller = ssh_login.caller(cluster.ssh, state_dir, take_over)
        # Ansible forks for each task. What is imported here, while the listing waits for the cloud, serves them all.
        loading = [calls.start(cloud().preload)] if _RUN_STAGES.intersection(command_line.commands() or ()) else []
        rows = self._cached(key, cache, lambda: self._listing(cloud(), caller))
        wait(loading)
        vms = [Vm(**{**row, "placement": Placement(*row["placement"])}) for row in rows]
        # The commands that run stages have no use for it.
        asks = head_state.is_stopped(vms) and not loading
        billed = self._cached(key and f"{key}_billed", cache, lambda: cloud().still_billed()) if asks else []
        self._populate(cluster, state_dir, place, vms, billed)
        # With no host to run on, the playbook's own check cannot say this.
        if not self.inventory.hosts and (limit := context.CLIARGS.get("subset")) and command_line.commands():
            raise InputError(f"--limit is {limit!r}, but the cluster has no running VM. Run again without --limit.")

    def _early(self, cluster: Cluster, name: str) -> Any:
        """A variable that is needed before group_vars are read."""
        variables = {"ray_cluster_name": cluster.name, **cluster.vars, **load_extra_vars(self.loader)}
        try:
            return self.templar.copy_with_new_env(available_variables=variables).template(variables.get(name))
        except AnsibleError as error:
            fix = f"It is needed before any play runs, and fails: {error}"
            raise refuse(name, str(variables[name]), fix) from None

    def _listing(self, cloud: Cloud, caller: Caller) -> list[dict[str, Any]]:
        vms = cloud.vms()
        caller.require_own(cloud, vms)
        return [{**{name: getattr(vm, name) for name in _CACHED}, "placement": list(vm.placement)} for vm in vms]

    def _cache_key(self, cluster: Cluster, path: str) -> str | None:
        """Open Ansible's inventory cache, if the file asks for it."""
        if not self.get_option("cache"):
            return None
        options = {"_uri": "cache_connection", "_timeout": "cache_timeout", "_prefix": "cache_prefix"}
        given = {key: value for key, option in options.items() if (value := self.get_option(option)) is not None}
        self._cache = get_cache_plugin(self.get_option("cache_plugin"), **given)
        described = json.dumps(cluster.plain(), default=str)
        return f"{self.get_cache_key(path)}_{hashlib.sha256(described.encode()).hexdigest()[:12]}"

    def _cached(self, key: str | None, may_read: bool, ask: Callable[[], Any]) -> Any:
        found = self._cache.get(key) if key and may_read else None
        if found is None:
            found = ask()
            if key:
                self._cache[key] = found
        return found

    def _populate(self, cluster: Cluster, state_dir: Path, place: str, vms: list[Vm], billed: list[str]) -> None:
        key = ssh_login.private_key(cluster.ssh, state_dir)
        description = {
            "provider": self.provider.name,
            "cluster": cluster.plain(),
            "state_dir": str(state_dir),
            "place": place,
            "made_by_run": made_by_run(vms),
            "vms": head_state.summarize(vms, billed, bool(cluster.plain()["head"].get("data_disks")))._asdict(),
        }
        self._set("all", {**cluster.vars, "ray_cluster_name": cluster.name, "rayfleet_cloud": description})
        hosts = sorted((vm for vm in vms if vm.state in (PENDING, RUNNING) and vm.address), key=lambda vm: vm.name)
        # A pool that has left the file keeps its group until its workers are gone.
        pool_vars: dict[str, dict[str, Any]] = {vm.pool: {} for vm in hosts}
        pool_vars.update({pool: machine.vars for pool, machine in cluster.machines.items()})
        self._set("all", {"rayfleet_pool_vars": pool_vars})
        for group in (CLOUD_GROUP, "ray_workers", *PLAYBOOK_GROUPS):
            self.inventory.add_group(group)
        for pool, variables in pool_vars.items():
            self._set(self.inventory.add_group(_group(pool)), {**variables, "rayfleet_pool": pool})
            if pool != HEAD:
                self.inventory.add_child("ray_workers", _group(pool))
        if hosts:
            ssh_login.make_private(state_dir)
        route = ssh_login.Route(cluster.ssh, key, state_dir, next((vm for vm in hosts if vm.pool == HEAD), None))
        constructs = any(map(self.get_option, ("compose", "groups", "keyed_groups")))
        for vm in hosts:
            self.inventory.add_host(vm.name, _group(vm.pool))
            self.inventory.add_child(CLOUD_GROUP, vm.name)
            variables = {**route.variables(vm), **_facts(vm)}
            self._set(vm.name, variables)
            if constructs:
                self._construct(vm.name, {**cluster.vars, **pool_vars[vm.pool], **variables})

    def _set(self, entity: str, variables: Mapping[str, Any]) -> None:
        for name, value in variables.items():
            self.inventory.set_variable(entity, name, value)

    def _construct(self, host: str, variables: dict[str, Any]) -> None:
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, host, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, host, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, host, strict)


def _group(pool: str) -> str:
    return "ray_head" if pool == HEAD else group_name(pool)


def _facts(vm: Vm) -> dict[str, Any]:
    return {
        "rayfleet_address": vm.address,
        "rayfleet_pool": vm.pool,
        "rayfleet_size": vm.placement.size,
        "rayfleet_zone": vm.placement.zone,
        "rayfleet_spot": vm.placement.spot,
        "rayfleet_state": vm.state,
        "rayfleet_created": vm.created,
    }

"""Refuses an inventory, a limit or a setting with which a playbook would exit 0 and not do what was asked."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.vars import load_extra_vars

from ..module_utils._core import values
from ..module_utils._core.values import InputError
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._access.state_dirs import Identity
from ..plugin_utils._ansible import command_line, host_limit, tags
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._commands import report
from ..plugin_utils._settings import registry, resolve, usage
from ..plugin_utils._settings.commands import BY_NAME
from ..plugin_utils._targets.cloud import head_state, pool_settings


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        command, groups = values.choice("command", args["command"], BY_NAME), self.vars["groups"]
        has_cluster = BY_NAME[command].acts_on != "nothing"
        target = host_limit.target_of(groups)
        if args["target"] not in (None, target):
            raise InputError("The cluster file was added to the inventory during this run. Give it with -i instead.")
        tags.check(command, target, tags.selected(self.vars, self._task.tags), bool(command_line.commands()))
        if has_cluster and target == "hosts" and (own := self._own_groups(command, groups)):
            return own
        if has_cluster and target != "scheduler":
            self._require_nodes(command, groups)
        if limit := self.vars.get("ansible_limit"):
            all_clusters = values.flag("ray_all_clusters", self.variable("ray_all_clusters") or False)
            host_limit.check(command, limit, set(self.vars["ansible_play_hosts_all"]), groups, all_clusters)
        self._check_settings(command, groups)
        # The plays of up and down, which name their target, need no gateway.
        heads = groups.get("ray_head", ()) if has_cluster and not args["target"] else ()
        return {"head": heads[0]} if heads else {}

    def _own_groups(self, command: str, groups: Mapping[str, list[str]]) -> dict[str, Any] | None:
        """The head and workers of an inventory with its own group names, unless they are in our groups already."""
        variables = self._cluster_variables(groups)
        head_group, workers_group = variables.get("ray_head_group"), variables.get("ray_workers_group")
        if head_group in (None, "", "ray_head") and workers_group in (None, "", "ray_workers"):
            return None
        if len(heads := groups.get(head_group or "ray_head", [])) != 1:
            raise values.refuse("ray_head_group", head_group, f"Name a group of one host; this one has {len(heads)}")
        head = heads[0]
        if workers_group and workers_group not in groups:
            raise values.refuse("ray_workers_group", workers_group, "Name a group of the inventory")
        workers = groups.get(workers_group or "ray_workers")
        if strangers := [host for host in groups.get("ray_head", ()) if host != head]:
            raise values.refuse("ray_head_group", head_group, f"Take {strangers[0]} out of the group ray_head")
        if strangers := [host for host in groups.get("ray_workers", ()) if host not in (workers or ())]:
            raise values.refuse("ray_workers_group", workers_group, f"Take {strangers[0]} out of the group ray_workers")
        if groups.get("ray_head") and (workers is None or set(workers) <= set(groups.get("ray_workers", ()))):
            return None
        ask_head = workers is None and groups["all"] != [head]
        if ask_head and command == "up":
            raise InputError(f"ray_head_group is {head_group!r}. Name the workers' group too, in ray_workers_group.")
        become = variables.get("ray_service") in (None, "", "systemd")
        return {"head": head, "workers": workers or [], "ask_head": ask_head, "become": become}

    def _cluster_variables(self, groups: Mapping[str, list[str]]) -> Mapping[str, Any]:
        """The variables of one of the cluster's hosts. Without our groups, any host that names its head will do."""
        hostvars = self.vars["hostvars"]
        if groups.get("ray_head"):
            return hostvars[groups["ray_head"][0]]
        if self.variable("ray_head_group"):
            given = {name: self.variable(name) for name in ("ray_head_group", "ray_workers_group")}
            head = hostvars[(groups.get(given["ray_head_group"]) or ["localhost"])[0]]
            return {name: given.get(name) or head.get(name) for name in (*given, "ray_service")}
        named = {hostvars[host].get("ray_head_group"): hostvars[host] for host in groups["all"]}
        named.pop(None, None)
        if len(named) > 1:
            raise InputError(
                f"The inventory has {len(named)} clusters, whose heads are in {values.listed(sorted(named))}. "
                "Give each an inventory of its own."
            )
        return next(iter(named.values()), {})

    def _check_settings(self, command: str, groups: Mapping[str, list[str]]) -> None:
        on_a_cloud = host_limit.CLOUD_GROUP in groups
        target = self.vars.get("rayfleet_scheduler") or ("cloud" if on_a_cloud else "hosts")
        nodes = [
            host for group in (host_limit.GATEWAY_GROUP, "ray_head", "ray_workers") for host in groups.get(group, ())
        ]
        variables = self.vars["hostvars"][nodes[0] if nodes else self.vars["inventory_hostname"]]
        extra = set(load_extra_vars(self._loader))
        # A mistake in the cluster file must not keep a bill running.
        ends_a_bill = on_a_cloud and command == "down" and values.flag("ray_force", self.variable("ray_force") or False)
        # Hosts check the inventory's names themselves, but a cloud's `down` reaches none.
        described = self.vars["rayfleet_cloud"]["cluster"]["vars"] if on_a_cloud and not ends_a_bill else ()
        own = [self.variable("ray_other_variables"), variables.get("ray_other_variables")]
        allowed = [name for each in own if each for name in values.texts("ray_other_variables", each)]
        registry.refuse_unknown([*extra, *described], allowed)

        def typed(names: Iterable[str]) -> dict[str, Any]:
            """A value that only its host can work out is left to that host's own check."""
            given = {}
            for name in names:
                with contextlib.suppress(AnsibleError, KeyError):
                    given[name] = variables[name]
            return usage.typed(given)

        if command != "convert" and not ends_a_bill:
            elsewhere = [setting.name for setting in usage.foreign(target, [command])]
            usage.require_target(target, typed(elsewhere), [command])
        if commands := command_line.commands():
            forced = typed(extra & set(registry.SETTINGS))
            for warning in usage.check_commands(commands, target, forced, command_line.inline_names()):
                self._display.warning(warning)

    def _without_a_head(self, command: str) -> None:
        cloud = self.vars["rayfleet_cloud"]
        vms = head_state.Summary(**cloud["vms"])
        if command == "status":
            settings = resolve.parse(
                {"ray_state_dir": cloud["state_dir"], "ray_cluster_name": cloud["cluster"]["name"]}
            )
            cache = Cache(settings, self._task.check_mode, Identity(cloud["provider"], cloud["place"]))
            # The last status.json would go on listing live nodes.
            if any(vms) or cache.read("status.json"):
                workers = {
                    name: {"address": address, "role": "worker", "pool": pool}
                    for name, (address, pool) in pool_settings.workers(self._task).items()
                }
                cache.write_status([*head_state.head_node(vms), *report.merge([], workers)])
        if BY_NAME[command].needs_head or (command == "doctor" and any(vms)):
            raise InputError(head_state.explain(vms))

    def _require_nodes(self, command: str, groups: Mapping[str, list[str]]) -> None:
        if host_limit.CLOUD_GROUP in groups:
            if not groups["ray_head"]:
                self._without_a_head(command)
            return
        if not groups["all"]:
            raise InputError("The inventory has no hosts, or could not be read. Check -i, and any warning above.")
        if not groups.get("ray_head") and (BY_NAME[command].needs_head or not groups.get("ray_workers")):
            raise InputError(
                "No head: the group ray_head is empty or missing. Put one host in it, the others in ray_workers."
            )
        alike = [name for name in groups if groups[name] and re.search("wo?r?o?ker", name)]
        if "ray_workers" not in groups and alike:
            raise InputError(
                f"The inventory has the group {alike[0]} and no ray_workers. Rename it, make it a child of "
                "ray_workers, or add an empty ray_workers for a cluster of the head alone."
            )

"""Refuses an inventory, a limit or a setting with which a playbook would exit 0 and not do what was asked."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.vars import load_extra_vars

from ..module_utils._cloud.model import STOPPED
from ..module_utils._core import values
from ..module_utils._core.values import InputError
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._access.state_dirs import Identity
from ..plugin_utils._ansible import command_line, host_limit, own_groups, own_turn, tags
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._commands import report
from ..plugin_utils._progress import report_file
from ..plugin_utils._settings import registry, resolve, usage
from ..plugin_utils._settings.commands import BY_NAME
from ..plugin_utils._targets.cloud import head_state, pool_settings


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        command, groups = values.choice("command", args["command"], BY_NAME), self.vars["groups"]
        has_cluster = BY_NAME[command].acts_on != "nothing"
        target = host_limit.target_of(groups)
        usage.require_command(command, self.vars.get("rayfleet_scheduler") or target)
        if args["target"] not in (None, target):
            raise InputError("The cluster file was added to the inventory during this run. Give it with -i instead.")
        tags.check(command, target, tags.selected(self.vars, self._task.tags), bool(command_line.commands()))
        if has_cluster and target == "hosts" and (own := own_groups.find(command, groups, self.vars["hostvars"])):
            return own._asdict()
        if has_cluster and target != "scheduler":
            self._require_nodes(command, groups)
        if limit := self.vars.get("ansible_limit"):
            all_clusters = values.flag("ray_all_clusters", self.variable("ray_all_clusters") or False)
            # Not ansible_play_hosts_all, to which add_host appends hosts that the limit leaves out.
            host_limit.check(command, limit, set(self.vars["ansible_play_batch"]), groups, all_clusters)
        self._check_settings(command, groups)
        if target == "cloud" and command in ("down", "stop", "run"):
            self._await_turn(command)
        # The plays of up and down, which name their target, need no gateway.
        heads = groups.get("ray_head", ()) if has_cluster and not args["target"] else ()
        if command == "status" and target == "cloud" and not heads:
            explanation = head_state.explain(head_state.Summary(**self.vars["rayfleet_cloud"]["vms"]))
            return shown("\n".join([explanation, *self._stopped_cost[1]]))
        return {"head": heads[0]} if heads else {}

    def _await_turn(self, command: str) -> None:
        if self.changes.check or self.variable("__ray_skip"):
            return
        from ..plugin_utils._targets.cloud import contention, turn

        in_cloud = turn.of_inventory(self.vars["rayfleet_cloud"])
        if command == "run":
            # It may start a stopped head, before it knows whether the plays of `up` follow.
            in_cloud.want({**own_turn.for_command(command, None), "goal": contention.UNDECIDED})
            return
        removal = own_turn.for_removal(command, self._forced)
        own_turn.take_here(self.vars["rayfleet_cloud"]["state_dir"], removal)
        in_cloud.want(removal)
        in_cloud.await_free()

    @cached_property
    def _forced(self) -> bool:
        return values.flag("ray_force", self.variable("ray_force") or False)

    @cached_property
    def _stopped_cost(self) -> tuple[Mapping[str, Any] | None, list[str]]:
        """As data and in words. The clouds' code is imported on use, since every command begins with this action."""
        if self.vars["rayfleet_cloud"]["vms"]["head_state"] != STOPPED:
            return None, []
        from ..plugin_utils._targets.cloud import billed

        cost = billed.of_stopped(billed.connect(self.vars["rayfleet_cloud"]))
        return cost, billed.while_stopped(cost) if cost else []

    def _check_settings(self, command: str, groups: Mapping[str, list[str]]) -> None:
        on_a_cloud = host_limit.CLOUD_GROUP in groups
        target = self.vars.get("rayfleet_scheduler") or ("cloud" if on_a_cloud else "hosts")
        nodes = [
            host for group in (host_limit.GATEWAY_GROUP, "ray_head", "ray_workers") for host in groups.get(group, ())
        ]
        variables = self.vars["hostvars"][nodes[0] if nodes else self.vars["inventory_hostname"]]
        extra = set(load_extra_vars(self._loader))
        # A mistake in the cluster file must not keep a bill running.
        ends_a_bill = on_a_cloud and command in ("down", "stop") and self._forced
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

        if BY_NAME[command].reads_inventory and not ends_a_bill:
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
                nodes, stopped = [*head_state.head_node(vms), *report.merge([], workers)], head_state.stop_report(vms)
                stopped["cost"] = self._stopped_cost[0]
                cache.write_status(nodes, **stopped)
                report_file.add(name=cloud["cluster"]["name"], nodes=nodes, **stopped)
            if vms.stop:
                return
        if BY_NAME[command].needs_head or (command == "doctor" and any(vms)):
            raise InputError(head_state.explain(vms))

    def _require_nodes(self, command: str, groups: Mapping[str, list[str]]) -> None:
        if host_limit.CLOUD_GROUP in groups:
            if not groups["ray_head"] and not BY_NAME[command].makes_head:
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

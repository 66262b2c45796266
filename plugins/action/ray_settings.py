"""Reads and checks a host's `ray_*` variables, on the controller."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from ..module_utils._core.settings import ClusterSettings
from ..module_utils._core.values import InputError
from ..module_utils._core.versions import fingerprint
from ..plugin_utils._access import state_dirs
from ..plugin_utils._access.state_dirs import Identity
from ..plugin_utils._ansible import host_limit, tags
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._settings import resolve

# Enough to know the cluster again when its head is swapped; each costs the controller all its variables.
_WORKERS_RECORDED = 4
_PHASE_ROLES = {"ray_driver", "ray_conda", "ray_env", "ray_node"}


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        self._require_linear()
        settings = resolve.parse(resolve.read(self.vars, self._templar))
        groups, play_hosts = self.vars["groups"], self.vars["ansible_play_hosts_all"]
        roles = {name.removeprefix("rayfleet.cluster.") for name in self.vars["ansible_role_names"]}
        for_node = "rayfleet.cluster.ray_node" in self.vars["ansible_role_names"]
        head = resolve.find_head(settings, groups, required=for_node)
        alone = len(play_hosts) == 1 and set(groups.get(settings["workers_group"], [])) <= {head}
        is_head = self.vars["inventory_hostname"] == head
        inventory = f"{state_dirs.inventory_of(self.vars)} {settings['head_group']}"
        identify = cache(partial(self._identity, settings, head, inventory))
        if "rayfleet_cloud" not in self.vars:
            folder = state_dirs.choose(settings["cluster_name"], settings["state_dir"], identify, inventory)
            settings["state_dir"] = str(folder)
        settings = resolve.place(settings, is_head=is_head, embedded=alone and is_head and self.is_local)
        # Only the head's tasks, and those that run once, write to the controller's folder.
        is_first = self.vars["inventory_hostname"] == self.vars["ansible_play_batch"][0]
        if (is_head or is_first) and self._is_known():
            settings["identity"] = identify()._asdict()
        if "rayfleet_cloud" not in self.vars:
            # A cloud's VMs are one cluster's, and its firewall names the usual ports.
            settings["shared"] = True
            if self.is_local:
                # A reservation on this machine need not outlast ansible-playbook, whose worker this is.
                settings["run_pid"] = os.getppid()
        elif is_head:
            settings["autoscaler"] = args["autoscaler"]
        phases = tags.selected(self.vars, self._task.tags)
        only_driver = phases == ["ray_driver"] or roles & _PHASE_ROLES == {"ray_driver"}
        # The driver needs nothing from the head, and ray_env alone needs nothing from one that is not in the run.
        turn_keeper = head if for_node else None
        if only_driver or not (for_node or head in play_hosts):
            head = None
        starts = for_node and "ray_start" in phases
        others = host_limit.hosts_to_probe(self.vars, head, settings["workers_group"]) if starts and is_first else []
        return {
            "settings": settings,
            "head": head,
            "head_to_ask": head or turn_keeper,
            "for_node": for_node,
            "phases": phases,
            "probe_scope": "node" if starts else "host",
            "other_hosts": others,
            "has_code": bool(settings["file_mounts"] or settings["git_repos"]),
            "become": settings["service"] == "systemd",
            "id": fingerprint([settings, for_node, phases, self._task.get_play()._uuid]),
        }

    def _require_linear(self) -> None:
        strategy = str(self._task.get_play().strategy)
        if strategy.endswith(("free", "host_pinned")):
            raise InputError(
                f"This play's strategy is {strategy!r}, but the hosts must wait for each other to agree on one lock, "
                "one token and one head. Set strategy: linear in the play that applies rayfleet's roles."
            )

    def _is_known(self) -> bool:
        """A cloud's role may be given a description that no inventory plugin has completed."""
        return "rayfleet_cloud" not in self.vars or "place" in self.vars["rayfleet_cloud"]

    def _identity(self, settings: ClusterSettings, head: str | None, inventory: str) -> Identity:
        if cloud := self.vars.get("rayfleet_cloud"):
            return Identity(cloud["provider"], cloud["place"])
        workers = self.vars["groups"].get(settings["workers_group"]) or self.vars["ansible_play_hosts_all"]
        per_user = settings["service"] in ("user", "detached")
        hosts = {
            name: state_dirs.login_of(self.vars["hostvars"][name], per_user)
            for name in dict.fromkeys(filter(None, [head, *workers[:_WORKERS_RECORDED]]))
        }
        if self.is_local and self.vars["inventory_hostname"] in hosts:
            hosts[self.vars["inventory_hostname"]] = state_dirs.THIS_MACHINE
        joined = (settings["head_address"] or [next(iter(hosts.values()))])[0]
        return Identity("hosts", hosts[head] if head else joined, inventory, hosts)

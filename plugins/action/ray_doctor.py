"""Has each host measure itself and its way to the others, then explains what is wrong."""

from __future__ import annotations

import contextlib
import importlib.metadata
import time
from collections.abc import Iterable, Mapping
from typing import Any

from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.remote_action import RemoteAction, read_by_a_program
from ..plugin_utils._commands import diagnosis
from ..plugin_utils._commands.diagnosis import Finding


def _own_ray() -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version("ray")
    return None


class ActionModule(RemoteAction):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        step = args.get("step", "look")
        if step == "look":
            host = self.vars["hostvars"][self.vars["inventory_hostname"]]
            ssh_address = host.get("rayfleet_address") or host.get("ansible_host") or host["inventory_hostname"]
            return self._timed("look", settings=args["settings"], ssh_address=ssh_address)
        if step == "pairs":
            return {"pairs": diagnosis.pairs(self._looks()[0])}
        if step == "ports":
            peers = (self._look(name) for name in args["peers"])
            targets = [[peer["address"], port, listening] for peer in peers for _, port, listening in peer["ports"]]
            return self._timed("ports", targets=targets)
        text, problems = diagnosis.report({**self._checks(), **self._quota(args.get("quota"))})
        if not problems or read_by_a_program():
            return {**shown(text), "failed": bool(problems)}
        # Ansible prints a failure's message twice.
        self.say(f"{text}\n")
        return {"failed": True, "msg": f"{text.splitlines()[-1]} See above."}

    def _timed(self, step: str, **options: Any) -> dict[str, Any]:
        before = time.time()
        found = self.try_ask("ray_doctor", step=step, **options)
        return {"found": {**found, "clock": [before, *found.get("clock", ()), time.time()]}}

    def _look(self, name: str) -> dict[str, Any]:
        host = self.vars["hostvars"][name]
        return dict(
            host.get("__ray_head_look", {}).get("found") or host.get("__ray_worker_look", {}).get("found") or {}
        )

    def _looks(self) -> tuple[dict[str, Any], dict[str, str]]:
        looks = {name: look for name in self.vars["ansible_play_hosts"] if (look := self._look(name))}
        errors = {name: look["error"] for name, look in looks.items() if "error" in look}
        return {name: look for name, look in looks.items() if name not in errors}, errors

    def _checks(self) -> dict[str, Iterable[Finding] | None]:
        hosts, errors = self._looks()
        if not hosts and not errors:
            return {"Nodes": [Finding("The cluster has no head yet. site.yml makes it.", serious=False)]}
        tried = {name: self.vars["hostvars"][name]["__ray_ports"].get("found", {}) for name in hosts}
        errors.update({name: found["error"] for name, found in tried.items() if "error" in found})
        tried = {name: found for name, found in tried.items() if "shut" in found}
        offsets = {
            name: diagnosis.offset([host["clock"], *([tried[name]["clock"]] if name in tried else ())])
            for name, host in hosts.items()
        }
        # Without the head, the others are compared with one of themselves.
        first = min(hosts, key=lambda name: hosts[name]["role"] != "head", default="")
        head = hosts[first] if first and hosts[first]["role"] == "head" else {}
        cluster = head.get("cluster") or {}
        installed = any("versions" in host for host in hosts.values())
        on_hosts = {
            "Token": diagnosis.token(hosts),
            "Versions": diagnosis.versions(hosts, first, _own_ray()) if installed else None,
            "Ports": diagnosis.ports(hosts, tried),
            "Clocks": diagnosis.clocks(offsets, first),
            "/dev/shm": diagnosis.shared_memory(hosts),
            "Disks": diagnosis.disks(hosts),
            "GPU drivers": diagnosis.drivers(hosts),
        }
        return {
            "Nodes": diagnosis.nodes(hosts, errors, head),
            **(on_hosts if hosts else dict.fromkeys(on_hosts)),
            "Pending jobs": diagnosis.jobs(cluster) if "waiting" in cluster else None,
        }

    def _quota(self, quota: Mapping[str, Any] | None) -> dict[str, Iterable[Finding] | None]:
        if not quota:
            return {}
        problems = quota["problems"]
        return {"Quota": [*map(Finding, problems), *(Finding(text, serious=False) for text in quota["cautions"])]}

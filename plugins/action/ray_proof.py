"""Has the cluster prove itself, judges the outcome, and says how to connect."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError
from ..plugin_utils import _plan, _report
from ..plugin_utils._action import Action, shown
from ..plugin_utils._cache import Cache


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        head = self.vars["__ray"]["head"]
        settings = {host: result["settings"] for host, result in self.registered("__ray").items()}
        prover = settings[self._task.delegate_to]
        nodes = {
            host: _report.expected(settings[host], probe["address"])
            for host, probe in self.registered("__ray_probe").items()
        }
        nodes.update(args.get("others") or {})
        errors = dict.fromkeys(self.lost(), "It failed or was unreachable; see above.")
        errors.update({name: node["error"] for name, node in nodes.items() if node.get("error")})
        result = self.call(
            "ray_proof", settings=prover, nodes={name: nodes[name] for name in nodes if name not in errors}
        )
        if result.get("failed"):
            return result
        errors.update(result["errors"])

        cache = Cache(prover)
        if prover["role"] == "head":
            cache.write_status(_report.merge(result["nodes"], nodes))
            cache.write_env(prover, result["python"])
        causes = [f"{name}: {error}" for name, error in errors.items()]
        workers = len({*nodes, *errors} - {head})
        if problem := _plan.shortfall(head, workers, list(errors), prover["min_workers"]):
            raise InputError("\n".join([problem, *causes]))
        good = len(set(nodes) - set(errors))
        lines = [
            f"Cluster {prover['cluster_name']} is up: {good} of {good + len(errors)} nodes ran a task "
            f"on Ray {result['ray']}.",
            *(f"Missing {cause}" for cause in causes),
            f"f.remote(i) for i in 0 to 3 gave {result['answer']}",
            *(self._how_to_connect(prover, head) if prover["role"] == "head" else ()),
        ]
        return shown("\n".join(lines))

    def _how_to_connect(self, settings: Mapping[str, Any], head: str) -> list[str]:
        port, folder = settings["dashboard_port"], settings["state_dir"]
        steps = [f". {shlex.quote(folder + '/env')}", "ray job submit -- python -c 'import ray; print(ray.init())'"]
        if self._connection.transport != "local":
            steps.insert(0, shlex.join(["ssh", "-fNL", f"{port}:127.0.0.1:{port}", *self._ssh_target(head)]))
        login = f" (the token is in {folder}/token)" if settings["auth_mode"] == "token" else ""
        return ["To connect:", *(f"  {step}" for step in steps), f"Dashboard: http://127.0.0.1:{port}{login}"]

    def _ssh_target(self, head: str) -> list[str]:
        host = self.vars["hostvars"][head]
        words = shlex.split(host.get("ansible_ssh_common_args") or "")
        key = host.get("ansible_ssh_private_key_file") or host.get("ansible_private_key_file")
        for flag, value in (("-p", host.get("ansible_port")), ("-i", key), ("-l", host.get("ansible_user"))):
            words += [flag, str(value)] if value else []
        return [*words, host.get("ansible_host") or head]

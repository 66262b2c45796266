"""Has the cluster prove itself, judges the outcome, and says how to connect."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from typing import Any

from ..module_utils._core import shares
from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible import on_exit
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._commands import report
from ..plugin_utils._planning import cluster_plan
from ..plugin_utils._progress import updates
from ..plugin_utils._targets.cloud import expected_nodes

_FAILED = "It failed or was unreachable; see above."


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        host = self.vars["hostvars"][self._task.delegate_to]
        head, prover = host["__ray"]["head"], host["__ray"]["settings"] | host["__ray_probe"]["ports"]
        roll = expected_nodes.Roll(self, head, args["without"]) if "rayfleet_cloud" in self.vars else None
        nodes, errors = (roll.nodes, dict.fromkeys(roll.unrepaired, _FAILED)) if roll else self._play_nodes()
        result: dict[str, Any] = {"news": {} if roll or updates.is_watched() else None}
        while "news" in result:
            if result["news"]:
                absent = result["news"]["absent"]
                errors.update(roll.gone(absent) if roll else {})
                updates.send(nodes=list({**nodes, **errors}), absent={**absent, **dict.fromkeys(errors)})
            asked = {name: nodes[name] for name in nodes if name not in errors}
            result = self.call("ray_proof", settings=prover, nodes=asked, watch=result["news"], run_id=on_exit.run_id())
        if result.get("failed"):
            return result
        errors.update(result["errors"])
        excused = roll.excuse(errors, result["nodes"]) if roll else []
        marks = {name: result["marks"].get(node["address"], {}) for name, node in nodes.items()}
        updates.send(nodes=list({**nodes, **errors}), absent=dict.fromkeys(errors, "failed"), marks=marks)

        cache = Cache(prover)
        if prover["role"] == "head":
            cache.write_status(report.merge(result["nodes"], nodes))
            cache.write_env(prover, result["python"])
        causes = [f"{name}: {error}" for name, error in errors.items()]
        workers = len({*nodes, *errors} - {head})
        if problem := cluster_plan.shortfall(head, workers, list(errors), prover["min_workers"]):
            raise InputError("\n".join([problem, *causes]))
        good = len(set(nodes) - set(errors))
        lines = [
            f"Cluster {prover['cluster_name']} is up: {good} of {good + len(errors)} nodes ran a task "
            f"on Ray {result['ray']}.",
            *(f"Missing {cause}" for cause in causes),
            *excused,
            f"f.remote(i) for i in 0 to 3 gave {result['answer']}",
            *shares.ending(self.vars.get("__ray_plan", {}).get("cluster", {}).get("expiry")),
            *(self._how_to_connect(prover) if prover["role"] == "head" else ()),
        ]
        return shown("\n".join(lines))

    def _play_nodes(self) -> tuple[dict[str, Any], dict[str, str]]:
        probes = self.registered("__ray_probe")
        nodes = {
            host: report.expected(own["settings"] | probes[host]["ports"], probes[host]["address"])
            for host, own in self.registered("__ray").items()
        }
        return nodes, dict.fromkeys(self.lost(), _FAILED)

    def _how_to_connect(self, settings: Settings) -> list[str]:
        folder = settings["state_dir"]
        playbook = "playbooks/connect.yml" if os.path.exists("playbooks/connect.yml") else "rayfleet.cluster.connect"
        sources = [word for source in self.vars["ansible_inventory_sources"] for word in ("-i", _short(source))]
        connect = shlex.join(["ansible-playbook", playbook, *sources])
        steps = [f". {shlex.quote(folder + '/env')}", "ray job submit -- python -c 'import ray; print(ray.init())'"]
        if self._connection.transport != "local":
            steps.insert(0, connect)
        login = f" (the token is in {folder}/token)" if settings["auth_mode"] == "token" else ""
        dashboard = f"Dashboard: http://127.0.0.1:{settings['dashboard_port']}{login}"
        return ["To connect:", *(f"  {step}" for step in steps), dashboard]


def _short(source: str) -> str:
    return source.removeprefix(os.getcwd() + "/")

"""Has the cluster prove itself, judges the outcome, and says how to connect."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

from ..module_utils._autoscaler.resume import prove_and_resume
from ..module_utils._core import shares
from ..module_utils._core.settings import NodeSettings
from ..module_utils._core.values import InputError
from ..module_utils._node import proof
from ..module_utils._runs import calls as runs
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible import hints, host_limit, on_exit, own_turn
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._commands import report
from ..plugin_utils._planning import cluster_plan
from ..plugin_utils._progress import updates
from ..plugin_utils._targets.cloud import expected_nodes
from ..plugin_utils._targets.cloud import turn as cloud_turn

_FAILED = "It failed or was unreachable; see above."


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        host = self.vars["hostvars"][self._task.delegate_to or self.vars["inventory_hostname"]]
        own, probe = host[args["settings_var"]], host[args["probe_var"]]
        head, prover = own["head"], own["settings"] | probe["ports"]
        cloud = expected_nodes.CloudNodes(self, head, **args["cloud"]) if args["cloud"] else None
        nodes, failed = (cloud.nodes, cloud.failed) if cloud else (self._play_nodes(args), self.lost())
        errors = dict.fromkeys(failed, _FAILED)
        # Whoever brings up a cluster that a run has made or started means to keep it.
        keeps = probe.get("ends_after_run") and not self.vars["hostvars"]["localhost"].get("rayfleet_for_run")
        if keeps and (kept := self.call(runs.keep, prover, self.changes)).get("failed"):
            return kept
        result: dict[str, Any] = {"progress": {} if cloud or updates.is_watched() else None}
        while "progress" in result:
            if result["progress"]:
                absent = result["progress"]["absent"]
                errors.update(cloud.gone(absent) if cloud else {})
                updates.send(nodes=list({**nodes, **errors}), absent={**absent, **dict.fromkeys(errors)})
            asked = {name: nodes[name] for name in nodes if name not in errors}
            if cloud:
                result = self.call(prove_and_resume, prover, asked, result["progress"], on_exit.run_id())
            else:
                result = self.call(proof.prove, prover, asked, result["progress"])
        if result.get("failed"):
            return result
        errors.update(result["errors"])
        excused = cloud.excuse(errors, result["nodes"]) if cloud else []
        marks = {name: result["marks"].get(node["address"], {}) for name, node in nodes.items()}
        updates.send(nodes=list({**nodes, **errors}), absent=dict.fromkeys(errors, "failed"), marks=marks)

        cache = Cache(prover)
        expiry = probe["expiry"] if args["cluster"] is None else args["cluster"].get("expiry")
        if prover["role"] == "head":
            cache.write_status(report.merge(result["nodes"], nodes), expiry=expiry)
            cache.write_env(prover, result["python"])
        causes = [f"{name}: {error}" for name, error in errors.items()]
        later_batches = () if cloud else host_limit.split_at_batch(self.vars)[1]
        if not later_batches:
            own_turn.end()
            cloud_turn.end_all()
        workers = len({*nodes, *errors, *later_batches} - {head})
        if problem := cluster_plan.shortfall(head, workers, list(errors), prover["min_workers"]):
            raise InputError("\n".join([problem, *causes]))
        good = len(set(nodes) - set(errors))
        lines = [
            f"Cluster {prover['cluster_name']} is up: {good} of {good + len(errors)} nodes ran a task "
            f"on Ray {result['ray']}.",
            *(f"Missing {cause}" for cause in causes),
            *excused,
            f"f.remote(i) for i in 0 to 3 gave {result['answer']}",
            *result["gpu_notes"],
            *shares.ending(expiry),
            # `run` goes on to its job.
            *(self._how_to_connect(prover) if prover["role"] == "head" and "__ray_skip" not in self.vars else ()),
        ]
        return shown("\n".join(lines))

    def _play_nodes(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The nodes of this batch and, under `serial`, of the batches before it."""
        hosts = host_limit.split_at_batch(self.vars)[0]
        probes = self.registered(args["probe_var"], hosts)
        return {
            host: report.expected(own["settings"] | probes[host]["ports"], probes[host]["address"])
            for host, own in self.registered(args["settings_var"], hosts).items()
        }

    def _how_to_connect(self, settings: NodeSettings) -> list[str]:
        folder = settings["state_dir"]
        connect = hints.playbook("connect", self.vars["ansible_inventory_sources"])
        steps = [f". {shlex.quote(folder + '/env')}", "ray job submit -- python -c 'import ray; print(ray.init())'"]
        if not self.is_local:
            steps.insert(0, connect)
        if hints.by_rayfleet():
            job = f"To run a job: {hints.rayfleet('submit')} --working-dir . -- python train.py"
            return [job, f"For the dashboard, ray.init() and a shell: {connect}"]
        login = f" (the token is in {folder}/token)" if settings["auth_mode"] == "token" else ""
        dashboard = f"Dashboard: http://127.0.0.1:{settings['dashboard_port']}{login}"
        return ["To connect:", *(f"  {step}" for step in steps), dashboard]

"""The action that runs one stage of a cluster's life on any cloud.

It runs in Ansible's own process, where the inventory plugin has already imported the SDK and signed in.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from ansible.utils.display import Display

from ....module_utils._cloud import disruption, provider, spending, stages, stop_stages, stops, storage
from ....module_utils._cloud import plan as planning
from ....module_utils._cloud.cost import Cost, total
from ....module_utils._cloud.data import dig
from ....module_utils._cloud.model import PENDING, RUNNING, STOPPED, CloudError
from ....module_utils._cloud.ownership import Caller
from ....module_utils._cloud.provider import Cloud
from ....module_utils._cloud.quota_check import check_quota
from ....module_utils._cloud.spec import HEAD, Cluster
from ....module_utils._core import values
from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError, listed
from ....module_utils._core.versions import fingerprint
from ..._ansible import other_playbook, own_turn, parent_watch
from ..._ansible.action import Action
from ..._progress import report_file
from . import abandoned, billed, failed_start, head_state, ssh_login
from .inventory import ANSIBLE_KEYS
from .turn import CloudTurn

Planned = tuple[planning.Plan, list[str], Cost | None]
_PLAN_INPUTS = (
    *("settings", "images", "jupyter", "for_run", "cost"),
    *("allow_replace", "min_workers", "state_dir", "take_over"),
)


class CloudAction(Action):
    # The cloud of a module that has no option `provider`.
    provider_name: ClassVar[str] = ""

    _requires_connection = False

    def work(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        parent_watch.end_with_playbook()
        if options["stage"] in ("create", "settle", "shrink") and None in (options["plan"], options["join_key"]):
            raise InputError(f"stage is {options['stage']}, which needs the options plan and join_key.")
        self.provider = provider.load(self.provider_name or options["provider"])
        cluster = self.provider.spec.parse(options["cluster"], also_known=ANSIBLE_KEYS)
        if options["stage"] == "quota":
            return check_quota(self.provider.connect(cluster, _settings(options)))
        own = {
            "plan": self._plan,
            "inspect": self._inspect,
            "destroy": self._destroy,
            "stop": self._stop,
            "start": self._start,
        }
        run = own.get(options["stage"], self._run_stage)
        self.turn = CloudTurn(self.provider, cluster)
        try:
            self._require_turn(ssh_login.state_dir(cluster, options["state_dir"]))
            return run(cluster, options, bool(self._task.check_mode))
        except CloudError as error:
            return {"failed": True, "msg": str(error)}

    def _require_turn(self, state_dir: Path) -> None:
        if not self.turn.is_lost():
            return
        self.turn.end()
        if not (self.turn.wanted and self.turn.wanted["forced"]):
            # The cluster may be the other run's now, and must stay.
            failed_start.cancel()
            abandoned.cancel(state_dir)
            raise InputError(
                "Another run has taken this one's turn, as it may when this machine sleeps or loses its network, or"
                " with --force. Run again once that has ended."
            )

    @property
    def _has_listed_a_head(self) -> bool:
        """Whether one was up, or on its way, when the inventory was read."""
        return dig(self.vars, "rayfleet_cloud", "vms", "head_state") in (PENDING, RUNNING)

    def _make_plan(self, cluster: Cluster, options: Mapping[str, Any], check: bool) -> Planned:
        allow_replace = values.flag("ray_allow_replace", options["allow_replace"])
        fewest = options["min_workers"]
        fewest = None if fewest in (None, "", "all") else values.count("ray_min_workers", fewest)
        cloud = self.provider.connect(
            cluster, _settings(options), options["images"], options["jupyter"], options["for_run"]
        )
        announce = partial(Display().display, stderr=True)
        return planning.make(cloud, allow_replace, fewest, check, _caller(cluster, options), announce, options["cost"])

    def _plan(self, cluster: Cluster, options: Mapping[str, Any], check: bool) -> dict[str, Any]:
        _public_keys(cluster, options, make=False)
        plan, lines, cost = self._make_plan(cluster, options, check)
        if self.turn.wanted and (plan.changed or not own_turn.is_on_head()):
            plan.inputs = {name: options[name] for name in _PLAN_INPUTS}
        found: dict[str, Any] = {"network_cidr": plan.cidr, "disruption": plan.disruption}
        found |= {"cost": cost, "hourly_price": cost and cost["hourly"]}
        return {"changed": plan.set_up, "plan": plan.plain(), "notices": lines, **found}

    def _in_turn(self, cluster: Cluster, plan: planning.Plan) -> tuple[planning.Plan, list[str]]:
        """Take the cloud's turn if the plan needs it. Returns a plan that holds now, and its lines if it is new."""
        inputs, plan.inputs = plan.inputs, None
        if inputs is None or self.turn.is_held:
            return plan, []
        has_waited = self.turn.take()
        # In these cases, whatever another run has done shows in the VMs, or is what this one wants.
        would_show = plan.fresh or plan.resumes or own_turn.is_on_head()
        if (
            would_show
            and not has_waited
            and planning.fingerprint_of(self.provider.connect(cluster).vms()) == plan.found
        ):
            return plan, []
        new, lines, _ = self._make_plan(cluster, inputs, check=False)
        if new.disruption and fingerprint(new.disruption) != fingerprint(plan.disruption):
            raise InputError("The cluster has changed since this run made its plan, so it changed nothing. Run again.")
        if plan.new_head and not new.new_head:
            # The cluster is another run's, and must stay if this one fails.
            failed_start.cancel()
        return new, ["The plan, now that this run has its turn:", *lines] if new.diff != plan.diff else []

    def _begin_removal(self, cloud: Cloud, has_work: Callable[[], bool]) -> bool:
        """Take the turn for `down` or `stop`. False if there is nothing to do, and then the run must write nothing."""
        if not (wanted := self.turn.wanted) or self.turn.is_held:
            return True
        if not has_work():
            return False
        self.turn.take(has_work)
        is_unasked = not (wanted["forced"] or self._has_listed_a_head)
        if is_unasked and any(vm.state in (PENDING, RUNNING) for vm in cloud.members(HEAD)):
            raise InputError("Another run has started the head meanwhile, so nothing was changed. Run again.")
        return self.turn.is_held or not self.turn.wanted

    def _inspect(self, cluster: Cluster, options: Mapping[str, Any], _: bool) -> dict[str, Any]:
        cloud = self.provider.connect(cluster)
        vms = cloud.vms()
        _caller(cluster, options).require_own(cloud, vms)
        return {"notices": [], "disruption": disruption.of_removal(head_state.settled(cloud, vms))._asdict()}

    def _stop(self, cluster: Cluster, options: Mapping[str, Any], check: bool) -> dict[str, Any]:
        cloud = self.provider.connect(cluster)
        vms = cloud.vms()
        _caller(cluster, options).require_own(cloud, vms)
        record = stops.Stop(*options["record"] or (int(time.time()), stops.COMMAND))
        found = disruption.of_stop(vms)

        def has_work() -> bool:
            return bool(found or self.turn.is_anybodys() or cloud.stop(record, check=True))

        result = stop_stages.stop(cloud, record, check or not self._begin_removal(cloud, has_work))
        if not check and (problem := self.turn.end()):
            result["summary"].append(problem)
        if not check:
            abandoned.cancel(ssh_login.state_dir(cluster, options["state_dir"]))
        if not check and (cost := billed.of_stopped(cloud, patient=False)):
            result["summary"] += billed.while_stopped(cost)
        return {**result, "notices": [], "record": list(record), "disruption": found and found._asdict()}

    def _start(self, cluster: Cluster, options: Mapping[str, Any], check: bool) -> dict[str, Any]:
        try:
            has_waited = not check and self.turn.take()
        except InputError:
            # Another run is starting the head, which this one must not stop again as it exits.
            failed_start.cancel()
            raise
        # Without the cluster file as the inventory, the watch would have no playbook to stop the head with.
        if not check and dig(self.vars, "rayfleet_cloud", "vms", "head_state") == STOPPED:
            self._watch_start(cluster, ssh_login.state_dir(cluster, options["state_dir"]), options["take_over"])
        cloud = self.provider.connect(cluster)
        heads = cloud.members(HEAD)
        if has_waited and any(vm.state in (PENDING, RUNNING) for vm in heads):
            failed_start.cancel()
        _caller(cluster, options).require_own(cloud, heads)
        return {**stop_stages.start(cloud, check), "notices": []}

    def _watch_start(self, cluster: Cluster, state_dir: Path, take_over: object) -> None:
        inventories = list(map(str, self.vars["ansible_inventory_sources"]))
        variables = {"ray_state_dir": str(state_dir), "ray_take_over": take_over or False}

        def stop() -> bool:
            return not other_playbook.run("stop", inventories, variables)[0].returncode

        abandoned.watch_start(lambda: self.provider.connect(cluster), state_dir, stop)

    def _run_stage(self, cluster: Cluster, options: Mapping[str, Any], check: bool) -> dict[str, Any]:
        plan, lines = planning.Plan.load(options["plan"]), list[str]()
        if options["stage"] == "create" and not check:
            plan, lines = self._in_turn(cluster, plan)
            plan.in_turn = self.turn.is_held
        failed_start.begin()
        public_keys = _public_keys(cluster, options, make=not check)
        keys = stages.Keys(public_keys, options["join_key"], options["only_join_key"])
        if options["stage"] == "create" and not check:
            self._watch_if_for_run(cluster, plan, ssh_login.state_dir(cluster, options["state_dir"]))
        result = stages.run(self.provider, cluster, options["stage"], plan, keys, check)
        return {**result, "notices": lines + result["notices"], "plan": plan.plain()}

    def _watch_if_for_run(self, cluster: Cluster, plan: planning.Plan, state_dir: Path) -> None:
        access = self.provider.state.load(plan.state).access
        if access and access.for_run:
            abandoned.watch(lambda: self.provider.cloud(cluster, self.provider.state(access=access)), state_dir)
        else:
            abandoned.cancel(state_dir)

    def _destroy(self, cluster: Cluster, options: Mapping[str, Any], check: bool) -> dict[str, Any]:
        cloud = self.provider.connect(cluster, _settings(options))
        heads = cloud.members(HEAD)
        _caller(cluster, options).require_own(cloud, heads or cloud.vms())
        cost = spending.until_now(options["cost"]) if options["cost"] else None
        deleted: list[str] = []
        notices: list[str] = []

        def has_work() -> bool:
            nonlocal deleted, notices
            if cloud.members(HEAD) or self.turn.is_anybodys():
                return True
            # A real removal ends the bill before it reports such an error.
            with contextlib.suppress(CloudError):
                deleted, notices = cloud.destroy(check=True)
                return bool(deleted)
            return True

        if check or self._begin_removal(cloud, has_work):
            deleted, notices = cloud.destroy(check)
        if not check and (problem := self.turn.end()):
            notices.append(problem)
        diff = {"before": {"resources": deleted}, "after": {"resources": []}}
        verb = "Would remove" if check else "Removed"
        summary = [f"{verb} the cluster {cluster.name}: {listed(deleted, 12)}."] * bool(deleted)
        summary = summary or [f"There was nothing of the cluster {cluster.name} to remove."]
        summary += notices or ([] if check else ["Nothing of it remains."])
        summary += [total(cost)] * bool(deleted or cost) if cost or not heads else [billed.last_known(heads[0])]
        report_file.add(cost=cost)
        found = {"deleted": deleted, "notices": notices, "summary": summary, "cost": cost}
        return {"changed": bool(deleted), "diff": diff, **found}


def _settings(options: Mapping[str, Any]) -> Settings | None:
    if options["settings"] is None:
        return None
    path = options["settings"].get("storage_path")
    mounts = storage.mounts("ray_bucket_mounts", options["settings"].get("bucket_mounts") or {})
    parsed = {"storage_path": path and storage.parse("ray_storage_path", path), "bucket_mounts": mounts}
    return options["settings"] | parsed


def _public_keys(cluster: Cluster, options: Mapping[str, Any], make: bool) -> list[str]:
    return ssh_login.public_keys(cluster.ssh, ssh_login.state_dir(cluster, options["state_dir"]), make)


def _caller(cluster: Cluster, options: Mapping[str, Any]) -> Caller:
    return ssh_login.caller(cluster.ssh, ssh_login.state_dir(cluster, options["state_dir"]), options["take_over"])

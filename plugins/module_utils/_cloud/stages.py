"""The writing stages of a run, the same on every cloud: create, settle, shrink. Each carries the plan forward."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any, NamedTuple

from .._core.boot_script import boot_script
from . import calls, handover, resize
from .fill import Fill, Progress
from .model import DELETING, FAILED, REJECTED, RUNNING, STOPPED, Cloud, CloudError, Vm
from .plan import Plan, by_pool
from .spec import HEAD, path_of


class Keys(NamedTuple):
    """What new VMs are given: SSH public keys, and the secret with which a worker asks the head for its bundle."""

    ssh: Sequence[str]
    join: str


def create(cloud: Cloud, plan: Plan, keys: Keys) -> dict[str, Any]:
    """Make the network, ask for the head and all pools at once, and return when the head runs."""
    try:
        purposes = list(cloud.memo.get("purposes", []))
        plan.head_address = cloud.prepare()
        # Another controller may have got ahead since the plan. Its VMs count, and are not ours to take back.
        if plan.fresh and (heads := cloud.members(HEAD)):
            plan.fresh = False
            if heads[0].maker not in ("", cloud.memo.get("maker")):
                raise CloudError(
                    f"Somebody else has just made a cluster named {cloud.cluster.name}. Give yours another name."
                )
        _equip(cloud, plan, keys)
        handing = calls.start(handover.make, cloud, keys.ssh)
        _start_all(cloud, plan)
        notices, data = cloud.grant(), handing.result()
        if purposes != cloud.memo.get("purposes", []):
            data = handover.make(cloud, keys.ssh)
    except CloudError as error:
        if not plan.fresh:
            raise
        raise CloudError(f"{error}\n{_take_back(cloud, plan.progress[HEAD])}") from error
    wrote = any(progress.wrote for progress in plan.progress.values())
    return {
        "changed": plan.changed or wrote,
        "head_address": plan.head_address,
        "notices": notices,
        "handover": _addressed(data, plan.head_address),
    }


def _take_back(cloud: Cloud, head: Progress) -> str:
    # A request for a name that is taken is rejected.
    may_be_ours = head.wrote and REJECTED not in (reason for reason, _ in head.refusals.values())
    try:
        if not may_be_ours and any(vm.state not in (FAILED, DELETING) for vm in cloud.members(HEAD)):
            return "Another run has made the cluster meanwhile, so nothing was removed."
        cloud.destroy(check=False)
    except CloudError as error:
        return f"Cleaning up failed too, so run the down playbook: {error}"
    return "Everything that this run made has been removed."


def preview(cloud: Cloud, keys: Keys) -> dict[str, Any]:
    """What `create` returns, for check mode."""
    return {"handover": _addressed(handover.make(cloud, keys.ssh), cloud.memo.get("head_address") or "")}


def _addressed(data: dict[str, Any], head_address: str) -> dict[str, Any]:
    return {**data, "head_address": head_address} if "cluster" in data else data


def _equip(cloud: Cloud, plan: Plan, keys: Keys) -> None:
    cluster = cloud.cluster
    cloud.equip(
        keys.ssh, {pool: boot_script(cluster.name, pool, plan.head_address, keys.join) for pool in cluster.pools}
    )


def _start_all(cloud: Cloud, plan: Plan) -> None:
    if plan.renew_head:
        for head in cloud.members(HEAD):
            cloud.renew_head(head)
        plan.renew_head = False
    fills = {pool: Fill(cloud, pool, machine, plan.progress[pool]) for pool, machine in cloud.cluster.machines.items()}
    head_is_up = threading.Event()
    known: list[Vm] | None = [] if plan.fresh else None
    pools = [calls.start(fill.run, head_is_up, known) for pool, fill in fills.items() if pool != HEAD]
    try:
        fills[HEAD].run(known=known)
        if plan.fresh and plan.progress[HEAD].refusals:
            # Its name may have gone to another controller's request: then this waits for that head.
            fills[HEAD].run()
    finally:
        head_is_up.set()
        wait(pools)
    # A pool's error is not raised here, where it would take a new cluster back: `settle` meets it again.
    if plan.progress[HEAD].refusals and not any(vm.state == RUNNING for vm in cloud.members(HEAD)):
        raise CloudError("\n  ".join(["The head could not be started:", *plan.progress[HEAD].explain()]))


def _fill(cloud: Cloud, plan: Plan, pool: str) -> None:
    machine, progress = cloud.cluster.pools[pool], plan.progress[pool]
    if pool in plan.steady:
        # Any higher target would bring back the workers that the autoscaler removes meanwhile.
        vms = cloud.members(pool)
        stopped = any(vm.state == STOPPED for vm in vms)
        progress.target = resize.target(machine, vms, [], started=True) if stopped else machine.bounds[0]
    elif pool in plan.following:
        progress.target = resize.target(machine, cloud.members(pool), progress.requests, started=True)
    Fill(cloud, pool, machine, progress).run()


def settle(cloud: Cloud, plan: Plan, keys: Keys) -> dict[str, Any]:
    """Wait for the pools, fall back where needed, and name the workers that `shrink` will delete."""
    cluster = cloud.cluster
    _equip(cloud, plan, keys)
    calls.each(partial(_fill, cloud, plan), cluster.pools)

    lines, short, surplus, running = [], [], [], 0
    plan.full = []
    for pool, vms in by_pool(cluster, cloud.vms()).items():
        machine, progress = cluster.machines.get(pool), plan.progress.get(pool)
        if machine and progress and pool in plan.steady:
            progress.target = max(len(resize.usable(machine, vms)), machine.bounds[0])
        if pool != HEAD:
            surplus += resize.surplus(machine, vms, progress.target if progress else 0)
        if machine is None or progress is None:
            continue
        got = Counter(vm.placement for vm in resize.usable(machine, vms))
        have = sum(got.values())
        running += 0 if pool == HEAD else min(have, progress.target)
        summary = f"{path_of(pool)} has {have} of {progress.target} VMs"
        summary += "".join(f", {count} x {placement}" for placement, count in got.items())
        if dear := sum(count for placement, count in got.items() if machine.spot and not placement.spot):
            lines.append(f"{path_of(pool)} runs {dear} VMs on-demand, at the full price, as on_demand_fallback allows.")
        if have < progress.target:
            short.append("\n  ".join([f"{summary}:", *progress.explain()]))
            continue
        plan.full.append(pool)
        if progress.refusals:
            lines.append("\n  ".join([f"{summary}, after:", *progress.explain()]))
    if short and (plan.min_workers is None or running < plan.min_workers):
        cloud.finish(plan.full)
        advice = (
            "The VMs that did start are kept, and billed. Rerun to try again, list more sizes or zones, set"
            " on_demand_fallback, accept fewer with ray_min_workers, or run the down playbook."
        )
        raise CloudError("\n".join([*short, advice]))
    plan.surplus = [vm.name for vm in surplus]
    return {
        "changed": any(progress.wrote for progress in plan.progress.values()),
        "notices": short + lines,
        "surplus": [vm.address for vm in surplus if vm.state == RUNNING and vm.address],
    }


def shrink(cloud: Cloud, plan: Plan, keys: Keys) -> dict[str, Any]:
    """Delete the workers that `settle` named, and no others."""
    names = set(plan.surplus)
    doomed = [vm for vm in cloud.vms() if vm.name in names and vm.pool != HEAD] if names else []
    if doomed:
        calls.each(lambda handle: calls.until(partial(cloud.done, handle), "workers to go"), cloud.delete(doomed))
    if plan.changed or doomed:
        _equip(cloud, plan, keys)
        cloud.finish(plan.full)
    plan.surplus = []
    return {"changed": bool(doomed), "deleted": sorted(vm.name for vm in doomed)}

"""The writing stages of a run, the same on every cloud: create, settle, shrink. Each carries the plan forward."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any, NamedTuple

from .._core.boot_script import boot_script
from . import calls, handover, quote, resize, stop_stages
from .data import Json
from .fill import Fill, Progress
from .head import delete_workers
from .model import DELETING, FAILED, PENDING, REJECTED, RUNNING, STOPPED, CloudError, Refusal, Vm
from .plan import Plan, by_pool
from .prices import Rates, Use
from .provider import Cloud, Provider
from .spec import HEAD, Cluster, path_of


class Keys(NamedTuple):
    """What new VMs are given: SSH public keys, and the secret with which a worker asks the head for its bundle."""

    ssh: Sequence[str]
    join: str
    # No earlier run has given the head a join key.
    head_knows_no_other: bool = False


def run(
    provider: Provider[Any, Any], cluster: Cluster, stage: str, plan: Plan, keys: Keys, check: bool = False
) -> dict[str, Any]:
    """Run one stage, and leave in `plan` what the next one needs."""
    result: dict[str, Any] = {"changed": False, "notices": []}
    if check and stage != "create":
        return {**result, "surplus": []}
    cloud = provider.cloud(cluster, provider.state.load(plan.state))
    if stage == "create":
        describe = partial(handover.make, provider.name, cloud, keys.ssh)
        planned = Rates.load(plan.rates) if plan.rates else None
        pricing = quote.Lookup(cloud.price_list(), planned) if planned else None
        result.update({"handover": describe()} if check else _create(cloud, plan, keys, describe))
        if pricing and planned:
            rates, lines = quote.for_the_head(pricing, planned, plan.changed)
            result["handover"]["cost"] = {"rates": rates.plain(), "earlier": plan.earlier}
            result["notices"] += lines
        result.update(changed=result["changed"] or plan.changed, diff=plan.diff)
        if "cluster" in result["handover"]:
            result["handover"]["head_address"] = cloud.state.head_address
    else:
        result.update((_settle if stage == "settle" else _shrink)(cloud, plan, keys))
    plan.state = cloud.state.plain()
    return result


def _create(cloud: Cloud, plan: Plan, keys: Keys, describe: Callable[[], Json]) -> dict[str, Any]:
    """Make the network, ask for the head and all pools at once, and return when the head runs."""
    try:
        purposes = list(cloud.state.purposes)
        plan.head_address = cloud.prepare()
        if plan.fresh and not plan.in_turn:
            _follow_earlier_run(cloud, plan)
        _set_boot_inputs(cloud, plan, keys)
        if not plan.head_address:
            _learn_head_address(cloud, plan)
            _set_boot_inputs(cloud, plan, keys)
        _give_pools_our_key(cloud, plan, keys)
        describing = calls.start(describe)
        _start_all(cloud, plan)
        notices, data = cloud.grant(), describing.result()
        if purposes != cloud.state.purposes:
            data = describe()
    except CloudError as error:
        if not plan.fresh:
            raise
        raise CloudError(f"{error}\n{_roll_back(cloud, plan.progress[HEAD])}") from error
    wrote = any(progress.wrote for progress in plan.progress.values())
    return {"changed": wrote, "head_address": plan.head_address, "notices": notices, "handover": data}


def _follow_earlier_run(cloud: Cloud, plan: Plan) -> None:
    """With no turn, another controller may have got ahead. Its VMs count, and are not ours to roll back."""
    heads = cloud.members(HEAD)
    if heads:
        plan.fresh = False
        if heads[0].maker not in ("", cloud.state.maker):
            raise CloudError(
                f"Somebody else has just made a cluster named {cloud.cluster.name}. Give yours another name."
            )
    for head in (vm for vm in heads if vm.state in (PENDING, RUNNING)):
        plan.new_head = False
        if changes := resize.outdated(cloud.cluster.head, head):
            raise CloudError(
                f"Another `up` has just made the head with other settings ({'; '.join(map(str, changes))}). "
                "Run again once that has ended."
            )


def _roll_back(cloud: Cloud, head: Progress) -> str:
    # A request for a name that is taken is rejected.
    may_be_ours = head.wrote and REJECTED not in (reason for reason, _ in head.refusals.values())
    try:
        if not may_be_ours and any(vm.state not in (FAILED, DELETING) for vm in cloud.members(HEAD)):
            if head.refusals:
                return "Another run has made the cluster meanwhile, so nothing was removed."
            return (
                "There is a head, from a request that got no answer or from another run, so nothing was removed. It is"
                " billed: run again, or run down."
            )
        cloud.destroy(check=False)
    except CloudError as error:
        return f"Cleaning up failed too, so run the down playbook: {error}"
    return "Everything that this run made has been removed."


def _set_boot_inputs(cloud: Cloud, plan: Plan, keys: Keys) -> None:
    cluster = cloud.cluster
    cloud.set_boot_inputs(
        keys.ssh, {pool: boot_script(cluster.name, pool, plan.head_address, keys.join) for pool in cluster.pools}
    )


def _give_pools_our_key(cloud: Cloud, plan: Plan, keys: Keys) -> None:
    """Pools that are older than this run may hold the join key of a controller that this head has never heard of."""
    if (plan.new_head or keys.head_knows_no_other) and not (plan.fresh or plan.pools_have_our_key):
        cloud.renew_boot_scripts()
        plan.pools_have_our_key = True


def _renew_head(cloud: Cloud, plan: Plan, before_undoing: Callable[[], object] = tuple) -> None:
    for head in cloud.members(HEAD) if plan.renew_head else ():
        try:
            cloud.renew(head)
        except Refusal as refusal:
            before_undoing()
            raise stop_stages.refused_start(cloud, head, refusal, stop_again=plan.resumes) from refusal
    plan.renew_head = False


def _no_head(plan: Plan) -> CloudError:
    return CloudError("\n  ".join(["The head could not be started:", *plan.progress[HEAD].explain()]))


def _learn_head_address(cloud: Cloud, plan: Plan) -> None:
    """Where the address comes with the cloud's answer to a request for the head, the pools wait for that answer."""
    _renew_head(cloud, plan)
    Fill(cloud, HEAD, cloud.cluster.head, plan.progress[HEAD]).step([] if plan.fresh else cloud.members(HEAD))
    if not cloud.state.head_address:
        # Another controller may have asked first.
        others = (vm.address for vm in cloud.members(HEAD) if vm.state in (PENDING, RUNNING))
        cloud.state.head_address = next(others, "")
    plan.head_address = cloud.state.head_address
    if not plan.head_address:
        raise _no_head(plan)


def _start_all(cloud: Cloud, plan: Plan) -> None:
    # A head that resumes boots beside its workers, unless they could take its share of a quota that is too small.
    if not plan.resumes or plan.min_workers is not None:
        _renew_head(cloud, plan)
    fills = {pool: Fill(cloud, pool, machine, plan.progress[pool]) for pool, machine in cloud.cluster.machines.items()}
    head_is_up = threading.Event()
    known: list[Vm] | None = [] if plan.fresh else None
    pools = [calls.start(fills[pool].run, head_is_up, known) for pool in cloud.cluster.pools]

    def end_pools() -> None:
        head_is_up.set()
        wait(pools)

    try:
        _renew_head(cloud, plan, end_pools)
        fills[HEAD].run(known=None if plan.progress[HEAD].requests else known)
        if plan.fresh and plan.progress[HEAD].refusals:
            # Its name may have gone to another controller's request: then this waits for that head.
            fills[HEAD].run()
    finally:
        end_pools()
    # A pool's error is not raised here, where it would roll a new cluster back: `settle` meets it again.
    if plan.progress[HEAD].refusals and not any(vm.state == RUNNING for vm in cloud.members(HEAD)):
        raise _no_head(plan)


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


def _require_head(cloud: Cloud, vms: Sequence[Vm]) -> None:
    """ray_max_cost acts during a run too. Nothing would end the workers that the run has made since."""
    access = cloud.state.access
    if access and access.max_cost and not any(vm.pool == HEAD and Use.of(vm).running for vm in vms):
        delete_workers(cloud, cloud.vms)
        raise CloudError(
            "The head has stopped or gone during this run, as it does at ray_max_cost, so the workers were deleted."
            " Raise the limit and run again, or run down."
        )


def _settle(cloud: Cloud, plan: Plan, keys: Keys) -> dict[str, Any]:
    """Wait for the pools, fall back where needed, and name the workers that `shrink` will delete."""
    cluster = cloud.cluster
    _set_boot_inputs(cloud, plan, keys)
    _give_pools_our_key(cloud, plan, keys)
    calls.each(partial(_fill, cloud, plan), cluster.pools)

    lines, short, surplus, running = [], [], [], 0
    plan.full = []
    listed = cloud.vms()
    _require_head(cloud, listed)
    for pool, vms in by_pool(cluster, listed).items():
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
    wrote = any(progress.wrote for progress in plan.progress.values())
    # `finish` must follow every request for VMs, also one for a worker that went after the plan was made.
    plan.changed |= wrote
    return {
        "changed": wrote,
        "notices": short + lines,
        "surplus": [vm.address for vm in surplus if vm.state == RUNNING and vm.address],
    }


def _shrink(cloud: Cloud, plan: Plan, keys: Keys) -> dict[str, Any]:
    """Delete the workers that `settle` named, and no others."""
    names = set(plan.surplus)
    surplus = [vm for vm in cloud.vms() if vm.name in names and vm.pool != HEAD] if names else []
    if surplus:
        calls.each(lambda handle: calls.until(partial(cloud.done, handle), "workers to go"), cloud.delete(surplus))
    if plan.changed or surplus:
        _set_boot_inputs(cloud, plan, keys)
        cloud.finish(plan.full)
    plan.surplus = []
    return {"changed": bool(surplus), "deleted": sorted(vm.name for vm in surplus)}

"""What a run will do, found with reading calls only, and refused if it cannot work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

from .._core.values import InputError
from .._core.versions import fingerprint
from . import budget, calls, cost, disruption, images, ownership, quote, resize, spending
from .fill import Progress
from .model import (
    DELETING,
    FAILED,
    NOT_OFFERED,
    PENDING,
    RUNNING,
    STOPPED,
    Capacity,
    Change,
    CloudError,
    Observed,
    Vm,
    diff,
)
from .prerequisites import Prerequisites, report
from .price_cache import Found
from .prices import Rates, Use
from .provider import Cloud
from .quota import allot
from .rights import RequiredAccess
from .spec import HEAD, Cluster, Placement, path_of


class _Stopped(CloudError):
    """Its message already lists every problem."""


class _Unusable(_Stopped, InputError):
    """Among the problems is a pool with no size that can be used."""


@dataclass
class Plan:
    progress: dict[str, Progress]
    # The cloud's state, as `CloudState.plain` gives it.
    state: dict[str, Any] = field(default_factory=dict)
    # Nothing of the cluster existed, so a failure may roll everything back.
    fresh: bool = False
    # The VMs that it was made for, as `fingerprint_of` gives them.
    found: str = ""
    # If the run needs the cloud's turn, the task's options with which `create` plans anew if it has to.
    inputs: dict[str, Any] | None = None
    # The run has the cloud's turn, so no other can have changed the cluster since.
    in_turn: bool = False
    changed: bool = False
    # The fewest workers that count as success; None for all.
    min_workers: int | None = None
    renew_head: bool = False
    # The run makes a head, or a new disk for it, and so the head will know only this controller's join key.
    new_head: bool = False
    pools_have_our_key: bool = False
    # The head is stopped and keeps its disk, and no worker is left.
    resumes: bool = False
    # The names of the workers that `shrink` deletes.
    surplus: list[str] = field(default_factory=list)
    # The pools that this run leaves at whatever size their scaler gives them meanwhile.
    following: list[str] = field(default_factory=list)
    # Those of them that belong to Ray's autoscaler: this run only brings them up to their `min`.
    steady: list[str] = field(default_factory=list)
    # The pools that `settle` found at their target.
    full: list[str] = field(default_factory=list)
    head_address: str = ""
    # The head's placement and price, in words. Empty if the cluster could not be checked.
    head_vm: str = ""
    cidr: str = ""
    # The plan stage changed the account, as by enabling an API.
    set_up: bool = False
    diff: dict[str, Any] = field(default_factory=dict)
    # For the guard, if the run disturbs a cluster that is there.
    disruption: dict[str, Any] | None = None
    # As `Rates.plain` gives them.
    rates: dict[str, Any] | None = None
    # The cost.Earlier that a head with a new disk goes on from.
    earlier: list[Any] | None = None

    def plain(self) -> dict[str, Any]:
        return {**vars(self), "progress": {pool: progress.plain() for pool, progress in self.progress.items()}}

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> Plan:
        return cls(**{**data, "progress": {pool: Progress.load(item) for pool, item in data["progress"].items()}})


def fingerprint_of(vms: Sequence[Vm]) -> str:
    return fingerprint(sorted([vm.name, vm.identity, vm.state] for vm in vms if vm.state != DELETING))


def by_pool(cluster: Cluster, vms: Sequence[Vm]) -> dict[str, list[Vm]]:
    """Every pool of the file, then those that only the cloud still knows."""
    pools: dict[str, list[Vm]] = {pool: [] for pool in cluster.machines}
    for vm in vms:
        if vm.state != DELETING:
            pools.setdefault(vm.pool, []).append(vm)
    return pools


def make(
    cloud: Cloud,
    allow_replace: bool,
    min_workers: int | None,
    check: bool,
    caller: ownership.Caller | None = None,
    announce: Callable[[str], None] = lambda line: None,
    counted: cost.Cost | None = None,
) -> tuple[Plan, list[str], cost.Cost | None]:
    """The plan, the lines that describe it, and what the cluster will cost if it could be checked.

    Unless `check` is set, this first sets up the account, and says so through `announce`. `counted` is
    the head's own count of the cost, if it gave one.
    """
    pricing, reading = quote.begin(cloud), calls.start(_read, cloud)
    try:
        account = cloud.prerequisites()
    except CloudError:
        # The same cause stops the reading, whose message is the more exact one.
        reading.result()
        raise
    if account.setups and not check:
        wait([reading])
        account.set_up(announce)
        pricing, reading = quote.begin(cloud), calls.start(_read, cloud)
    try:
        return _make(cloud, account, reading, pricing, allow_replace, min_workers, check, caller, counted)
    except _Stopped:
        raise
    except (InputError, CloudError) as error:
        if account.problems:
            raise CloudError(report([*account.problems, str(error)], account.notes)) from error
        if not account.setups or isinstance(error, InputError):
            raise
        cloud.state.purposes = []
        plan = Plan({}, cloud.state.plain(), fresh=True, changed=True)
        return plan, [*account.notes, f"Until then, the cluster could not be checked. {error}"], None


def _read(cloud: Cloud) -> tuple[Observed, dict[str, str]]:
    """What exists, and why a pool has no baked image."""
    looking = calls.start(images.look_up, cloud)
    return cloud.observe(looking.result), looking.result()


def _make(
    cloud: Cloud,
    account: Prerequisites,
    reading: Future[tuple[Observed, dict[str, str]]],
    pricing: Future[Found],
    allow_replace: bool,
    min_workers: int | None,
    check: bool,
    caller: ownership.Caller | None,
    counted: cost.Cost | None,
) -> tuple[Plan, list[str], cost.Cost]:
    observed, unbaked = reading.result()
    cluster = cloud.cluster
    if caller:
        caller.require_own(cloud, observed.vms)
    for_run = bool(cloud.state.access and cloud.state.access.for_run) and ownership.made_by_run(observed.vms)
    cloud.state.maker = ownership.mark(cloud) + ownership.FOR_RUN * for_run
    pools = by_pool(cluster, observed.vms)
    replacements = _replacements(cluster, pools)
    if replacements and not (allow_replace or check):
        raise InputError(_needs_consent(replacements))

    plan = Plan({}, fresh=not observed.exists, min_workers=min_workers, cidr=observed.cidr)
    plan.found = fingerprint_of(observed.vms)
    stopped = [vm for vm in pools[HEAD] if vm.state == STOPPED and not cloud.rebuilds(vm)]
    plan.resumes = bool(stopped) and all(vm.pool == HEAD or vm.state == DELETING for vm in observed.vms)
    if plan.resumes:
        # Its pools start as a new cluster's do.
        observed.started, observed.steady = set(), set()
    missing = {}
    for pool, machine in cluster.machines.items():
        requests = observed.requests.get(pool, [])
        target = resize.target(machine, pools[pool], requests, pool in observed.started)
        if pool in observed.steady and not any(resize.outdated(machine, vm) for vm in pools[pool]):
            plan.steady.append(pool)
            target = max(target, len(resize.usable(machine, pools[pool])))
        plan.progress[pool] = Progress(target, list(requests))
        missing[pool] = target - resize.expected(machine, pools[pool], requests)
    plan.following = [pool for pool in cluster.pools if pool in observed.started and missing[pool] <= 0]
    plan.renew_head = bool(pools[HEAD]) and missing[HEAD] > 0
    growing = [pool for pool, count in missing.items() if count > 0]
    # A pool that starts empty is checked too, or its first scale-out would be the one to find a misspelt size.
    idle = [pool for pool in cluster.pools if pool not in observed.started and pool not in growing]
    baked = images.review(cloud.state, unbaked, growing + idle)
    capacity = cloud.capacity(growing + idle) if growing or idle else Capacity()
    cluster = cloud.cluster
    for (pool, placement), why in capacity.barred.items():
        plan.progress[pool].refusals[placement] = (NOT_OFFERED, why)
    shares, shortages = allot(cluster, {pool: missing[pool] for pool in growing}, capacity)
    short = sum(missing[pool] - sum(shares[pool].values()) for pool in growing)
    _require(cluster, plan, [*account.problems, *capacity.problems], shortages, short, account.notes)

    before = {pool: len(vms) for pool, vms in pools.items()}
    after = {pool: plan.progress[pool].target if pool in plan.progress else 0 for pool in pools}
    rebuilds_head = plan.renew_head and any(map(cloud.rebuilds, pools[HEAD]))
    plan.new_head = rebuilds_head or not (pools[HEAD] or observed.requests.get(HEAD))
    found = disruption.of_change(cluster, pools, after, rebuilds_head)
    plan.disruption = found._asdict() if found else None
    plan.set_up = bool(account.done)
    plan.changed = bool(account.notes or observed.changes or growing or replacements or before != after)
    access = cloud.state.access or RequiredAccess()
    lookup = quote.Lookup(cloud.price_list(), quote.unpriced(cloud, observed.vms), pricing)
    rates = quote.for_the_plan(lookup, check or bool(access.max_cost), counted)
    lines, planned = _describe(cluster, pools, after, shares, rates)
    plan.head_vm = next((f"1 x {_priced(rates, HEAD, use.placement)}" for use in planned if use.pool == HEAD), "")
    earlier = spending.so_far(rates, observed.vms, counted)
    total, plan.rates = cost.of(rates, planned, earlier.spent), rates.plain()
    plan.earlier = list(earlier) if plan.renew_head and any(map(cloud.rebuilds, pools[HEAD])) else None
    plan.state = cloud.state.plain()
    lines += quote.describe(total, rates)
    if access.max_cost:
        lines += budget.require(access.max_cost, access.notice_seconds, total, rates, plan.renew_head)
    elif access.limit:
        lines.append(budget.of_a_stopped_head(total, rates))
    lines += [*map(str, observed.changes), *(f"Replace {change}" for change in replacements)]
    lines += [f"{path_of(pool)}: {line}" for pool, progress in plan.progress.items() for line in progress.explain()]
    lines += [*shortages.values(), *observed.lacks, *observed.unchecked, *observed.notes, *account.notes]
    lines += [*capacity.unchecked, *capacity.notes, *baked]
    if replacements and not allow_replace:
        lines.append("The replacements need a go-ahead: -e ray_allow_replace=true")
    counts = [Change(path_of(pool), "VMs", before[pool], after[pool]) for pool in pools]
    plan.diff = diff(counts + observed.changes + replacements)
    return plan, lines, total


def _replacements(cluster: Cluster, pools: Mapping[str, list[Vm]]) -> list[Change]:
    found = {}
    for pool, machine in cluster.machines.items():
        for vm in pools[pool]:
            if vm.state != FAILED:
                found.update({str(change): change for change in resize.outdated(machine, vm)})
            elif pool == HEAD:
                # It may have run before, and then its disk holds the user's work.
                found[HEAD] = Change(HEAD, "state", f"failed ({vm.error})", RUNNING)
    return list(found.values())


def _needs_consent(replacements: Sequence[Change]) -> str:
    return "\n".join(
        [
            "These changes cannot be made on running VMs, so nothing was changed:",
            *(f"  {change}" for change in replacements),
            "Workers would be drained and replaced. The head would be restarted for a new size, and for anything else"
            " rebuilt with an empty disk. To go ahead, rerun with -e ray_allow_replace=true.",
        ]
    )


def _require(
    cluster: Cluster, plan: Plan, problems: list[str], shortages: Mapping[str, str], short: int, notes: list[str]
) -> None:
    """Stop the run with all its problems at once, so that the user need not find them one run at a time."""
    unusable = {
        pool: "\n  ".join([f"{path_of(pool)} lists no size that can be used:", *progress.explain()])
        for pool, progress in plan.progress.items()
        if progress.refusals and len(progress.refusals) == len(cluster.machines[pool].placements)
    }
    workers = sum(progress.target for pool, progress in plan.progress.items() if pool != HEAD)
    enough = HEAD not in shortages and plan.min_workers is not None and workers - short >= plan.min_workers
    lacking = [] if enough else [why for pool, why in shortages.items() if pool not in unusable]
    if problems or unusable or lacking:
        advice = ["Ask for more quota, or lower the count."] if lacking else []
        text = report([*problems, *unusable.values(), *lacking], [*advice, *notes])
        raise _Unusable(text) if unusable else _Stopped(text)


def _describe(
    cluster: Cluster,
    pools: Mapping[str, list[Vm]],
    after: Mapping[str, int],
    shares: Mapping[str, Counter[Placement]],
    rates: Rates,
) -> tuple[list[str], Counter[Use]]:
    """A line for each pool, and the VMs that the run will leave."""
    lines, planned = [], Counter[Use]()
    for pool, vms in pools.items():
        machine = cluster.machines.get(pool)
        usable = resize.usable(machine, vms) if machine else []
        going = {vm.name for vm in resize.surplus(machine, usable, after[pool])}
        result = Counter(vm.placement for vm in usable if vm.name not in going) + shares.get(pool, Counter())
        planned.update({Use(pool, placement): count for placement, count in result.items()})
        parts = [f"{count} x {_priced(rates, pool, placement)}" for placement, count in result.items()]
        now = sum(vm.state in (PENDING, RUNNING) for vm in vms)
        size = str(now) if now == after[pool] else f"{now} -> {after[pool]}"
        stopped = sum(vm.state == STOPPED for vm in vms)
        lines.append(
            f"{path_of(pool)}: {size}"
            + (f" ({', '.join(parts)})" if parts else "")
            + (f"; {stopped} stopped now" if stopped else "")
        )
        if machine and pool in shares and len(machine.placements) > 1:
            prices = {placement: rates.of_vm(pool, placement) or 0 for placement in machine.placements}
            dearest = max(prices, key=prices.__getitem__)
            if prices[dearest] and dearest not in result:
                lines.append(f"  dearest fallback: {_priced(rates, pool, dearest)}")
    return lines, planned


def _priced(rates: Rates, pool: str, placement: Placement) -> str:
    price = rates.of_vm(pool, placement)
    return str(placement) + ("" if price is None else f" at ${price:.4f}/h")

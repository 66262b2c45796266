"""Plans node pools with reading calls only, then makes and changes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from .._azure import account, catalogue, wire
from .._azure.errors import AzureError, unless_denied
from .._azure.spec import AzureMachine
from .._cloud import calls, tags
from .._cloud.data import Json, dig
from .._cloud.model import REJECTED, Change, CloudError
from .._cloud.spec import Placement
from .._core.schema import child
from .._core.values import InputError, refuse
from . import bodies, shapes
from .bodies import DesiredPool
from .client import Client, is_busy
from .shapes import Shape


@dataclass
class Step:
    desired: DesiredPool
    found: Json | None
    # The sizes that may do, best first. Once the pool exists, only its own. A shape is None if we may not look it up.
    choices: list[tuple[str, Shape | None]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    anew: bool = True

    @property
    def size(self) -> str:
        return self.choices[0][0]

    @property
    def shape(self) -> Shape | None:
        return self.choices[0][1]

    @property
    def summary(self) -> str:
        low, first, high = self.desired.counts(self.shape)
        return f"{first} x {Placement(self.size, '', self.desired.spot)}, scaling from {low} to {high}"

    @property
    def replaces(self) -> bool:
        return self.anew and bool(self.found)


class Pools:
    """The node pools of one owner in one AKS cluster."""

    def __init__(self, client: Client, owner: str) -> None:
        self.client, self.owner = client, owner
        self.notices: list[str] = []

    def owned(self) -> dict[str, Json]:
        return {name: pool for name, pool in self.client.pools.items() if bodies.is_owned(pool, self.owner)}

    def settle(self, names: Sequence[str]) -> None:
        """Wait for what an interrupted run left going."""

        def settled() -> bool:
            return not any(is_busy(pool) for name, pool in self.owned().items() if name in names)

        if not settled():
            calls.until(lambda: not self.client.read() or settled(), "AKS to finish its work on our node pools")

    def find(self, name: str) -> Json | None:
        found = self.client.pools.get(name)
        if found and not bodies.is_owned(found, self.owner):
            other = dig(found, "tags", tags.OWNER)
            raise InputError(
                f"The node pool {name} exists, and {f'belongs to {other}' if other else 'rayfleet did not make it'}."
                " It is left alone: choose another name."
            )
        return found

    @cached_property
    def _location(self) -> str:
        return wire.region(self.client.cluster["location"])

    @cached_property
    def _offer(self) -> tuple[dict[str, Json] | None, dict[str, float]]:
        """Sizes and free quota. Somebody whose role covers only the AKS cluster can read neither."""
        arm, place = self.client.arm, self._location

        def sizes() -> dict[str, Json] | None:
            try:
                return unless_denied(partial(catalogue.sizes, arm, place))
            except InputError:
                return None

        skus, quota = calls.together(sizes, partial(unless_denied, partial(catalogue.quota, arm, place)))
        return skus, quota or {}

    def plan(self, desired: DesiredPool, allow_replace: bool, switch: str) -> Step:
        """`switch` is what the user sets to allow a replacement."""
        step = Step(desired, found := self.find(desired.name))
        fixed = bodies.fixed_changes(desired, found) if found else []
        if fixed and not allow_replace:
            raise InputError(
                f"This cannot change in place: {'; '.join(map(str, fixed))}. Set {switch} to delete the node pool,"
                " with all that runs on it, and make it again."
            )
        if found and not fixed:
            shape = shapes.of_text(dig(found, "tags", bodies.SHAPE), found.get("maxPods"))
            if why := _misfit(desired, shape):
                raise refuse(child(desired.path, "size"), found["vmSize"], why.removesuffix("."))
            step.anew, step.choices = False, [(found["vmSize"], shape)]
            step.changes = bodies.changes(desired, shape, found)
        else:
            step.choices = self._choices(desired, found)
            step.changes = fixed or [Change(bodies.subject(desired.name), "", None, step.summary)]
        return step

    def _choices(self, desired: DesiredPool, replaced: Json | None) -> list[tuple[str, Shape | None]]:
        skus, free = self._offer
        if skus is None:
            return [(size, None) for size in desired.nodes.sizes]
        if replaced and (sku := skus.get(replaced["vmSize"].lower())):
            _take(free, sku, bodies.is_spot(replaced), -replaced.get("count", 0))
        choices: list[tuple[str, Shape | None]] = []
        reasons = []
        sizes = desired.nodes.sizes
        if not desired.nodes.size:
            # Of the default sizes, those of a series with quota come first: a pool that starts empty never falls back.
            offered = [size for size in sizes if size.lower() in skus] or sizes
            sizes = tuple(sorted(offered, key=lambda size: free.get(dig(skus, size.lower(), "family"), 1) <= 0))
        for size in sizes:
            if why := _obstacle(desired, size, skus, free):
                reasons.append(f"{size}: {why}")
            else:
                choices.append((skus[size.lower()]["name"], shapes.of_size(skus[size.lower()], desired.pod)))
        if not choices:
            raise InputError(
                f"{child(desired.path, 'size')} has no size that will do in {self._location}. " + " ".join(reasons)
            )
        if desired.nodes.size:
            self.notices += [f"{bodies.subject(desired.name)} skips {reason}" for reason in reasons]
        _take(free, skus[choices[0][0].lower()], desired.spot, desired.counts(choices[0][1])[1])
        return choices

    def apply(self, steps: Sequence[Step]) -> None:
        """All at once, but what is replaced goes first, since its quota may be needed."""

        def attempt(step: Step) -> str:
            try:
                self._apply(step)
            except CloudError as error:
                return str(error)
            return ""

        calls.each(self.client.delete, [step.desired.name for step in steps if step.replaces])
        if failures := list(filter(None, calls.each(attempt, [step for step in steps if step.changes]))):
            raise CloudError("\n".join(failures))

    def _apply(self, step: Step) -> None:
        name = step.desired.name
        if step.found and not step.anew:
            self.client.put(name, bodies.update(step.desired, step.shape, step.found), step.found)
            return
        while True:
            try:
                body = bodies.create(step.desired, step.size, step.shape, self.client.pools.values())
                self.client.put(name, body, None)
                return
            except AzureError as error:
                # AKS keeps a pool whose creation failed after it was accepted, and bills for the nodes that it got.
                if error.status == 200:
                    self.client.delete(name)
                if len(step.choices) == 1 or not _is_shortage(error):
                    raise
                self.notices.append(f"{bodies.subject(name)} skips {step.size}: {error.detail}")
                del step.choices[0]


def _is_shortage(error: AzureError) -> bool:
    return error.refusal().reason != REJECTED or any("Quota" in code for code in error.codes)


def _take(free: dict[str, float], sku: Json, spot: bool, count: int) -> None:
    for name, each in catalogue.needs(sku, spot).items():
        if name in free:
            free[name] -= each * count


def _misfit(desired: DesiredPool, shape: Shape | None) -> str | None:
    if not shape:
        return None
    if shape.cpu < 2:
        return "AKS needs at least 2 cores on a node."
    if desired.pod and not shape.holds(desired.pod):
        return f"A node has room for {shape.room}, which is too little for one pod. Ask for less, or use a larger size."
    return None


def _obstacle(desired: DesiredPool, size: str, skus: dict[str, Json], free: dict[str, float]) -> str | None:
    for zone in desired.nodes.zones or ("",):
        if why := catalogue.obstacle(skus, AzureMachine(), Placement(size, zone, desired.spot), {}):
            return why
    sku = skus[size.lower()]
    if why := _misfit(desired, shape := shapes.of_size(sku, desired.pod)):
        return why
    first = desired.counts(shape)[1]
    for name, each in catalogue.needs(sku, desired.spot).items():
        if first and each * first > free.get(name, each * first):
            spot = " Or set spot: false." if name == account.SPOT_QUOTA else ""
            return (
                f"{first} nodes need {each * first:g} of the quota {name}, and {free[name]:g} is free."
                f" Ask for more at {account.QUOTA_PAGE}.{spot}"
            )
    return None

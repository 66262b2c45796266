"""The head's count of what its cluster has spent. It reads no file and no clock, and makes no call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._cloud import cost
from .._cloud.cost import Earlier
from .._cloud.data import Json
from .._cloud.model import Vm
from .._cloud.prices import NETWORK, Item, Rates, Use, add, epoch, total
from .._cloud.spec import HEAD, Placement

FORMAT = 1
# A machine that is back within this time has only rebooted, and was billed all along.
REBOOT_SECONDS = 600
# A head that has gone on for this long after a stop began was not stopped.
_STOPPING_SECONDS = 1800
# For how long a VM that has gone is remembered, so that it is not counted from its start again if it returns.
_REMEMBERED_SECONDS, _MOST_REMEMBERED = 7 * 86400, 2000
# A VM that the listings have missed is counted if it was made within this time.
_MISSED_SECONDS = 600
# Stands for a sum that an earlier head did not know. It never gets a price.
_LOST = Item("what an earlier head spent", "")


class Seen(NamedTuple):
    """A VM that exists."""

    name: str
    use: Use
    # When it was made; 0 if that is not known.
    created: float = 0
    address: str = ""

    @classmethod
    def of(cls, vm: Vm) -> Seen:
        return cls(vm.name, Use.of(vm), epoch(vm.created), vm.address)

    @classmethod
    def load(cls, row: Sequence[Any]) -> Seen:
        name, (pool, placement, running), *rest = row
        return cls(name, Use(pool, Placement(*placement), running), *rest)


class Entry(NamedTuple):
    vm: Seen
    # When it last started to run, and when it went; 0 while it is there.
    started: float
    ended: float = 0


@dataclass
class Ledger:
    rates: Rates
    # When the count began, and up to when it has been made.
    since: float
    at: float
    # When it was last known which VMs there are.
    listed: float
    # The time before this one was counted by an earlier head.
    floor: float = 0
    # When rayfleet began to stop the head, and whether the head did that itself.
    stopping: float = 0
    by_itself: bool = False
    # When the head last came back from being stopped.
    resumed: float = 0
    spent: dict[str, float] = field(default_factory=dict)
    # The hours of what has no price yet, by pool. They are priced once it has one.
    unpriced: dict[str, dict[Item, float]] = field(default_factory=dict)
    vms: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def begin(cls, rates: Rates, head: Seen, now: float, earlier: Earlier | None = None) -> Ledger:
        """The network is counted from when the head was made."""
        start = min(earlier.at if earlier else head.created or now, now)
        ledger = cls(rates, earlier.since if earlier else start, start, now)
        if earlier:
            ledger.floor = start
            ledger.spent = {part: amount for part, amount in earlier.spent.items() if amount is not None}
            ledger.unpriced = {part: {_LOST: 1} for part in earlier.spent if part not in ledger.spent}
        ledger.add([head], now)
        return ledger

    @property
    def present(self) -> Counter[Use]:
        return Counter(entry.vm.use for entry in self.vms.values() if not entry.ended)

    def _charge(self, usage: Mapping[str, Mapping[Item, float]], seconds: float) -> None:
        for part, items in usage.items():
            for item, count in items.items():
                if item in self.rates.prices:
                    self.spent[part] = self.spent.get(part, 0) + self.rates.prices[item] * count * seconds / 3600
                elif count:
                    hours = self.unpriced.setdefault(part, {})
                    hours[item] = hours.get(item, 0) + count * seconds / 3600

    def advance(self, now: float) -> None:
        """Count on as if no VM had come or gone. A clock that was set back takes nothing off."""
        self._charge(self.rates.billing.usage(self.present), max(now - self.at, 0))
        self.at = now

    def reprice(self, rates: Rates, now: float) -> None:
        """From now on. What the new rates lack, such as a price that a run could not look up, stays as it was."""
        self.advance(now)
        old = self.rates
        slots = {use[:2] for use in self.present}
        kept = {slot: old.billing.of_vm(*slot) for slot in slots if not rates.billing.has(*slot)}
        self.rates, waiting = rates.with_older(kept, old.prices), self.unpriced
        self.unpriced = {}
        self._charge(waiting, 3600)

    def _charge_least(self, entry: Entry, ended: float) -> None:
        """What a VM is billed for beyond its end, if it ran for less than the cloud's least time."""
        billing, use = self.rates.billing, entry.vm.use
        short = max(billing.least_seconds - (ended - entry.started), 0)
        self._charge({use.pool: Counter(billing.of_vm(*use[:2]).running[:1])}, short)

    def _apply(self, changes: list[tuple[float, str, Seen | None]]) -> None:
        """Each is when a VM became what it is now, or went. The time since then was counted as it had been before."""
        billing, present = self.rates.billing, self.present
        for when, name, vm in sorted(changes, key=lambda change: change[0]):
            entry, before = self.vms.get(name), billing.usage(present)
            was = entry.vm.use if entry and not entry.ended else None
            present.subtract([was] if was else [])
            present.update([vm.use] if vm else [])
            self._charge(before, when - self.at)
            self._charge(billing.usage(present), self.at - when)
            if entry and was and was.running and not (vm and vm.use.running):
                self._charge_least(entry, when)
            if vm:
                self.vms[name] = Entry(vm, entry.started if entry and was and was.running else when)
            elif entry:
                self.vms[name] = entry._replace(ended=when)

    def _arrivals(self, vms: Sequence[Seen], now: float) -> list[tuple[float, str, Seen | None]]:
        changes: list[tuple[float, str, Seen | None]] = []
        between = min((self.listed + now) / 2, now)
        for vm in vms:
            entry = self.vms.get(vm.name)
            if not entry or (entry.ended and vm.created > entry.ended):
                changes.append((min(max(vm.created or between, self.floor), now), vm.name, vm))
            elif entry.ended:
                changes.append((entry.ended if now - entry.ended < REBOOT_SECONDS else between, vm.name, vm))
            elif entry.vm.use != vm.use:
                changes.append((between, vm.name, vm))
        return changes

    def add(self, vms: Sequence[Seen], now: float) -> None:
        """Take in some of the VMs, as the controller knows them."""
        self.advance(now)
        by_address = {entry.vm.address: name for name, entry in self.vms.items() if not entry.ended}
        for vm in vms:
            # A head that cannot list its VMs may have been counting this one by its address, or as its forerunner.
            if vm.address and vm.name not in self.vms and vm.address in by_address:
                entry = self.vms.pop(by_address.pop(vm.address))
                self.vms[vm.name] = entry._replace(vm=vm._replace(use=entry.vm.use))
        self._apply(self._arrivals(vms, now))

    def observe(self, workers: Sequence[Seen], now: float) -> None:
        """Take in all the workers. One that has gone did so halfway since the last time, for all that is known."""
        self.advance(now)
        names, between = {vm.name for vm in workers}, min((self.listed + now) / 2, now)
        gone = [
            (max(between, min(entry.started, now)), name, None)
            for name, entry in self.vms.items()
            if not entry.ended and entry.vm.use.pool != HEAD and name not in names
        ]
        self._apply([*gone, *self._arrivals(workers, now)])
        self.listed = now
        ended = sorted(((entry.ended, name) for name, entry in self.vms.items() if entry.ended), reverse=True)
        for rank, (when, name) in enumerate(ended):
            if rank >= _MOST_REMEMBERED or now - when > _REMEMBERED_SECONDS:
                del self.vms[name]

    def add_missed(self, departed: Sequence[tuple[Seen, float]], now: float) -> None:
        """Count the workers that came and went between two listings, each given with the time when it had gone.

        A cloud may bill a minute for such a VM. The autoscaler names them, and as any job could pose as that, they can
        only add to the sum.
        """
        self.advance(now)
        for vm, ended in departed:
            is_recent = max(self.floor, now - _MISSED_SECONDS) <= vm.created <= ended <= now
            if is_recent and vm.name not in self.vms and vm.use.pool != HEAD and self.rates.billing.has(*vm.use[:2]):
                self._apply([(vm.created, vm.name, vm), (ended, vm.name, None)])

    def boot(self, booted: float) -> None:
        """Count the time for which the head was down."""
        seconds, billing = max(booted - self.at, 0), self.rates.billing
        disks = {use._replace(running=False): 1 for use in self.present if use.pool == HEAD}
        stopping, self.stopping = self.stopping, 0
        if stopping and self.at - stopping < _STOPPING_SECONDS:
            self.listed = self.at
            self.observe([], self.at)
            network = Counter(charge.item for charge in billing.network if charge.while_stopped and self.by_itself)
            self._charge({**billing.usage(disks), NETWORK: network}, seconds)
            self.listed = booted
            self._resume(booted)
        elif seconds > REBOOT_SECONDS:
            # Somebody stopped the head alone.
            workers = {use: count for use, count in self.present.items() if use.pool != HEAD}
            self._charge(billing.usage({**workers, **disks}), seconds)
            self._resume(booted)

    def _resume(self, booted: float) -> None:
        """A cloud bills a VM's least time again at each start."""
        for name, entry in self.vms.items():
            if entry.vm.use.pool == HEAD and entry.vm.use.running and not entry.ended:
                self._charge_least(entry, self.at)
                self.vms[name] = entry._replace(started=booted)
        self.resumed = self.at = booted

    def cost(self) -> cost.Cost:
        """As of `at`. A VM's least time is counted from its start, since it will be billed."""
        billing = self.rates.billing
        spent: dict[str, float | None] = dict(self.spent)
        for entry in self.vms.values():
            use, short = entry.vm.use, billing.least_seconds - (self.at - entry.started)
            if use.running and not entry.ended and short > 0:
                owed = total({billing.of_vm(*use[:2]).running[0]: short / 3600}, self.rates.prices)
                spent[use.pool] = add([spent.get(use.pool, 0), owed])
        unknown = {(part, item) for part, items in self.unpriced.items() for item in items if items[item] > 1e-9}
        found = cost.of(self.rates, self.present, {**spent, **{part: None for part, _ in unknown}})
        found["unknown"] = sorted({*found["unknown"], *(str(item) for _, item in unknown)})
        found["since"], found["at"], found["listed"] = self.since, self.at, self.listed
        return found

    def plain(self) -> Json:
        unpriced = {part: list(items.items()) for part, items in self.unpriced.items()}
        return {**vars(self), "format": FORMAT, "rates": self.rates.plain(), "unpriced": unpriced}

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> Ledger:
        plain = {name: data[name] for name in ("since", "at", "listed", "floor", "stopping", "by_itself", "resumed")}
        return cls(
            Rates.load(data["rates"]),
            **plain,
            spent=dict(data["spent"]),
            unpriced={part: {Item(*item): hours for item, hours in rows} for part, rows in data["unpriced"].items()},
            vms={name: Entry(Seen.load(vm), *rest) for name, (vm, *rest) in data["vms"].items()},
        )

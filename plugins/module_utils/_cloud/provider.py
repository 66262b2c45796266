"""All that a cloud must implement. The clouds are listed in `_core/providers.py`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from .._core import providers, values
from .._core.settings import Settings
from .data import Json
from .head import Head
from .model import Bucket, Capacity, Change, Observed, Vm, VmSource
from .prerequisites import Prerequisites
from .prices import Billing, PriceList, Slot
from .receipts import Objects
from .rights import RequiredAccess
from .spec import Cluster
from .state import CloudState, Recipes
from .stops import Stop
from .turn_store import TurnStore

C = TypeVar("C", bound=Cluster)
S = TypeVar("S", bound=CloudState)


class ImageStore(Protocol):
    """Where one cluster's images are kept. A `builder` is this cloud's own Cloud, for a cluster of a head alone."""

    def find(self, name: str) -> Json | None:
        """The newest version that is ready: its `id`, its `disk_gb`, and what the cloud needs to boot from it."""

    def prepare(self, builders: Mapping[str, Any]) -> None:
        """Make the place for each named image, before its builder costs anything."""

    def capture(self, name: str, builder: Any) -> str:
        """Stop the builder, make its disk the image's next version, and return that one's id."""

    def clean_up(self, names: Collection[str]) -> None:
        """Delete what `prepare` made for images that were never captured."""


class HeadInputs(NamedTuple):
    """A cloud's part of the handover."""

    # The keys of the cluster file that differ on the head, such as how it signs in.
    cluster: Json
    # The fields of the state that the head needs to make VMs.
    state: Json
    # What a VM has, by pool and size, as `handover.shape` gives it.
    shapes: Mapping[str, Mapping[str, Json]]


class Cloud(VmSource, Protocol):
    """One cluster on one cloud, from the first check to its removal. Each stage of a run makes a new object."""

    @property
    def state(self) -> CloudState: ...

    @property
    def place(self) -> str:
        """The part of the cloud in which a cluster's name is unique."""

    def preload(self) -> None:
        """Import the libraries that the stages need and `vms` does not. It may run beside other calls."""

    def images(self, place: str | None) -> ImageStore:
        """`place` is ray_image_store."""

    def turn_store(self) -> TurnStore:
        """This makes no call."""

    def account(self) -> str:
        """Any text that tells the caller's cloud account from others; empty if that is not known."""

    def login_keys(self, vm: Vm) -> list[str]:
        """The SSH public keys that the cloud has given this VM."""

    def prerequisites(self) -> Prerequisites:
        """Read only, beside `observe`: what the account lacks. What the caller may not read is taken to be there."""

    def observe(self, await_baked: Callable[[], object]) -> Observed:
        """Read only. Raises InputError for what only the cloud can show to be wrong.

        `await_baked` returns once `state.baked` holds the baked images, which the head needs the right to use.
        """

    def capacity(self, pools: Sequence[str]) -> Capacity:
        """Read only, after `observe`: check sizes, images and quota for pools that are new or about to grow.

        This and `observe` may replace `cluster` with one that has the sizes which the file leaves to the cloud.
        """

    def billing(self, slots: Sequence[Slot], rough: bool = False) -> Billing:
        """Read only, after `capacity`. With `rough` it comes first of all: it makes no call and changes no state."""

    def price_list(self) -> PriceList:
        """This makes no call."""

    def prepare(self) -> str:
        """Make or update the network, and return the private address that is now reserved for the head.

        A cloud that reserves none returns nothing for a new head. Its `grow` then sets `state.head_address`.
        """

    def grant(self) -> list[str]:
        """Once the head exists: give and withdraw roles, and return notices. Does not wait for them to take effect."""

    def head_inputs(self) -> HeadInputs:
        """Read only."""

    def rebuilds(self, head: Vm, /) -> bool:
        """Whether `renew` deletes this head, and its disk with it."""

    def renew(self, head: Vm, /) -> None:
        """Bring a stopped or outdated head back as the file wants it, or delete it so that it is made anew.

        It deletes only if `rebuilds` says so. A start that is refused raises Refusal, and leaves the head stopped.
        By the end of the run, the head has lost its tag STOPPED.
        """

    def stop(self, record: Stop, check: bool) -> list[Change]:
        """Delete the workers, stop the head, and remove whatever else is billed and `prepare` can make again.

        A head that is stopped already keeps its record. For one that cannot be stopped, this raises InputError before
        it changes anything.
        """

    def still_billed(self) -> list[str]:
        """Read only: the names of what a cluster with a stopped head pays for, besides any workers."""

    def start(self, head: Vm, /) -> None:
        """Start a stopped head as it is, with what it needs to be reached. It keeps its tag. Raises Refusal."""

    def renew_boot_scripts(self) -> None:
        """Where a pool stores the boot script of its later VMs, replace that with this run's."""

    def finish(self, full: Collection[str]) -> None:
        """Remove what holds no VM and is not needed. Record `initial` for the pools in `full`, and for no other."""

    def mark_limits(self, tag: str) -> bool:
        """Give the head this tag LIMITS, and do not wait. Returns whether that took a write."""

    def destroy(self, check: bool) -> tuple[list[str], list[str]]:
        """Delete all that is ours and list again to prove it. Returns what went, and notes on what stays."""


@dataclass(frozen=True)
class Provider(Generic[C, S]):
    """What the package of a cloud exports as `provider.PROVIDER`."""

    name: str
    spec: type[C]
    state: type[S]
    cloud: Callable[[C, S], Cloud]
    head: Callable[[C, S], Head]
    # The packages that the head installs to call the cloud.
    head_requirements: Sequence[str]
    # What the short names of images, such as `ubuntu`, stand for.
    image_aliases: Mapping[str, str]
    # The kinds of GPU that a pool's sizes have. Pools of the same kinds can share a baked driver.
    gpu_kinds: Callable[[Any], list[str]]
    find_bucket: Callable[[str], Bucket | None]
    # The notice that our Spot VMs get, if the cloud's notices name no deadline.
    eviction_seconds: int | None
    # A state is given on the head. Without this, the head of a run that nobody has fetched always stops.
    objects: Callable[[C, S | None], Objects] | None = None

    def connect(
        self,
        cluster: C,
        settings: Settings | None = None,
        recipes: Recipes | None = None,
        jupyter: Json | None = None,
        for_run: bool = False,
    ) -> Cloud:
        """The cluster at the start of a run. `settings` are the head's."""
        access = None if settings is None else RequiredAccess.of(settings, self.find_bucket)._replace(for_run=for_run)
        return self.cloud(cluster, self.state(access=access, recipes=recipes, jupyter=jupyter))


def load(name: str) -> Provider[Any, Any]:
    """This imports none of the cloud's libraries: they are imported when it is first called."""
    name = values.choice("provider", name, tuple(providers.TITLES))
    found: Provider[Any, Any] = providers.module(name, "provider").PROVIDER
    return found

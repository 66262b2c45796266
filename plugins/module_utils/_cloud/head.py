"""A cluster as its own head sees it, signed in with the VM's identity."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from .._core.boot_script import boot_script
from .model import CloudError, NoRights, Stock, Vm
from .spec import Placement


@contextmanager
def _rights_apart() -> Iterator[None]:
    """A call that lacks a right says nothing about a size or zone, so it must not look like a Refusal."""
    try:
        yield
    except CloudError as error:
        for cause in (error, error.__cause__):
            if isinstance(cause, CloudError) and cause.denied:
                raise NoRights(str(cause)) from error
        raise


class Head:
    """Implements model.Pools. A cloud supplies `_remove` and `_lacking`."""

    def __init__(self, cloud: Stock, handover: Mapping[str, Any], join_key: str) -> None:
        self.cluster, self._cloud = cloud.cluster, cloud
        name, address = self.cluster.name, handover["head_address"]
        scripts = {pool: boot_script(name, pool, address, join_key) for pool in self.cluster.pools}
        cloud.equip(handover["public_keys"], scripts)

    @_rights_apart()
    def members(self, pool: str) -> list[Vm]:
        return self._cloud.members(pool)

    @_rights_apart()
    def vms(self) -> list[Vm]:
        return self._cloud.vms()

    @_rights_apart()
    def grow(self, pool: str, placement: Placement, count: int) -> tuple[str, int]:
        return self._cloud.grow(pool, placement, count)

    @_rights_apart()
    def delete(self, vms: Sequence[Vm]) -> list[str]:
        return self._cloud.delete(vms)

    @_rights_apart()
    def done(self, handle: str) -> bool:
        return self._cloud.done(handle)

    @_rights_apart()
    def remove(self) -> None:
        """Delete the cluster, the head last. Returns once the cloud has accepted the head's end; safe to repeat."""
        self._remove()

    @_rights_apart()
    def lacking(self) -> list[str]:
        """The permissions on its own VMs that the head needs and does not have yet."""
        return self._lacking()

    def _remove(self) -> None:
        raise NotImplementedError

    def _lacking(self) -> list[str]:
        raise NotImplementedError

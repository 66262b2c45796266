"""An Azure cluster as its own head sees it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager

from .._cloud import calls, tags
from .._cloud.head import Head
from .._cloud.model import CloudError
from .._cloud.rights import REMOVE, SCALE
from .._cloud.stops import Stop
from .._core.values import InputError
from . import roles, teardown
from .address_release import AddressRelease
from .arm import SET, VM, Arm
from .pools import AzurePools
from .spec import AzureCluster
from .state import AzureState
from .stopping import Stopper

_RESOURCE_API = {"api-version": "2021-04-01"}
# How much longer than its workers the head runs for the sake of its address.
_PREPARE_SECONDS = 30


@contextmanager
def _only_logged() -> Iterator[None]:
    """Neither the record nor the network is worth leaving the head on for. `status` names what is still billed."""
    try:
        yield
    except (CloudError, InputError) as error:
        print(error, file=sys.stderr, flush=True)


class _HeadArm(Arm):
    """The head installs one management SDK only."""

    needs = ("compute",)


class AzureHead(Head):
    def __init__(self, cluster: AzureCluster, state: AzureState) -> None:
        self._arm = _HeadArm(cluster.group, cluster.subscription, cluster.auth, state.client_id, state.endpoint)
        self._pools = AzurePools(cluster, state, self._arm)
        super().__init__(self._pools)

    def _lacking(self) -> list[str]:
        needs = {SCALE: roles.TO_SCALE, REMOVE: roles.TO_REMOVE}
        needed = dict.fromkeys(action for purpose in self._pools.state.purposes for action in needs.get(purpose, ()))
        return roles.lacking(roles.of_caller(self._arm, self._arm.group_id), needed)

    def _group_is_ours_alone(self) -> bool:
        arm, owner = self._arm, self.cluster.name
        if roles.lacking(roles.of_caller(arm, arm.group_id), roles.TO_REMOVE_GROUP):
            return False
        group = arm.rest(f"read the resource group {arm.group}", "GET", arm.group_id, _RESOURCE_API)
        everything = arm.rest_list(f"the contents of {arm.group}", f"{arm.group_id}/resources", _RESOURCE_API)
        return bool(group and tags.owned(group.get("tags"), owner) and not teardown.foreign(everything or [], owner))

    def _remove(self) -> None:
        arm = self._arm
        if self._group_is_ours_alone():
            arm.rest(f"delete the resource group {arm.group}", "DELETE", arm.group_id, _RESOURCE_API)
            return
        # The head stays for as long as a worker does: nobody else would try again.
        self.delete_workers()
        if self._pools.ours(self._pools.head()):
            arm.begin_delete(VM, self._pools.head_name)

    def delete_workers(self) -> None:
        while sets := self._pools.sets():
            calls.each(lambda found: self._arm.delete(SET, found["name"]), sets)

    def stop(self, record: Stop) -> None:
        stopper = Stopper(self._pools)
        deleting, preparing, nic = calls.start(self.delete_workers), calls.start(stopper.prepare_address_release), None
        with _only_logged():
            if head := self._pools.head():
                stopper.tag(head, record)
        deleting.result()
        with _only_logged():
            nic = preparing.result() if wait([preparing], _PREPARE_SECONDS).done else None
        with _only_logged():
            stopper.release_nat_from_inside()
        stopper.begin_deallocate()
        # This comes last, in the seconds before the VM goes off: without its address, it could not ask again.
        with _only_logged():
            if nic:
                AddressRelease(self._pools.layout).begin(nic)

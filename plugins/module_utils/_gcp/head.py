"""A GCP cluster as its own head sees it."""

from __future__ import annotations

from functools import partial

from .._cloud import calls
from .._cloud.head import Head
from .._cloud.model import CloudError
from .._cloud.rights import SCALE
from .._cloud.spec import HEAD
from . import policies, teardown
from .cloud import GcpCloud
from .spec import GcpCluster
from .state import GcpState


class GcpHead(Head):
    def __init__(self, cluster: GcpCluster, state: GcpState) -> None:
        self._gcp = GcpCloud(cluster, state)
        super().__init__(self._gcp)

    def _lacking(self) -> list[str]:
        gcp, needed = self._gcp, ["compute.instances.delete"]
        try:
            heads = gcp.members(HEAD)
        except CloudError as error:
            if not error.denied:
                raise
            return ["compute.instances.list"]
        # Asked of a VM, since the role holds only for names like the cluster's.
        lacks = [each for head in heads for each in policies.caller_lacks(gcp.api, head.parent, needed)]
        if SCALE in gcp.state.purposes:
            lacks += policies.caller_lacks(gcp.api, gcp.layout.subnet, ["compute.subnetworks.use"])
        return lacks

    def _remove(self) -> None:
        gcp = self._gcp
        teardown.await_creates(gcp.api)
        # The head stays for as long as a worker does: nobody else would try again.
        while workers := [vm for vm in gcp.vms() if vm.pool != HEAD]:
            for handle in gcp.delete(workers):
                calls.until(partial(gcp.done, handle), "workers to go")
        gcp.delete(gcp.members(HEAD))

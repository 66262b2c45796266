"""Whether the cloud could give a cluster its VMs: at the start, and at every pool's `max`. Reading calls only."""

from __future__ import annotations

from .._core.values import InputError
from . import resize
from .model import CloudError
from .plan import allot, by_pool
from .provider import Cloud


def check(cloud: Cloud) -> dict[str, list[str]]:
    """`problems` would stop `up`, and `cautions` would keep a pool from growing later. Neither is raised."""
    cluster = cloud.cluster
    try:
        observed = cloud.observe(dict)
        capacity = cloud.capacity(list(cluster.machines))
    except (InputError, CloudError) as error:
        return {"problems": [str(error)], "cautions": []}
    pools, first, most = by_pool(cluster, observed.vms), {}, {}
    for pool, machine in cluster.machines.items():
        requests = observed.requests.get(pool, [])
        have = resize.expected(machine, pools[pool], requests)
        first[pool] = max(resize.target(machine, pools[pool], requests, pool in observed.started) - have, 0)
        most[pool] = max(machine.bounds[2] - have, 0)
    now, later = (allot(cluster, missing, capacity)[1] for missing in (first, most))
    cautions = [f"With every pool at its max, {why}" for pool, why in later.items() if pool not in now]
    unchecked = [note for note in (*observed.notes, *capacity.notes) if "could not be checked" in note]
    return {"problems": list(now.values()), "cautions": cautions + unchecked + observed.lacks}

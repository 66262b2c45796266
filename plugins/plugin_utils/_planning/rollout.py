"""The order in which nodes start and restart."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any


def batches(
    head: str | None, needs: Mapping[str, str], size: int | str | None, durable: bool = False
) -> list[dict[str, Any]]:
    """The head, then new workers, then those that must restart. A `durable` head's workers outlive its restart."""
    planned = [{"hosts": [head], "restart": needs[head] == "restart"}] if head and needs.get(head) else []
    workers = {host: need for host, need in needs.items() if host != head}
    # Under a new head no worker has anything left to lose.
    all_lost = needs.get(head or "") in ("start", "restart") and not durable
    running = [host for host, need in workers.items() if need == "restart" and not all_lost]
    idle = [host for host, need in workers.items() if need and (need != "restart" or all_lost)]
    for hosts, restart, share in ((idle, False, size or "100%"), (running, True, size or "25%")):
        step = share if isinstance(share, int) else max(1, math.floor(len(workers) * int(share[:-1]) / 100))
        planned += [{"hosts": hosts[at : at + step], "restart": restart} for at in range(0, len(hosts), step)]
    return planned

"""The names of a cluster's VMs, and the IAM condition that holds for those alone: a condition sees no labels."""

from __future__ import annotations

import hashlib


def head(cluster: str) -> str:
    return f"{cluster}-head"


def _hash(cluster: str) -> str:
    return hashlib.sha256(cluster.encode()).hexdigest()[:6]


def workers(cluster: str, pool: str) -> str:
    """How their names start. Without the hash, `ray` with a pool `gpu` could not be told from a cluster `ray-gpu`."""
    return f"{cluster}-{pool}"[:43] + f"-{_hash(cluster)}"


def condition(cluster: str) -> str:
    mark, kinds = f"-{_hash(cluster)}-", ("instances", "disks")
    tests = [
        f'resource.name.endsWith("/instances/{head(cluster)}")',
        *(f'resource.name.extract("/{kind}/{cluster}-{{pool}}{mark}") != ""' for kind in kinds),
        # GCP checks a bulk insert under this name.
        *(f'resource.name.extract("/{kind}/{{name}}").startsWith("unusedName")' for kind in kinds),
    ]
    return " || ".join(tests)

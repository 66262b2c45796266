"""The proof of a cloud cluster, after which the autoscaler takes over the pools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._core.settings import NodeSettings
from .._node import proof
from .._node.join_reports import Progress
from .._system.layout import Layout
from .paths import Places


def prove_and_resume(
    settings: NodeSettings, nodes: Mapping[str, Mapping[str, Any]], previous: Progress | None, run_id: str
) -> Mapping[str, Any]:
    found = proof.prove(settings, nodes, previous)
    if "progress" not in found:
        Places(Layout(settings)).resume(run_id)
    return found

"""`status`: prints the cluster's nodes, and writes status.json."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._system.changes import to_json
from . import outputs, report
from .target import Outcome, Status, Target


def describe(status: Status) -> list[str]:
    table = report.table(status.nodes) if status.nodes else ""
    return [*filter(None, [status.headline, table]), *status.problems, *outputs.usage(status.folders), *status.notes]


def report_of(target: Target, status: Status) -> dict[str, Any]:
    """What status.json holds."""
    return {"name": target.settings["cluster_name"], "nodes": status.nodes, **status.stored}


def run(target: Target) -> Outcome:
    status = target.status()
    target.cache.write_status(status.nodes, **status.stored)
    return Outcome([target.mask("\n".join(describe(status)))], status.failed, report=report_of(target, status))


def list_clusters(target: Target, answers: Mapping[str, Mapping[str, Any]]) -> Outcome:
    """For ray_all_clusters. `answers` has what each host knows of the clusters on it."""
    hosts = {name: {key: answer[key] for key in ("clusters", "capacity")} for name, answer in answers.items()}
    target.cache.write("clusters.json", to_json({"hosts": hosts}))
    return Outcome([report.tenants(hosts)], report={"hosts": hosts})

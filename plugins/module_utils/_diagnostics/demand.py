"""The work that waits for a node, and whose it is."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .._ray.dashboard import Dashboard
from .._ray.jobs import SUPERVISOR


def _needs(record: Mapping[str, Any], resources: str) -> dict[str, Any]:
    has_fallback = (record.get("fallback_strategy") or {}).get("options")
    labels = {} if has_fallback else record.get("label_selector") or {}
    return {"resources": {name: n for name, n in (record.get(resources) or {}).items() if n}, "labels": labels}


def _requests(dashboard: Dashboard) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for task in dashboard.listed("tasks", "PENDING_NODE_ASSIGNMENT"):
        if task["type"] == "NORMAL_TASK":
            yield task["job_id"], f"the task {task['func_or_class_name']}", _needs(task, "required_resources")
    for actor in (*dashboard.listed("actors", "PENDING_CREATION"), *dashboard.listed("actors", "RESTARTING")):
        name, needs = actor.get("name") or "", _needs(actor, "required_resources")
        if name.startswith(SUPERVISOR):
            yield name[len(SUPERVISOR) :], "its entrypoint", needs
        else:
            yield actor["job_id"], f"the actor {actor['class_name']}", needs
    for group in dashboard.listed("placement_groups", "PENDING"):
        for bundle in group["bundles"]:
            yield group["creator_job_id"], "a bundle of a placement group", _needs(bundle, "unit_resources")


def waiting(dashboard: Dashboard) -> list[dict[str, Any]]:
    """Each kind of request once, with its `job`, `what` it is, and the `resources` and `labels` that it needs."""
    jobs = {job["job_id"]: job["submission_id"] for job in dashboard.request("GET", "/api/jobs/")}
    found = {}
    for job, what, needs in _requests(dashboard):
        # Work inside a placement group waits for that group, which is listed itself.
        if not any("_group_" in name for name in needs["resources"]):
            request = {"job": jobs.get(job) or job, "what": what, **needs}
            found[json.dumps(request, sort_keys=True)] = request
    return list(found.values())

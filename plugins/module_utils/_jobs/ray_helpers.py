"""Tells the actors that Ray's own libraries leave on a cluster from the users'."""

from __future__ import annotations

import re

_NAMESPACES = "|".join(
    (
        # Serve's controller and proxies, and the jobs' supervisors.
        "serve$|_ray_internal|SUPERVISOR_ACTOR_RAY_NAMESPACE$",
        # Ray Data. Ray Train uses its coordinator too.
        "(AutoscalingCoordinator|AutoscalingRequester|ActorLocationTracker|DataUsageCollectionActor)$",
        "(_dataset_stats_actor|_dataset_stats_summary_actor|ray_data_shuffle_disk)$",
        # Ray Train and Ray LLM.
        "(_train_state_actor|llm_serve_telemetry|llm_batch_telemetry)$",
    )
)


def is_helper(namespace: str | None) -> bool:
    return bool(re.match(_NAMESPACES, namespace or ""))

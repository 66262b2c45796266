"""Gives a job variables that Ray shows nowhere.

Ray puts a job's `env_vars` in its job listing and on the command line of every worker that it starts. So the values go
into the GCS's key-value store, and the job's runtime environment only names a setup hook that reads them from there.
Each worker of the job runs that hook before any task, and the driver inherits from the first, its supervisor.
"""

from __future__ import annotations

import base64
import json
import pickle
import secrets
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from .._launcher import masks
from .dashboard import DashboardClient

_PREFIX = "_ray_pkg_secrets_"
# The key of a job's metadata that says where its secrets are.
_METADATA = "rayfleet_secrets"
# Ray's own way to pass a pickled `worker_process_setup_hook` to the workers.
_HOOK_VARIABLE, _HOOK_PREFIX, _HOOK_NAMESPACE = (
    "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR",
    "ray_runtime_env_func::",
    "fun",
)
# The empty file tells `logs` whose secrets this node's logs may hold, also after the GCS has lost them.
_HOOK = """
import importlib, json, os
from ray._private.worker import _global_node
from ray.experimental.internal_kv import _internal_kv_get
open(os.path.join(_global_node.get_session_dir_path(), os.path.basename(place)), "a").close()
os.environ.update(json.loads(_internal_kv_get(place)))
if own_hook:
    module, _, name = own_hook.rpartition(".")
    getattr(importlib.import_module(module), name)()
"""
# Masking anything shorter would garble the output.
_SHORTEST = 4


def attach(dashboard: DashboardClient, job: Mapping[str, Any], variables: Mapping[str, str]) -> dict[str, Any]:
    """Store the variables, and return the request for a job that gets them."""
    name = f"{_PREFIX}{secrets.token_hex(16)}.zip"
    place, runtime_env = f"gcs://{name}", dict(job["runtime_env"])
    dashboard.request("PUT", f"/api/packages/gcs/{name}", json.dumps(variables).encode())
    # A job has one hook, so ours calls the user's.
    hook = partial(exec, _HOOK, {"place": place, "own_hook": runtime_env.pop("worker_process_setup_hook", None)})
    dashboard.store(
        name, pickle.dumps({"function_name": "ray_job_secrets", "function": pickle.dumps(hook, 4)}, 4), _HOOK_NAMESPACE
    )
    pointer = {_HOOK_VARIABLE: _HOOK_PREFIX + base64.b64encode(name.encode()).decode()}
    runtime_env["env_vars"] = {**(runtime_env.get("env_vars") or {}), **pointer}
    return {**job, "runtime_env": runtime_env, "metadata": {**job.get("metadata", {}), _METADATA: place}}


def names(jobs: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names of these jobs' sets of secrets."""
    places = ((job.get("metadata") or {}).get(_METADATA) for job in jobs)
    return [place.removeprefix("gcs://") for place in places if place]


def read(dashboard: DashboardClient, wanted: Iterable[str]) -> dict[str, list[str]]:
    """By name, the texts to hide for each of these sets that the GCS still has."""
    stored = {name: dashboard.stored(f"gcs://{name}") for name in wanted}
    return {name: texts(json.loads(data).values()) for name, data in stored.items() if data}


def of_jobs(dashboard: DashboardClient, jobs: Iterable[Mapping[str, Any]]) -> list[str]:
    """The texts to hide in the output of these jobs."""
    return texts(text for found in read(dashboard, names(jobs)).values() for text in found)


def texts(given: Iterable[str]) -> list[str]:
    """What to hide of these secrets."""
    return masks.texts(given, _SHORTEST)


def used_in(session: Path) -> list[str]:
    """The names of the sets of secrets that this node's workers have had, in that session of Ray."""
    return sorted(path.name for path in session.glob(f"{_PREFIX}*"))

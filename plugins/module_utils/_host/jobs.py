"""Runs one job through Ray's Jobs API."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .dashboard import Dashboard
from .layout import Layout


def submit(settings: Mapping[str, Any], request: dict[str, Any], archive: str | None) -> dict[str, str]:
    """Wait for the job's end. `archive` is a zip file of its working directory."""
    dashboard = Dashboard(Layout(settings))
    if archive:
        data = Path(archive).read_bytes()
        package = f"_ray_pkg_{hashlib.sha256(data).hexdigest()[:16]}.zip"
        dashboard.request("PUT", f"/api/packages/gcs/{package}", data)
        request["runtime_env"]["working_dir"] = f"gcs://{package}"
    job_id = dashboard.request("POST", "/api/jobs/", request)["submission_id"]
    pause = 0.1
    while (job := dashboard.request("GET", f"/api/jobs/{job_id}"))["status"] in ("PENDING", "RUNNING"):
        time.sleep(pause)
        pause = min(pause * 1.1, 2)
    output = dashboard.request("GET", f"/api/jobs/{job_id}/logs")["logs"]
    return {"id": job_id, "status": job["status"], "message": job.get("message") or "", "output": output}

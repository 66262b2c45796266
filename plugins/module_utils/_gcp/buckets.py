"""The URLs of Cloud Storage."""

from __future__ import annotations

import re

from .._cloud.model import Bucket

EXAMPLE = "gs://BUCKET/PATH"


def find(path: str) -> Bucket | None:
    found = re.fullmatch(r"gc?s://(?P<name>[a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?P<rest>/.*)?", path)
    return Bucket(f"gs://{found['name']}{found['rest'] or ''}", found["name"]) if found else None

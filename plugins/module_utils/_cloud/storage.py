"""ray_storage_path: a bucket, or a folder that every node has mounted."""

from __future__ import annotations

import re
from typing import Any

from .._core import providers, values
from .._core.values import refuse


def parse(name: str, value: Any) -> str:
    """The path as PyArrow, and so Ray Train and Ray Data, spell it."""
    path = values.text(name, value).strip()
    if re.fullmatch(r"/.*", path):
        return path
    if re.search(r"[?#]", path):
        # The query is not quoted, since a signature in it would be a secret.
        raise refuse(name, re.split(r"[?#]", path)[0] + "?...", "Leave the query out: nodes use their identity")
    clouds = providers.each("buckets").values()
    for buckets in clouds:
        if found := buckets.find(path):
            return str(found.url)
    if re.fullmatch(r"(s3|hdfs)://[^/\s]+.*", path):
        return path
    raise refuse(name, path, f"Use {', '.join(buckets.EXAMPLE for buckets in clouds)}, or a shared mount's full path")

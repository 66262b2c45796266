"""The object that brings _kubernetes/on_head.py to the head. It is no part of a pod, so an upgrade restarts none."""

from __future__ import annotations

import base64
import posixpath

from ....module_utils._kubernetes import additions, marks, on_head, rules
from ....module_utils._kubernetes.api import Object
from ....module_utils._kubernetes.manifests import Desired
from ....module_utils._system import programs
from ..._ansible import host_code


def archive() -> bytes:
    return programs.archive(host_code.closure(on_head.ENTRY), f"rayfleet.{on_head.ENTRY}")


def for_head(desired: Desired, ray: Object) -> list[Object]:
    """A head in format 1 has none."""
    if not marks.annotation(rules.head(ray), marks.FORMAT):
        return []
    kind, key = ("ConfigMap", "binaryData") if desired.for_gitops else ("Secret", "data")
    content = {posixpath.basename(on_head.PROGRAM): base64.b64encode(archive()).decode()}
    metadata = desired.metadata(additions.program_name(desired.cluster.name))
    return [{"apiVersion": "v1", "kind": kind, "metadata": metadata, key: content}]

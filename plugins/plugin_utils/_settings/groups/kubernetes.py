"""What differs from run to run on Kubernetes. The rest is in the cluster file."""

from __future__ import annotations

from ....module_utils._core import values
from ..definition import Group, Setting

SETTINGS = (
    Setting(
        "ray_manifests_dir",
        values.text,
        "Write the manifests into this folder, for GitOps, and make no call to Kubernetes.",
        type="path",
        per_run=True,
    ),
)

GROUP = Group("Kubernetes", 57, SETTINGS, targets=("kubernetes",), commands=("up", "down"), record="RunSettings")

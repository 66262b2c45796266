"""What differs from run to run on Kubernetes. The rest is in the cluster file."""

from __future__ import annotations

from ....module_utils._core.schema import FilePath
from ..definition import Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_manifests_dir",
        FilePath(),
        "Write the manifests into this folder, for GitOps, and make no call to Kubernetes.",
    ),
)

GROUP = Group(
    "Kubernetes",
    57,
    SETTINGS,
    targets=("kubernetes",),
    commands=("up", "down"),
    scope=Scope.PER_RUN,
    record="RunSettings",
)

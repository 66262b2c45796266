"""Where jobs keep what must outlive a node."""

from __future__ import annotations

from ....module_utils._cloud import storage
from ....module_utils._core.schema import Rule
from ..definition import BUILDING, Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_storage_path",
        Rule(storage.parse),
        "A bucket or shared mount for checkpoints, which code finds in RAYFLEET_STORAGE_PATH. "
        "On the bucket's own cloud, nodes get an identity with access to it.",
        scope=Scope.SLURM_JOB,
        commands=(*BUILDING, "down"),
    ),
)

GROUP = Group("Checkpoints", 35, SETTINGS, "ray_node", record="NodeSettings")

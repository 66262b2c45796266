"""Where jobs keep what must outlive a node."""

from __future__ import annotations

from ....module_utils._cloud import storage
from ....module_utils._core import ports
from ....module_utils._core.schema import Flag, Rule
from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError, refuse
from ....module_utils._system.layout import SERVED
from ..definition import BUILDING, ON_MACHINES, Group, Scope, Setting

SETTINGS = (
    Setting(
        "ray_storage_path",
        Rule(storage.parse),
        "A bucket or shared mount for checkpoints, which code finds in RAYFLEET_STORAGE_PATH. "
        "On the bucket's own cloud, nodes get an identity with access to it.",
        scope=Scope.SLURM_JOB,
        commands=(*BUILDING, "down"),
    ),
    Setting(
        "ray_shared_storage",
        Flag(),
        "Have the head share one folder with every node. Code finds it in RAYFLEET_SHARED_STORAGE, "
        "and Ray Train and Tune keep their results there.",
        False,
        scope=Scope.SAME_EVERYWHERE,
        targets=ON_MACHINES,
        instead={
            "slurm": "The nodes share a file system already, and ~/ray_results is on it",
            "kubernetes": "A pod may not mount one by itself. Put a ReadWriteMany claim in pod.volumes, "
            "and its path in ray_storage_path",
        },
    ),
    Setting(
        "ray_bucket_mounts",
        Rule(storage.mounts, "dict"),
        "A map from a path on every node to the URL of an S3, Cloud Storage or Azure Blob bucket to mount there. "
        "On the bucket's own cloud, nodes get an identity with access to it.",
        {},
        scope=Scope.SAME_EVERYWHERE,
        targets=ON_MACHINES,
        commands=(*BUILDING, "down"),
        instead={
            "slurm": "A mount needs root. Copy the data to the shared file system, or read it by its URL",
            "kubernetes": "A pod may not mount one by itself. Put a volume of the bucket's CSI driver in pod.volumes",
        },
    ),
    Setting(
        "ray_use_disks",
        Flag(),
        "Format and mount the blank data disks and local NVMe that were made with a VM, and keep Ray's spilled objects "
        "and temporary files there. By default on for new VMs, unless a setup or pre-start command formats a disk.",
        targets=("cloud",),
        instead={
            "hosts": "rayfleet formats no disk that it did not make. Mount one yourself, and name a folder on it as "
            "object-spilling-directory in ray_start_params",
            "slurm": "Name a folder on the node's own disk in ray_slurm_scratch",
            "kubernetes": "Put a volume in pod.volumes",
        },
    ),
)


def _check(settings: Settings) -> None:
    # Every node writes and deletes its own copy of the user's code, so none of it may lie in a common folder.
    common = [*settings["bucket_mounts"], *[str(SERVED)] * settings["shared_storage"]]
    copies = [("ray_file_mounts", dest) for dest in settings["file_mounts"]]
    for name, dest in (*copies, *(("ray_git_repos", repo["dest"]) for repo in settings["git_repos"])):
        if folder := next((path for path in common if dest.startswith("/") and storage.overlap(dest, path)), None):
            raise refuse(f"A path of {name}", dest, f"Choose one apart from {folder}, and copy files there with sync")
    if not settings["shared_storage"]:
        return
    if settings["auth_mode"] != "token":
        raise InputError("ray_shared_storage needs the cluster's token. Unset it, or set ray_auth_mode to token.")
    port = ports.sftp(settings["port"])
    if any(first <= port <= last for first, last in ports.spans(settings, "head")):
        raise InputError(f"ray_shared_storage needs port {port}, which is among Ray's ports. Change ray_port.")


GROUP = Group("Data and checkpoints", 35, SETTINGS, "ray_node", check=_check, record="NodeSettings")

"""The jobs' folders in the head's pod, reached through exec."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import IO

from ....module_utils._jobs.store import HOME, Folder
from ....module_utils._kubernetes.additions import JOBS_PATH, JOBS_VOLUME
from ....module_utils._kubernetes.api import ApiError, Object
from ....module_utils._ray.job_folders import Home, JobFolders
from ....module_utils._system.system import HostError
from .session import Session

_SILENT_SECONDS = 120
# A job with no working directory runs in that of the container, which therefore stands for the home.
_AT_HOME = '[ "$PWD" = / ] || export HOME="$PWD"; exec "$@"'
# KubeRay submits a RayJob itself, so it runs in Ray's copy of its code. The packages of `submit` start with _.
_IN_THE_COPY = """
for copy in "${0:-${RAY_TMPDIR:-/tmp}/ray}"/session_latest/runtime_resources/working_dir_files/[!_]*/; do
    [ -d "$copy" ] && cd "$copy"
done
"""


def _named(items: Sequence[Object] | None) -> Object:
    return next((each for each in items or () if each["name"] == JOBS_VOLUME), {})


class PodFolders(JobFolders):
    """`claim` names the PersistentVolumeClaim that holds them, if the cluster file gives one."""

    def __init__(self, session: Session, cluster: Object, head: Object) -> None:
        self._api, self._head = session.api, head
        self.claim = _named(head["spec"].get("volumes")).get("persistentVolumeClaim", {}).get("claimName")
        of_a_job = any(each["kind"] == "RayJob" for each in cluster["metadata"].get("ownerReferences", ()))
        temp = cluster["spec"]["headGroupSpec"].get("rayStartParams", {}).get("temp-dir", "")
        self._shell = ["sh", "-c", _IN_THE_COPY * of_a_job + _AT_HOME, temp]
        root = _named(head["spec"]["containers"][0].get("volumeMounts")).get("mountPath", JOBS_PATH)
        super().__init__(root, self._execute, "python", "python")

    def _execute(self, words: Sequence[str], line: bytes, out: IO[bytes]) -> None:
        try:
            self._api.execute(self._head, [*self._shell, *words], line, out, _SILENT_SECONDS)
        except ApiError as error:
            raise HostError(str(error)) from None

    def home(self) -> str:
        out = io.BytesIO()
        self._execute(["printenv", "HOME"], b"", out)
        return out.getvalue().decode().strip()


class EndingFolders(PodFolders):
    """Only those that end with the pod."""

    def measure(self, home: Home | None = None) -> list[Folder]:
        return [folder for folder in super().measure(home) if not self.claim or folder.name == HOME]

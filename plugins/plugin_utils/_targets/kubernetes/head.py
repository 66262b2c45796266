"""The head's pod: its job folders through exec, and its HTTP API through a port-forward that ends with the task."""

from __future__ import annotations

import contextlib
import http.client
import io
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import IO
from urllib.parse import urlencode

from ....module_utils._jobs.store import HOME, Folder
from ....module_utils._kubernetes import marks, on_head
from ....module_utils._kubernetes.additions import JOBS_PATH, JOBS_VOLUME
from ....module_utils._kubernetes.api import ApiError, Object
from ....module_utils._ray.dashboard import DashboardClient
from ....module_utils._ray.job_folders import Home, JobFolders
from ....module_utils._ray.jobs import Head
from ....module_utils._system.system import HostError
from .relay import LOOPBACK, Relay
from .session import Session, dashboard_port, head_port

SILENT_SECONDS = 120
# A job with no working directory runs in that of the container, which therefore stands for the home.
_AT_HOME = '[ "$PWD" = / ] || export HOME="$PWD"; exec "$@"'
# A RayJob in format 1 runs in Ray's copy of its code. The packages of `submit` start with _.
_IN_THE_COPY = """
for copy in "${0:-${RAY_TMPDIR:-/tmp}/ray}"/session_latest/runtime_resources/working_dir_files/[!_]*/; do
    [ -d "$copy" ] && cd "$copy"
done
"""
_SAVE = '[ -e "$0" ] && exec python -IBS "$0" save; echo []'


def _named(items: Sequence[Object] | None) -> Object:
    return next((each for each in items or () if each["name"] == JOBS_VOLUME), {})


def claim_of(head: Object) -> str | None:
    """The name of the claim that has the jobs' folders, whoever made it. `head` is a pod or its template."""
    name: str | None = (_named(head["spec"].get("volumes")).get("persistentVolumeClaim") or {}).get("claimName")
    return name


class PodFolders(JobFolders):
    """`claim` names the PersistentVolumeClaim that holds them, if that stays. Ours goes when `removing` the cluster."""

    def __init__(self, session: Session, cluster: Object, head: Object, removing: bool = True) -> None:
        self._api, self._head = session.api, head
        self.has_our_claim = bool(marks.annotation(head, marks.CLAIM))
        self.claim = None if removing and self.has_our_claim else claim_of(head)
        of_a_job = any(each["kind"] == "RayJob" for each in cluster["metadata"].get("ownerReferences", ()))
        temp = cluster["spec"]["headGroupSpec"].get("rayStartParams", {}).get("temp-dir", "")
        is_in_the_copy = of_a_job and not marks.annotation(head, marks.FORMAT)
        self._shell = ["sh", "-c", _IN_THE_COPY * is_in_the_copy + _AT_HOME, temp]
        root = _named(head["spec"]["containers"][0].get("volumeMounts")).get("mountPath", JOBS_PATH)
        super().__init__(root, self.execute, "python", "python")

    def execute(self, words: Sequence[str], line: bytes, out: IO[bytes]) -> None:
        try:
            self._api.execute(self._head, [*self._shell, *words], line, out, SILENT_SECONDS)
        except ApiError as error:
            raise HostError(str(error)) from None

    def save_home(self) -> on_head.Saved:
        """Bring the volume's copies up to date."""
        out = io.BytesIO()
        self.execute(["sh", "-c", _SAVE, on_head.PROGRAM], b"", out)
        return on_head.Saved(*json.loads(out.getvalue()))

    def home(self) -> str:
        out = io.BytesIO()
        self.execute(["printenv", "HOME"], b"", out)
        return out.getvalue().decode().strip()


class EndingFolders(PodFolders):
    """Only those that end with the pod."""

    def measure(self, home: Home | None = None) -> list[Folder]:
        return [folder for folder in super().measure(home) if not self.claim or folder.name == HOME]


class PodDashboard(DashboardClient):
    def __init__(self, session: Session, cluster: Object, head: Object) -> None:
        self._relay, self._port = Relay(session.api, lambda: head), dashboard_port(cluster)
        dashboard, gcs = map(self._relay.listen, (self._port, head_port(cluster, "port", 6379)))
        super().__init__((LOOPBACK, dashboard), (LOOPBACK, gcs), session.token(cluster))

    def why_unreachable(self) -> str:
        return self._relay.error

    def seen_from_folders(self) -> tuple[str, int]:
        """Inside the pod, on the port that Ray has recorded."""
        return LOOPBACK, int(self.stored("dashboard", "dashboard").rpartition(b":")[2] or self._port)

    def log(self, node: str, name: str, lines: int, follow: bool = False) -> Iterator[bytes]:
        """The end of one of a node's log files."""
        query = urlencode({"node_id": node, "filename": name, "lines": lines})
        try:
            with contextlib.closing(http.client.HTTPConnection(*self.address, timeout=60)) as link:
                link.request("GET", f"/api/v0/logs/{'stream' if follow else 'file'}?{query}", headers=self.headers)
                answer = link.getresponse()
                if answer.status >= 300:
                    raise HostError(f"Ray has no log {name!r} to show: {answer.read(300).decode(errors='replace')}")
                if follow:
                    link.sock.settimeout(None)
                yield from iter(lambda: answer.read1(2**16), b"")
        except (OSError, http.client.HTTPException) as error:
            raise HostError(f"The log {name!r} broke off ({error}). {self._relay.error}") from None


class PodHead(Head):
    def __init__(self, session: Session, cluster: Object, pod: Object) -> None:
        self._session, self.cluster, self.pod, self.changes = session, cluster, pod, session.changes

    @cached_property
    def dashboard(self) -> PodDashboard:
        return PodDashboard(self._session, self.cluster, self.pod)

    @cached_property
    def folders(self) -> PodFolders:
        return PodFolders(self._session, self.cluster, self.pod)

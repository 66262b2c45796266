"""A cluster's manifests, events, container output and Ray's own log files."""

from __future__ import annotations

import base64
import codecs
import contextlib
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes.api import ApiError, Object
from ....module_utils._ray import job_secrets
from ....module_utils._system.system import HostError
from ..._commands import log_bundle
from ..._commands.masking import LineMasker
from ..._commands.target import Logs
from . import manifest_text
from .head import PodDashboard, PodHead
from .session import Session

# The usual length of a line, for APIs that count lines.
_LINE_BYTES = 200
_RAY_LOGS = (
    *("gcs_server", "raylet", "dashboard", "agent", "autoscaler"),
    *("driver", "internal", "worker_err", "worker_out"),
)


class PodLogs:
    def __init__(self, session: Session) -> None:
        self._session = session
        # Ray's id of each live node, by the address of its pod.
        self._node_ids: dict[str, str] = {}

    def gather(self) -> Logs:
        session = self._session
        job, cluster = session.require()
        pods = session.pods(cluster)
        try:
            self._dashboard = PodDashboard(session, *session.head())
            wanted = set(job_secrets.names(self._dashboard.request("GET", "/api/jobs/")))
            sets = job_secrets.read(self._dashboard, wanted)
            session.secrets += [text for found in sets.values() for text in found]
            if wanted.difference(sets):
                raise HostError("A job had secrets, and the head cannot give them to be masked.")
            self._node_ids = {node["node_ip"]: node["node_id"] for node in self._dashboard.listed("nodes", "ALIVE")}
        except (InputError, HostError) as error:
            session.lines.append(f"Ray's own log files are left out. {error}")
        owners = [each for each in (job, cluster) if each]
        uids = {each["metadata"]["uid"] for each in (*owners, *pods)}
        events = "".join(
            f"{each.get('lastTimestamp') or each.get('eventTime')} {each.get('type')} "
            f"{each['involvedObject'].get('name')} {each.get('reason')}: {each.get('message')}\n"
            for each in session.events()
            if each["involvedObject"].get("uid") in uids
        )
        manifests = [
            (f"{each['kind'].lower()}.yaml", manifest_text.redacted(session, each).encode()) for each in owners
        ]
        records = {"kubernetes": self._spool([*manifests, ("events.txt", events.encode())])}
        with ThreadPoolExecutor(8) as pool:
            files = pool.map(self._spool, map(self._of_pod, pods))
            return Logs(dict(zip((pod["metadata"]["name"] for pod in pods), files)), "pods", records, "the events")

    def _spool(self, files: Iterable[tuple[str, bytes]]) -> Path:
        packed, room = io.BytesIO(), self._session.settings["logs_size"]
        with zipfile.ZipFile(packed, "w") as archive:
            for name, data in files:
                # A line that is cut might show the end of a secret, so it is dropped.
                archive.writestr(name, data if len(data) <= room else data[-room:].partition(b"\n")[2])
                if (room := room - len(data)) <= 0:
                    break
        archived = base64.b64encode(packed.getvalue()).decode()
        return log_bundle.spool({"secrets": self._session.secrets, "archive": archived})

    def _of_pod(self, pod: Object) -> Iterator[tuple[str, bytes]]:
        session, status = self._session, pod.get("status", {})
        lines = max(session.settings["logs_size"] // _LINE_BYTES // 8, 1)
        yield "pod.yaml", manifest_text.redacted(session, pod).encode()
        for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
            for previous in (None, "true") if container.get("restartCount") else (None,):
                try:
                    data = session.api.log(pod, container["name"], tailLines=lines, previous=previous)
                except ApiError as error:
                    data = f"{error}\n".encode()
                yield f"{container['name']}{'.previous' if previous else ''}.log", data
        if node := self._node_ids.get(status.get("podIP")):
            with contextlib.suppress(HostError):
                listed = self._dashboard.request("GET", f"/api/v0/logs?node_id={node}")["data"]["result"]
                for name in (name for kind in _RAY_LOGS for name in listed.get(kind, ()) if not name.endswith("/")):
                    with contextlib.suppress(HostError):
                        yield f"ray/{name}", b"".join(self._dashboard.log(node, name, lines))


def follow(head: PodHead, name: str, show: Callable[[str], None]) -> None:
    """`show` gets whole lines, without the jobs' secrets."""
    [node] = [each["node_id"] for each in head.dashboard.listed("nodes", "ALIVE") if each["is_head_node"]]
    if name == "autoscaler" and not head.cluster["spec"].get("enableInTreeAutoscaling"):
        raise InputError("ray_logs_follow is 'autoscaler', and the cluster has none. Name a file of Ray's.")
    dashboard, mask, decoder = head.dashboard, LineMasker(), codecs.getincrementaldecoder("utf-8")("replace")
    sets: dict[str, list[str]] = {}
    for piece in dashboard.log(node, "monitor.log" if name == "autoscaler" else name, 100, follow=True):
        # A job may have started since the last piece.
        sets |= job_secrets.read(dashboard, set(job_secrets.names(dashboard.request("GET", "/api/jobs/"))) - set(sets))
        show(mask(decoder.decode(piece), (text for found in sets.values() for text in found)))

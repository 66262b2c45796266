"""Bundles a cluster's manifests, events, containers' output and Ray's own logs, or shows one log as it grows."""

from __future__ import annotations

import base64
import contextlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..module_utils._core.values import InputError
from ..module_utils._kubernetes.api import ApiError, Object
from ..module_utils._system.system import HostError
from ..plugin_utils._commands import log_bundle
from ..plugin_utils._targets.kubernetes import showing
from ..plugin_utils._targets.kubernetes.head import PodDashboard
from ..plugin_utils._targets.kubernetes.session import KubeAction, Session

# A line's usual length, for APIs that count lines.
_LINE = 200
_RAY_LOGS = (
    "gcs_server",
    "raylet",
    "dashboard",
    "agent",
    "autoscaler",
    "driver",
    "internal",
    "worker_err",
    "worker_out",
)


class ActionModule(KubeAction):
    def act(self, session: Session, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if name := session.settings["logs_follow"]:
            if not self._task.check_mode:
                self._follow(session, name)
            return {}
        path = log_bundle.destination(session.settings["logs_dest"], session.cluster.name)
        job, cluster = session.require()
        if self._task.check_mode:
            return {"changed": True}
        pods, self._ray = session.pods(cluster), {}
        try:
            self._dashboard = PodDashboard(session, *session.head())
            self._ray = {node["node_ip"]: node["node_id"] for node in self._dashboard.listed("nodes", "ALIVE")}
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
        described = {f"{each['kind'].lower()}.yaml": showing.veiled(session, each).encode() for each in owners}
        files = {"kubernetes": self._store("kubernetes", iter({**described, "events.txt": events.encode()}.items()))}
        with ThreadPoolExecutor(8) as pool:
            names = [pod["metadata"]["name"] for pod in pods]
            files.update(zip(names, pool.map(self._store, names, map(self._of_pod, pods))))
        log_bundle.write(path, files)
        session.lines.append(f"{path} holds the logs of {len(pods)} pods, and the events.")
        return {"changed": True, "path": str(path)}

    def _store(self, name: str, files: Iterator[tuple[str, bytes]]) -> Path:
        packed, room = io.BytesIO(), self.session.settings["logs_size"]
        with zipfile.ZipFile(packed, "w") as archive:
            for file, data in files:
                # A line that is cut might show the end of a secret.
                archive.writestr(file, data if len(data) <= room else data[-room:].partition(b"\n")[2])
                if (room := room - len(data)) <= 0:
                    break
        path = Path(self.session.api.private, f"{name}.json")
        answer = {"secrets": self.session.secrets, "archive": base64.b64encode(packed.getvalue()).decode()}
        path.write_text(json.dumps(answer))
        return path

    def _of_pod(self, pod: Object) -> Iterator[tuple[str, bytes]]:
        session, status = self.session, pod.get("status", {})
        lines = max(session.settings["logs_size"] // _LINE // 8, 1)
        yield "pod.yaml", showing.veiled(session, pod).encode()
        for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
            for previous in (None, "true") if container.get("restartCount") else (None,):
                try:
                    data = session.api.log(pod, container["name"], tailLines=lines, previous=previous)
                except ApiError as error:
                    data = f"{error}\n".encode()
                yield f"{container['name']}{'.previous' if previous else ''}.log", data
        if node := self._ray.get(status.get("podIP")):
            with contextlib.suppress(HostError):
                listed = self._dashboard.request("GET", f"/api/v0/logs?node_id={node}")["data"]["result"]
                for name in (name for kind in _RAY_LOGS for name in listed.get(kind, ()) if not name.endswith("/")):
                    with contextlib.suppress(HostError):
                        yield f"ray/{name}", b"".join(self._dashboard.log(node, name, lines))

    def _follow(self, session: Session, name: str) -> None:
        cluster, head = session.head()
        dashboard = PodDashboard(session, cluster, head)
        [node] = [each["node_id"] for each in dashboard.listed("nodes", "ALIVE") if each["is_head_node"]]
        if name == "autoscaler" and not cluster["spec"].get("enableInTreeAutoscaling"):
            raise InputError("ray_logs_follow is 'autoscaler', and the cluster has none. Name a file of Ray's.")
        rest = b""
        for piece in dashboard.log(node, "monitor.log" if name == "autoscaler" else name, 100, follow=True):
            whole, end, rest = (rest + piece).rpartition(b"\n")
            self.say(session.mask((whole + end).decode(errors="replace")))

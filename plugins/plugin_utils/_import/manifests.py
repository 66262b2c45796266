"""Pieces of Kubernetes manifests in another tool's file. Its values are all text, and the API server wants types."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._core import values
from ...module_utils._core.values import refuse
from .report import Item

# Every such field of a pod's spec. `port` may also be a name.
NUMBERS = {
    *("activeDeadlineSeconds", "containerPort", "defaultMode", "expirationSeconds", "failureThreshold", "fsGroup"),
    *("hostPort", "initialDelaySeconds", "lun", "maxExpirationSeconds", "maxSkew", "minDomains", "mode", "partition"),
    *("periodSeconds", "port", "priority", "runAsGroup", "runAsUser", "seconds", "successThreshold", "weight"),
    *("supplementalGroups", "terminationGracePeriodSeconds", "timeoutSeconds", "tolerationSeconds"),
}
FLAGS = {
    *("allowPrivilegeEscalation", "automountServiceAccountToken", "chapAuthDiscovery", "chapAuthSession", "hostIPC"),
    *("enableServiceLinks", "hostNetwork", "hostPID", "hostProcess", "hostUsers", "optional", "privileged", "tty"),
    *("readOnly", "readOnlyRootFilesystem", "runAsNonRoot", "setHostnameAsFQDN", "shareProcessNamespace", "stdin"),
    *("sslEnabled", "stdinOnce"),
}
# Their keys are the user's own.
MAPS = {
    *("annotations", "labels", "limits", "matchLabels", "nodeSelector", "options", "overhead", "requests"),
    *("userAnnotations", "volumeAttributes"),
}
_LISTS = ("command", "args")


def camel(key: str) -> str:
    """Files that were written from Python spell `volumeMounts` as `volume_mounts`."""
    return re.sub(r"_((?:pid|ipc|ip)$|[a-z])", lambda found: found[1].upper(), key)


def typed(item: Item, field: str = "") -> Any:
    if isinstance(item.value, list):
        return [typed(entry, field) for entry in item.entries()]
    if isinstance(item.value, dict):
        if field in MAPS:
            return {key: entry.text() for key, entry in item.pairs() if entry.value is not None}
        # A volume's `emptyDir:` says something with no value.
        given = (
            (camel(key), entry) for key, entry in item.pairs() if entry.value is not None or camel(key) == "emptyDir"
        )
        return {key: _field(entry, key) for key, entry in given}
    if field in FLAGS:
        return item.parse(values.flag)
    if field in NUMBERS and (field != "port" or item.text().isdigit()):
        return item.parse(_number)
    return "" if item.value is None else item.value


def _field(item: Item, key: str) -> Any:
    if item.value is None:
        return {}
    return [item.value] if key in _LISTS and isinstance(item.value, str) else typed(item, key)


def _number(path: str, text: str) -> int:
    if re.fullmatch(r"0o?[0-7]{1,12}", text):
        return int(text.replace("o", ""), 8)
    if not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise refuse(path, text, "Use a whole number")
    return int(text)

"""What format 2 adds to a group to make up for KubeRay's defaults, where those fail a cluster."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping

from .._core.settings import SettingsWithSecrets
from .._launcher.config import DASHBOARD_LIMITS, TIMEOUTS
from . import rules
from .pods import SETUP, SETUP_FAILED, SETUP_VARIABLE, Data, filled

# Karpenter and the cluster autoscaler would otherwise evict a pod to move it to a cheaper node.
_STAY = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
# KubeRay reports a failed pod in an event, which the server refuses above 1,024 bytes. Its own words take up to 500.
_MESSAGE_BYTES = 500
# This is fixed, since a limit that followed ray_join_timeout would make that setting change the pods.
_SETUP_SECONDS, _PROBE_SECONDS = 6 * 3600, 2
_TLS = ("RAY_USE_TLS", "RAY_TLS_")


def _set_defaults(container: Data, settings: SettingsWithSecrets, wanted: Mapping[str, str]) -> None:
    env = container.setdefault("env", [])
    given = {*settings["env_vars"], *(each["name"] for each in env)}
    env += [{"name": name, "value": value} for name, value in wanted.items() if name not in given]


def _guard_setup(container: Data, params: Mapping[str, str]) -> None:
    """Keep the end of the setup's output for the pod's status."""
    message = shlex.quote(container.get("terminationMessagePath", "/dev/termination-log"))
    # The shell does not wait for `tee`, since a program that the setup leaves running would keep that open.
    container["command"] = [
        f'(last=$(mktemp || echo /dev/null); bash -ec "${SETUP_VARIABLE}"'
        f' > >(tee >(tail -c {_MESSAGE_BYTES} >"$last")) 2>&1 || {{ sleep 1; cat "$last" >{message}; false; }})'
        f" || exit {SETUP_FAILED}"
    ]
    await_start(container, params)


def await_start(container: Data, params: Mapping[str, str]) -> None:
    """Hold the liveness probe back until Ray starts."""
    probe = {
        "tcpSocket": {"port": rules.port(params, "dashboard-agent-listen-port")},
        "periodSeconds": _PROBE_SECONDS,
        "failureThreshold": _SETUP_SECONDS // _PROBE_SECONDS,
    }
    container.setdefault("startupProbe", probe)


def _name_ports(container: Data, params: Mapping[str, str]) -> None:
    """The head's Service has the ports that the container lists, and Ray's usual ones only if it lists none."""
    dashboard = rules.port(params, "dashboard-port")
    # KubeRay finds the dashboard by the port's name. Neither a name nor a number may be there twice.
    given = container.get("ports") or []
    same: Data = next((each for each in given if each.get("containerPort") == dashboard), {})
    ports = [{**same, "name": "dashboard", "containerPort": dashboard}]
    ports += [each for each in given if each is not same and each.get("name") != "dashboard"]
    others = {"gcs-server": rules.port(params, "port"), "client": rules.port(params, "ray-client-server-port")}
    for name, number in {**others, "serve": 8000}.items():
        if not any(each.get("name") == name or each.get("containerPort") == number for each in ports):
            ports.append({"name": name, "containerPort": number})
    container["ports"] = ports


def _tls_from_secret(container: Data, settings: SettingsWithSecrets, secret: str | None) -> list[Data]:
    """KubeRay's own containers in a pod call the GCS too, and get none of the variables in Ray's `envFrom`."""
    given = {each["name"] for each in container.get("env", ())}
    names = [name for name in sorted(settings["env_vars"]) if name.startswith(_TLS) and name not in given]
    return [{"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}} for name in names]


def _share_tls(options: Data, container: Data, from_secret: list[Data]) -> None:
    """Give the autoscaler the head's TLS variables, and the mounts that may hold the certificates."""
    variables = [*from_secret, *(each for each in container.get("env", ()) if each["name"].startswith(_TLS))]
    if not variables:
        return
    for key, unique, ours in (("env", "name", variables), ("volumeMounts", "mountPath", container.get("volumeMounts"))):
        theirs = options.get(key) or []
        taken = {each.get(unique) for each in theirs}
        options.update(filled({key: [*(each for each in ours or () if each.get(unique) not in taken), *theirs]}))


def add(group: Data, settings: SettingsWithSecrets, is_spot: bool, with_keepalive: bool) -> None:
    """For every group. `with_keepalive` must be the same for all, since a node without it hangs up on one with it."""
    params, metadata = group["rayStartParams"], group["template"]["metadata"]
    container = group["template"]["spec"]["containers"][0]
    if not is_spot:
        metadata["annotations"] = {**_STAY, **metadata["annotations"]}
    if with_keepalive:
        _set_defaults(container, settings, TIMEOUTS)
    if container.get("command") == [SETUP]:
        _guard_setup(container, params)
    if params.get("resources") == json.dumps(resources := json.dumps(settings["resources"], sort_keys=True)):
        # KubeRay reads only this quoting. With the other, it adds no GPU or other accelerator from the pod's limits.
        params["resources"] = shlex.quote(resources)


def add_to_head(spec: Data, settings: SettingsWithSecrets, secret: str | None) -> None:
    group = spec["headGroupSpec"]
    params, container = group["rayStartParams"], group["template"]["spec"]["containers"][0]
    # Without the explicit flag, a head whose dashboard has failed runs on, and its probes pass.
    params.setdefault("include-dashboard", "true")
    _set_defaults(container, settings, DASHBOARD_LIMITS)
    _name_ports(container, params)
    if spec.get("enableInTreeAutoscaling"):
        _share_tls(spec["autoscalerOptions"], container, _tls_from_secret(container, settings, secret))


def add_to_pool(group: Data, settings: SettingsWithSecrets, secret: str | None) -> None:
    """KubeRay copies a worker's `env` and mounts to the init container that waits for the GCS."""
    container = group["template"]["spec"]["containers"][0]
    container["env"] = [*_tls_from_secret(container, settings, secret), *container.get("env", ())]

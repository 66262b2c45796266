"""What format 2 adds to a pod's template. None of it is part of the template's fingerprint."""

from __future__ import annotations

import json
import posixpath
import shlex
from collections.abc import Mapping

from . import kueue, on_head, safeguards
from .pods import Data, literal, merge

# The head's volume for the jobs' folders. Every image lets its user write in /var/tmp, which serves format 1 too.
JOBS_VOLUME, JOBS_PATH = "rayfleet-jobs", "/var/tmp/rayfleet-jobs"
_PROGRAM_VOLUME = "rayfleet-program"
_PROGRAM = ("python", "-IBS", on_head.PROGRAM)
# A job must also run in an image that has only `python3`.
_ANY_PYTHON = '"$(command -v python || echo python3)"'
_OVERWRITE = "ray.io/overwrite-container-cmd"
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_OWN_ADDRESS = "RAYFLEET_POD_IP"
# No API tells the pods' range, so all the ranges that platforms take it from are listed.
_DIRECT = (
    f"localhost,127.0.0.1,::1,$({_OWN_ADDRESS}),.svc,.cluster.local,"
    "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,198.18.0.0/15,240.0.0.0/4,fc00::/7"
)


def _variables(container: Data, secret: Mapping[str, str], is_head: bool, of_a_job: bool) -> list[Data]:
    """`secret` has the variables that the container gets from its Secret. Kubernetes expands $(NAME) from both."""
    env = list(container.get("env", ()))
    given = {*secret, *(each["name"] for each in env)}
    # A RayJob's cluster has one job, so copies of code do not pile up.
    wanted = {} if of_a_job else {"RAY_RUNTIME_ENV_WORKING_DIR_CACHE_SIZE_GB": "0"}
    if is_head and not of_a_job:
        # With gRPC's fork handlers, Ray Client's server fails to start some of its sessions.
        wanted["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    if "PIP_INDEX_URL" in given and "UV_INDEX_URL" not in given:
        wanted["UV_DEFAULT_INDEX"] = "$(PIP_INDEX_URL)"
    env += [{"name": name, "value": value} for name, value in wanted.items() if name not in given]
    if any(name.lower() in _PROXIES for name in given):
        env.append({"name": _OWN_ADDRESS, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        names = ("no_proxy", "NO_PROXY")
        # A list of variables takes each name once, so the user's own entry goes under another.
        moved = {each["name"]: f"RAYFLEET_{each['name']}" for each in env if each["name"] in names}
        env = [{**each, "name": moved.get(each["name"], each["name"])} for each in env]
        theirs = [f"$({moved.get(name, name)})" for name in names if name in given]
        env.append({"name": "no_proxy", "value": ",".join([*theirs, _DIRECT])})
        env.append({"name": "NO_PROXY", "value": "$(no_proxy)"})
    return env


def add(template: Data, secret: Mapping[str, str], is_head: bool, of_a_job: bool) -> None:
    pod, container = template["spec"], template["spec"]["containers"][0]
    container["env"] = _variables(container, secret, is_head, of_a_job)
    if is_head:
        mount = {"name": JOBS_VOLUME, "mountPath": JOBS_PATH}
        container["volumeMounts"] = merge([mount], container.get("volumeMounts", []))
        pod["volumes"] = merge([{"name": JOBS_VOLUME, "emptyDir": {}}], pod.get("volumes", []))
    kueue.record_placement(template)


def program_name(cluster: str) -> str:
    """No cluster's name has a dot, so KubeRay gives this name to no token."""
    return f"{cluster}.program"


def _saving_first(lifecycle: Data) -> Data:
    """A container has one hook for its end. One that runs no command cannot be joined with ours."""
    save, given = [*_PROGRAM, "save"], lifecycle.get("preStop")
    if given and "exec" not in given:
        return lifecycle
    command = ["sh", "-c", f'{shlex.join(save)}; exec "$@"', "sh", *given["exec"]["command"]] if given else save
    return {**lifecycle, "preStop": {"exec": {"command": command}}}


def use_claim(pod: Data, name: str) -> None:
    """In place of the emptyDir for the jobs' folders."""
    claim = {"name": JOBS_VOLUME, "persistentVolumeClaim": {"claimName": name}}
    pod["volumes"] = [claim if each["name"] == JOBS_VOLUME else each for each in pod["volumes"]]
    container = pod["containers"][0]
    container["env"] = [each for each in container["env"] if each["name"] != on_head.VOLUME_IS_EPHEMERAL]


def add_program(group: Data, cluster: str, restores: bool, for_gitops: bool, annotations: Mapping[str, str]) -> None:
    """For the head. A team's members have no right to ConfigMaps, and files for GitOps hold no Secret."""
    pod, params, name = group["template"]["spec"], group["rayStartParams"], program_name(cluster)
    container = pod["containers"][0]
    mounts = [(each["name"], each.get("mountPath", "")) for each in container["volumeMounts"]]
    passing = {JOBS_VOLUME, *(each["name"] for each in pod["volumes"] if "emptyDir" in each)}
    skip = [path for volume, path in mounts if path and volume not in passing]
    skip += [params[flag].strip("'") for flag in ("temp-dir", "object-spilling-directory") if flag in params]
    config = on_head.Config(dict(mounts)[JOBS_VOLUME], cluster, skip, restores)
    container["env"].append({"name": on_head.VARIABLE, "value": literal(json.dumps(config._asdict()))})
    limit = {"resourceFieldRef": {"resource": "limits.ephemeral-storage"}}
    container["env"].append({"name": on_head.DISK_BYTES, "valueFrom": limit})
    if any(each["name"] == JOBS_VOLUME and "emptyDir" in each for each in pod["volumes"]):
        container["env"].append({"name": on_head.VOLUME_IS_EPHEMERAL, "value": "1"})
    container["volumeMounts"].append({"name": _PROGRAM_VOLUME, "mountPath": posixpath.dirname(on_head.PROGRAM)})
    source = {"configMap": {"name": name}} if for_gitops else {"secret": {"secretName": name}}
    pod["volumes"].append({"name": _PROGRAM_VOLUME, **source})
    given = " ".join(map(str, [*container.get("command", ()), *container.get("args", ())]))
    # KubeRay joins the command, the arguments and its `ray start` in one line, unless the file starts Ray by itself.
    overwritten = {**group["template"]["metadata"]["annotations"], **annotations}.get(_OVERWRITE, "").lower() == "true"
    if overwritten or "ray start" in given:
        return
    container["args"] = [*container.get("args", ()), f"{'&& ' * bool(given)}({shlex.join(_PROGRAM)} keep || true)"]
    container["lifecycle"] = _saving_first(container.get("lifecycle") or {})
    if restores:
        safeguards.await_start(container, params)


def run_in_folder(job: Data, runtime_env: Mapping[str, object], secret: Mapping[str, str]) -> None:
    """Give a RayJob's entrypoint to the runner, unless its driver may start outside the head's container."""
    container = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    variables = {**secret, **{each["name"]: each.get("value") for each in container["env"]}}
    if variables.get("RAY_JOB_ALLOW_DRIVER_ON_WORKER_NODES") != "1" and not {"image_uri", "container"} & {*runtime_env}:
        job["spec"]["entrypoint"] = f"{_ANY_PYTHON} {shlex.join([*_PROGRAM[1:], 'job', job['spec']['entrypoint']])}"


def run_once(job: Data) -> None:
    """Keep KubeRay from replacing a RayJob's head: it would submit the job again, and not count that as a retry."""
    job["metadata"].setdefault("annotations", {})["ray.io/disable-provisioned-head-restart"] = "true"
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["restartPolicy"] = "Never"

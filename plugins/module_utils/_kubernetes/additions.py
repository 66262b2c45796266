"""What format 2 adds to a pod's template. None of it is part of the template's fingerprint."""

from __future__ import annotations

from collections.abc import Mapping

from . import kueue
from .pods import Data, merge

# The head's volume for the jobs' folders. Every image lets its user write in /var/tmp, which serves format 1 too.
JOBS_VOLUME, JOBS_PATH = "rayfleet-jobs", "/var/tmp/rayfleet-jobs"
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
    # A RayJob's results are in Ray's copy of its code, which must outlast the job.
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


def run_once(job: Data) -> None:
    """Keep KubeRay from replacing a RayJob's head: it would submit the job again, and not count that as a retry."""
    job["metadata"].setdefault("annotations", {})["ray.io/disable-provisioned-head-restart"] = "true"
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["restartPolicy"] = "Never"

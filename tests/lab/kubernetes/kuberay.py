"""Does what KubeRay 1.7's operator does to the API: pods, a Service, the token's Secret, events and the status.

It works only while a Deployment of the operator has a ready pod. Only a RayJob with the annotation lab/run is submitted
to a real Ray. Of the others, `false` fails, `sleep` goes on for ever, and any other entrypoint succeeds. Each
submission leaves an event with the reason Submitted, which the real operator does not write.
"""

import base64
import calendar
import copy
import json
import math
import re
import secrets
import shlex
import time
from functools import partial
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import yaml

from .client import Refused

# Marks a cluster that is given no jobs, and so needs no Ray of its own.
IDLE = "lab/idle"
_IDLE_TOKEN = base64.b64encode(secrets.token_bytes(32)).decode()
_OUTCOMES = {"false": "FAILED", "sleep": "RUNNING"}
_TAKE_A_BOOLEAN = ("log-color", "include-dashboard", "include-log-monitor")
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_UNITS = {"": 1, "m": 1e-3, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "k": 1e3, "M": 1e6, "G": 1e9}


def now():
    return time.strftime(_TIME, time.gmtime())


def _age(stamp):
    return time.time() - calendar.timegm(time.strptime(stamp, _TIME))


def is_idle(item):
    return IDLE in item["metadata"].get("annotations", {})


def _ray_state(pod):
    """The statuses are sorted by name, and Ray's container is the first of the spec."""
    name = pod["spec"]["containers"][0]["name"]
    return next((each for each in pod["status"].get("containerStatuses", ()) if each["name"] == name), {"state": {}})


def runs_ray(pod):
    return "running" in _ray_state(pod)["state"] and "deletionTimestamp" not in pod["metadata"]


def _holds(cluster, kind):
    conditions = cluster.get("status", {}).get("conditions", ())
    return any(each["type"] == kind and each["status"] == "True" for each in conditions)


def _whole(quantity):
    number, unit = re.fullmatch(r"([0-9.]+)(.*)", str(quantity)).groups()
    return str(math.ceil(float(number) * _UNITS[unit]))


def _owned(owner, **metadata):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference.update(name=owner["metadata"]["name"], uid=owner["metadata"]["uid"], controller=True)
    return {**metadata, "ownerReferences": [reference]}


def event(client, about, reason, message, kind="Warning", suffix=""):
    """Through events.k8s.io, as from KubeRay 1.7 on. The server refuses a long note, and the event is then lost."""
    meta = about["metadata"]
    name = f"{meta['name']}.{meta['uid'][:8]}.{reason.lower()}{suffix}"
    if not client.get("events", name, meta["namespace"]):
        subject = {"kind": about.get("kind", "Pod"), **{key: meta[key] for key in ("name", "namespace", "uid")}}
        fields = {"reason": reason, "note": message, "type": kind, "eventTime": now().replace("Z", ".000000Z")}
        fields.update(action="Reconcile", reportingController="lab", reportingInstance="lab", regarding=subject)
        path = f"apis/events.k8s.io/v1/namespaces/{meta['namespace']}/events"
        try:
            client.call("POST", path, {"metadata": {"name": name}, **fields})
        except Refused as error:
            if "can have at most 1024 characters" not in str(error):
                raise


def problem(spec):
    """What ValidateRayClusterSpec would say."""
    v2 = spec.get("enableInTreeAutoscaling") and spec.get("autoscalerOptions", {}).get("version") == "v2"
    for group in (spec["headGroupSpec"], *spec.get("workerGroupSpecs", ())):
        if group.get("suspend") and spec.get("enableInTreeAutoscaling"):
            return "a worker group cannot be suspended with Autoscaler enabled"
        params, pod = group.get("rayStartParams", {}), group["template"]["spec"]
        if not pod["containers"]:
            return "a group should have at least one container"
        if "labels" in params:
            return "rayStartParams['labels'] is not supported"
        if group.get("resources") and {"num-cpus", "num-gpus", "memory", "resources"} & set(params):
            return "resource fields should not be set in both rayStartParams and Resources"
        if not 0 <= group.get("minReplicas", 0) <= group.get("maxReplicas", 0):
            return "minReplicas is negative, or greater than maxReplicas"
        if v2 and pod.get("restartPolicy", "Never") != "Never":
            return "restartPolicy should be Never or unset when using autoscaler V2"
    version = [int(part) for part in re.findall("[0-9]+", spec.get("rayVersion", ""))]
    if spec.get("authOptions", {}).get("mode") == "token" and version < [2, 52]:
        return "authOptions.mode is 'token' but minimum Ray version is 2.52.0"
    if "networkPolicy" in spec:
        return "spec.networkPolicy requires the RayClusterNetworkPolicy feature gate to be enabled"
    return None


def _reads_resources(params):
    """Only the quotes around the value are removed. If it is then no JSON, no accelerator is added from the limits."""
    try:
        json.loads(params.get("resources", "{}").strip("'\"` "))
    except ValueError:
        return False
    return True


def start_flags(group):
    params = {"block": "true", **group.get("rayStartParams", {})}
    limits = group["template"]["spec"]["containers"][0].get("resources", {}).get("limits", {})
    for flag, key in (("num-cpus", "cpu"), ("memory", "memory"), ("num-gpus", "nvidia.com/gpu")):
        if key in limits and (flag != "num-gpus" or _reads_resources(params)):
            params.setdefault(flag, _whole(limits[key]))
    if group.get("labels"):
        params["labels"] = ",".join(f"{key}={value}" for key, value in sorted(group["labels"].items()))
    switches = {key for key, value in params.items() if value in ("true", "false") and key not in _TAKE_A_BOOLEAN}
    flags = [f"--{key}" for key in sorted(switches) if params[key] == "true"]
    return flags + [f"--{key}={value}" for key, value in params.items() if key not in switches]


def service_ports(spec):
    """Those of the head's Service, by name. The usual ones apply only if Ray's container lists none."""
    listed = spec["headGroupSpec"]["template"]["spec"]["containers"][0].get("ports", ())
    ports = {each.get("name") or f"{each['containerPort']}-port": each["containerPort"] for each in listed}
    return {"metrics": 8080, **(ports or {"client": 10001, "gcs-server": 6379, "dashboard": 8265, "serve": 8000})}


def _pod(cluster, group):
    name, spec = cluster["metadata"]["name"], copy.deepcopy(group["template"]["spec"])
    role, container, flags = "worker" if "groupName" in group else "head", spec["containers"][0], start_flags(group)
    probe = {"initialDelaySeconds": 30, "periodSeconds": 5, "failureThreshold": 120}
    container.setdefault("livenessProbe", {"httpGet": {"path": "/api/healthz", "port": 52365}, **probe})
    if role == "worker":
        size = {"cpu": "200m", "memory": "256Mi"}
        copied = {key: copy.deepcopy(container[key]) for key in ("image", "env", "volumeMounts") if key in container}
        waiter = {"name": "wait-gcs-ready", "resources": {"requests": size, "limits": size}, **copied}
        spec.setdefault("initContainers", []).append(waiter)
    own = " ".join([*container.get("command", ()), *container.get("args", ())])
    start = f"ulimit -n 65536; ray start {'--head' if role == 'head' else ''} {' '.join(flags)}"
    container.update(command=["/bin/bash", "-c", "--"], args=[f"{own} && {start}" if own else start])
    auth = cluster["spec"].get("authOptions", {})
    if auth.get("mode") == "token":
        source = {"secretKeyRef": {"name": auth.get("secretName", name), "key": "auth_token"}}
        env = container.setdefault("env", [])
        for each in ({"name": "RAY_AUTH_MODE", "value": "token"}, {"name": "RAY_AUTH_TOKEN", "valueFrom": source}):
            if each["name"] not in [given["name"] for given in env]:
                env.append(each)
    if cluster["spec"].get("enableInTreeAutoscaling"):
        options = cluster["spec"].get("autoscalerOptions", {})
        if role == "head":
            size = {"cpu": "500m", "memory": "512Mi"}
            resources = options.get("resources", {"requests": size, "limits": size})
            given = {key: options[key] for key in ("env", "envFrom", "volumeMounts") if key in options}
            sidecar = {"name": "autoscaler", "image": container["image"], "resources": resources, **given}
            spec["containers"].append(sidecar)
        if options.get("version") == "v2":
            spec["restartPolicy"] = "Never"
    given, member = group["template"].get("metadata", {}), group.get("groupName", "headgroup")
    labels = {**given.get("labels", {}), "ray.io/cluster": name, "ray.io/node-type": role, "ray.io/group": member}
    prefix = f"{name}-head-" if role == "head" else f"{name}-{member}-worker-"
    metadata = _owned(cluster, generateName=prefix, labels=labels, annotations=given.get("annotations", {}))
    if is_idle(cluster):
        metadata["annotations"] = {**metadata["annotations"], IDLE: ""}
    return {"metadata": metadata, "spec": spec}


def _is_ready(pod):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", ()))


def _set_status(client, cluster, truths, counts, message):
    before = {each["type"]: each for each in cluster.get("status", {}).get("conditions", ())}
    if before.get("RayClusterProvisioned", {}).get("status") == "True" and not truths["RayClusterSuspended"]:
        truths["RayClusterProvisioned"] = True
    conditions = []
    for kind, truth in truths.items():
        new = {"type": kind, "status": str(truth), "reason": kind, "message": message * (kind == "ReplicaFailure")}
        old = before.get(kind, {})
        conditions.append(old if new.items() <= old.items() else {**new, "lastTransitionTime": now()})
    # Go leaves a zero out.
    client.set_status("rayclusters", cluster, {"conditions": conditions, **{k: v or None for k, v in counts.items()}})


def _cluster(client, cluster):
    name, namespace, spec = cluster["metadata"]["name"], cluster["metadata"]["namespace"], cluster["spec"]
    if found := problem(spec):
        return event(client, cluster, "InvalidRayClusterSpec", f"The RayCluster spec is invalid: {found}")
    if spec.get("enableInTreeAutoscaling") and spec.get("autoscalerOptions", {}).get("version") == "v1":
        policies = {each["template"]["spec"].get("restartPolicy", "Never") for each in spec["workerGroupSpecs"]}
        if policies != {"Never"}:
            warning = f"RayCluster spec warning {namespace}/{name}: a worker's restartPolicy should be Never or unset"
            event(client, cluster, "InvalidRayClusterSpec", warning, suffix="-warning")
    if not client.get("services", f"{name}-head-svc", namespace):
        ports = [{"name": key, "port": port} for key, port in service_ports(spec).items()]
        service = {"metadata": _owned(cluster, name=f"{name}-head-svc"), "spec": {"clusterIP": "None", "ports": ports}}
        client.create("services", service, namespace)
    auth = spec.get("authOptions", {})
    if auth.get("mode") == "token" and "secretName" not in auth and not client.get("secrets", name, namespace):
        token = _IDLE_TOKEN if is_idle(cluster) else base64.b64encode(secrets.token_bytes(32)).decode()
        secret = {"metadata": _owned(cluster, name=name), "stringData": {"auth_token": token}}
        client.create("secrets", secret, namespace)
    pods = client.list("pods", namespace, labelSelector=f"ray.io/cluster={name}")
    pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    for pod in pods:
        # Only Ray's container counts. A sidecar that has ended stays so.
        if ended := _ray_state(pod)["state"].get("terminated"):
            pod_name, message = pod["metadata"]["name"], ended.get("message", "")
            state = f"ExitCode:{ended['exitCode']},Signal:0,Reason:Error,Message:{message},"
            stamp = time.strftime("%Y-%m-%d %H:%M:%S +0000 UTC", time.gmtime())
            state += f"StartedAt:{stamp},FinishedAt:{stamp},ContainerID:containerd://{'0' * 64},"
            told = "Pod status: Failed; Pod restart policy: Never; Ray container terminated status: "
            told += f"&ContainerStateTerminated{{{state}}}"
            client.delete("pods", pod_name, namespace, gracePeriodSeconds=0)
            event(
                client,
                cluster,
                "DeletedWorkerPod",
                f"Deleted worker Pod {namespace}/{pod_name}; {told}",
                "Normal",
                pod_name,
            )
    # Only an explicit false resumes it.
    desired, failure, suspended = 0, "", spec.get("suspend", _holds(cluster, "RayClusterSuspended"))
    once = cluster["metadata"].get("annotations", {}).get("ray.io/disable-provisioned-head-restart") == "true"
    for group in (spec["headGroupSpec"], *spec.get("workerGroupSpecs", ())):
        wanted = 1
        if "groupName" in group:
            wanted = min(max(group["replicas"], group["minReplicas"]), group["maxReplicas"]) * (
                not group.get("suspend")
            )
            desired += wanted
        have = [pod for pod in pods if pod["metadata"]["labels"]["ray.io/group"] == group.get("groupName", "headgroup")]
        # With an autoscaler, the operator deletes only the pods that it is told to.
        doomed = group.get("scaleStrategy", {}).get("workersToDelete", ())
        keeps = 0 if suspended else len(have) if spec.get("enableInTreeAutoscaling") else wanted
        for index, pod in enumerate(have):
            if index >= keeps or pod["metadata"]["name"] in doomed:
                client.delete("pods", pod["metadata"]["name"], namespace)
        if not have and "groupName" not in group and once and _holds(cluster, "RayClusterProvisioned"):
            continue
        try:
            for _ in range(0 if suspended else wanted - len(have)):
                client.create("pods", _pod(cluster, group), namespace)
        except Refused as error:
            failure = re.search(r'"message":"(.*?)","reason"', str(error))[1].replace("\\", "")
            event(
                client, cluster, "FailedToCreateWorkerPod" if "groupName" in group else "FailedToCreateHeadPod", failure
            )
    roles = [pod["metadata"]["labels"]["ray.io/node-type"] for pod in pods if _is_ready(pod)]
    truths = {
        "HeadPodReady": "head" in roles,
        "RayClusterProvisioned": len(roles) == len(pods) == desired + 1,
        "RayClusterSuspended": suspended and not pods,
        "ReplicaFailure": bool(failure),
    }
    counts = {"desiredWorkerReplicas": desired, "readyWorkerReplicas": roles.count("worker")}
    return _set_status(client, cluster, truths, counts, failure)


def _runs(job):
    return "lab/run" in job["metadata"].get("annotations", {})


def _outcome(client, kubelet, job):
    """As HTTPMode does, submit the job whenever the head does not know it. An OSError means that no head answers."""
    name, namespace = job["status"]["rayClusterName"], job["metadata"]["namespace"]
    heads = client.list("pods", namespace, labelSelector=f"ray.io/cluster={name},ray.io/node-type=head")
    if not (head := next(filter(runs_ray, heads), None)):
        raise ConnectionRefusedError
    start = f"{head['metadata']['uid'][:8]}.{_ray_state(head)['restartCount']}"
    event(client, job, "Submitted", job["spec"]["entrypoint"], "Normal", start)
    if not _runs(job):
        words = shlex.split(job["spec"]["entrypoint"], comments=True)
        command = words[-1].split()[0] if any(word.endswith(".pyz") for word in words[:3]) else words[0]
        return {"jobStatus": _OUTCOMES.get(command, "SUCCEEDED")}
    url = f"http://127.0.0.1:{kubelet.start_ray(head)[1]}/api/jobs/"
    headers = {"Authorization": f"Bearer {kubelet.environment(head)[0]['RAY_AUTH_TOKEN']}"}
    try:
        with urlopen(Request(url + job["status"]["jobId"], headers=headers), timeout=30) as answer:
            found = json.load(answer)
        return {"jobStatus": found["status"], "message": found["message"]}
    except HTTPError as error:
        if error.code != 404:
            raise
    request = {"entrypoint": job["spec"]["entrypoint"], "submission_id": job["status"]["jobId"]}
    request["runtime_env"] = yaml.safe_load(job["spec"].get("runtimeEnvYAML", "{}"))
    urlopen(Request(url, json.dumps(request).encode(), headers), timeout=60).close()
    return {"jobStatus": None}


def _running(client, kubelet, job, patience):
    """The news of a job that runs. `patience` is how long its head may stay silent."""
    since = job["status"].get("jobStatusCheckFailureStartTime")
    if since and _age(since) > patience:
        return {"jobDeploymentStatus": "Failed", "reason": "JobStatusCheckTimeoutExceeded", "endTime": now()}
    try:
        news = {**_outcome(client, kubelet, job), "jobStatusCheckFailureStartTime": None}
    except OSError:
        # The lab's Ray starts only now, which the real one has done before its pod is ready.
        starting = _runs(job) and not job["status"].get("jobStatus")
        return {} if starting else {"jobStatusCheckFailureStartTime": since or now()}
    if news["jobStatus"] == "FAILED":
        news.update(jobDeploymentStatus="Failed", reason="AppFailed", endTime=now())
    elif news["jobStatus"] == "SUCCEEDED":
        news.update(jobDeploymentStatus="Complete", endTime=now())
    return news


def deletion_problem(spec):
    """What validateDeletionConfiguration would say of the policy DeleteWorkers."""
    strategy = spec.get("deletionStrategy")
    if strategy and strategy.get("deletionRules") and spec.get("shutdownAfterJobFinishes"):
        return "spec.shutdownAfterJobFinishes and spec.deletionStrategy.deletionRules are mutually exclusive"
    if strategy and spec["rayClusterSpec"].get("enableInTreeAutoscaling"):
        return "DeleteWorkers currently does not support RayCluster with autoscaling enabled"
    return None


def _delete_workers(client, job, cluster):
    """A strategy takes the place of shutdownAfterJobFinishes. Its older form goes by the job's status alone."""
    strategy, status = job["spec"]["deletionStrategy"], job["status"]
    older = {"SUCCEEDED": strategy.get("onSuccess"), "FAILED": strategy.get("onFailure")}.get(status.get("jobStatus"))
    rules = [
        rule
        for rule in strategy.get("deletionRules", ())
        if all(status.get(key) == value for key, value in rule["condition"].items() if key != "ttlSeconds")
    ]
    groups = [group for group in cluster["spec"].get("workerGroupSpecs", ()) if not group.get("suspend")]
    if groups and any(each["policy"] == "DeleteWorkers" for each in filter(None, [older, *rules])):
        for group in groups:
            group["suspend"] = True
        meta = cluster["metadata"]
        client.call("PUT", client.path("rayclusters", meta["name"], meta["namespace"]), cluster)


def _job(client, job, kubelet, patience):
    name, namespace, spec = job["metadata"]["name"], job["metadata"]["namespace"], job["spec"]
    status = job.get("status", {})
    stage, own = status.get("jobDeploymentStatus"), status.get("rayClusterName") or f"{name}-{secrets.token_hex(2)}"
    cluster, news = client.get("rayclusters", own, namespace), {}
    found = problem(spec["rayClusterSpec"]) or deletion_problem(spec)
    if not spec.get("shutdownAfterJobFinishes") and (spec.get("suspend") or spec.get("ttlSecondsAfterFinished")):
        found = "a RayJob with shutdownAfterJobFinishes set to false cannot be suspended or have a TTL"
    if found:
        news = {"jobDeploymentStatus": "ValidationFailed", "reason": "ValidationFailed", "message": found}
    elif stage in ("Complete", "Failed") or spec.get("suspend"):
        news = {} if stage in ("Complete", "Failed") else {"jobDeploymentStatus": "Suspended"}
        due = spec.get("suspend") or _age(status.get("endTime", now())) >= spec.get("ttlSecondsAfterFinished", 0)
        if cluster and "deletionStrategy" in spec and not news:
            _delete_workers(client, job, cluster)
        elif cluster and spec.get("shutdownAfterJobFinishes") and due:
            client.delete("rayclusters", own, namespace)
    elif stage in (None, "Suspended"):
        news = {"jobDeploymentStatus": "Initializing", "rayClusterName": own, "startTime": now()}
        news["jobId"] = spec.get("jobId", own)
    elif not cluster:
        annotations = {**job["metadata"].get("annotations", {}), **({} if _runs(job) else {IDLE: ""})}
        if _runs(job):
            annotations.pop(IDLE, None)
        metadata = _owned(job, name=own, labels=job["metadata"].get("labels", {}), annotations=annotations)
        body = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": spec["rayClusterSpec"]}
        client.create("rayclusters", body, namespace)
    elif stage == "Running":
        news = _running(client, kubelet, job, patience)
    elif stage == "Initializing" and _holds(cluster, "RayClusterProvisioned"):
        # The operator reaches the dashboard through the Service's port of that name, and else waits without a word.
        port = int(cluster["spec"]["headGroupSpec"].get("rayStartParams", {}).get("dashboard-port", 8265))
        if service_ports(cluster["spec"]).get("dashboard") == port:
            news = {"jobDeploymentStatus": "Running"}
    client.set_status("rayjobs", job, news)


def reconcile(client, kubelet):
    operators = client.list("deployments", labelSelector="app.kubernetes.io/name=kuberay-operator")
    if any(each["status"].get("readyReplicas") for each in operators):
        env = operators[0]["spec"]["template"]["spec"]["containers"][0].get("env", ())
        patience = next((int(v["value"]) for v in env if v["name"] == "RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS"), 300)
        job = partial(_job, kubelet=kubelet, patience=patience)
        for plural, step in (("rayjobs", job), ("rayclusters", _cluster)):
            for item in client.list(plural):
                if "deletionTimestamp" not in item["metadata"]:
                    step(client, item)

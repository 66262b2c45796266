"""Runs the Kubernetes target in-process, as its action does. Keyword arguments are keys of the cluster file."""

import time
from functools import partial

from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import manifests
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.spec import KubernetesCluster
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import variables
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.down import Down
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.session import Session
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.up import Up

SPOT = "kubernetes.azure.com/scalesetpriority"
TOKEN = "a-token-of-my-own-0123456789"
# The lab starts no Ray of its own for a cluster with these annotations.
IDLE = {"lab/idle": ""}
USUAL = {"ray_force": True, "ray_join_timeout": 120}
_VOLUME = {"volumes": [{"name": "data", "emptyDir": {}}], "imagePullSecrets": [{"name": "registry"}]}
# Between them, these use every key of the file and every variable that reaches a manifest.
FILES = {
    "defaults": {},
    "head-alone": {"pools": {}, "vars": {"ray_auth_mode": "disabled"}},
    **{
        name: {"platform": name, "pools": {"a": {}, "b": {"spot": False}}}
        for name in ("aks", "gke", "eks", "karpenter")
    },
    "own-spot": {
        "spot_nodes": {"node_selector": {"cheap": "yes"}, "tolerations": {"key": "cheap", "operator": "Exists"}}
    },
    "fixed": {"pools": {"gpu": {"count": 2, "cpu": "1500m", "memory": "4GiB", "gpus": 2, "node_selector": {"a": 1}}}},
    "variables": {
        "pools": {"a": {"vars": {"ray_env_vars": {"OWN": 1}, "ray_resources": {"licence": 2}, "ray_num_gpus": 0}}},
        "vars": {
            "ray_auth_token": TOKEN,
            "ray_version": "2.55.0",
            "ray_python_version": "3.12",
            "ray_container_pull": "always",
            "ray_pip_packages": ["numpy>=2", "tabulate"],
            "ray_pip_index_url": "https://me:password-of-mine@example.com/simple",
            "ray_setup_commands": ["echo 'é $HOME $(date) \U0001f600'"],
            "ray_pre_start_commands": ["true"],
            "ray_storage_path": "gs://bucket/runs",
            "ray_labels": {"team": "vision"},
            "ray_start_params": {"disable-usage-stats": True, "object-spilling-directory": "/tmp/a b"},
            "ray_num_cpus": 2,
            "ray_memory": "1GiB",
            "ray_object_store_memory": "200MB",
        },
    },
    "raw": {
        "labels": {"app": "x"},
        "annotations": {"example.com/note": "any text"},
        "spec": {"upgradeStrategy": {"type": "None"}, "headGroupSpec": {"serviceType": "ClusterIP"}},
        "vars": {"ray_autoscaler": True},
        "autoscaler": {"options": {"idleTimeoutSeconds": 0, "upscalingMode": "Default", "version": "v1"}},
        "head": {
            "image": "example.com/ray:mine",
            "labels": {"a": "b"},
            "annotations": {"a": True},
            "start_params": {"dashboard-host": "0.0.0.0", "num-cpus": 0},
            "tolerations": [{"key": "other", "operator": "Exists"}],
            "container": {
                "resources": {"limits": {"cpu": 2, "memory": "4Gi"}},
                "env": [{"name": "A", "value": ""}],
                "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": False}],
            },
            "sidecars": [{"name": "side", "image": "busybox"}],
            "pod": {**_VOLUME, "restartPolicy": "Always"},
        },
    },
    "team": {
        "team": {
            "name": "vision",
            "quota": {"cpu": "64000m", "memory": "256Gi", "gpus": 8, "clusters": 3, "pods": 50},
            "priority": 1000,
            "queue": "main",
            "queue_priority": "high",
        }
    },
    "job": {
        "job": {"metadata": {"run": 1}, "ttl_seconds": 60, "deadline_seconds": 600, "retries": 1},
        "vars": {"ray_entrypoint": "python train.py", "ray_runtime_env": {"pip": ["tabulate"]}, "ray_job_id": "first"},
    },
    "kept-job": {"job": {"keep_cluster": True}, "vars": {"ray_entrypoint": "true", "ray_auth_token": TOKEN}},
}


def session(check=False, **file):
    cluster = KubernetesCluster.parse(file)
    groups = variables.read(cluster, {}, {})
    variables.refuse_unsupported(groups)
    return Session(cluster, groups, check)


def wish(**file):
    made = session(**file)
    return manifests.Desired(made.cluster, made.groups, made.cluster.given_namespace)


def ray(**file):
    return manifests.ray(wish(**file))


def pod_specs(manifest):
    """By group."""
    spec = manifest["spec"].get("rayClusterSpec", manifest["spec"])
    groups = {"head": spec["headGroupSpec"], **{each["groupName"]: each for each in spec.get("workerGroupSpecs", ())}}
    return {name: group["template"]["spec"] for name, group in groups.items()}


def _told(made):
    made.text, made.changed = "\n".join(made.lines), bool(made.changes.diff)
    return made


def up(**file):
    made = session(**{"annotations": IDLE, **file})
    made.said = []
    made.result = Up(made, made.said.append).run()
    return _told(made)


def down(**file):
    made = session(**file)
    Down(made).run()
    return _told(made)


def eventually(look, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.1)
    return found


class Cluster:
    """Each test has a namespace of its own, which it did not get from us."""

    def __init__(self, client, namespace, ansible):
        self.client, self.namespace, self.ansible = client, namespace, ansible
        self.up, self.down = partial(self._run, up), partial(self._run, down)

    def _run(self, step, vars=(), **file):
        return step(namespace=self.namespace, vars={**USUAL, **dict(vars)}, **file)

    def play(self, playbook, *arguments, ok=True, **file):
        """What a playbook says, on one line."""
        content = {"plugin": "rayfleet.cluster.kubernetes", "namespace": self.namespace, **file}
        inventory = self.ansible.write("cluster.rayfleet.yml", content)
        done = self.ansible.run("ansible-playbook", f"playbooks/{playbook}.yml", "-i", inventory, *arguments, ok=ok)
        return " ".join((done.stdout + done.stderr).split())

    def get(self, plural="rayclusters", name="ray"):
        return self.client.get(plural, name, self.namespace)

    def patch(self, body, plural="rayclusters"):
        self.client.patch(plural, "ray", self.namespace, body)

    def pods(self, group=None):
        pods = self.client.list("pods", self.namespace, labelSelector=f"ray.io/group{f'={group}' if group else ''}")
        return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}

    def crash(self, container):
        """End a container of the head, and return the pod's name."""
        [head] = self.pods("headgroup")
        self.client.patch("pods", head, self.namespace, {"metadata": {"annotations": {"lab/crash": container}}})
        eventually(lambda: "lab/crash" not in str((self.get("pods", head) or {}).get("metadata")))
        return head

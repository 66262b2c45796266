"""The claim for the jobs' folders. Kubernetes binds it to a volume that the test offers, and no disk is mounted."""

import json
import os
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.api import Api
from kube_driver import eventually, pod_specs
from lab import LAB_DIR
from lab.kubernetes.server import writes

pytestmark = pytest.mark.full

CLAIMS = "persistentvolumeclaims"
ASKING = {"ray_force": False}


@pytest.fixture
def storage(cluster):
    """Makes a default StorageClass, with one volume unless it is `empty`."""
    client, name = cluster.client, cluster.namespace

    def offer(empty=False):
        metadata = {"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        client.create("storageclasses", {"metadata": metadata, "provisioner": "kubernetes.io/no-provisioner"})
        shape = {"accessModes": ["ReadWriteOnce"], "storageClassName": name}
        if not empty:
            spec = {**shape, "capacity": {"storage": "1Ti"}, "hostPath": {"path": "/nowhere"}}
            client.create("persistentvolumes", {"metadata": {"name": name}, "spec": spec})
        trial = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
        body = {"metadata": {"name": "trial"}, "spec": trial}
        eventually(lambda: client.create(CLAIMS, body, name, dryRun="All")["spec"].get("storageClassName") == name)

    yield offer
    client.delete("storageclasses", None)


def volume(cluster, plural="rayclusters"):
    [found] = [each for each in pod_specs(cluster.get(plural))["head"]["volumes"] if each["name"] == "rayfleet-jobs"]
    return found.get("persistentVolumeClaim", {}).get("claimName")


def test_results_outlive_a_suspended_head_and_down_deletes_them_only_once_fetched(cluster, storage, tmp_path):
    storage()
    file = {"pools": {}, "annotations": {}}
    assert cluster.up(check=True, **file).changed and not cluster.get(CLAIMS, "ray-jobs")
    cluster.up(**file)
    before = writes()
    assert not cluster.up(**file).changed and writes() == before and volume(cluster) == "ray-jobs"
    (tmp_path / "code").mkdir()
    (tmp_path / "code/job.sh").write_text("echo kept > result")
    job = {"ray_entrypoint": "sh job.sh", "ray_working_dir": str(tmp_path / "code"), "ray_job_id": "first"}
    cluster.play("submit", "-e", json.dumps(job), pools={})
    cluster.patch({"spec": {"suspend": True}})
    eventually(lambda: not cluster.client.list("pods", cluster.namespace))
    with pytest.raises(InputError, match=r"(?s)ray-jobs may hold results.*ray_force=true"):
        cluster.down(vars=ASKING)
    cluster.patch({"spec": {"suspend": False}})
    cluster.up(**file)
    assert "Would remove" in cluster.down(check=True, vars=ASKING).text and cluster.get(CLAIMS, "ray-jobs")
    assert "the PersistentVolumeClaim" in cluster.down(vars=ASKING).text
    assert (tmp_path / "rayfleet-outputs/ray/first/result").read_text() == "kept\n"
    eventually(lambda: not cluster.get(CLAIMS, "ray-jobs"))


def test_a_running_head_gets_the_claim_only_with_its_next_change(cluster, storage):
    assert "no default StorageClass" in cluster.up(pools={}).text
    storage()
    head = cluster.pods()
    assert not cluster.up(pools={}).changed and cluster.pods() == head and not volume(cluster)
    cluster.up(pools={}, head={"cpu": 2})
    assert volume(cluster) == "ray-jobs"
    assert "stay in the PersistentVolumeClaim ray-jobs" in cluster.up(pools={}, head={"cpu": 3}).text
    cluster.client.delete("rayclusters", "ray", cluster.namespace)
    assert "goes on although" in cluster.down().text
    eventually(lambda: not cluster.get(CLAIMS, "ray-jobs"))


def test_a_member_who_may_make_no_claim_gets_a_cluster_without_one(cluster, storage):
    storage()
    client, member = cluster.client, str(Path(os.environ["KUBECONFIG"]).with_name("member"))
    resources = ["rayclusters", "rayjobs", "secrets", "pods", "pods/portforward", "pods/exec"]
    rule = {"apiGroups": ["", "ray.io"], "verbs": ["*"], "resources": resources}
    client.create("roles", {"metadata": {"name": "all"}, "rules": [rule]}, cluster.namespace)
    binding = {"roleRef": {"kind": "Role", "name": "all"}, "subjects": [{"kind": "User", "name": "member"}]}
    client.create("rolebindings", {"metadata": {"name": "all"}, **binding}, cluster.namespace)
    eventually(lambda: Api(member, None, os.environ["HOME"]).may("get", "RayCluster", cluster.namespace))
    assert "you may not get, create" in cluster.up(pools={}, kubeconfig=member).text and not volume(cluster)
    assert "Removed the RayCluster" in cluster.down(kubeconfig=member, vars=ASKING).text


def test_a_claim_that_gets_no_volume_is_named_and_needs_no_force(cluster, storage):
    storage(empty=True)
    with pytest.raises(InputError, match=r"ray-jobs, for the jobs' folders, has no volume yet.*emptyDir"):
        cluster.up(pools={}, vars={"ray_join_timeout": 1})
    assert "the PersistentVolumeClaim" in cluster.down(vars=ASKING).text


def test_a_run_goes_on_in_its_folder_on_a_new_pod(cluster, storage, tmp_path):
    storage()
    (tmp_path / "code").mkdir()
    (tmp_path / "code/job.sh").write_text("[ -e checkpoint ] || { echo 1 > checkpoint; sleep 600; }; echo 2 > end")
    file = {"annotations": {"lab/run": ""}, "pools": {}}
    job = {"ray_entrypoint": "sh job.sh", "ray_working_dir": str(tmp_path / "code"), "ray_job_id": "twice"}
    cluster.play("run", "-e", json.dumps({**job, "ray_job_retries": 1, "ray_detach": True}), **file)
    assert volume(cluster, "rayjobs") == "ray-jobs"
    eventually(lambda: list(LAB_DIR.glob("pods*/*/volumes/*/twice/checkpoint")))
    cluster.client.delete("pods", *cluster.pods("headgroup"), cluster.namespace)
    assert "Job twice SUCCEEDED after 1 retry." in cluster.play("run", **file)
    fetched = cluster.ansible.home / "rayfleet-outputs/ray/twice"
    assert sorted(path.name for path in fetched.iterdir()) == ["checkpoint", "end"]
    assert not cluster.get(CLAIMS, "ray-jobs")


def test_a_run_brings_its_workers_files_through_the_claim(cluster, storage):
    storage()
    job = {"ray_entrypoint": "python on_workers.py part 0 2", "ray_working_dir": "tests/contract/job"}
    cluster.play("run", "-e", json.dumps(job), annotations={"lab/run": ""}, pools={"a": {"count": 1}})
    fetched = cluster.ansible.home.glob("rayfleet-outputs/ray/*/from-workers/*/parts/part.txt")
    assert [path.read_text() for path in fetched] == ["part"] and not cluster.get(CLAIMS, "ray-jobs")

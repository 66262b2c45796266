"""The claim for the jobs' folders. Kubernetes binds it to a volume that the test offers, and no disk is mounted."""

import io
import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.api import Api
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import guard
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.up import Up
from kube_driver import eventually, pod_specs, session
from lab import LAB_DIR
from lab.kubernetes.server import writes

pytestmark = pytest.mark.full

CLAIMS = "persistentvolumeclaims"
ASKING = {"ray_force": False}


@pytest.fixture
def storage(cluster):
    """Makes a default StorageClass, with this many volumes."""
    client, name = cluster.client, cluster.namespace

    def offer(volumes=1):
        metadata = {"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        client.create("storageclasses", {"metadata": metadata, "provisioner": "kubernetes.io/no-provisioner"})
        shape = {"accessModes": ["ReadWriteOnce"], "storageClassName": name}
        for number in range(volumes):
            spec = {**shape, "capacity": {"storage": "1Ti"}, "hostPath": {"path": "/nowhere"}}
            client.create("persistentvolumes", {"metadata": {"name": f"{name}-{number}"}, "spec": spec})
        trial = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
        body = {"metadata": {"name": "trial"}, "spec": trial}
        eventually(lambda: client.create(CLAIMS, body, name, dryRun="All")["spec"].get("storageClassName") == name)

    yield offer
    client.delete("storageclasses", None)


def volume(cluster, plural="rayclusters"):
    [found] = [each for each in pod_specs(cluster.get(plural))["head"]["volumes"] if each["name"] == "rayfleet-jobs"]
    return found.get("persistentVolumeClaim", {}).get("claimName")


def suspend(cluster):
    cluster.patch({"spec": {"suspend": True}})
    eventually(lambda: not cluster.client.list("pods", cluster.namespace))


def evict(cluster):
    [head] = cluster.pods("headgroup")
    cluster.client.delete("pods", head, cluster.namespace)
    eventually(lambda: not cluster.get("pods", head))


def in_the_head(cluster, script):
    made, output = session(namespace=cluster.namespace), io.BytesIO()
    made.api.execute(made.head()[1], ["sh", "-ec", script], b"", output, 120)
    return output.getvalue().decode()


def fetched(home):
    top = home / "rayfleet-outputs/ray"
    return {str(path.relative_to(top)): path.read_text().strip() for path in top.rglob("*") if path.is_file()}


def has_ended(cluster):
    return cluster.get("rayjobs").get("status", {}).get("jobDeploymentStatus") in ("Complete", "Failed")


def test_results_outlive_a_suspended_head_and_down_deletes_them_only_once_fetched(cluster, storage, tmp_path):
    storage()
    file = {"pools": {}, "annotations": {}}
    assert cluster.up(check=True, **file).changed and not cluster.get(CLAIMS, "ray-jobs")
    cluster.up(**file)
    before = writes()
    assert not cluster.up(**file).changed and writes() == before and volume(cluster) == "ray-jobs"
    (tmp_path / "code").mkdir()
    (tmp_path / "code/job.sh").write_text("echo kept > result; echo too > ~/other")
    job = {"ray_entrypoint": "sh job.sh", "ray_working_dir": str(tmp_path / "code"), "ray_job_id": "first"}
    cluster.play("submit", "-e", json.dumps(job), pools={})
    suspend(cluster)
    before = writes()
    assert "Would start a pod" in cluster.down(check=True, vars=ASKING).text
    assert all("review" in call for call in writes()[len(before) :])
    with pytest.raises(InputError, match="more than ray_outputs_limit"):
        cluster.down(vars={**ASKING, "ray_outputs_limit": 1})
    assert cluster.get(CLAIMS, "ray-jobs") and cluster.get() and not fetched(tmp_path)
    assert "the PersistentVolumeClaim" in cluster.down(vars=ASKING).text
    assert fetched(tmp_path) == {"first/result": "kept", "home/other": "too"}
    assert not cluster.get(CLAIMS, "ray-jobs") and not cluster.client.list("pods", cluster.namespace)


def test_the_claim_stays_until_kuberay_has_cleared_the_clusters_redis(cluster, storage):
    storage()
    cluster.up(pools={}, spec={"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}})
    cluster.patch({"metadata": {"finalizers": ["ray.io/gcs-ft-redis-cleanup-finalizer"]}})
    with pytest.raises(InputError, match="to let go of it"):
        cluster.down(vars={"ray_join_timeout": 2})
    assert "deletionTimestamp" not in cluster.get(CLAIMS, "ray-jobs")["metadata"]
    cluster.patch({"metadata": {"finalizers": None}})
    cluster.down()
    assert not cluster.get(CLAIMS, "ray-jobs")


def test_down_keeps_a_claim_that_no_pod_can_read_unless_it_is_forced(cluster, storage):
    storage()
    with pytest.raises(InputError, match="not ready"):
        cluster.up(pools={}, head={"image": "missing"}, vars={"ray_join_timeout": 1})
    eventually(lambda: cluster.get(CLAIMS, "ray-jobs")["status"]["phase"] == "Bound")
    with pytest.raises(InputError, match=r"(?s)may hold results.*ray-jobs.*ImagePullBackOff.*ray_force=true"):
        cluster.down(vars=ASKING)
    assert "goes on although" in cluster.down().text and not cluster.get(CLAIMS, "ray-jobs")


def test_the_home_outlives_an_eviction_and_hides_nothing_that_the_next_pod_brings(cluster, storage, tmp_path):
    storage()
    setup = ["mkdir code; echo new > code/main.py; echo new > code/settings"]
    file = {"pools": {}, "annotations": {}, "vars": {"ray_setup_commands": setup}}
    cluster.up(**file)
    in_the_head(cluster, "mkdir ~/ray_results; echo 1 > ~/ray_results/a; echo 2 > code/out; echo old > code/settings")
    evict(cluster)
    cluster.up(**file)
    assert in_the_head(cluster, "cat ray_results/a code/out code/settings").split() == ["1", "2", "new"]
    cluster.down(vars=ASKING)
    wanted = {"home/ray_results/a": "1", "home/code/out": "2", "earlier-home/code/settings": "old"}
    assert fetched(tmp_path) == wanted


def test_a_detached_ray_job_keeps_the_files_of_its_driver_and_its_tasks_without_its_head(cluster, storage, tmp_path):
    storage()
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.write("tests/contract/job/on_workers.py", "code/on_workers.py")
    # The driver reads what a task on the head has written.
    entrypoint = "python on_workers.py part 0 2 && cp parts/part.txt result && echo too > ~/other"
    variables = {"ray_entrypoint": entrypoint, "ray_working_dir": (tmp_path / "code.zip").as_uri(), "ray_job_id": "one"}
    file = {"annotations": {"lab/run": ""}, "pools": {"a": {"count": 1}}, "vars": variables}
    cluster.play("up", "-e", "ray_detach=true", **file)
    eventually(lambda: cluster.get("rayjobs").get("status", {}).get("jobStatus"))
    # The lab starts the workers' Ray at the first port-forward.
    assert "run.pyz" not in cluster.play("submit", "-e", "ray_job_action=list")
    eventually(lambda: has_ended(cluster))
    evict(cluster)
    uid = cluster.get("rayjobs")["metadata"]["uid"]
    assert "Fetched" in cluster.play("up", **file)
    found = {re.sub(r"127[^/]*", "*", name): text for name, text in fetched(cluster.ansible.home).items()}
    parts = ("one/result", "one/parts/part.txt", "one/from-workers/*/parts/part.txt")
    assert found == {**dict.fromkeys(parts, "part"), "home/other": "too"}
    assert not cluster.get(CLAIMS, "ray-jobs") and not cluster.client.list("pods", cluster.namespace)
    before = writes()
    assert "changed=0" in cluster.play("up", **file) and writes() == before
    assert cluster.get("rayjobs")["metadata"]["uid"] == uid


def test_a_ray_job_that_is_waited_for_leaves_no_claim_and_runs_again_in_a_new_one(cluster, storage):
    storage(volumes=2)
    # KubeRay cannot keep the second one's head.
    for file in ({"pools": {}}, {"pools": {"a": {"min": 0, "max": 1}}, "job": {"deadline_seconds": 600}}):
        with pytest.raises(InputError, match="did not succeed"):
            cluster.up(**file, vars={"ray_entrypoint": "false"})
        assert volume(cluster, "rayjobs") == "ray-jobs" and not cluster.get(CLAIMS, "ray-jobs")


def test_the_claim_stays_for_a_job_that_another_run_has_started_during_the_fetch(cluster, storage, monkeypatch):
    def overtaken(*_):
        cluster.up(pools={}, vars={"ray_entrypoint": "false", "ray_detach": True})

    storage()
    monkeypatch.setattr(guard, "fetch_results", overtaken)
    monkeypatch.setattr(Up, "_take_turn", lambda _: None)
    with pytest.raises(InputError, match="did not succeed"):
        cluster.up(pools={}, vars={"ray_entrypoint": "false"})
    assert "deletionTimestamp" not in cluster.get(CLAIMS, "ray-jobs")["metadata"]


def test_with_a_claim_a_detached_job_may_have_a_deadline_and_the_autoscaler(cluster, storage):
    file = {"pools": {"a": {"min": 0, "max": 1}}, "job": {"deadline_seconds": 600}}
    variables = {"ray_entrypoint": "sleep 600", "ray_detach": True}
    for more in ({}, {"ray_storage_path": "s3://results/speech"}):
        with pytest.raises(InputError, match="the job's files would be lost"):
            cluster.up(**file, vars={**variables, **more})
    assert cluster.up(check=True, pools=file["pools"], job={**file["job"], "ttl_seconds": 30}, vars=variables).changed
    assert not cluster.get("rayjobs")
    storage()
    assert "stay in a volume claim" in cluster.up(**file, vars=variables).text


def test_a_ray_job_from_gitops_leaves_its_files_in_a_claim_that_down_fetches(cluster, storage, tmp_path):
    storage()
    folder, variables = tmp_path / "manifests", {"ray_entrypoint": "echo kept > result"}
    file = {"annotations": {"lab/run": ""}, "pools": {}, "job": {"ttl_seconds": 0}, "vars": variables}
    cluster.play("up", "-e", f"ray_manifests_dir={folder}", **file)
    subprocess.run(["kubectl", "apply", "--validate=strict", "-f", folder], check=True)
    eventually(lambda: has_ended(cluster) and not cluster.client.list("pods", cluster.namespace))
    cluster.client.delete("rayjobs", "ray", cluster.namespace)
    cluster.play("down", **file)
    assert fetched(cluster.ansible.home) == {"home/result": "kept"}
    assert not cluster.get(CLAIMS, "ray-jobs") and not cluster.get("configmaps", "ray.program")


def test_the_claim_has_a_size_that_is_allowed_and_a_name_that_is_free(cluster, storage):
    storage(volumes=2)
    limit = {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "30Gi"}}]}
    cluster.client.create("limitranges", {"metadata": {"name": "small"}, "spec": limit}, cluster.namespace)
    theirs = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.client.create(CLAIMS, {"metadata": {"name": "ray-jobs"}, "spec": theirs}, cluster.namespace)
    data = {"name": "data", "persistentVolumeClaim": {"claimName": "ray-jobs"}}
    file = {"pools": {}, "head": {"pod": {"volumes": [data]}}}
    cluster.up(**file)
    assert volume(cluster) == "ray.jobs" and not cluster.up(**file).changed
    assert cluster.get(CLAIMS, "ray.jobs")["spec"]["resources"]["requests"] == {"storage": "20Gi"}
    cluster.down(**file)
    assert [each["metadata"]["name"] for each in cluster.client.list(CLAIMS, cluster.namespace)] == ["ray-jobs"]


def test_a_running_head_gets_the_claim_only_with_its_next_change(cluster, storage):
    assert "no default StorageClass" in cluster.up(pools={}).text
    storage()
    head = cluster.pods()
    assert not cluster.up(pools={}).changed and cluster.pods() == head and not volume(cluster)
    cluster.up(pools={}, head={"cpu": 2})
    assert volume(cluster) == "ray-jobs"
    assert "stay in the PersistentVolumeClaim ray-jobs" in cluster.up(pools={}, head={"cpu": 3}).text
    cluster.client.delete("rayclusters", "ray", cluster.namespace)
    assert "the PersistentVolumeClaim" in cluster.down(vars=ASKING).text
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
    storage(volumes=0)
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

"""What ends running work, and what `up` and `status` make of a head that is damaged or gone."""

import json
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import readiness
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.head import PodDashboard
from kube_driver import eventually, pod_specs, session
from lab.kubernetes import kueue
from lab.kubernetes.server import writes

UNFORCED = {"ray_force": False}


def start_job(cluster, entrypoint="sleep 600"):
    made = session(namespace=cluster.namespace)
    dashboard = PodDashboard(made, *made.head())
    eventually(lambda: dashboard.listed("nodes", "ALIVE"))
    dashboard.request("POST", "/api/jobs/", {"entrypoint": entrypoint, "submission_id": "long"})
    return dashboard


@pytest.mark.parametrize("death", ["crash", pytest.param("eviction", marks=pytest.mark.full)])
def test_a_job_whose_head_dies_is_not_run_again(cluster, death):
    def status():
        return cluster.get("rayjobs").get("status", {})

    def runs():
        return len(cluster.client.list("events", cluster.namespace, fieldSelector="reason=Submitted"))

    cluster.up(pools={}, vars={"ray_entrypoint": "sleep 600", "ray_detach": True})
    eventually(lambda: status().get("jobStatus") == "RUNNING")
    if death == "crash":
        cluster.crash("ray-head")
    else:
        cluster.client.delete("pods", *cluster.pods("headgroup"), cluster.namespace)
    eventually(lambda: runs() > 1 or status()["jobDeploymentStatus"] == "Failed")
    assert (runs(), status().get("reason")) == (1, "JobStatusCheckTimeoutExceeded")
    if death == "crash":
        said = cluster.play("status")
        assert "RayJob ray is Failed: its head died" in said and "No head runs" in said and "RUNNING" not in said


@pytest.mark.full
def test_under_kueue_a_new_count_needs_the_go_ahead_while_a_job_runs(cluster):
    def up(count, **variables):
        team, pools = {"name": cluster.namespace, "queue": "open"}, {"a": {"count": count}}
        return cluster.up(team=team, pools=pools, annotations={}, vars=variables)

    up(0)
    eventually(lambda: cluster.get()["spec"].get("suspend") is False and up(0))
    start_job(cluster)
    head = cluster.pods("headgroup")
    with pytest.raises(InputError, match=r"(?s)Kueue.*long.*ray_force"):
        up(1, **UNFORCED)
    assert cluster.get()["spec"]["workerGroupSpecs"][0]["replicas"] == 0
    assert up(1).result["ready"]
    assert len(cluster.pods("headgroup") - head) == len(cluster.pods("a")) == 1


@pytest.mark.full
def test_a_change_keeps_what_kueue_has_written_but_not_what_has_left_the_file(cluster):
    def up(**pool):
        cluster.up(team={"name": cluster.namespace, "queue": "open"}, pools={"a": {"count": 1, **pool}})
        return cluster.get()["spec"]["workerGroupSpecs"][0]["template"]["spec"]

    eventually(lambda: "lab/flavor" in up(node_selector={"zone": "1"})["nodeSelector"])
    head = cluster.pods("headgroup")
    pod = up(labels={"a": "b"})
    assert (pod.get("nodeSelector"), pod.get("tolerations")) == (kueue.FLAVOR, [kueue.TOLERATION])
    assert cluster.pods("headgroup") == head


def test_a_head_whose_autoscaler_has_ended_still_works_is_guarded_and_is_replaced_by_up(cluster):
    def up(**variables):
        return cluster.up(pools={"a": {"min": 0, "initial": 0, "max": 1}}, annotations={}, vars=variables)

    up()
    start_job(cluster)
    head = cluster.crash("autoscaler")
    for change in ({"ray_num_cpus": 2}, {}):
        with pytest.raises(InputError, match=r"(?s)long.*ray_force"):
            up(**change, **UNFORCED, ray_join_timeout=20)
    assert "sleep 600" in cluster.play("submit", "-e", "ray_job_action=list")
    assert "The autoscaler has ended" in cluster.play("doctor", ok=False)
    assert up().result["ready"] and head not in cluster.pods()


@pytest.mark.full
def test_a_pool_is_changed_unless_work_runs_on_it_and_is_not_removed_while_any_job_runs(cluster):
    def up(**pools):
        pools = {name: {"count": 1, "vars": {"ray_resources": {name: 1}}, **more} for name, more in pools.items()}
        return cluster.up(pools=pools, annotations={}, vars=UNFORCED)

    up(busy={}, free={})
    task = "import ray, time; ray.get(ray.remote(resources={'busy': 1})(lambda: time.sleep(600)).remote())"
    dashboard = start_job(cluster, f'python -c "{task}"')
    eventually(lambda: any(each["type"] == "NORMAL_TASK" for each in dashboard.listed("tasks", "RUNNING")))
    with pytest.raises(InputError, match="ends workers of busy, which would end these jobs: long"):
        up(busy={"cpu": 2}, free={})
    with pytest.raises(InputError, match="removes the pool free, which would end these jobs: long"):
        up(busy={}, renamed={})
    assert up(busy={}, free={"cpu": 2}).changed


@pytest.mark.full
def test_results_outlive_a_restart_of_rays_container_and_a_head_that_is_gone_needs_no_go_ahead(cluster, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/job.sh").write_text("mkdir -p out/sub; echo a > out/a.txt; echo b > out/sub/b.log")
    cluster.up(pools={}, annotations={})
    cluster.play("submit", vars={"ray_entrypoint": "sh job.sh", "ray_working_dir": str(tmp_path / "code")})
    head = cluster.crash("ray-head")
    wanted = {"ray_pull": "out/", "ray_sync_dest": str(tmp_path / "got"), "ray_sync_exclude": ["*.log"]}
    assert "to change" in cluster.play("sync", "--check", vars=wanted) and not (tmp_path / "got").exists()
    cluster.play("sync", vars=wanted)
    assert [path.name for path in (tmp_path / "got").rglob("*.*")] == ["a.txt"]
    assert "up to date" in cluster.play("sync", vars=wanted)
    [status] = cluster.get("pods", head)["status"]["containerStatuses"]
    resting = {**status, "ready": False, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    cluster.client.patch("pods", f"{head}/status", cluster.namespace, {"status": {"containerStatuses": [resting]}})
    with pytest.raises(InputError, match=r"(?s)may hold results of jobs.*CrashLoopBackOff.*Still billed"):
        cluster.down(vars=UNFORCED)
    cluster.patch({"spec": {"suspend": True}})
    eventually(lambda: not cluster.pods())
    assert cluster.down(vars=UNFORCED).changed


@pytest.mark.full
def test_status_says_when_the_cluster_ends_and_that_it_stays_suspended_without_the_field(cluster):
    cluster.up(pools={})
    assert "It runs until `down`" in cluster.play("status")
    cluster.patch({"spec": {"suspend": True}})
    eventually(lambda: readiness.holds(cluster.get(), "RayClusterSuspended"))
    cluster.patch({"spec": {"suspend": None}})
    run = cluster.up(pools={}, vars={"ray_join_timeout": 10})
    assert "is suspended: set its spec.suspend to false" in run.text and not run.result["ready"]


def test_another_owners_cluster_is_changed_and_removed_only_on_purpose(cluster, monkeypatch):
    monkeypatch.setenv("LOGNAME", "alice")
    cluster.up(pools={})
    monkeypatch.setenv("LOGNAME", "bob")
    before = writes()
    for step in (cluster.up, cluster.down):
        with pytest.raises(InputError, match=r"is not yours: it belongs to alice.*ray_take_over"):
            step(vars={"ray_env_vars": {"A": "b"}})
    assert writes() == before
    assert "belongs to alice" in cluster.play("submit", "-e", "ray_job_action=stop ray_job_id=any", ok=False)
    cluster.up(pools={"a": {"count": 1}}, vars={"ray_take_over": True})
    with pytest.raises(InputError, match="belongs to alice"):
        cluster.down()
    monkeypatch.setenv("LOGNAME", "alice")
    head = cluster.pods("headgroup")
    assert cluster.up(pools={}, vars={"ray_owner": "the team"}).changed and cluster.pods() == head
    monkeypatch.setenv("LOGNAME", "bob")
    assert cluster.down(vars={"ray_owner": "the team"}).changed and not cluster.get()


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob"])
def test_what_the_last_release_made_is_left_as_it_is_until_its_settings_change(cluster, kind):
    made = json.loads(Path(__file__).with_name("released.json").read_text())[kind]
    cluster.namespace, plural = made["objects"][0]["metadata"]["namespace"], f"{kind.lower()}s"
    cluster.client.create("namespaces", {"metadata": {"name": cluster.namespace}})
    for each in made["objects"]:
        session().api.apply(each)
    eventually(lambda: len(cluster.pods()) == 2)
    pods, before, file = cluster.pods(), writes(), made["file"]
    assert not cluster.up(**file).changed and writes() == before and cluster.pods() == pods
    cluster.up(**{**file, "pools": {"a": {"count": 1, "cpu": 2}}})
    renewed = {name: "UV_DEFAULT_INDEX" in str(pod) for name, pod in pod_specs(cluster.get(plural)).items()}
    assert renewed == {"head": kind == "RayJob", "a": True}
    assert kind == "RayJob" or cluster.pods("headgroup") < pods

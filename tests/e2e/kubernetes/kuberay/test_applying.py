"""Clusters beside an operator that somebody else has installed, in-process."""

import base64
import json
import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kube_driver
import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import manifests, objects
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.api import Api
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import waiting
from kube_driver import FILES, IDLE, TOKEN, USUAL, eventually, pod_specs
from lab.kubernetes import kuberay
from lab.kubernetes.server import writes

pytestmark = pytest.mark.usefixtures("their_operator")


@pytest.mark.parametrize("name", FILES)
def test_every_manifest_and_its_pods_pass_strict_validation_and_come_back_unchanged(client, name):
    wish = kube_driver.wish(**FILES[name])
    wish.namespace = "default"
    ray = manifests.ray(wish)
    plurals = {"ResourceQuota": "resourcequotas", "PriorityClass": "priorityclasses", "Secret": "secrets"}
    strict = {"dryRun": "All", "fieldValidation": "Strict"}
    for manifest in map(objects.stamped, [*manifests.team(wish), *manifests.secrets(wish), ray]):
        plural = plurals.get(manifest["kind"]) or f"{manifest['kind'].lower()}s"
        assert objects.is_current(
            manifest, client.create(plural, manifest, manifest["metadata"].get("namespace"), **strict)
        )
    for pod in pod_specs(ray).values():
        client.create(
            "pods", {"metadata": {"name": "a"}, "spec": {**pod, "priorityClassName": ""}}, "default", **strict
        )
    assert kuberay.problem(ray["spec"].get("rayClusterSpec", ray["spec"])) is None


def test_a_rerun_and_a_change_keep_the_autoscalers_replicas(cluster):
    pools = {"a": {"count": 1}, "b": {"min": 0, "max": 8}}
    cluster.up(pools=pools)
    cluster.patch([{"op": "replace", "path": "/spec/workerGroupSpecs/1/replicas", "value": 8}])
    pods, before = eventually(lambda: len(cluster.pods("b")) == 8 and cluster.pods()), writes()
    assert not cluster.up(pools=pools).changed and writes() == before
    cluster.up(pools={"new": {"count": 1}, "b": {"min": 0, "max": 9}, "a": {"count": 2}})
    groups = cluster.get()["spec"]["workerGroupSpecs"]
    assert [(group["groupName"], group["replicas"]) for group in groups] == [("a", 2), ("b", 8), ("new", 1)]
    assert pods < cluster.pods()


@pytest.mark.full
def test_what_the_autoscaler_writes_between_our_read_and_our_write_is_kept(cluster, monkeypatch):
    cluster.up(pools={"a": {"max": 8}})
    apply, counts = Api.apply, [5, 3]

    def overtaken(api, manifest, dry_run=False):
        if counts and not dry_run and manifest["kind"] == "RayCluster":
            cluster.patch([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": counts.pop()}])
        return apply(api, manifest, dry_run)

    monkeypatch.setattr(Api, "apply", overtaken)
    cluster.up(pools={"a": {"max": 9}})
    [group] = cluster.get()["spec"]["workerGroupSpecs"]
    assert (group["replicas"], group["maxReplicas"]) == (5, 9)


def test_kueues_suspend_is_kept(cluster):
    file = {"team": {"name": cluster.namespace, "queue": "main"}, "vars": {"ray_detach": True}}
    cluster.up(**file)
    cluster.patch({"spec": {"suspend": True}})
    assert not cluster.up(**file).changed
    run = cluster.up(**file, pools={"cpu": {"count": 3}})
    assert (run.changed, run.result["ready"], cluster.get()["spec"]["suspend"]) == (True, False, True)
    with pytest.raises(InputError, match="Kueue has not admitted it from the queue main"):
        cluster.up(**{**file, "vars": {"ray_join_timeout": 1}})


@pytest.mark.full
def test_a_change_replaces_the_pods_that_it_concerns_and_no_others(cluster):
    def pools(value, **more):
        return {"a": {"count": 1}, "b": {"count": 1, "vars": {"ray_env_vars": {"A": value}}}, **more}

    cluster.up(pools=pools("first", gone={"count": 1}), vars={"ray_auth_token": TOKEN, "ray_version": "2.55.0"})
    kept, old = cluster.pods("headgroup") | cluster.pods("a"), cluster.pods("b")
    assert base64.b64decode(cluster.get("secrets", "ray-token")["data"]["auth_token"]).decode() == TOKEN
    run = cluster.up(pools=pools("a-second-value"), vars={"ray_auth_token": TOKEN})
    assert cluster.pods() == kept | cluster.pods("b") and len(cluster.pods("b") - old) == 1
    assert "a-second-value" not in str(run.changes.diff)
    cluster.up(pools={"a": {"count": 1}})
    assert not kept & cluster.pods()
    assert [each["metadata"]["name"] for each in cluster.client.list("secrets", cluster.namespace)] == [
        "ray",
        "ray.program",
    ]
    assert cluster.get()["spec"]["rayVersion"] == "2.55.0"


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (
            {"pools": {"a": {"image": "missing", "count": 2}}},
            'a has 0 of 2 workers ready(?s:.*)Failed to pull image "missing"',
        ),
        ({"team": {"quota": {"pods": 2}}}, "ReplicaFailure: .* exceeded quota"),
        ({"spec": {"networkPolicy": {"mode": "DenyAll"}}}, "InvalidRayClusterSpec: .* feature gate"),
    ],
)
def test_a_cluster_that_cannot_come_up_fails_early_with_the_reason(cluster, monkeypatch, file, words):
    monkeypatch.setattr(waiting, "STUCK_SECONDS", 2)
    if "team" in file:
        file = {"team": {**file["team"], "name": cluster.namespace}}
        with pytest.raises(InputError):
            cluster.up(**file)
        eventually(lambda: "exceeded" in json.dumps(cluster.get()["status"]))
    with pytest.raises(InputError, match=words) as raised:
        cluster.up(**file)
    assert "ray_join_timeout" not in str(raised.value)


def test_a_pod_with_no_node_is_explained_by_the_scheduler_and_may_be_done_without(cluster):
    pools = {"a": {"count": 1}, "b": {"count": 1, "node_selector": {"lab/nowhere": "yes"}}}
    assert "b has 0 of 1 workers ready" in cluster.up(pools=pools, vars={"ray_min_workers": 1}).text
    eventually(lambda: cluster.client.list("events", cluster.namespace, fieldSelector="reason=FailedScheduling"))
    with pytest.raises(InputError, match=r"FailedScheduling: .* didn't match Pod's node affinity/selector"):
        cluster.up(pools=pools, vars={"ray_join_timeout": 1})


def test_a_misspelt_field_of_a_pod_is_refused_before_anything_is_made(client):
    with pytest.raises(InputError, match=r"RayCluster new/ray cannot be applied.*volumez"):
        kube_driver.up(namespace="new", head={"pod": {"volumez": []}}, vars={"ray_auth_token": TOKEN})
    assert not client.get("namespaces", "new")


def test_somebody_elses_cluster_of_the_same_name_is_left_alone(cluster):
    theirs = {**kube_driver.ray(), "metadata": {"name": "ray"}}
    cluster.client.create("rayclusters", theirs, cluster.namespace)
    with pytest.raises(InputError, match="rayfleet did not make it"):
        cluster.up()
    assert not cluster.down().changed and cluster.get()


def test_a_job_runs_once_and_again_only_after_a_change_or_a_failure(cluster):
    def run(entrypoint, **variables):
        told = cluster.up(pools={}, vars={"ray_entrypoint": entrypoint, **variables})
        return told, cluster.get("rayjobs")["metadata"]["uid"]

    first, uid = run("python train.py")
    assert "RayJob ray is Complete, and its job SUCCEEDED" in first.text and "output cannot be read" in first.text
    before = writes()
    assert run("python train.py")[1] == uid and writes() == before
    with pytest.raises(InputError, match="exists, and with no ray_entrypoint"):
        cluster.up()
    uids = set()
    for _ in range(2):
        with pytest.raises(InputError, match=r"Failed, and its job FAILED. AppFailed"):
            run("false")
        uids.add(cluster.get("rayjobs")["metadata"]["uid"])
    assert len(uids - {uid}) == 2
    run("sleep 600", ray_detach=True)
    eventually(lambda: cluster.get("rayjobs").get("status", {}).get("jobStatus") == "RUNNING")
    with pytest.raises(InputError, match="starts the RayJob anew, which would end these jobs: ray-"):
        run("true", ray_force=False)
    cluster.down()
    assert not cluster.get("rayjobs") and not cluster.pods() and cluster.client.get("namespaces", cluster.namespace)


@pytest.mark.full
def test_a_jobs_entrypoint_reaches_its_cluster_as_typed_and_its_output_and_results_come_back(cluster, tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("code/data.txt", "given")
    variables = {
        "ray_entrypoint": 'cp data.txt result; cd / && for i in 1 2; do echo "$A $i $PWD" | tr a b; done # c',
        "ray_join_timeout": 300,
        "ray_working_dir": (tmp_path / "code.zip").as_uri(),
        "ray_runtime_env": {"env_vars": {"A": "a`x`"}},
    }
    said = cluster.play("up", pools={}, annotations={"lab/run": ""}, vars=variables)
    assert "b`x` 1 / b`x` 2 /" in said and "Fetched 5 bytes of results" in said
    assert [path.name for path in cluster.ansible.home.glob("rayfleet-outputs/ray/ray-*/*")] == ["result"]


def test_a_setup_that_keeps_failing_ends_the_wait_with_its_output(cluster):
    def pools(command):
        return {"a": {"count": 2, "annotations": {"lab/run": ""}, "vars": {"ray_setup_commands": [command]}}}

    with pytest.raises(InputError, match=r"(?s)keep failing in ray_pip_packages.*no-such-tool: command not found$"):
        cluster.up(pools=pools("no-such-tool"))
    assert cluster.up(pools=pools("true")).result["ready"]


def test_a_member_is_told_which_rights_are_missing_and_needs_none_outside_the_namespace(cluster):
    client, member = cluster.client, str(Path(os.environ["KUBECONFIG"]).with_name("member"))

    def grant(name, verbs, resources):
        rule = {"apiGroups": ["", "ray.io"], "verbs": verbs, "resources": resources}
        client.create("roles", {"metadata": {"name": name}, "rules": [rule]}, cluster.namespace)
        binding = {"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": "member"}]}
        client.create("rolebindings", {"metadata": {"name": name}, **binding}, cluster.namespace)
        api = Api(member, None, os.environ["HOME"])
        eventually(lambda: api.may(verbs[0], "RayCluster", cluster.namespace))

    with pytest.raises(InputError, match=r'A right is missing: .* cannot get resource "rayjobs"'):
        cluster.up(kubeconfig=member)
    grant("read", ["get", "list"], ["rayclusters", "rayjobs", "pods", "secrets"])
    with pytest.raises(InputError, match=r"Rights are missing: create secrets in test-.*, patch rayclusters in test-"):
        cluster.up(kubeconfig=member, vars={"ray_auth_token": TOKEN})
    grant("write", ["create", "patch", "delete"], ["rayclusters", "secrets"])
    with pytest.raises(InputError, match="Rights are missing: get pods/portforward in test-"):
        cluster.up(kubeconfig=member)
    grant("reach", ["get", "create"], ["pods/portforward"])
    eventually(lambda: Api(member, None, os.environ["HOME"]).may("get", "Pod", cluster.namespace, "portforward"))
    assert cluster.up(kubeconfig=member).result["ready"]
    with pytest.raises(InputError, match=r"(?s)cannot be asked.*get and create on pods/exec.*ray_force=true"):
        cluster.down(kubeconfig=member, vars={"ray_force": False})
    assert cluster.down(kubeconfig=member).changed and not cluster.get()


@pytest.mark.full
def test_a_teams_objects_stay_while_anything_uses_them(client):
    def team(priority):
        return {"team": {"name": "shared", "quota": {"cpu": 20}, "priority": priority}, "pools": {}, "vars": USUAL}

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: kube_driver.up(name=name, **team(5)), ["a", "b"]))
    kube_driver.up(name="a", **team(6))
    assert client.get("priorityclasses", "ray-shared")["value"] == 6
    assert not kube_driver.up(name="b", team={"name": "shared", "priority_class": "ray-shared"}, pools={}).changed
    assert "ResourceQuota shared/rayfleet stays, for RayCluster shared/b" in kube_driver.down(name="a", **team(6)).text
    client.create("configmaps", {"metadata": {"name": "results"}}, "shared")
    assert "Namespace shared stays, for ConfigMap shared/results" in kube_driver.down(name="b", **team(6)).text
    assert client.list("resourcequotas", "shared") and client.get("priorityclasses", "ray-shared")
    client.delete("configmaps", "results", "shared")
    assert kube_driver.down(name="b", **team(6)).changed
    assert not client.list("resourcequotas", "shared") and not client.get("priorityclasses", "ray-shared")
    assert not kube_driver.down(name="b", **team(6)).changed
    # The namespace is still being deleted.
    assert kube_driver.up(name="b", **team(6)).result["ready"]
    kube_driver.down(name="b", **team(6))


@pytest.mark.full
def test_the_role_works_alone_and_kubectl_takes_its_files_for_gitops(cluster, tmp_path):
    ansible, folder = cluster.ansible, tmp_path / "manifests"
    role = {"role": "rayfleet.cluster.ray_kubernetes", "ray_cluster_name": "alone", "ray_num_cpus": 3}
    role["rayfleet_kubernetes"] = {"namespace": cluster.namespace, "pools": {"a": {"count": 1}}, "annotations": IDLE}
    calls = Path(os.environ["LAB_KUBERNETES_REQUESTS"])
    before = calls.read_text()
    ansible.play("localhost,", [], "-e", f"ray_manifests_dir={folder}", roles=[role])
    assert calls.read_text() == before
    subprocess.run(["kubectl", "apply", "--dry-run=server", "--validate=strict", "-f", folder], check=True)
    assert "changed=1" in ansible.play("localhost,", [], roles=[role])
    assert cluster.get(name="alone")["spec"]["headGroupSpec"]["rayStartParams"]["num-cpus"] == "3"
    assert "changed=0" in ansible.play("localhost,", [], roles=[role])


def test_it_is_not_ours_to_upgrade_their_operator(cluster):
    with pytest.raises(InputError, match="not ours: Deployment kube-system/theirs"):
        cluster.up(operator={"version": "1.7.0"})

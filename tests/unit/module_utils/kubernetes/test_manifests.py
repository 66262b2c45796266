"""What a cluster file becomes, as KubeRay, Ray's autoscaler and a shell will read it."""

import copy
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import (
    manifests,
    objects,
    readiness,
    restarts,
    rules,
)
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import manifest_text, program
from cloud_driver import Ansible
from kube_driver import FILES, SPOT, TOKEN, pod_specs, ray, session, wish
from lab.kubernetes import kuberay

# The files that release 0.2.0 writes for GitOps.
RELEASED = yaml.safe_load(Path(__file__).with_name("released_for_gitops.yml").read_text())


@pytest.mark.parametrize("name", ["aks", "gke", "eks", "karpenter", "own-spot"])
def test_spot_workers_both_tolerate_and_select_spot_nodes_and_other_pods_do_neither(name):
    pods = pod_specs(ray(**FILES[name]))
    spot = pods.pop("a", None) or pods.pop("cpu")
    [key] = spot["nodeSelector"]
    assert [each["key"] for each in spot["tolerations"]] == [key]
    for pod in pods.values():
        assert not {"nodeSelector", "tolerations"} & set(pod)
        # Only AKS is sure to taint its Spot nodes.
        assert (f'"key": "{key}", "operator": "NotIn"' in json.dumps(pod)) == (name != "aks")


def test_on_an_unknown_platform_a_pool_is_on_spot_only_if_it_says_so():
    pods = pod_specs(ray(pools={"a": {}, "b": {"spot": True, "node_selector": {"zone": "1"}}}))
    assert "nodeSelector" not in pods["a"]
    assert pods["b"]["nodeSelector"] == {SPOT: "spot", "zone": "1"}


def test_with_no_platform_and_no_spot_pool_the_head_keeps_off_every_platforms_spot_nodes():
    pods = pod_specs(ray())
    assert json.dumps(pods["head"]["affinity"]).count("NotIn") == 4 and "affinity" not in pods["cpu"]
    own = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{}]}}}
    assert pod_specs(ray(head={"pod": {"affinity": own}}))["head"]["affinity"] == own


def test_a_gpu_pool_gets_the_gpu_image_and_keeps_its_zeros():
    spec = ray(pools={"gpu": {"gpus": 1, "min": 0, "max": 10}}, vars={"ray_worker_idle_minutes": 10})["spec"]
    [group] = spec["workerGroupSpecs"]
    assert (group["replicas"], group["minReplicas"], group["maxReplicas"]) == (0, 0, 10)
    assert group["template"]["spec"]["containers"][0]["image"] == f"rayproject/ray:{spec['rayVersion']}-py312-gpu"
    assert (spec["authOptions"], spec["autoscalerOptions"]["idleTimeoutSeconds"]) == ({"mode": "token"}, 600)
    assert "enableInTreeAutoscaling" not in ray(**FILES["fixed"])["spec"]


def test_rays_own_autoscaler_reads_the_pools_as_they_were_meant():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    pool = {"cpu": 4, "memory": "1Gi", "gpus": 1, "min": 1, "max": 8, "vars": {"ray_resources": {"a licence": 2}}}
    config = _derive_autoscaling_config_from_ray_cr(ray(team={"name": "a"}, pools={"gpu": pool}))
    read = config["available_node_types"]["gpu"]
    assert read["resources"] == {"CPU": 4, "GPU": 1, "memory": 2**30, "a licence": 2}
    assert (read["min_workers"], read["max_workers"], read["labels"]) == (1, 8, {"rayfleet/pool": "gpu"})


def test_start_parameters_reach_ray_as_they_were_typed():
    text = "a b 'c' \"d\" $HOME $$ `e`;"
    group = ray(vars={"ray_start_params": {"x": text}, "ray_resources": {"a b": 1}})["spec"]["headGroupSpec"]
    words = shlex.split(
        " ".join(f"--{key}={value}" for key, value in group["rayStartParams"].items()).replace("$$", "$")
    )
    assert words == [f"--x={text}", '--resources={"a b": 1}', "--include-dashboard=true"]


@pytest.mark.parametrize(("command", "output"), [("echo 'a $$ $(b)'", "a $$ $(b)\nstarted\n"), ("false; echo on", "")])
def test_ray_starts_after_the_setup_commands_unless_one_fails(tmp_path, command, output):
    head = {"container": {"terminationMessagePath": str(tmp_path / "message")}}
    [container] = pod_specs(ray(head=head, vars={"ray_setup_commands": [command]}))["head"]["containers"]
    env = {each["name"]: each.get("value", "0").replace("$$", "$") for each in container["env"]}
    env.update(PATH=os.defpath, TMPDIR=str(tmp_path))
    line = f"{' '.join(container['command'])} && true; echo started"
    done = subprocess.run(["bash", "-c", line], env=env, capture_output=True, text=True)
    assert sorted(done.stdout.splitlines()) == output.splitlines()


def test_secrets_are_in_secrets_alone():
    wanted = wish(**FILES["variables"])
    text = json.dumps(manifests.ray(wanted))
    assert TOKEN not in text and "password-of-mine" not in text
    held = {each["metadata"]["name"]: list(each["data"]) for each in manifests.secrets(wanted)}
    assert held == {"ray-env": ["PIP_INDEX_URL"], "ray-env-a": ["PIP_INDEX_URL", "OWN"], "ray-token": ["auth_token"]}
    assert all(f'"{name}"' in text for name in held)


def test_an_entrypoint_makes_a_job_whose_cluster_ends_with_it():
    job = ray(**FILES["job"])
    assert (job["kind"], job["spec"]["shutdownAfterJobFinishes"], job["spec"]["metadata"]) == (
        "RayJob",
        True,
        {"run": "1"},
    )
    assert job["spec"]["submissionMode"] == "HTTPMode"
    assert yaml.safe_load(job["spec"]["runtimeEnvYAML"]) == {"pip": ["tabulate"]}


def test_a_team_gets_a_namespace_a_quota_a_priority_and_a_queue():
    namespace, quota, priority = manifests.team(wish(**FILES["team"]))
    cluster = ray(**FILES["team"])
    assert (
        namespace["metadata"]["name"] == quota["metadata"]["namespace"] == cluster["metadata"]["namespace"] == "vision"
    )
    assert quota["spec"]["hard"]["requests.nvidia.com/gpu"] == "8"
    assert {pod["priorityClassName"] for pod in pod_specs(cluster).values()} == {priority["metadata"]["name"]}
    assert cluster["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "main"
    assert cluster["metadata"]["annotations"] == {"kueue.x-k8s.io/elastic-job": "true"}
    assert "suspend" not in cluster["spec"]


def pools_ended(before, after):
    """The groups whose pods end when the file changes."""
    live = ray(**before)
    live["metadata"]["resourceVersion"] = "1"
    pods = []
    for name, group in rules.groups(live["spec"]).items():
        labels = {"ray.io/node-type": "head" if name == "head" else "worker", "ray.io/group": name}
        pod = {**group["template"], "metadata": {**group["template"]["metadata"], "labels": labels, "uid": name}}
        pods += [pod] * group.get("replicas", 1)
    return {pod["metadata"]["uid"] for pod in restarts.of(objects.carried_over(ray(**after), live), live, pods).pods}


QUEUED, RECREATED = {"team": {"name": "a", "queue": "main"}}, {"spec": {"upgradeStrategy": {"type": "Recreate"}}}
FIXED, SCALING = {"count": 2}, {"min": 0, "initial": 2, "max": 4}


@pytest.mark.parametrize(
    ("file", "before", "after", "ended"),
    [
        ({}, FIXED, {"a": {"count": 3}, "b": FIXED}, ""),
        ({}, FIXED, {"a": {"count": 1}}, "a"),
        ({}, FIXED, {"renamed": FIXED}, "a"),
        ({}, SCALING, {"a": {"min": 0, "max": 2}}, ""),
        ({}, SCALING, {"a": {"min": 0, "max": 1}}, "a"),
        (QUEUED, FIXED, {"a": {"count": 3}}, "head a"),
        (QUEUED, FIXED, {"a": {**FIXED, "cpu": 2}}, "head a"),
        (QUEUED, FIXED, {"a": {**FIXED, "labels": {"a": "b"}}}, "a"),
        (QUEUED, SCALING, {"a": {"min": 3, "max": 9}}, ""),
        (QUEUED, SCALING, {"a": SCALING, "b": SCALING}, "head a"),
        (RECREATED, FIXED, {"a": {"count": 3}}, ""),
        (RECREATED, FIXED, {"a": FIXED, "b": FIXED}, "head a"),
    ],
)
def test_which_pods_a_change_ends(file, before, after, ended):
    assert pools_ended({**file, "pools": {"a": before}}, {**file, "pools": after}) == set(ended.split())


def test_a_changed_elastic_cluster_keeps_the_scheduling_gate_that_kueue_demands():
    live, gates = ray(**QUEUED), [{"name": "kueue.x-k8s.io/elastic-job"}]
    live["metadata"]["resourceVersion"] = "1"
    for pod in pod_specs(live).values():
        pod["schedulingGates"] = gates
    wanted = objects.carried_over(ray(**QUEUED, pools={"cpu": {"cpu": 2}, "new": {}}), live)
    assert [pod["schedulingGates"] for pod in pod_specs(wanted).values()] == [gates] * 3


def test_the_autoscalers_counts_and_the_groups_order_are_carried_over():
    live = ray(pools={"b": {"max": 9}, "gone": {}, "a": {"max": 9}})
    live["metadata"]["resourceVersion"] = "7"
    live["spec"]["workerGroupSpecs"][0].update(replicas=8, scaleStrategy={"workersToDelete": ["x"]})
    live["spec"]["workerGroupSpecs"][2].update(replicas=8)
    wanted = objects.carried_over(ray(pools={"new": {"count": 1}, "a": {"max": 3}, "b": {"max": 9}}), live)
    groups = wanted["spec"]["workerGroupSpecs"]
    assert [(group["groupName"], group["replicas"]) for group in groups] == [("b", 8), ("a", 3), ("new", 1)]
    assert (groups[0]["scaleStrategy"], wanted["metadata"]["resourceVersion"]) == ({"workersToDelete": ["x"]}, "7")


def test_what_the_operator_and_kueue_do_to_an_object_is_no_difference_but_an_edit_is():
    wanted = objects.stamped(ray(**FILES["raw"]))
    live = copy.deepcopy(wanted)
    pod = pod_specs(live)["head"]
    pod["containers"][0]["resources"]["limits"].update(cpu="2000m", memory="4096Mi")
    del pod["containers"][0]["volumeMounts"][1]["readOnly"]
    pod["tolerations"].insert(0, {"key": "flavor"})
    live["spec"]["suspend"] = True
    assert objects.is_current(wanted, live)
    assert not objects.is_current(objects.stamped(ray(**{**FILES["raw"], "labels": {}})), live)
    pod["containers"][0]["image"] = "other"
    assert not objects.is_current(wanted, live)


@pytest.mark.parametrize(
    ("replicas", "true", "desired", "ready", "enough", "lacking"),
    [
        (2, "HeadPodReady RayClusterProvisioned", 2, 2, None, None),
        (2, "HeadPodReady RayClusterProvisioned", 2, 1, None, "1 of 2 workers are ready"),
        (2, "HeadPodReady RayClusterProvisioned", 1, 1, None, "1 of 2 workers are ready"),
        (2, "HeadPodReady RayClusterProvisioned", 3, 3, None, "the operator has not seen the new counts"),
        (2, "RayClusterProvisioned", 2, 2, None, "the head is not ready"),
        (2, "HeadPodReady", 2, 2, None, "the operator does not call it provisioned"),
        (2, "HeadPodReady", 2, 1, 1, None),
        (8, "HeadPodReady", 8, 2, None, None),
        (0, "HeadPodReady RayClusterProvisioned", 0, 0, None, None),
        (2, "", 0, 0, 0, "the operator has not written its status"),
    ],
)
def test_readiness_follows_conditions_and_counts(replicas, true, desired, ready, enough, lacking):
    cluster = ray(pools={"a": {"initial": replicas, "max": 8}})
    conditions = [{"type": kind, "status": "True"} for kind in true.split()]
    cluster["status"] = {"conditions": conditions, "desiredWorkerReplicas": desired, "readyWorkerReplicas": ready}
    assert readiness.unmet_conditions(cluster, [], {"a": 2}, enough) == ([lacking] if lacking else [])


def write(folder, present=True, check=False, **file):
    made = session(check, **{**file, "vars": {**file.get("vars", {}), "ray_manifests_dir": str(folder)}})
    manifest_text.write(made, present)
    return made


def test_files_for_gitops_hold_no_secret_and_only_our_own_are_replaced_or_removed(tmp_path):
    def names():
        return sorted(path.name for path in tmp_path.iterdir() if not path.name.startswith("1-"))

    (tmp_path / "mine.yaml").write_text("kind: ConfigMap\n")
    assert write(tmp_path, check=True).changes.diff and names() == ["mine.yaml"]
    made = write(tmp_path, team={"name": "a"}, **FILES["variables"])
    assert names() == ["0-namespace-a.yaml", "2-raycluster-a-ray.yaml", "mine.yaml"]
    assert "Create Secret a/ray-token yourself, with: auth_token." in made.lines[-1]
    assert not any(TOKEN in path.read_text() or "kind: Secret" in path.read_text() for path in tmp_path.iterdir())
    assert not write(tmp_path, team={"name": "a"}, **FILES["variables"]).changes.diff
    write(tmp_path, team={"name": "a"}, name="other")
    write(tmp_path, team={"name": "a"}, **FILES["job"])
    assert names()[1:3] == ["2-raycluster-a-other.yaml", "2-rayjob-a-ray.yaml"]
    write(tmp_path, present=False, team={"name": "a"})
    assert names() == ["0-namespace-a.yaml", "2-raycluster-a-other.yaml", "mine.yaml"]
    (tmp_path / "2-raycluster-ray.yaml").write_text("mine\n")
    with pytest.raises(InputError, match="not written by rayfleet"):
        write(tmp_path)


@pytest.mark.parametrize(
    "file",
    [
        {"head": {"container": {"env": [{"name": "HF_TOKEN", "value": "hunter22"}]}}},
        {"vars": {"ray_entrypoint": "true", "ray_runtime_env": {"env_vars": {"WANDB_API_KEY": "hunter22"}}}},
        {"vars": {"ray_entrypoint": "python a.py --token hunter22"}},
        {"vars": {"ray_setup_commands": ["git clone https://me:hunter22@example.com/a"]}},
    ],
)
def test_what_looks_like_a_secret_is_neither_written_for_gitops_nor_shown_in_a_diff(tmp_path, file):
    with pytest.raises(InputError, match="Move it to ray_env_vars") as raised:
        write(tmp_path, **file)
    assert "hunter22" not in str(raised.value) + str(manifest_text.diff(session(**file), ray(**file), None))
    assert not list(tmp_path.iterdir())


def test_a_command_may_take_its_secret_from_a_variable(tmp_path):
    commands = ["login --token $HF_TOKEN", "git clone https://me:${GIT_TOKEN}@example.com/a"]
    assert write(tmp_path, vars={"ray_setup_commands": commands}).changes.diff


def test_only_variables_are_templates_and_gitops_needs_no_kubeconfig(tmp_path):
    pool = {"annotations": {"a": "{{ text }}"}, "vars": {"ray_num_cpus": "{{ cores }}"}}
    file = {"plugin": "rayfleet.cluster.kubernetes", "kubeconfig": "/none", "pools": {"a": pool}, "vars": {"cores": 3}}
    ansible = Ansible(tmp_path)
    inventory = ansible.write("a.rayfleet.yml", file)
    ansible.run("ansible-playbook", "site.yml", "-i", inventory, "-e", f"ray_manifests_dir={tmp_path}/out")
    [group] = yaml.safe_load((tmp_path / "out/2-raycluster-ray.yaml").read_text())["spec"]["workerGroupSpecs"]
    assert (group["rayStartParams"], group["template"]["metadata"]["annotations"]["a"]) == (
        {"num-cpus": "3"},
        "{{ text }}",
    )


@pytest.mark.parametrize("queue", [None, "open"])
@pytest.mark.parametrize("pool", [{"count": 2}, {"min": 1, "max": 3}])
def test_a_job_that_keeps_its_head_lets_its_workers_go_in_a_way_that_kuberay_and_kueue_accept(queue, pool):
    desired = wish(pools={"a": pool}, team={"name": "t", "queue": queue}, vars={"ray_entrypoint": "true"})
    desired.keeps_head = True
    spec = manifests.ray(desired)["spec"]
    assert kuberay.deletion_problem(spec) is None and (spec["shutdownAfterJobFinishes"] or not queue)
    if "count" in pool:
        assert "DeleteWorkers" in str(spec["deletionStrategy"]) and "ttlSecondsAfterFinished" not in spec
    else:
        [group] = spec["rayClusterSpec"]["workerGroupSpecs"]
        assert (group["minReplicas"], group["replicas"]) == (0, 1) and spec["ttlSecondsAfterFinished"] > 10**9


def written(folder):
    return {each["kind"]: each for each in (yaml.safe_load(path.read_text()) for path in folder.iterdir())}


def test_files_for_gitops_have_a_claim_whose_file_is_never_changed_or_removed(tmp_path):
    write(tmp_path)
    volumes = pod_specs(written(tmp_path)["RayCluster"])["head"]["volumes"]
    assert {"name": "rayfleet-jobs", "persistentVolumeClaim": {"claimName": "ray-jobs"}} in volumes
    claim = tmp_path / "1-persistentvolumeclaim-ray-jobs.yaml"
    claim.write_text(claim.read_text().replace("50Gi", "1Ti"))
    write(tmp_path, head={"cpu": 2})
    assert "may hold results" in write(tmp_path, present=False).lines[0]
    assert list(tmp_path.iterdir()) == [claim] and "1Ti" in claim.read_text()


def test_a_job_for_gitops_keeps_its_head_only_if_it_has_no_claim(tmp_path):
    job, without = (
        {"vars": {"ray_entrypoint": "true"}},
        {"pod": {"volumes": [{"name": "rayfleet-jobs", "emptyDir": {}}]}},
    )
    for name, file, is_kept in (("with", job, False), ("without", {**job, "head": without}, True)):
        write(tmp_path / name, **file)
        found = written(tmp_path / name)
        assert (found["RayJob"]["spec"]["ttlSecondsAfterFinished"] > 10**9) == is_kept
        assert ("PersistentVolumeClaim" in found) != is_kept and not write(tmp_path / name, **file).changes.diff
    with pytest.raises(InputError, match="the job's files would be lost"):
        write(tmp_path, **job, head=without, job={"deadline_seconds": 60})


@pytest.mark.parametrize("entrypoint", [None, "true"])
def test_an_upgrade_changes_no_pod_in_the_files_for_gitops(tmp_path, monkeypatch, entrypoint):
    file = {"vars": {"ray_entrypoint": entrypoint}}
    write(tmp_path, **file)
    before = written(tmp_path)
    monkeypatch.setattr(program, "archive", lambda: b"a later release's")
    write(tmp_path, **file)
    assert [kind for kind, manifest in written(tmp_path).items() if manifest != before[kind]] == ["ConfigMap"]


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob"])
def test_what_the_last_release_wrote_for_gitops_stays_until_its_settings_change(tmp_path, kind):
    [(path, content)] = RELEASED[kind].items()
    (tmp_path / path).write_text(content)
    file = {"pools": {"a": {"count": 1}}, "vars": {"ray_entrypoint": "true" if kind == "RayJob" else None}}
    assert not write(tmp_path, **file).changes.diff
    write(tmp_path, **file, head={"cpu": 2})
    assert set(written(tmp_path)) == {kind, "ConfigMap", "PersistentVolumeClaim"}

"""Polyaxon's raycluster specs as cluster files."""

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._import import writer
from imported import FILES, Result, fixture

SPEC = yaml.safe_load((FILES / "polyaxon.yaml").read_text())


def component(top=None, **run):
    return Result({"kind": "component", **(top or {}), "run": {"kind": "raycluster", **run}})


def test_a_whole_spec_carries_over_with_the_types_that_kubernetes_wants():
    result = fixture("polyaxon.yaml")
    assert result.content == {
        "plugin": "rayfleet.cluster.kubernetes",
        "name": "speech-tuning",
        "job": {"metadata": {"ticket": "1207"}, "deadline_seconds": 7200},
        "autoscaler": {
            "options": {
                "idleTimeoutSeconds": 420,
                "upscalingMode": "Conservative",
                "resources": {"limits": {"cpu": "1"}},
            },
        },
        "head": {
            "image": "rayproject/ray:2.58.0",
            "start_params": {"num-cpus": "0"},
            "container": {"ports": [{"name": "tensorboard", "containerPort": 6006}]},
        },
        "pools": {
            "trainers": {
                "min": 0,
                "max": 6,
                "image": "rayproject/ray:2.58.0-gpu",
                "labels": {"tier": "2"},
                "node_selector": {"accelerator": "a100"},
                "tolerations": SPEC["run"]["workers"]["trainers"]["environment"]["tolerations"],
                "sidecars": [{"name": "shipper", "image": "fluent/fluent-bit:4"}],
                "container": {
                    "env": [{"name": "OMP_NUM_THREADS", "value": "4"}],
                    "volumeMounts": [{"name": "corpus", "mountPath": "/corpus"}],
                    "resources": {"limits": {"cpu": "6", "memory": "40Gi", "nvidia.com/gpu": "2"}},
                },
                "pod": {
                    "imagePullSecrets": [{"name": "registry"}],
                    "securityContext": {"runAsUser": 1000, "runAsNonRoot": True},
                    "volumes": [{"name": "corpus", "persistentVolumeClaim": {"claimName": "corpus", "readOnly": True}}],
                    "initContainers": [{"name": "init-0", "image": "busybox:1.37", "command": ["sleep", "1"]}],
                },
            },
            "loaders": {"min": 1, "initial": 3, "max": 3},
        },
        "vars": {
            "ray_version": "2.58.0",
            "ray_autoscaler": True,
            "ray_entrypoint": "python tune.py --epochs 30",
            "ray_runtime_env": {
                "pip": ["soundfile==0.13.1"],
                "env_vars": {"SEED": "7"},
                "config": {"setup_timeout_seconds": 900},
            },
        },
    }
    assert result.warnings == result.said("dropped") == ""


@pytest.mark.parametrize(
    ("given", "pool"),
    [
        ({}, {"count": 1}),
        ({"replicas": 0}, {"min": 0, "max": 1}),
        ({"minReplicas": 0, "maxReplicas": 10}, {"min": 0, "initial": 1, "max": 10}),
        ({"maxReplicas": 0}, {"count": 0}),
        ({"minReplicas": 4}, {"count": 4}),
        ({"replicas": 9, "min_replicas": 2, "max_replicas": 5}, {"min": 2, "initial": 5, "max": 5}),
    ],
)
def test_counts_keep_their_zeros_and_defaults_give_way(given, pool):
    assert component(workers={"a": given}).content["pools"] == {"a": pool}


def test_the_older_kind_is_accepted_with_its_list_of_workers():
    listed = [{"groupName": "small", "replicas": 2}, {"group_name": "Big GPUs"}, {"replicas": 3}]
    named = {"small": {"replicas": 2}, "big-gpus": {"replicas": 1}, "workers": {"replicas": 3}}
    for workers in (listed, named):
        result = component(kind="rayjob", entrypoint="python a.py", workers=workers)
        assert result.content == component(entrypoint="python a.py", workers=named).content and not result.warnings


def test_a_frozen_image_is_named():
    assert "Ray 2.30 at most" in component(head={"container": {"image": "rayproject/ray-ml:latest"}}).warnings


def test_without_workers_or_an_entrypoint_it_is_a_lone_head_that_does_not_scale():
    result = component({"termination": {"ttl": 5, "culling": {"timeout": 60}}}, metadata={"a": "b"})
    assert (result.content["pools"], result.content["vars"]) == ({}, {"ray_autoscaler": False})
    assert not {"job", "autoscaler"} & set(result.content)
    for setting in ("run.metadata", "termination.ttl", "termination.culling.timeout"):
        assert f"{setting} is dropped" in result.warnings


def test_a_runtime_env_with_no_job_is_warned_of_and_a_restart_policy_takes_the_older_autoscaler():
    head = {"environment": {"restartPolicy": "OnFailure"}}
    result = component(runtimeEnv={"pip": ["a"]}, enableInTreeAutoscaling=True, head=head)
    assert "run.runtimeEnv: with no entrypoint" in result.warnings
    assert result.content["autoscaler"]["options"] == {"version": "v1"}


def test_an_operation_gives_its_component_a_name_a_namespace_and_values():
    run = {**SPEC["run"], "workers": {"a": {"replicas": "{{ params.size.value }}", "minReplicas": "{{inputs.size}}"}}}
    params = {"epochs": {"value": 2}, "size": {"value": 5}}
    operation = {"kind": "operation", "name": "try", "namespace": "ml", "params": params}
    content = Result({**operation, "component": {**SPEC, "run": run}}).content
    assert (content["name"], content["namespace"], content["pools"]) == ("try", "ml", {"a": {"count": 5}})
    assert content["vars"]["ray_entrypoint"].endswith("--epochs 2")
    assert content["autoscaler"]["options"]["idleTimeoutSeconds"] == 420


def test_group_names_become_valid_and_stay_apart():
    names = ("GPU_Workers", "gpu-workers", "head", "2")
    pools = component(workers={name: {"replicas": 1} for name in names}).content["pools"]
    assert list(pools) == ["gpu-workers", "gpu-workers-workers", "head-workers", "pool-2"]


def test_a_file_written_from_python_reads_the_same():
    head = {
        "environment": {"host_pid": True, "node_selector": {"my_key": "a"}},
        "volumes": [{"name": "v", "empty_dir": None}],
        "container": {"volume_mounts": [{"name": "v", "mount_path": "/v", "read_only": True}], "args": "--fast"},
    }
    assert component(head=head).content["head"] == {
        "node_selector": {"my_key": "a"},
        "container": {"volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": True}], "args": ["--fast"]},
        "pod": {"hostPID": True, "volumes": [{"name": "v", "emptyDir": {}}]},
    }


def test_the_version_follows_the_image_and_one_too_old_for_tokens_is_named():
    image = {"container": {"image": "rayproject/ray:2.55.1-py312"}}
    assert component(head=image).content["vars"]["ray_version"] == "2.55.1"
    assert "`up` will refuse this until it is fixed: ray_version is '2.5.0'" in component(rayVersion="2.5.0").warnings


def test_other_braces_stay_text_and_secrets_stay_out_of_the_account_and_the_diff():
    head = {"container": {"env": [{"name": "KEY", "value": "s3cret"}]}}
    result = component(entrypoint="echo {{ 6 * 7 }} s3cret", runtimeEnv={"env_vars": {"A": "s3cret"}}, head=head)
    assert "!unsafe 'echo {{ 6 * 7 }} s3cret'" in result.file
    assert "s3cret" not in result.account + str(writer.masked(result.content))


def test_a_misspelt_key_and_a_pasted_no_break_space_are_named():
    assert "no-break space" in component(entrypoint="python\u00a0a.py").warnings
    assert "Did you mean maxReplicas?" in component(workers={"a": {"maxReplica": 4}}).warnings


@pytest.mark.parametrize(
    ("top", "run", "words"),
    [
        ({}, {"head": {"connections": ["s3"]}}, "run.head.connections needs Polyaxon's server"),
        (
            {},
            {"workers": {"a": {"init": [{"git": {"url": "u"}}]}}},
            "run.workers.a.init[0].git needs Polyaxon's server",
        ),
        ({}, {"entrypoint": "ls {{ globals.run_outputs_path }}"}, "run.entrypoint has an expression on globals"),
        ({"inputs": [{"name": "lr"}]}, {"entrypoint": "a {{ lr }}"}, "Give inputs[0].value"),
        ({"params": {"d": {"ref": "runs.1", "value": "outputs.x"}}}, {}, "params.d.ref needs Polyaxon's server"),
        ({"hubRef": "ray:1"}, {}, "hubRef needs Polyaxon's server"),
        ({"queue": "agent/gpu"}, {}, "team.queue"),
        ({"presets": ["gpu"]}, {}, "presets needs"),
        ({"matrix": {"kind": "grid"}}, {}, "matrix needs"),
        ({"runPatch": {"head": {}}}, {}, "Write it into run"),
        ({}, {"head": {"cmd": "pip list"}}, "Write it as container.command"),
        ({}, {"kind": "daskcluster"}, "run.kind is 'daskcluster'"),
        ({}, {"workers": ["small"]}, "run.workers[0] is one value. Give a map"),
        ({}, {"workers": {"a": {"minReplicas": 3, "maxReplicas": 2}}}, "run.workers.a.minReplicas is 3"),
        ({}, {"head": {"container": {"ports": [{"containerPort": "web"}]}}}, "containerPort is 'web'"),
        ({}, {"enableInTreeAutoscaling": True, "autoscalerOptions": {"upscalingMode": "Fast"}}, "Aggressive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_here_is_refused_by_name(top, run, words):
    with pytest.raises(InputError) as refusal:
        component(top, **run)
    assert words in str(refusal.value)

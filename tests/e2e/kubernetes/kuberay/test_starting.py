"""Clusters that KubeRay's defaults would keep from starting. With no token to check, most of these start no Ray."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from kube_driver import eventually
from lab.kubernetes import kuberay

QUICK = {"ray_auth_mode": "disabled", "ray_join_timeout": 30}


def test_a_job_starts_on_a_head_with_ports_of_its_own(cluster):
    head = {"container": {"ports": [{"name": "tensorboard", "containerPort": 6006}]}}
    head["start_params"] = {"dashboard-port": 9265}
    cluster.up(pools={}, head=head, vars={**QUICK, "ray_entrypoint": "true", "ray_detach": True})
    eventually(lambda: cluster.get("rayjobs").get("status", {}).get("jobStatus"), QUICK["ray_join_timeout"])
    [service] = cluster.client.list("services", cluster.namespace)
    assert {each["name"]: each["port"] for each in service["spec"]["ports"]} == {
        **{"dashboard": 9265, "gcs-server": 6379, "client": 10001},
        **{"serve": 8000, "metrics": 8080, "tensorboard": 6006},
    }


def test_a_setup_that_fails_after_long_output_ends_the_wait_with_its_last_lines(cluster):
    commands = ["for n in $(seq 500); do echo building one more file of the wheel; done; echo no compiler >&2; false"]
    pool = {"count": 1, "annotations": {"lab/run": ""}, "vars": {"ray_setup_commands": commands}}
    with pytest.raises(InputError, match=r"(?s)keep failing in ray_pip_packages.*wheel\nno compiler$"):
        cluster.up(pools={"a": pool}, vars=QUICK)
    assert cluster.client.list("events", cluster.namespace, fieldSelector="reason=DeletedWorkerPod")


def test_a_long_setup_is_not_killed_and_one_that_outlasts_the_wait_is_named(cluster):
    def up(seconds, **variables):
        pool = {"count": 1, "annotations": {"lab/slow": seconds}, "vars": {"ray_setup_commands": ["true"]}}
        return cluster.up(pools={"a": pool}, vars={**QUICK, **variables})

    assert up("3600").result["ready"]
    assert not up("3600", ray_join_timeout=7200).changed
    with pytest.raises(InputError, match="Ray has not started: it waits for ray_pip_packages"):
        up("on", ray_join_timeout=5)


def test_a_warning_of_the_operator_is_no_refusal(cluster):
    pools = {"a": {"max": 2, "pod": {"restartPolicy": "Always"}}}
    assert cluster.up(pools=pools, autoscaler={"options": {"version": "v1"}}, vars=QUICK).result["ready"]
    assert cluster.client.list("events", cluster.namespace, fieldSelector="reason=InvalidRayClusterSpec")


def test_tls_from_the_variables_reaches_kuberays_own_containers(cluster):
    mount = {"name": "tls", "mountPath": "/etc/tls"}
    group = {"container": {"volumeMounts": [mount]}, "pod": {"volumes": [{"name": "tls", "emptyDir": {}}]}}
    variables = {"RAY_USE_TLS": "1", "RAY_TLS_CA_CERT": "/etc/tls/ca.crt", "HTTPS_PROXY": "http://127.0.0.1:9"}
    cluster.up(head=group, pools={"a": {"initial": 1, "max": 2, **group}}, vars={**QUICK, "ray_env_vars": variables})
    sidecar = cluster.get("pods", *cluster.pods("headgroup"))["spec"]["containers"][1]
    assert [each["name"] for each in sidecar["env"]] == ["RAY_TLS_CA_CERT", "RAY_USE_TLS"]
    assert mount in sidecar["volumeMounts"]


def test_the_workers_are_replaced_with_their_head(cluster):
    cluster.up(pools={"a": {"count": 2}}, vars=QUICK)
    before = cluster.pods()
    cluster.up(pools={"a": {"count": 2}}, head={"cpu": 2}, vars=QUICK)
    assert len(cluster.pods()) == 3 and not cluster.pods() & before


@pytest.mark.full
def test_turning_the_autoscaler_on_replaces_workers_that_would_outlive_the_head(cluster):
    file = {"spec": {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}, "vars": QUICK}
    cluster.up(pools={"a": {"count": 1}}, **file)
    workers = cluster.pods("a")
    cluster.up(pools={"a": {"count": 1}}, head={"cpu": 2}, **file)
    assert cluster.pods("a") == workers
    cluster.up(pools={"a": {"min": 1, "max": 2}}, head={"cpu": 2}, **file)
    assert cluster.get("pods", *cluster.pods("a"))["spec"]["restartPolicy"] == "Never"


def test_a_pool_with_custom_resources_still_offers_its_gpus(cluster):
    cluster.up(pools={"a": {"count": 0, "gpus": 2, "vars": {"ray_resources": {"licence": 1}}}}, vars=QUICK)
    assert "--num-gpus=2" in kuberay.start_flags(cluster.get()["spec"]["workerGroupSpecs"][0])


def test_a_job_names_the_least_number_of_workers_as_unused(cluster):
    run = cluster.up(vars={**QUICK, "ray_entrypoint": "true", "ray_min_workers": 1, "ray_detach": True})
    assert "ray_min_workers is not used: KubeRay starts a RayJob only when all its workers are ready" in run.text


@pytest.mark.full
def test_a_runtime_environment_that_ray_refuses_fails_the_job_with_rays_reason(cluster):
    variables = {"ray_entrypoint": "true", "ray_runtime_env": {"pip": ["a"], "conda": "b"}}
    with pytest.raises(InputError, match=r"(?s)its job FAILED.*'pip'.*'conda'.*cannot"):
        cluster.up(pools={}, annotations={"lab/run": ""}, vars=variables)

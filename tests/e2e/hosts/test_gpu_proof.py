"""The proof on GPU nodes: tests/lab/run --hosts 2 --baked -- pytest tests/e2e/hosts/test_gpu_proof.py

One cluster serves every test, in this order. worker1 has two stand-in GPUs, which Ray counts by itself. The head has
none, and declares one.
"""

import shutil

import pytest
from lab import nvidia, registry
from ssh_cluster import ROOT, SHARED, Cluster, Job, node_ids, sh, until

HOLDS_A_GPU = """
import os, time, ray

@ray.remote(num_cpus=0, num_gpus=1, resources={"accelerator_type:T4": 0.1})
def train():
    open("/var/tmp/training", "w").close()
    while not os.path.exists("/shared/enough"):
        time.sleep(0.2)
    return 1

print("result:", ray.get(train.remote()))
"""


def on_the_gpus(command):
    return sh("worker1", f"cd {nvidia.STATE} && {command}")


def verify(cluster, ok=True):
    on_the_gpus(": > contexts")
    return cluster.up("--tags", "ray_verify", ok=ok).text


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nvidia.plug("worker1", [nvidia.T4] * 2, driver=True)
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), ("head", "worker1"))
    cluster.hosts["head"]["ray_num_gpus"] = 1
    return cluster


def test_a_driver_that_only_cuda_finds_fault_with_fails_up(cluster):
    on_the_gpus("echo 803 > init-error")
    said = cluster.up(ok=False).text
    on_the_gpus("rm init-error")
    assert "worker1: CUDA cannot use GPU 0, 1: cuInit gives CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)." in said
    assert "Reboot the node" in said


def test_each_gpu_is_used_and_a_declared_one_is_named(cluster):
    said = verify(cluster)
    assert on_the_gpus("sort contexts").split() == ["0", "1"]
    assert "CUDA opened 2 GPUs." in said
    assert "head offers 1 GPU that it does not have" in said


def test_a_rerun_keeps_off_the_gpus_while_a_job_has_one(cluster):
    job, before = Job("train", HOLDS_A_GPU), node_ids()
    until(lambda: sh("worker1", "ls /var/tmp/training || true"))
    # The task has made no context yet. One of ours would now make it fail.
    on_the_gpus("echo 3 | tee gpu0.mode gpu1.mode")
    assert "CUDA found 2 GPUs, and left them to the work that runs there." in verify(cluster)
    assert on_the_gpus("cat contexts") == ""
    (SHARED / "enough").touch()
    assert job.result() == 1 and node_ids() == before


def test_a_node_that_joined_without_one_of_its_gpus_fails_up(cluster):
    on_the_gpus("touch gpu1.absent && systemctl restart ray-ray")
    said = verify(cluster, ok=False)
    assert "worker1: It has 2 NVIDIA GPUs, and Ray found 1. CUDA cannot use GPU 1: cuInit gives CUDA_ERROR_NO_D" in said


def test_automatic_upgrades_leave_the_driver_alone_until_down(cluster):
    held = "apt-config dump --format '%v%n' Unattended-Upgrade::Package-Blacklist"
    assert "nvidia" in sh("worker1", held).split()
    assert sh("head", held) == ""
    cluster.play("down")
    assert sh("worker1", held) == ""


def test_an_old_podman_gets_the_gpus_beside_a_spec_that_it_cannot_read():
    registry.prepare("worker1")
    nvidia.add_toolkit("worker1")
    shutil.copy(ROOT / "plugins/module_utils/_launcher/outside.py", SHARED)
    sh("worker1", "apt-get update && apt-get install -y --no-install-recommends podman crun")
    sh("worker1", "touch /dev/nvidia0; mkdir -p /run/cdi /srv/root")
    sh("worker1", "nvidia-ctk cdi generate --output=/run/cdi/nvidia.yaml")

    def start(options):
        isolation = "$(python3 -c \"import outside; print(*outside.isolation('podman', []))\")"
        system = "-v /usr:/usr -v /usr/lib:/lib -v /usr/lib64:/lib64 --rootfs /srv/root"
        return sh("worker1", f"cd /shared; podman run --rm {isolation} {options} {system} /usr/bin/env 2>&1 || true")

    assert "unresolvable CDI devices" in start("--device=nvidia.com/gpu=all")
    ours = "outside.describe_gpus({'gpus': True, 'engine': 'podman'}); print(*outside.gpu_options('podman'))"
    assert "STAND_IN_GPUS=all" in start(f'$(python3 -c "import outside; {ours}")')

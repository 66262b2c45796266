"""What real sites have and the lab's Slurm lacks by default: a second factor, AMD's GPUs, and prologs that fail."""

import json
import os
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab import api
from slurm_cluster import NODES, Cluster, as_user, facts, queued, until

SECOND_FACTOR = """
echo user2:246810 | chpasswd
cat >> /etc/ssh/sshd_config <<END
Match User user2
  PasswordAuthentication yes
  AuthenticationMethods publickey,password
END
systemctl reload ssh
"""
LOOK = """
import json, os, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

@ray.remote(num_gpus=1)
def look():
    starts = ("CUDA_VISIBLE", "ROCR_VISIBLE", "HIP_VISIBLE", "GPU_DEVICE", "ZE_AFFINITY")
    return os.environ["SLURMD_NODENAME"], {name: value for name, value in os.environ.items() if name.startswith(starts)}

ray.init()
found = ray.get([look.options(scheduling_strategy=On(node["NodeID"], False)).remote() for node in ray.nodes()])
print("result:", json.dumps(dict(found)), flush=True)
"""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A cluster of a user who has typed a code into a connection of their own. Its second node has AMD's driver."""
    folder = tmp_path_factory.mktemp("ssh")
    api.execute("head", SECOND_FACTOR)
    api.execute("worker2", "touch /dev/kfd")
    (folder / "config").write_text(f"ControlPath {folder}/%r\nInclude {os.environ['LAB_SSH_CONFIG']}\n")
    (folder / "code").write_text("#!/bin/sh\necho 246810\n")
    (folder / "code").chmod(0o700)
    (folder / "job").mkdir()
    (folder / "job/look.py").write_text(LOOK)
    variables = {"ansible_ssh_common_args": f"-F {folder}/config", "ray_working_dir": str(folder / "job")}
    variables["ray_entrypoint"] = "python look.py && sleep 600"
    cluster = Cluster("guarded", "user2", variables, gpus=1, memory=None)
    assert "Permission denied" in cluster.play("status", ok=False)
    cluster.ssh = ["ssh", "-F", folder / "config", cluster.content["login"]]
    typing = {**os.environ, "SSH_ASKPASS": str(folder / "code"), "SSH_ASKPASS_REQUIRE": "force"}
    with subprocess.Popen([*cluster.ssh, "-MN", "-oBatchMode=no"], env=typing, stdin=subprocess.DEVNULL) as master:
        try:
            until((folder / "user2").exists, "the user has logged in", 30)
            cluster.play("up", ray_detach=True)
            until(lambda: "result: " in cluster.log(), "the tasks have run", 120)
            yield cluster
        finally:
            master.terminate()
            api.execute("head", "scancel --user=user2")


def test_tasks_get_the_variables_of_their_nodes_vendor_alone(guarded):
    assert guarded.result()["worker1"] == {"CUDA_VISIBLE_DEVICES": "0"}
    # Ray sets CUDA's variable for the task only because it finds no real GPU of AMD's.
    amd = {name: value for name, value in guarded.result()["worker2"].items() if name != "CUDA_VISIBLE_DEVICES"}
    assert amd == {"ROCR_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "0"}


def test_a_default_that_cannot_hold_ray_is_raised_and_such_a_request_is_refused(guarded):
    assert facts(guarded.job)["MinMemoryNode"] == "4G"
    assert "memory is 1024 MiB" in Cluster("small", memory="1GiB").play("up", "--check", ok=False)


def test_the_tunnel_and_the_shell_use_the_users_connection_and_leave_it_open(guarded):
    guarded.play("connect")
    url = f"http://127.0.0.1:{json.loads((guarded.cache / 'tunnel.json').read_text())['ports']['dashboard']}"
    assert b"<html" in urllib.request.urlopen(url, timeout=30).read()
    shell = subprocess.run([guarded.cache / "shell", "hostname; env"], capture_output=True, text=True, input="")
    assert shell.stdout.startswith("worker1") and "ROCR_VISIBLE_DEVICES" not in shell.stdout, shell.stderr
    assert "The tunnel is closed" in guarded.play("connect", ray_disconnect=True)
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(url, timeout=30)
    subprocess.run([*guarded.ssh, "true"], check=True, stdin=subprocess.DEVNULL)


def test_a_hold_between_two_slices_ends_the_wait_and_keeps_the_job(guarded):
    job = guarded.job
    (guarded.cache / "status.json").unlink()
    with ThreadPoolExecutor() as pool:
        following = pool.submit(guarded.play, "up", ok=False)
        until((guarded.cache / "status.json").exists, "up has found the job running")
        as_user("user2", f"scontrol requeuehold {job}")
        assert f"`scontrol release {job}` lets it go on" in following.result()
    assert job in queued()
    guarded.play("down", ray_force=True)


def test_a_job_that_is_held_after_a_failed_prolog_is_named_at_once():
    for host in ("head", *NODES):
        api.execute(host, "echo Prolog=/bin/false >> /etc/slurm/slurm.conf")
    api.execute("head", "scontrol reconfigure")
    cluster = Cluster("prolog", variables={"ray_entrypoint": "true"}, nodes=1, wait_minutes=1)
    try:
        said = cluster.play("up", ok=False)
        assert "is held. Slurm's reason: launch failed requeued held" in said and "scontrol release" in said
    finally:
        for host in ("head", *NODES):
            api.execute(host, "sed -i /^Prolog=/d /etc/slurm/slurm.conf")
        api.execute("head", "scancel --user=user1; scontrol reconfigure")
        for node in NODES:
            api.execute("head", f"scontrol update nodename={node} state=resume", check=False)

"""The proof on a job's GPUs: tests/lab/run --slurm --baked -- pytest tests/e2e/slurm/test_gpu_proof_on_slurm.py"""

from lab import api, nvidia
from slurm_cluster import NODES, Cluster, queued, until


def test_a_job_fails_with_the_cause_until_cuda_opens_its_gpus():
    for node in NODES:
        nvidia.plug(node, [nvidia.T4] * 2, driver=True)
    cluster = Cluster("gpus", gpus=1)
    api.execute("worker2", f"echo 802 > {nvidia.STATE}/init-error")
    said = cluster.play("up", ok=False)
    assert "worker2: CUDA cannot use GPU 0: cuInit gives CUDA_ERROR_SYSTEM_NOT_READY" in said
    assert "need the fabric manager" in said
    until(lambda: not queued(), "the job ends")

    api.execute("worker2", f"rm {nvidia.STATE}/init-error")
    assert "CUDA opened 2 GPUs." in cluster.play("up")
    assert api.execute("worker2", f"cat {nvidia.STATE}/contexts").stdout.split() == ["0"]

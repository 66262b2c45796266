"""ray_shared_storage on a cloud: a worker that the autoscaler adds writes to it, and `down` fetches it."""

from scaling_cluster import Cluster, ray_api, vms, wait

WRITE = """
import os, pathlib, ray
path = pathlib.Path(os.environ["RAYFLEET_SHARED_STORAGE"], "model")
write = ray.remote(num_cpus=1)(lambda: path.write_bytes(bytes(3000)))
ray.get(write.remote())
"""


def test_a_later_worker_writes_to_the_folder_and_down_fetches_it(tmp_path):
    variables = {"ray_shared_storage": True, "ray_outputs_dir": str(tmp_path / "out"), "ray_outputs_limit": 2000}
    cluster = Cluster(tmp_path, {"cpu": {"min": 0, "max": 1}}, **variables)
    cluster.play("up")
    assert not vms("cpu")
    ray_api("/api/jobs/", {"submission_id": "write", "entrypoint": f"python -c '{WRITE}'"})
    wait(lambda: ray_api("/api/jobs/write")["status"] not in ("PENDING", "RUNNING"))
    assert ray_api("/api/jobs/write")["status"] == "SUCCEEDED", ray_api("/api/jobs/write/logs")

    assert "shared-storage (2.9 KiB)" in cluster.play("down", ok=False).text
    del cluster.file["vars"]["ray_outputs_limit"]
    cluster.play("down")
    assert (tmp_path / "out/shared-storage/model").read_bytes() == bytes(3000)

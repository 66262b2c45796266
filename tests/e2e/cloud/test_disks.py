"""A cloud node's disks, as loop devices under GCP's names: tests/lab/run --cloud gcp --baked -- pytest THIS_FILE"""

import os
import shlex

from lab import api
from loop_devices import GIB, attached
from scaling_cluster import HEAD, Cluster, alive, host, ray_api, vms, wait

TEMP = "/var/lib/rayfleet/lab/tmp"
SPILL = f"""
import glob, os, ray
@ray.remote(num_cpus=1)
def spill():
    kept = [ray.put(bytes([n]) * 40_000_000) for n in range(4)]
    return {{os.stat(path).st_dev for path in glob.glob("{TEMP}/session_latest/ray_spilled_objects*/*")}}
print("spilled to", ray.get(spill.remote()))
"""


def number(loop):
    return os.stat(loop.path).st_rdev


def attach(loop, name):
    """A setup command that does udev's work at each boot, and erases a local disk. A VM sees no other device."""
    link = f"/dev/disk/by-id/google-{name}"
    steps = ["mkdir -p /dev/disk/by-id", f"mknod {link} b {os.major(number(loop))} {os.minor(number(loop))}"]
    steps += [f"blkdiscard --force {link}"] * name.startswith("local")
    unit = ["[Unit]", "Before=ray-lab.service", "[Service]", "Type=oneshot", "RemainAfterExit=yes"]
    unit += [*(f"ExecStart={step}" for step in steps), "[Install]", "WantedBy=multi-user.target"]
    return f"printf '%s\\n' {shlex.join(unit)} > /etc/systemd/system/{name}.service; systemctl enable --now {name}"


def device_of(name, path):
    return int(api.execute(name, ["stat", "-c", "%d", path]).stdout)


def test_ray_spills_to_the_nodes_own_disks_and_a_worker_starts_with_its_local_disk_erased(tmp_path):
    with (
        attached(tmp_path / "data", 10 * GIB) as data,
        attached(tmp_path / "later", 10 * GIB) as later,
        attached(tmp_path / "local", 16 * GIB) as local,
    ):
        pool = {"count": 1, "vars": {"ray_setup_commands": [attach(local, "local-nvme-ssd-0")]}}
        cluster = Cluster(tmp_path, {"cpu": pool})
        head = cluster.file["head"]
        head["data_disks"] = [{"size_gb": 10}]
        head["vars"]["ray_setup_commands"] = [attach(data, "persistent-disk-1"), attach(later, "persistent-disk-2")]
        cluster.play("up")
        worker = host(vms("cpu")[0])
        for name in (HEAD, worker):
            print(api.execute(name, "journalctl -u ray-lab | head; findmnt -t ext4", check=False).stdout, flush=True)
        assert device_of(HEAD, f"{TEMP}/session_latest/logs") == number(data)
        assert not later.signature()

        ray_api("/api/jobs/", {"submission_id": "spill", "entrypoint": f"python -c '{SPILL}'"})
        wait(lambda: ray_api("/api/jobs/spill")["status"] not in ("PENDING", "RUNNING"))
        assert f"spilled to {{{number(local)}}}" in ray_api("/api/jobs/spill/logs")["logs"]
        print("The worker has spilled to its local disk.", flush=True)

        before, nodes = local.signature("UUID"), alive()
        api.reboot(worker)
        wait(lambda: any(node["node_id"] != nodes[address]["node_id"] for address, node in alive().items()))
        assert device_of(worker, f"{TEMP}/session_latest/logs") == number(local)
        assert local.signature("UUID") != before
        print("The worker is back with its local disk formatted anew.", flush=True)
        cluster.play("down")

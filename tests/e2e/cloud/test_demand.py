"""Ray's autoscaler over CPU and GPU pools: tests/lab/run --hosts 0 -- pytest tests/e2e/cloud/test_demand.py

The VMs are records of the GCP stand-in. Each gets a real raylet on this machine, at a loopback address like its own.
"""

import dataclasses
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._autoscaler import monitor, reconciler
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import gcs
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import autoscaling
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from cloud_driver import ROOT, Driver, as_head
from lab.clouds.fixtures import gcp  # noqa: F401
from ssh_cluster import until

HEAD = ("127.32.1.1", 6379)
UTILS = ROOT / "plugins/module_utils"
# With these fixed, a raylet does not wait for its agents, which a busy machine starts too slowly.
PORTS = ("dashboard-agent-listen", "dashboard-agent-grpc", "runtime-env-agent", "metrics-export")
POOLS = {
    "cpu": {"size": "n1-standard-2", "min": 0, "max": 2},
    "gpu": {"size": "n1-standard-4", "gpu": "nvidia-tesla-t4", "min": 0, "max": 1},
}


class Raylets:
    """Starts and ends a node for each VM that a listing shows."""

    def __init__(self, cloud, config, temp):
        self.cloud, self.config, self.running = cloud, config, {}
        self.ports = itertools.count(7000)
        self.sockets, self.starting = Path(temp, "session_latest/sockets"), threading.Lock()

    def __getattr__(self, name):
        return getattr(self.cloud, name)

    def start(self, name, address, *arguments):
        command = [sys.executable, UTILS / "_launcher/ray_start.py", "start", "--block", f"--node-ip-address={address}"]
        command += ["--object-store-memory=80000000", *(f"--{flag}-port={next(self.ports)}" for flag in PORTS)]
        command += arguments
        # Raylets that start together on one machine would choose the same names for their sockets.
        with self.starting:
            before = set(self.sockets.glob("raylet*"))
            self.running[name] = subprocess.Popen(command, start_new_session=True)
            until(lambda: set(self.sockets.glob("raylet*")) - before, 180)

    def end(self, name):
        os.killpg(self.running[name].pid, signal.SIGKILL)
        self.running.pop(name).wait()

    def members(self, pool):
        vms = [dataclasses.replace(vm, address="127" + vm.address[2:]) for vm in self.cloud.members(pool)]
        has = self.config["pools"][pool]["resources"]
        kinds = {name: amount for name, amount in has.items() if name.startswith("accelerator_type")}
        flags = [f"--num-cpus={has['CPU']}", f"--num-gpus={has.get('GPU', 0)}", f"--resources={json.dumps(kinds)}"]
        for vm in vms:
            if vm.name not in self.running:
                self.start(vm.name, vm.address, "--address={}:{}".format(*HEAD), *flags)
        for name in {name for name in list(self.running) if f"-{pool}-" in name} - {vm.name for vm in vms}:
            self.end(name)
        return vms


@pytest.fixture
def fleet(gcp, tmp_path, monkeypatch):  # noqa: F811
    # With this file in its home, Ray asks no metadata address which cloud it is on.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled", "RAY_AUTH_MODE": "disabled"}
    for name, value in {**quiet, "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    driver = Driver("gcp")
    run = driver.up(settings={"autoscaler": True}, pools=POOLS)
    plan = {"settings": resolve.parse({"ray_worker_idle_minutes": 0.2}), "index_url": None}
    config = autoscaling.describe(run.results["handover"], dict.fromkeys(("head", *POOLS), plan))
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temp:
        raylets = Raylets(as_head(gcp, run), config, temp)
        flags = ["--head", "--no-monitor", "--include-dashboard=false", "--num-cpus=0", f"--temp-dir={temp}"]
        raylets.start("head", HEAD[0], *flags)
        fleet = reconciler.Reconciler(raylets, config, tmp_path, lambda address, since: "")
        fleet.start()
        settings = {"head": HEAD, "address": HEAD[0], "temp": temp}
        node = types.SimpleNamespace(settings=settings, token="")
        command = [sys.executable, str(UTILS / "_autoscaler/provider.py")]

        def ask(question):
            if fleet.stop.is_set():
                raise BrokenPipeError
            return json.dumps(fleet.answer(json.loads(question)))

        thread = threading.Thread(target=monitor.run, args=(node, config, command, None, ask))
        thread.start()
        yield fleet
        fleet.stop.set()
        thread.join()
        for name in list(raylets.running):
            raylets.end(name)


def test_each_kind_of_demand_fills_the_pool_that_fits_and_a_notice_is_answered_once(fleet, gcp):  # noqa: F811
    import ray

    def sizes():
        return sorted(vm["size"] for vm in gcp.vms() if vm["name"] != "demo-head" and vm["state"] != "gone")

    @ray.remote(num_cpus=2)
    class Holder:
        def node(self):
            return ray.get_runtime_context().get_node_id()

    ray.init("{}:{}".format(*HEAD), _node_ip_address=HEAD[0])
    try:
        actor = Holder.remote()
        node_id = ray.get(actor.node.remote(), timeout=180)
        assert sizes() == ["n1-standard-2"]

        # Nothing waits, and yet the actor will need another node.
        assert gcs.drain(*HEAD, "", node_id, "rayfleet: evicted by a test", 0)
        until(lambda: sizes() == ["n1-standard-2"] * 2)

        group = ray.util.placement_group([{"GPU": 1, "accelerator_type:T4": 0.001}])
        ray.get(group.ready(), timeout=180)
        assert sizes().count("n1-standard-4") == 1
        ray.util.remove_placement_group(group)
        until(lambda: len(sizes()) == 2, 180)
        # The replacement has been idle for longer than the GPU worker, and is kept for the actor.
        assert sizes() == ["n1-standard-2"] * 2
        assert [event["kind"] for event in fleet.events] == ["add", "eviction", "add", "add", "remove"]
    finally:
        ray.shutdown()

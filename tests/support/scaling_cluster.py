"""A cloud cluster in the lab, seen from its head and from the stand-in, and the soak that the benchmark shares."""

import contextlib
import functools
import itertools
import json
import os
import random
import re
import shutil
import time
from pathlib import Path

import yaml
from lab import LabError, api
from lab.clouds.control import connect
from lab.host import SHARED
from ssh_cluster import ROOT, run, until

HEAD = "lab-head"
STATE = Path.home() / ".rayfleet/lab"
cloud = connect()

_REQUEST = """
import sys, urllib.request
request = urllib.request.Request("http://127.0.0.1:8265" + sys.argv[1], sys.stdin.buffer.read() or None)
request.add_header("Authorization", "Bearer " + open("/etc/rayfleet/lab/token").read())
print(urllib.request.urlopen(request, timeout=20).read().decode())
"""
_OUR_CODE = "import sys, json, time; sys.path.insert(0, '/opt/rayfleet/lab/launcher')\n"
_DRAINING = """
from node import config, gcs
node, end = config.Node("/etc/rayfleet/lab"), time.time() + 30
print("watching", flush=True)
while not (found := gcs.draining(*node.settings["head"], node.token)) and time.time() < end:
    time.sleep(0.05)
print(json.dumps([time.time(), list(found)]))
"""
WATCH_DRAINING = ["python3", "-c", _OUR_CODE + _DRAINING]


def host(vm):
    return vm["name"].replace("_", "-")


def vms(pool):
    """Those that exist, oldest first."""
    return [vm for vm in cloud.vms() if vm["name"].startswith(f"lab-{pool}") and vm["state"] != "gone"]


def ray_api(path, body=None):
    done = api.execute(HEAD, ["python3", "-IS", "-c", _REQUEST, path], json.dumps(body) if body else "", check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None


def alive():
    """Ray's live nodes by address. Of two with one address, the later."""
    found = ray_api("/api/v0/nodes?detail=1&limit=1000")
    nodes = sorted(found["data"]["result"]["result"], key=lambda node: node["start_time_ms"]) if found else []
    return {node["node_ip"]: node for node in nodes if node["state"] == "ALIVE"}


def working(pool):
    """The pool's VMs whose own node is alive, not an earlier VM's at the same address."""
    nodes = alive()
    started = {address: node["start_time_ms"] / 1000 for address, node in nodes.items()}
    return [vm for vm in vms(pool) if started.get(vm["address"], 0) > vm["requested"]]


def wait(condition, seconds=150):
    """Looks less often than `until`, since each look starts a process on the head."""
    return until(lambda: condition() or time.sleep(1), seconds)


def reconciler():
    done = api.execute(HEAD, ["cat", "/var/lib/rayfleet-lab-autoscaler/work/state.json"], check=False)
    return json.loads(done.stdout or "{}")


def scaling_runs():
    return time.time() - reconciler().get("heard", 0) < 5


def _resource(name):
    """A VM's disk and interface may have its name too."""
    named = (item for item in cloud.resources() if item["name"] == name)
    return next(item for item in named if not re.search("disk|volume|interface", item["type"]))


def delete(vm):
    """As somebody in the cloud's console would."""
    cloud.call("DELETE", _resource(vm["name"])["id"])


def stop(name):
    """As somebody in the cloud's console would."""
    item = _resource(name)
    if os.environ["LAB_CLOUD"] == "aws":
        cloud.call("POST", "ec2/StopInstances", {"InstanceIds": [item["id"]]})
    else:
        cloud.call("POST", f"{item['id']}/{'deallocate' if 'Microsoft' in item['type'] else 'stop'}")


def journal():
    units = ["-u", "rayfleet-lab-autoscaler", "-u", "rayfleet-lab-limits", "-u", "rayfleet-lab-meter", "-u", "ray-lab"]
    try:
        return api.execute(HEAD, ["journalctl", "--no-pager", "-o", "short-precise", "-n", "150", *units]).stdout
    except LabError as error:
        return str(error)


def stragglers():
    """The boot log and the journal of each worker that is not in the cluster."""
    fit, found = {vm["name"] for vm in working("")}, []
    for vm in (vm for vm in vms("") if vm["name"] not in fit):
        found += [f"== {vm}", cloud.console(vm["name"])[-3000:]]
        with contextlib.suppress(LabError):
            show = "journalctl --no-pager -o short-precise | grep -i ray | tail -60; ps axfo etimes,args | cut -c-150"
            found.append(api.execute(host(vm), show, check=False).stdout)
    return "\n".join(found)


class Cluster:
    """Workers have one CPU each, and the head none."""

    def __init__(self, folder, pools, **variables):
        self.path = folder / "lab.rayfleet.yml"
        self.file = yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text())
        size = self.file["head"]["size"]
        self.file["head"]["vars"] = {"ray_num_cpus": 0}
        self.file["pools"] = {name: {"size": size, **pool} for name, pool in pools.items()}
        self.file["vars"].update(variables)

    def play(self, name, *arguments, ok=True):
        self.path.write_text(yaml.safe_dump(self.file))
        return run(["ansible-playbook", f"playbooks/{name}.yml", "-i", self.path, *arguments], ok)


class Job:
    def __init__(self, name, at_once, seconds, *resources):
        self.folder = SHARED / name
        self.folder.mkdir()
        for path in (self.folder / "attempts", self.folder / "results"):
            path.touch()
            path.chmod(0o666)
        self.folder.chmod(0o777)
        shutil.copy(ROOT / "tests/e2e/cloud/scaling/job.py", self.folder)
        self.entrypoint = " ".join(map(str, ["python", f"/shared/{name}/job.py", name, at_once, seconds, *resources]))
        self.submitted = []
        self.submit()

    def submit(self):
        self.id = wait(lambda: ray_api("/api/jobs/", {"entrypoint": self.entrypoint}))["submission_id"]
        self.submitted.append(time.time())

    def attempts(self):
        """Each with its task's `number`, its `host`, its `start`, and its `end` if it had one."""
        found = {}
        for what, number, name, when in map(json.loads, (self.folder / "attempts").read_text().splitlines()):
            if what == "start":
                found[number, name, when] = {"number": number, "host": name, "start": when, "end": None}
            else:
                found[max(key for key in found if key[:2] == (number, name))]["end"] = when
        return list(found.values())

    def lost_seconds(self):
        """From the start of each attempt that was cut short to the start of the task's next, but for head restarts."""
        attempts, lost = sorted(self.attempts(), key=lambda attempt: (attempt["number"], attempt["start"])), 0
        for first, second in itertools.pairwise(attempts):
            by_restart = any(first["start"] < when < second["start"] for when in self.submitted)
            if first["number"] == second["number"] and not by_restart:
                lost += second["start"] - first["start"]
        return lost

    def finish(self):
        """Stop it, and check its answer."""
        (self.folder / "stop").touch()
        wait(lambda: ray_api(f"/api/jobs/{self.id}")["status"] not in ("PENDING", "RUNNING"))
        assert (self.folder / "answer").exists(), ray_api(f"/api/jobs/{self.id}/logs")
        count, total = json.loads((self.folder / "answer").read_text())
        assert count > 0 and total == sum(number * number for number in range(count))
        assert count == len({attempt["number"] for attempt in self.attempts()})


def rounds(evictions, seed):
    """Each round is the VMs lost at one moment: True with a notice, False without. A quarter have none."""
    chance = random.Random(seed)
    notices = [index >= evictions // 4 for index in range(evictions)]
    sizes = [2] * (evictions // 3) + [1] * (evictions - evictions // 3 * 2)
    chance.shuffle(notices)
    chance.shuffle(sizes)
    return [[notices.pop() for _ in range(size)] for size in sizes]


def soak(jobs, evictions, notice, seed=1):
    """Evict that many workers of each pool, throttle the head's calls, and restart the head halfway. Check the outcome.

    `jobs` has each pool's running job. The pools, which are of one size, lose their workers at the same moments.
    """
    count, chance, plan, evicted = len(vms(next(iter(jobs)))), random.Random(seed), rounds(evictions, seed), set()

    def ready(least):
        fit = [vm for vm in working("") if vm["name"] not in evicted]
        pools = [[vm for vm in fit if vm["name"].startswith(f"lab-{pool}")] for pool in jobs]
        return pools if all(len(pool) >= least for pool in pools) else None

    for index, notices in enumerate(plan):
        # A round spares one worker where it can, and does not wait for the other replacements.
        pools = wait(functools.partial(ready, min(len(notices) + 1, count)))
        if index % 2:
            cloud.throttle("*", "(?i)virtualMachineScaleSets|instances|fleet", times=3)
        for pool in pools:
            for vm, has_notice in zip(chance.sample(pool, len(notices)), notices):
                evicted.add(vm["name"])
                cloud.evict(vm["name"], notice=notice if has_notice else 0)
        if index == (len(plan) - 1) // 2:
            restart_head()
            for job in jobs.values():
                job.submit()
    wait(lambda: ready(count))
    for job in jobs.values():
        job.finish()
    wait(lambda: all(len(vms(pool)) == count for pool in jobs) and ready(count))
    assert len(evicted) == evictions * len(jobs)


def restart_head():
    old = next(node["node_id"] for node in wait(alive).values() if node["is_head_node"])
    api.execute(HEAD, "kill -KILL $(pgrep -x gcs_server)")
    wait(lambda: any(node["is_head_node"] and node["node_id"] != old for node in alive().values()))

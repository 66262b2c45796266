"""Several clusters on the lab's hosts."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import api
from ssh_cluster import SHARED, Cluster, sh

HOSTS = ("head", "worker1")
# Each node runs a task, which stays until every job of `party` has come this far.
_JOB = """
import getpass, json, os, pathlib, sys, time, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

@ray.remote(num_cpus=0)
def look(name, party):
    # An account's id may differ from host to host.
    os.umask(0)
    pathlib.Path(f"/shared/party/{name}").touch()
    while not all(os.path.exists(f"/shared/party/{other}") for other in party):
        time.sleep(0.2)
    return getpass.getuser()

@ray.remote(num_cpus=0, num_gpus=1)
def gpu():
    return os.environ["CUDA_VISIBLE_DEVICES"]

ray.init()
nodes = [node for node in ray.nodes() if node["Alive"]]
places = [On(node["NodeID"], False) for node in nodes]
tasks = [look.options(scheduling_strategy=place).remote(sys.argv[1], sys.argv[2:]) for place in places]
have = ray.cluster_resources()
found = {"users": ray.get(tasks, timeout=200), "resources": have, "gpu": have.get("GPU") and ray.get(gpu.remote())}
pathlib.Path(f"/shared/party/{sys.argv[1]}.json").write_text(json.dumps(found))
"""


class Tenant(Cluster):
    def __init__(self, folder, name, hosts=HOSTS, **variables):
        (folder / name).mkdir()
        super().__init__(folder / name, hosts, ray_cluster_name=name, **variables)
        self.name, self.state = name, Path.home() / ".rayfleet" / name

    def job(self, *party):
        (SHARED / "party").mkdir(exist_ok=True)
        (SHARED / "party").chmod(0o777)
        (SHARED / f"{self.name}.py").write_text(_JOB)
        (SHARED / f"{self.name}.py").chmod(0o644)
        self.play("submit", ray_entrypoint=f"python /shared/{self.name}.py {self.name} {' '.join(party)}")
        return json.loads((SHARED / f"party/{self.name}.json").read_text())

    def neighbours(self):
        """The table, and each host's clusters by name."""
        table = self.play("status", ray_all_clusters=True).output
        hosts = json.loads((self.state / "clusters.json").read_text())["hosts"]
        return table, {host: {each["name"]: each for each in found["clusters"]} for host, found in hosts.items()}

    def node(self, host="head"):
        return json.loads(sh(host, f"cat /etc/rayfleet/{self.name}/node.json"))

    def unit(self, *names, host="head"):
        lines = sh(host, f"systemctl show ray-{self.name} -p {','.join(names)}").splitlines()
        return [dict(line.split("=", 1) for line in lines)[name] for name in names]


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def raylets(user):
    return [api.execute(host, ["pgrep", "-xu", user, "raylet"], check=False).stdout.split() for host in HOSTS]


def traces(host, name):
    """The files, accounts and units that have a cluster's name in theirs."""
    listing = "find /etc /opt/rayfleet /var/lib/rayfleet /var/tmp /home /shared/home /run/user -xdev 2>/dev/null"
    lines = sh(host, f"{listing}; getent passwd; systemctl list-units --plain --no-legend").splitlines()
    return [line for line in lines if re.search(rf"ray(fleet)?[-_/](\d+-)?{name}\b", line)]


def add_user(name, home, linger=True):
    """A login with the lab's key and no sudo. Its id is the same on all hosts."""
    for host in HOSTS:
        sh(host, f"useradd --create-home --shell /bin/bash --uid {2000 + ord(name[0])} --home-dir '{home}' {name}")
        sh(host, f"cp -r ~lab/.ssh '{home}'; chown -R {name}: '{home}'")
        if linger:
            sh(host, f"loginctl enable-linger {name}")

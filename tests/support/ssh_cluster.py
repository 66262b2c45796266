"""Drives the real playbooks against the lab's SSH hosts, and looks at the hosts without them."""

import json
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import yaml
from lab import LAB_DIR, api

ROOT = Path(__file__).resolve().parents[2]
HOSTS = ("head", "worker1", "worker2")
STATE = Path.home() / ".rayfleet/ray"
SHARED = LAB_DIR / "shared"
# As a variable: install an environment, though the image has one.
BUILT = {"ray_env_path": None}

_NODES = """
import json, urllib.request
request = urllib.request.Request("http://127.0.0.1:8265/api/v0/nodes?detail=1&limit=1000")
request.add_header("Authorization", "Bearer " + open("/etc/rayfleet/ray/token").read())
print(json.dumps(json.load(urllib.request.urlopen(request, timeout=5))["data"]["result"]["result"]))
"""


@dataclass
class Run:
    code: int
    output: str

    @property
    def text(self):
        """The output without the line breaks that Ansible folds into it."""
        return " ".join(self.output.split())

    @property
    def changed(self):
        counts = re.findall(r"(?m)^(\S+) +: ok=\d+ +changed=(\d+)", self.output)
        assert counts, self.output
        return {host for host, count in counts if int(count)}


def run(command, ok=True, **options):
    options = {"cwd": ROOT, "stdin": subprocess.DEVNULL, "timeout": 400, **options}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert ok is None or (done.returncode == 0) == ok, done.stdout
    assert "Traceback (most recent call last)" not in done.stdout or not ok, done.stdout
    return Run(done.returncode, done.stdout)


def until(condition, seconds=90):
    """The limit only ends a test that would hang; how fast things are is for the benchmarks."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.5)
    return found


def sh(host, command):
    return api.execute(host, command).stdout.strip()


def alive():
    """Ray's own list of live nodes, by address."""
    done = api.execute("head", ["python3", "-c", _NODES], check=False)
    nodes = json.loads(done.stdout) if done.returncode == 0 else []
    return {
        node["node_ip"]: node for node in sorted(nodes, key=lambda n: n["start_time_ms"]) if node["state"] == "ALIVE"
    }


def node_ids():
    return {address: node["node_id"] for address, node in alive().items()}


def ask(path, body=None):
    """Call the head's HTTP API."""
    curl = 'curl -sSf -m 20 -H "Authorization: Bearer $(cat /etc/rayfleet/ray/token)"'
    text = api.execute(
        "head", f"{curl} {'-d @-' if body else ''} http://127.0.0.1:8265{path}", input=json.dumps(body or "")
    ).stdout
    return json.loads(text)


class Job:
    """Python code, submitted with no playbook."""

    def __init__(self, name, code, arguments=""):
        self.name = name
        (SHARED / f"{name}.py").write_text(code)
        ask("/api/jobs/", {"submission_id": name, "entrypoint": f"python /shared/{name}.py {arguments}"})

    def result(self, seconds=180):
        """What follows `result:` in its output, as JSON."""
        until(lambda: ask(f"/api/jobs/{self.name}")["status"] not in ("PENDING", "RUNNING"), seconds)
        logs = ask(f"/api/jobs/{self.name}/logs")["logs"]
        assert ask(f"/api/jobs/{self.name}")["status"] == "SUCCEEDED", logs
        return json.loads(re.findall(r"(?m)^result: (.*)", logs)[0])


def address(host):
    return api.hosts()[host]["address"]


def can_connect(source, target, port):
    code = f"import socket; socket.create_connection(({target!r}, {port}), 1.5)"
    return api.execute(source, ["python3", "-c", code], check=False).returncode == 0


def fresh_hosts(names=HOSTS):
    for name in set(api.hosts()) - set(names):
        api.remove(name)
    api.reset(*names)
    shutil.rmtree(STATE.parent, ignore_errors=True)
    close_connections()


def close_connections():
    """A shared SSH connection does not know that its host has lost power."""
    for path in (Path.home() / ".ansible/cp").glob("*"):
        subprocess.run(["ssh", "-O", "exit", "-S", path, "host"], capture_output=True)


class Cluster:
    """An inventory that a test edits, and the playbooks run on it."""

    def __init__(self, folder, hosts=HOSTS, **variables):
        self.path = folder / "hosts.yml"
        self.hosts = {name: {} for name in hosts}
        lab = yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text())
        self.vars = {**lab["all"]["vars"], **variables}

    def inventory(self):
        hosts = {
            name: {"ansible_host": api.hosts().get(name, {}).get("address"), **own} for name, own in self.hosts.items()
        }
        groups = {
            "ray_head": {"hosts": {name: own for name, own in hosts.items() if name == "head"}},
            "ray_workers": {"hosts": {name: own for name, own in hosts.items() if name != "head"}},
        }
        self.path.write_text(yaml.safe_dump({"all": {"vars": self.vars, "children": groups}}))
        return str(self.path)

    def command(self, playbook, *arguments, **variables):
        path = "site.yml" if playbook == "up" else f"playbooks/{playbook}.yml"
        return ["ansible-playbook", path, "-i", self.inventory(), "-e", json.dumps(variables), *arguments]

    def play(self, playbook, *arguments, ok=True, **variables):
        return run(self.command(playbook, *arguments, **variables), ok)

    def up(self, *arguments, **options):
        return self.play("up", *arguments, **options)

    def status(self, **variables):
        self.play("status", **variables)
        return {node["name"]: node for node in json.loads((STATE / "status.json").read_text())["nodes"]}

    def everywhere(self, count=None):
        """Run a job that has each node run a task."""
        job = f"python everywhere.py {count or len(self.hosts)}"
        return self.play("submit", ray_entrypoint=job, ray_working_dir="extensions/molecule/shared/job")

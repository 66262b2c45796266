"""Drives the real playbooks against the lab's Slurm, and looks at Slurm without them."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from lab import LAB_DIR, api

ROOT = Path(__file__).resolve().parents[2]
JOB = str(ROOT / "tests/e2e/slurm/job")
NODES = ("worker1", "worker2")


def as_user(user, command, check=True, host="head"):
    return api.execute(
        host, ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "sh", "-c", command], check=check
    )


def until(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}\n{evidence()}"
        time.sleep(0.3)
    return found


def evidence():
    show = "squeue -t all; tail -n 40 /shared/home/*/.rayfleet-slurm/*/logs/* /shared/*/*/logs/*"
    return api.execute("head", show, check=False).stdout


def queued():
    return api.execute("head", "squeue -h -o %i").stdout.split()


def preempt(cpus):
    """An urgent job that needs this many CPUs on both nodes. Returns its number."""
    return as_user(
        "user1", f"sbatch --parsable -p urgent -N2 -c{cpus} --mem=100 -o /dev/null --wrap true"
    ).stdout.strip()


def facts(job):
    return dict(
        word.split("=", 1)
        for word in api.execute("head", f"SLURM_TIME_FORMAT=%s scontrol show job {job}").stdout.split()
        if "=" in word
    )


def leftovers():
    """Processes and files of the users on the compute nodes."""
    show = "ps -o pid=,args= -u user1,user2; ls -d /tmp/ray-* 2>/dev/null"
    return "".join(api.execute(node, show, check=False).stdout for node in NODES)


class Cluster:
    def __init__(self, name, user="user1", variables=None, **keys):
        self.name, self.user = name, user
        self.content = json.loads(Path(os.environ["LAB_INVENTORY"]).read_text())
        self.content.update(name=name, login=self.content["login"].replace("user1", user), **keys)
        self.content["vars"].update(variables or {})
        self.file = Path(tempfile.mkdtemp(dir=LAB_DIR), "cluster.rayfleet.yml")
        self.file.write_text(json.dumps(self.content))
        self.cache = Path.home() / ".rayfleet" / name
        self.folder = LAB_DIR / "shared/home" / user / ".rayfleet-slurm" / name

    def play(self, playbook, *options, ok=True, **variables):
        path = playbook if isinstance(playbook, Path) else f"playbooks/{playbook}.yml"
        command = ["ansible-playbook", path, "-i", self.file, *options, "-e", json.dumps(variables)]
        done = subprocess.run(
            command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert (done.returncode == 0) == ok, f"{done.stdout}\n{evidence()}"
        # Ansible may fold a long message.
        return " ".join(done.stdout.split())

    def status(self):
        return json.loads((self.cache / "status.json").read_text())

    @property
    def job(self):
        return self.status()["job"]["id"]

    @property
    def token(self):
        return (self.cache / "token").read_text()

    def log(self):
        return "".join(path.read_text() for path in self.folder.glob("logs/*"))

    def result(self):
        return json.loads(self.log().split("result: ")[1].splitlines()[0])

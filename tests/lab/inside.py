"""The first process in the lab's namespaces: set the lab up, then run the command."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from . import CHECKOUT, LAB_DIR, LabError, call, control, environment, firewalls, mirror_server, network, slurm
from .fleet import Fleet
from .kubernetes import server as kubernetes


def mount_private_folders():
    call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    call("mount", "-t", "tmpfs", "-o", "mode=1777", "tmpfs", "/dev/shm")
    call("mount", "-t", "sysfs", "sysfs", "/sys")
    call("mount", "-t", "cgroup2", "cgroup2", "/sys/fs/cgroup")
    LAB_DIR.mkdir()
    Path("/run/lock").mkdir()
    # With no name server listed, a look-up asks the loopback address and is refused at once.
    resolver = Path("/etc/resolv.conf")
    if resolver.exists():
        (LAB_DIR / "resolv.conf").touch()
        call("mount", "--bind", LAB_DIR / "resolv.conf", resolver)


def start_cloud(cloud, env):
    """Start the stand-in and return the variables that it prints when it is ready."""
    stand_in = subprocess.Popen(
        [sys.executable, "-m", f"lab.clouds.{cloud}", "serve"],
        env={**env, "PYTHONPATH": str(CHECKOUT / "tests")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    line = stand_in.stdout.readline()
    if not line:
        raise LabError(f"the {cloud} stand-in ended before it was ready")
    return stand_in, json.loads(line)


def supervise(plan):
    folders = {name: Path(folder) for name, folder in plan["folders"].items()}
    mount_private_folders()
    network.create()
    mirrors = mirror_server.start(folders)
    fleet = Fleet(folders, plan["baked"], plan["quiet_logins"])
    control.serve(fleet, mirrors)
    layer = ("slurm", slurm.files) if plan["slurm"] else ("firewalls", firewalls.files) if plan["firewalls"] else ()
    fleet.add_all(plan["hosts"], *layer)
    env = environment.for_command(os.environ, plan)
    if plan["slurm"]:
        env.update(slurm.start(fleet.hosts(), plan["quiet_logins"]))
    if plan["kubernetes"]:
        # It is never left: the end of the lab ends its processes.
        control_plane = kubernetes.running(LAB_DIR / "kubernetes", env)
        env.update(control_plane.__enter__())
    if plan["cloud"]:
        _stand_in, variables = start_cloud(plan["cloud"], env)
        env.update(variables)
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.call(plan["command"], env=env)
    except OSError as error:
        print(f"lab: cannot run {plan['command'][0]}: {error.strerror}", file=sys.stderr)
        return 127
    return status if status >= 0 else 128 - status


def main(argv):
    if os.getpid() != 1:
        raise LabError("only tests/lab/run may start this, in new namespaces")
    supervisor = os.fork()
    if not supervisor:
        return supervise(json.loads(argv[0]))
    # As process 1, adopt and reap the command's orphans. Returning ends every process in the lab.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == supervisor:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code

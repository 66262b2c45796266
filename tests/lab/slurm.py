"""`--slurm`: Debian's slurmctld, slurmd and munge on the lab's hosts, with two users whose homes are shared."""

import json
import os
import shutil
import time

from . import LAB_DIR, LabError, access, api, layers, mirrors, stock
from .host import SHARED

PACKAGES = ["slurmctld", "slurmd", "slurm-client", "munge", "environment-modules"]
USERS = {"user1": 1101, "user2": 1102}
LOGIN = "head"
CLUSTER_FILE = LAB_DIR / "slurm.rayfleet.yml"
GRACE_SECONDS = 60

INSTALL = f"""{layers.MOUNT}{layers.INSTALL_DEBS}\
chroot root systemctl disable slurmctld slurmd
# Slurm wants a device file for each GPU, and never opens it.
ln -s /dev/null root/etc/slurm/gpu0
ln -s /dev/zero root/etc/slurm/gpu1
""" + "".join(
    f"chroot root useradd --uid {uid} --home-dir /shared/home/{user} --shell /bin/bash {user}\n"
    for user, uid in USERS.items()
)

CONFIG = """\
ClusterName=lab
SlurmctldHost={login}({login_address})
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
# The hosts have no cgroup controllers, and claim more than the machine has.
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
# A requeued job waits this long.
AuthInfo=cred_expire=10
SchedulerParameters=batch_sched_delay=0,sched_interval=2,sched_min_interval=0,bf_interval=2
ReturnToService=2
MessageTimeout=30
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={nodes} NodeAddr={addresses} CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1 GraceTime={grace} MaxTime=1-0
PartitionName=scavenger Nodes=ALL PriorityTier=1 GraceTime=0
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF MaxTime=60
"""


def layer(debian12):
    """An overlay layer that adds Slurm and the users to an image."""
    return mirrors.installed_debs("slurm", debian12, PACKAGES, INSTALL)


def compute_nodes(names):
    """The login node computes only where there would otherwise be fewer than two."""
    return [name for name in names if name != LOGIN or len(names) < 3]


def _files(name, hosts):
    nodes = compute_nodes(hosts)
    others = "".join(f"{host['address']} {other}\n" for other, host in hosts.items() if other != name)
    config = CONFIG.format(
        login=LOGIN,
        login_address=hosts[LOGIN]["address"],
        nodes=",".join(nodes),
        addresses=",".join(hosts[node]["address"] for node in nodes),
        grace=GRACE_SECONDS,
    )
    files = {
        "/etc/hosts": stock.etc_hosts(name) + others,
        "/etc/slurm/slurm.conf": config,
        "/etc/slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",
        "/etc/slurm/gres.conf": "Name=gpu File=/etc/slurm/gpu[0-1]\n",
        "/usr/share/modules/modulefiles/greeting/1.0": "#%Module\nsetenv GREETING hello\n",
    }
    if name != LOGIN:
        files["/etc/ssh/sshd_config.d/slurm.conf"] = f"DenyUsers {' '.join(USERS)}\n"
    for service in ["slurmctld"] * (name == LOGIN) + ["slurmd"] * (name in nodes):
        files[f"/etc/systemd/system/multi-user.target.d/{service}.conf"] = f"[Unit]\nWants={service}.service\n"
    return files


def files(hosts):
    """What each host needs before its first boot."""
    return {name: _files(name, hosts) for name in hosts}


def _make_homes(quiet_logins):
    for user, uid in USERS.items():
        keys = SHARED / "home" / user / ".ssh/authorized_keys"
        keys.parent.mkdir(parents=True)
        shutil.copy(access.KEY.with_suffix(".pub"), keys)
        bashrc = keys.parent.with_name(".bashrc")
        bashrc.write_text("" if quiet_logins else stock.BASHRC)
        for path in (bashrc, keys, keys.parent, keys.parent.parent):
            os.chown(path, uid, uid)


def _await_nodes(nodes):
    deadline = time.monotonic() + 120
    while api.execute(LOGIN, "sinfo -hN -p normal -o %t", check=False).stdout.split() != ["idle"] * len(nodes):
        if time.monotonic() > deadline:
            show = "tail -n 15 /var/log/slurm/*.log; journalctl -n 15 -u munge -u slurmd -u slurmctld"
            logs = [api.execute(name, show, check=False).stdout for name in (LOGIN, nodes[-1])]
            raise LabError("Slurm's nodes did not come up:\n" + "\n".join(logs))
        time.sleep(0.2)


def start(hosts, quiet_logins):
    """Wait for Slurm, and return the command's variables."""
    _make_homes(quiet_logins)
    nodes = compute_nodes(hosts)
    _await_nodes(nodes)
    shared = access.inventory([])["all"]["vars"]
    kept = ("ansible_ssh_private_key_file", "ansible_ssh_common_args", "ray_conda_channel", "ray_object_store_memory")
    cluster = {
        "plugin": "rayfleet.cluster.slurm",
        "name": "ray",
        "login": f"{next(iter(USERS))}@{hosts[LOGIN]['address']}",
        "nodes": min(len(nodes), 2),
        "cpus": 1,
        "memory": "2GiB",
        "time": "30:00",
        "vars": {name: shared[name] for name in kept} | ({"ray_env_path": "/opt/ray"} if hosts[LOGIN]["baked"] else {}),
    }
    CLUSTER_FILE.write_text(json.dumps(cluster, indent=2) + "\n")
    return {"LAB_INVENTORY": str(CLUSTER_FILE), "LAB_HOSTS_INVENTORY": str(access.INVENTORY)}

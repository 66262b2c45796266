"""The node's systemd unit and the user's drop-in. Both are in the node's digest, so a change restarts the node."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from .._core.settings import NodeSettings, Settings
from .._core.versions import fingerprint
from .._env.env import base_python
from .._launcher import gpus, trees
from .._launcher.config import Mount
from .._sharing import limits
from .._storage import disks
from .._system import rootless, units
from .._system.changes import Changes
from .._system.layout import SYSTEM, Layout
from .._system.records import Claim
from .._system.system import HostError, run
from .._system.units import Unit, escape
from . import container


def build(
    layout: Layout,
    settings: Settings,
    user: str | None,
    claim: Claim,
    engine: str | None,
    mounts: Sequence[Mount] = (),
    has_disks: bool = False,
) -> Unit | None:
    """A detached node has no unit. `user` is None under the user's own systemd, and `engine` without a container."""
    if not layout.manager:
        return None
    unit, python = Unit(), base_python()
    launcher = f'"{escape(python)}" -IBS {layout.launcher} {layout.config}'
    if engine == "docker":
        unit.wants("docker.service")
    for mount in mounts:
        unit.wants(mount["unit"])
    if has_disks:
        unit.add("Service", ExecStartPre=disks.command(layout), TimeoutStartSec="infinity")
    policy = gpus.policy(settings)
    if engine is not None and policy.mode != "ignore" and gpus.devices(policy.mode):
        # A container gets only the GPUs that work when it is created, so the wait for them must come before it.
        unit.add("Service", ExecStartPre=f"{launcher} --await-gpus", TimeoutStartSec="infinity")
    limits.confine(unit, layout, settings, claim)
    unit.add("Unit", Description=f"Ray node of the cluster {layout.name}", Wants="network-online.target")
    unit.add("Unit", After="network-online.target remote-fs.target", StartLimitIntervalSec=0)
    if user:
        unit.add("Service", User=user, StateDirectory=f"rayfleet/{layout.data.name}", StateDirectoryMode="0700")
    else:
        launcher = rootless.logged(layout, "launcher.log", [python, "-IBS", layout.launcher, layout.config])
    if engine is None:
        unit.add("Service", ExecStart=launcher)
    else:
        # With "+", root starts the container. The launcher in it runs as the unit's user.
        command = escape(container.control_command(layout))
        unit.add("Service", ExecStart=f"+{command} run", ExecStopPost=f"+{command} clear")
    unit.add("Service", SyslogIdentifier=f"ray-{layout.name}", Restart="always", RestartSec=1)
    unit.add("Service", "Only the launcher gets SIGTERM, so that Ray can drain.", KillMode="mixed")
    unit.add("Service", TimeoutStopSec=settings["drain_seconds"] + 20)
    unit.add("Service", "One task that runs out of memory must not end the node.", OOMPolicy="continue")
    unit.add("Service", LimitNOFILE=65536, LimitMEMLOCK="infinity", TasksMax="infinity")
    return unit.add("Install", WantedBy=layout.manager.target)


def drop_in(settings: NodeSettings) -> str:
    """ray_systemd_overrides as a file's text, if set. Cloud workers get the keys sorted, so all hosts sort them."""
    overrides = Unit()
    for section, directives in settings["systemd_overrides"].items():
        overrides.add(section, **dict(sorted(directives.items())))
    return overrides.text() if settings["systemd_overrides"] else ""


def digest(unit: Unit | None, overrides: str = "") -> str:
    """systemd applies a new weight to a running unit, so the weights are left out."""
    return fingerprint(unit.text(without=("CPUWeight", "IOWeight")) + overrides if unit else "")


def check_drop_in(layout: Layout, unit: Unit, overrides: str) -> None:
    """Have systemd read a changed drop-in first. It would skip a misspelt line, and say so only in the journal."""
    path = units.drop_in_path(layout.unit, layout.manager or SYSTEM)
    if not overrides or (units.is_ours(path) and path.read_text("utf-8") == overrides):
        return
    with trees.temporary() as folder:
        trial = Path(folder, layout.unit)
        Changes().write(trial, unit.text())
        Changes().write(Path(f"{trial}.d", units.DROP_IN), overrides)
        said = run(["systemd-analyze", "verify", "--man=no", trial], env={"LC_ALL": "C"}).stderr
    ours = rf"(?:.*/{units.DROP_IN}:\d+|{re.escape(layout.unit)})"
    if problems := re.findall(rf"(?im)^{ours}: (.*(?:ignor|refus|fatal).*)", said):
        raise HostError("\n".join(["systemd does not accept ray_systemd_overrides. Correct or remove:", *problems]))

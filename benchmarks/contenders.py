"""Start each contender. The caller's clock runs from the returned command's start."""

from __future__ import annotations

import json
import os
import secrets
import shlex
from collections.abc import Sequence
from typing import Any

from lab.mirrors import ray_requirement

from . import ray_commands
from .trial import Command, Trial

OUR_TOKEN_PATH = "/etc/rayfleet/ray/token"


def floor_script(baked: bool, head: str, is_head: bool, token: str) -> str:
    """What one host runs, in bash. A worker starts Ray as soon as the head's port opens."""
    lines = [
        f"mkdir -p ~/.ray; echo {token} > {ray_commands.TOKEN_PATH}",
        # With this file, the head does not ask the clouds' metadata addresses where it is.
        "echo {} > ~/ray_bootstrap_config.yaml",
    ]
    if not baked:
        index = os.environ["LAB_PIP_INDEX"]
        lines += [
            "python3 -m venv ~/env; ~/env/bin/pip install uv",
            f"~/env/bin/uv pip install --python ~/env --default-index {index} {shlex.quote(ray_requirement())}",
        ]
    if not is_head:
        lines.append(f"until (: < /dev/tcp/{head}/6379) 2> /dev/null; do sleep 0.1; done")
    lines.append(ray_commands.start(baked, "--head --port=6379" if is_head else f"--address={head}:6379"))
    return "\n".join([*lines, ""])


def floor(trial: Trial, baked: bool, addresses: list[str]) -> Command:
    """One SSH command for each host, all at once."""
    head, token, lines = addresses[0], secrets.token_hex(32), []
    for address in addresses:
        script = trial.write(address, floor_script(baked, head, address == head, token))
        lines.append(f'ssh -F "$LAB_SSH_CONFIG" {address} bash -e < {script} &')
    return trial.start("bash", "-ec", "\n".join([*lines, *["wait -n"] * len(addresses)]))


def ray_up(trial: Trial, baked: bool, settings: dict[str, Any], packages: Sequence[str] = ()) -> Command:
    install = f"python3 -m venv ~/env && ~/env/bin/pip install {shlex.join([ray_requirement(), *packages])}"
    config = {**ray_commands.ray_up_config(baked, [] if baked else [install]), **settings}
    # With autoscaler v2, its default, `ray up` can leave a worker of the local provider unstarted.
    trial.env["RAY_UP_enable_autoscaler_v2"] = "0"
    return trial.start("ray", "up", "--yes", "--no-config-cache", trial.write("ray-up.yaml", json.dumps(config)))


def rayfleet(trial: Trial, inventory: object, with_config: bool = True, packages: Sequence[str] = ()) -> Command:
    if not with_config:
        trial.env["ANSIBLE_CONFIG"] = str(trial.write("empty.cfg", ""))
    more = ["-e", json.dumps({"ray_pip_packages": packages})] if packages else []
    return trial.start("ansible-playbook", "site.yml", "-i", inventory, *more)

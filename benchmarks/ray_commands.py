"""How the floor and `ray up` start Ray: with the same resources and token authentication as rayfleet in the lab."""

from __future__ import annotations

import os
from typing import Any

from lab import USER
from lab.environment import RAY_OFFLINE

TOKEN_PATH = f"/home/{USER}/.ray/auth_token"


def environment(baked: bool) -> str:
    return "/opt/ray" if baked else "$HOME/env"


def start(baked: bool, arguments: str) -> str:
    variables = {**RAY_OFFLINE, "RAY_AUTH_MODE": "token", "RAY_enable_autoscaler_v2": "0"}
    exports = " ".join(f"{name}={value}" for name, value in variables.items())
    resources = "--num-cpus=1 --object-store-memory=100000000"
    return f"export {exports} PATH={environment(baked)}/bin:$PATH; ray start {resources} {arguments}"


def ray_up_config(baked: bool, setup_commands: list[str]) -> dict[str, Any]:
    """What every provider shares. Ray's own examples also run `ray stop` first, which a new host can do without."""
    return {
        "cluster_name": "bench",
        "auth": {"ssh_user": USER, "ssh_private_key": os.environ["LAB_SSH_KEY"]},
        "upscaling_speed": 10000,
        "setup_commands": setup_commands,
        "head_start_ray_commands": [
            start(baked, "--head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml")
        ],
        "worker_start_ray_commands": [start(baked, "--address=$RAY_HEAD_IP:6379")],
    }

"""Which phase of bringing up a cluster a task belongs to."""

from __future__ import annotations

MEANINGS = {
    "check": "settings and hosts",
    "create": "network and VMs",
    "boot": "until the head accepts SSH",
    "install": "drivers, Python and packages",
    "start": "Ray",
    "join": "every node runs a task",
}
PHASES = tuple(MEANINGS)
OTHER = "other"
COLLECTION = "rayfleet.cluster."

_BY_MODULE = {
    **dict.fromkeys(("ray_inventory", "ray_settings", "ray_pools", "ray_probe", "ray_plan"), "check"),
    "ray_login": "boot",
    **dict.fromkeys(("ray_lock", "ray_join", "ray_env", "ray_setup", "ray_jupyter"), "install"),
    **dict.fromkeys(("ray_node", "ray_service"), "start"),
    "ray_proof": "join",
}
_BY_ROLE = dict.fromkeys(("ray_env", "ray_conda", "ray_driver", "ray_autoscaler"), "install")
_BY_CLOUD_STAGE = {"plan": "check", "create": "create", "settle": "create"}


def of_task(module: str, role: str, stage: object = None) -> str:
    """`module` and `role` are full names, and `stage` is the task's option of that name."""
    if module.endswith("validate_argument_spec"):
        return "check"
    module, role = (name.removeprefix(COLLECTION) if name.startswith(COLLECTION) else "" for name in (module, role))
    if module == "ray_cloud" or module.endswith("_cluster"):
        return _BY_CLOUD_STAGE.get(str(stage), OTHER)
    return _BY_MODULE.get(module) or _BY_ROLE.get(role, OTHER)

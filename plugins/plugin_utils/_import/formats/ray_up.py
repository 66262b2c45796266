"""The cluster file of `ray up`, in its current layout and in the old one with head_node and worker_nodes."""

from __future__ import annotations

import re
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ....module_utils._core import providers, values
from ....module_utils._core.values import InputError, refuse
from .. import on_hosts
from ..draft import Draft, Format, valid_name
from ..report import Item

# The files of a cloud can be converted if it has a module on_NAME.
_CLOUDS = [name for name in providers.TITLES if find_spec(f"..on_{name}", __package__)]
PROVIDERS = {
    **{name: import_module(f"..on_{name}", __package__).convert for name in _CLOUDS},
    "local": on_hosts.convert,
}
_KEYS = ("cluster_name", "provider", "available_node_types", "head_start_ray_commands")
# Launchers that grew out of Ray's keep its layout, and say in keys such as these what runs and on how many nodes.
_OF_ANOTHER_LAUNCHER = re.compile(r"num_(workers|nodes)|workspace_name|runtime|\w+_commands")
_COMMANDS = (
    *("initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands"),
    *("head_start_ray_commands", "worker_start_ray_commands"),
)
_DROPPED = {
    "upscaling_speed": "Every worker that is needed is asked for at once",
    "target_utilization_fraction": "Ray has removed it. Pools follow the demand for resources",
    "autoscaling_mode": "Ray has removed it. Pools follow the demand for resources",
    "worker_default_node_type": "Ray has removed it. Pools follow the demand for resources",
    "no_restart": "A node is restarted only when its settings change",
    "metadata": "It is only a note",
}


def _name(item: Item) -> str:
    name = valid_name(item.text(), "ray")
    if name == item.text():
        item.kept(f"The cluster is {name}")
    else:
        rule = f"up to {values.MAX_NAME} lower-case letters, digits and hyphens"
        item.changed(f"The cluster is {name}, since clouds and accounts take {rule}")
    return name


def _refuse_other_launchers(file: Item) -> None:
    for key, item in file.pairs():
        if item and key not in _COMMANDS and _OF_ANOTHER_LAUNCHER.fullmatch(key):
            near = values.nearest(key, ("max_workers", *_COMMANDS))
            raise InputError(
                f"{item.path} is no key of a `ray up` file, so this may be another launcher's, which rayfleet does not "
                f"import. If it is meant for Ray, {f'rename the key, perhaps to {near}' if near else 'remove the key'}."
            )


def _convert(file: Item) -> dict[str, Any]:
    _refuse_other_launchers(file)
    kind = file["provider"]["type"]
    if not kind:
        raise InputError(f"{kind.path} is missing. Set it to one of: {', '.join(PROVIDERS)}.")
    if kind.text().lower() not in PROVIDERS:
        fix = (
            f"rayfleet does not support that provider, only {', '.join(PROVIDERS)}. With local it runs on any SSH hosts"
        )
        raise refuse(kind.path, kind.text(), fix)
    draft = Draft({"name": _name(file["cluster_name"].otherwise("default"))})
    for key, why in _DROPPED.items():
        file[key].dropped(why)
    file["upscaling_speed"].otherwise("1.0").dropped(_DROPPED["upscaling_speed"])
    if mode := file["auth_mode"]:
        draft.vars["ray_auth_mode"] = mode.take(partial(values.choice, choices=("token", "disabled")), "ray_auth_mode")
    file["auth"]["ssh_proxy_use_node_id"].dropped("A proxy is given the node's address")
    return dict(PROVIDERS[kind.text().lower()](file, draft))


FORMATS = (Format("a `ray up` file", _KEYS, lambda content: any(content.get(key) for key in _KEYS), _convert),)

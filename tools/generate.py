"""Writes the roles' defaults and specs, and the reference, from the one definition of the settings."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "collections"))

from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import (  # noqa: E402
    CLOUD,
    COMMON,
    ENV,
    NODE,
    SUBMIT,
    Setting,
)

NOTICE = "Made by `make generate` from plugins/plugin_utils/_settings.py."
ROLES: dict[str, dict[str, tuple[str, Sequence[Setting]]]] = {
    "ray_host": {"main": ("Check the settings and probe the hosts; the other roles call it", ())},
    "ray_env": {"main": ("Python, Ray and your packages, identical on every node", (*COMMON, *ENV))},
    "ray_node": {
        "main": ("Make each host a node of a Ray cluster, and prove that it runs a task", (*COMMON, *NODE)),
        "remove": ("Take the cluster off each host", COMMON),
    },
}
SECTIONS = {"Every role": COMMON, "`ray_env`": ENV, "`ray_node`": NODE, "Clouds": CLOUD, "`submit`": SUBMIT}


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_yaml(content: Any) -> str:
    return f"---\n# {NOTICE}\n" + yaml.dump(content, Dumper=Dumper, sort_keys=False, width=100)


def option(setting: Setting) -> dict[str, Any]:
    spec: dict[str, Any] = {"description": re.sub(r"`([^`]+)`", r"C(\1)", setting.description), "type": setting.type}
    # Ansible's own check would refuse an empty value, and words its errors worse than ours.
    if setting.type in ("int", "bool", "dict"):
        spec["type"] = "raw"
    if setting.type == "list":
        spec["elements"] = "str"
    if setting.default is not None:
        spec["default"] = setting.default
    return spec


def table(settings: Sequence[Setting]) -> str:
    rows = ["| Variable | Default | Meaning |", "|---|---|---|"]
    for setting in settings:
        default = "" if setting.default is None else f"`{json.dumps(setting.default).strip(chr(34))}`"
        rows.append(f"| `{setting.name}` | {default} | {setting.description} |")
    return "\n".join(rows)


def files() -> dict[Path, str]:
    made = {}
    for role, entries in ROLES.items():
        specs = {
            entry: {"short_description": summary, "options": {setting.name: option(setting) for setting in settings}}
            for entry, (summary, settings) in entries.items()
        }
        made[ROOT / "roles" / role / "meta/argument_specs.yml"] = as_yaml({"argument_specs": specs})
        if defaults := {setting.name: setting.default for setting in entries["main"][1]}:
            made[ROOT / "roles" / role / "defaults/main.yml"] = as_yaml(defaults)
    made[ROOT / "docs/variables.md"] = (
        f"<!-- {NOTICE} -->\n# Variables\n\n"
        "Set them as you would any Ansible variable: for all hosts, a group or one host. "
        "Numbers and flags may be text, so `-e ray_num_cpus=4` and `-e ray_firewall=false` work as typed. "
        "An empty value means the default.\n"
    ) + "".join(f"\n## {title}\n\n{table(settings)}\n" for title, settings in SECTIONS.items())
    return made


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

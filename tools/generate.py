"""Writes the roles' defaults and specs, the reference and the JSON Schema, from the one definition of the settings."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "collections"), str(ROOT / "tools")]

import json_schema  # noqa: E402
import records  # noqa: E402
import reference  # noqa: E402
import subcommands  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.definition import Setting  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.registry import (  # noqa: E402
    GROUPS,
    SETTINGS,
)

NOTICE = "Made by `make generate` from the files in plugins/."
PARTLY = "Edit the text and the list of options by hand. `make generate` fills in the type of each setting."
COMMON = GROUPS[0].settings
# A role that applies others takes their settings as its parameters too.
APPLIED = {"ray_image": ("ray_driver", "ray_env", "ray_conda")}


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Lists are indented, as ansible-lint wants."""
        super().increase_indent(flow, False)


def as_yaml(content: Any, notice: str = NOTICE) -> str:
    return f"---\n# {notice}\n" + yaml.dump(content, Dumper=Dumper, sort_keys=False, width=100)


def option(setting: Setting) -> dict[str, Any]:
    """An empty value means the default, as far as Ansible's validation can be made to allow."""
    spec = {"description": re.sub(r"`([^`]+)`", r"C(\1)", setting.description), **setting.kind.option()}
    if "choices" in spec:
        spec["choices"] += [""] if setting.default else ["", None]
    if spec["type"] in ("str", "path", "raw"):
        return spec if setting.default is None else {**spec, "default": setting.default}
    # Ansible lets null pass for these types only if the option has no `default`.
    if setting.default not in (None, [], {}):
        spec["description"] += f" By default C({json.dumps(setting.default)})."
    return spec


def completed(specs: dict[str, Any]) -> dict[str, Any]:
    """Specs whose text is written by hand, with the schema's types for each setting that they name."""
    for entry in specs["argument_specs"].values():
        options = entry.get("options", {})
        for name in options.keys() & SETTINGS.keys():
            own = {key: value for key, value in options[name].items() if key in ("description", "required")}
            options[name] = {**option(SETTINGS[name]), **own}
    return specs


def table(settings: Sequence[Setting]) -> str:
    rows = ["| Variable | Default | Meaning |", "|---|---|---|"]
    for setting in settings:
        default = "" if setting.default is None else f"`{json.dumps(setting.default).strip(chr(34))}`"
        rows.append(f"| `{setting.name}` | {default} | {setting.description} |")
    return "\n".join(rows)


def roles() -> dict[str, dict[str, tuple[str, Sequence[Setting]]]]:
    """Each role's entry points, with a summary and the settings. To remove a role's work takes only the common ones."""
    found: dict[str, dict[str, tuple[str, Sequence[Setting]]]] = {
        "ray_host": {"main": ("Check the settings and probe the hosts; the other roles call it", ())}
    }
    for group in GROUPS:
        read = (group.role, *APPLIED.get(group.role, ()))
        own = [setting for other in GROUPS if other.role in read for setting in other.settings]
        if group.role == "ray_slurm":
            of_clusters = (each for each in SETTINGS.values() if each.commands not in (("convert",), ("list",)))
            on_slurm = (each for each in of_clusters if "slurm" in each.targets)
            own += [each for each in on_slurm if not each.name.startswith("ray_slurm_")]
        for entry, summary in group.entries.items():
            found.setdefault(group.role, {})[entry] = (summary, COMMON if entry == "remove" else (*COMMON, *own))
    return found


def summaries() -> dict[str, dict[str, str]]:
    """Each role's entry points with their summaries, also for the roles whose specs are written by hand."""
    found = {role: {entry: summary for entry, (summary, _) in entries.items()} for role, entries in roles().items()}
    for path in ROOT.glob("roles/*/meta/argument_specs.yml"):
        if (role := path.parents[1].name) not in found:
            entries = yaml.safe_load(path.read_text())["argument_specs"]
            found[role] = {entry: spec.get("short_description", "") for entry, spec in entries.items()}
    return found


def runtime() -> dict[str, Any]:
    plugins = ROOT / "plugins"
    acted = {path.stem for path in (plugins / "action").glob("*.py")}
    plain = sorted({path.stem for path in (plugins / "modules").glob("*.py")} - acted)
    return {
        "requires_ansible": ">=2.19.4",
        "action_groups": {
            cloud: [name for name in plain if name.startswith(cloud)] for cloud in (*providers.TITLES, "aks")
        },
    }


def files() -> dict[Path, str]:
    made = {ROOT / "meta/runtime.yml": as_yaml(runtime())}
    targets = sorted(path.name for path in ROOT.glob("requirements-*.txt") if path.name != "requirements-dev.txt")
    made[ROOT / "meta/ee-requirements.txt"] = f"# {NOTICE}\n" + "".join(f"-r ../{name}\n" for name in targets)
    made[ROOT / "schemas/cluster.schema.json"] = json.dumps(json_schema.build(NOTICE), indent=1) + "\n"
    made[ROOT / "rayfleet/playbooks.json"] = json.dumps(subcommands.build(NOTICE), indent=1) + "\n"
    made[ROOT / "plugins/module_utils/_core/settings.py"] = records.module(NOTICE)
    made[ROOT / "plugins/module_utils/_core/settings.pyi"] = records.stub(NOTICE)
    for role, entries in roles().items():
        specs = {
            entry: {"short_description": summary, "options": {setting.name: option(setting) for setting in settings}}
            for entry, (summary, settings) in entries.items()
        }
        made[ROOT / "roles" / role / "meta/argument_specs.yml"] = as_yaml({"argument_specs": specs})
        if defaults := {setting.name: setting.default for setting in entries["main"][1]}:
            made[ROOT / "roles" / role / "defaults/main.yml"] = as_yaml(defaults)
    for path in ROOT.glob("roles/*/meta/argument_specs.yml"):
        if path not in made:
            made[path] = as_yaml(completed(yaml.safe_load(path.read_text())), PARTLY)
    made[ROOT / "docs/reference/variables.md"] = (
        f"<!-- {NOTICE} -->\n# Variables\n\n"
        "Set a variable under `vars` in the cluster file, or as you would any Ansible variable: "
        "for all hosts, a group or one host. "
        "Numbers and flags may be text, so `-e ray_num_cpus=4` and `-e ray_firewall=false` work as typed. "
        "An empty value means the default. If you apply a role yourself, write `null` instead, because Ansible "
        "refuses empty text for a number, a flag or a map.\n\n"
        "A setting that would have no effect is reported before anything changes:\n\n"
        "| If you give | The command |\n|---|---|\n"
        "| a `ray_` name that is not listed here | refuses it |\n"
        "| a setting for other targets, such as `ray_idle_minutes` on SSH hosts | refuses it |\n"
        "| another command's option with `-e`, such as `ray_pull` for `submit` | refuses it, or warns for `@FILE` |\n"
        "| a setting of `up` with `-e` to another command | warns, unless it comes from `-e @FILE` |\n"
    ) + "".join(f"\n## {group.title}\n\n{table(group.settings)}\n" for group in GROUPS if group.settings)
    made[ROOT / "docs/reference/plugins.md"] = f"<!-- {NOTICE} -->\n{reference.page(summaries())}"
    return made


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

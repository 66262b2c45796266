"""Describes the playbooks for the `rayfleet` command, whose --help has no time to import the settings."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible.hints import flag
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.commands import BY_NAME
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.definition import Setting
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.registry import SETTINGS

PLAYBOOKS = Path(__file__).resolve().parent.parent / "playbooks"
_AS_SECRET = "ray_job_secrets_from_env"


def _is_an_option(setting: Setting) -> bool:
    """It describes one run and not the cluster, and it can be typed as one word."""
    of_a_run = setting.record == "RunSettings" or "up" not in setting.commands or setting.name == "ray_force"
    return of_a_run and not setting.secret and setting.kind.option()["type"] != "dict" and setting.name != _AS_SECRET


def _summary(name: str) -> str:
    """The playbook's comment `# Summary:`, or else the name of its first play after the check."""
    pattern = r"(?m)^(?:# Summary:|- name:) (?!Check the command)(.*?)\.?$"
    return f"{re.findall(pattern, (PLAYBOOKS / f'{name}.yml').read_text())[0]}."


def _playbook(name: str) -> dict[str, Any]:
    settings = [each for each in SETTINGS.values() if name in each.commands and _is_an_option(each)]
    flags = {each.name: flag(name, each.name) for each in settings}
    options = [
        {
            "flag": flags[each.name],
            "setting": each.name,
            "kind": each.kind.option()["type"],
            "help": re.sub(r"`(ray_\w+)`", lambda found: flags.get(found[1], found[1]), each.description),
            "choices": each.kind.option().get("choices"),
        }
        for each in settings
    ]
    return {
        "summary": _summary(name),
        "reads_inventory": BY_NAME[name].reads_inventory,
        "runs_a_job": name in SETTINGS["ray_entrypoint"].commands,
        "options": options,
    }


def build(notice: str) -> dict[str, Any]:
    return {"notice": notice, "playbooks": {name: _playbook(name) for name in BY_NAME}}

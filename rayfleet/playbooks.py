"""The playbooks and their options, which `make generate` has written to playbooks.json."""

from __future__ import annotations

import json
from typing import NamedTuple

from . import PACKAGE


class Option(NamedTuple):
    """A setting that describes one run. Its `kind` is a type of Ansible's argument specs."""

    flag: str
    setting: str
    kind: str
    help: str
    choices: list[str] | None = None


class Playbook(NamedTuple):
    summary: str
    reads_inventory: bool
    # Whether it takes a job's command line and secrets.
    runs_a_job: bool
    options: list[Option]


def load() -> dict[str, Playbook]:
    described = json.loads((PACKAGE / "playbooks.json").read_text("utf-8"))["playbooks"]
    return {
        name: Playbook(**{**each, "options": [Option(**option) for option in each["options"]]})
        for name, each in described.items()
    }

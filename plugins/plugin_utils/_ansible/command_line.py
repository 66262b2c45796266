"""What the user typed after ansible-playbook."""

from __future__ import annotations

import re
from pathlib import Path

from ansible import context

from .._settings.definition import COMMANDS

_ROOT = Path(__file__).resolve().parents[3]


def commands() -> list[str] | None:
    """Our playbooks in this run. None if it has one of the user's, which may import any of them."""
    ours = {_ROOT / "site.yml": "up", **{_ROOT / f"playbooks/{name}.yml": name for name in COMMANDS}}
    found = [
        given.removeprefix("rayfleet.cluster.").removesuffix(".yml")
        if given.startswith("rayfleet.cluster.")
        else ours.get(Path(given).resolve(), "")
        for given in context.CLIARGS.get("args") or ()
    ]
    return found if found and set(found) <= set(COMMANDS) else None


def inline_names() -> set[str]:
    """The `ray_` names in the values of -e that are no @FILE."""
    texts = (text for text in context.CLIARGS.get("extra_vars", ()) if not text.startswith("@"))
    return {name for text in texts for name in re.findall(r"\bray_\w+", text)}

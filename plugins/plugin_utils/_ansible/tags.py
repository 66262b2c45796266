"""The phases of bringing up a cluster, which --tags and --skip-tags select."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils._core.values import InputError

PHASES = ("ray_driver", "ray_env", "ray_code", "ray_start", "ray_verify")


def selected(variables: Mapping[str, Any], inherited: Collection[str] = ()) -> list[str]:
    """The phases that run. `inherited` are the tags that a task has from the user's play, role or import."""
    wanted, skipped = set(variables["ansible_run_tags"]), set(variables["ansible_skip_tags"])
    common = {"all", "tagged", *inherited} - {"always"}
    return [phase for phase in PHASES if wanted & {phase, *common} and not skipped & {phase, *common}]


def check(command: str, target: str, phases: Collection[str], is_direct: bool) -> None:
    """Refuse tags under which a playbook would do nothing, or would do half of what cannot be split.

    Unless it `is_direct`, the playbook was imported by one of the user's, whose own tags may leave all of it out.
    """
    if len(phases) == len(PHASES) or not (phases or is_direct):
        return
    if command != "up":
        if is_direct:
            raise InputError(f"{command} has no phases for --tags and --skip-tags to select. Run it without them.")
    elif not phases:
        raise InputError(f"--tags and --skip-tags leave no phase to run. The phases are {', '.join(PHASES)}.")
    elif target != "hosts":
        raise InputError(
            f"--tags and --skip-tags select only {', '.join(phases)}, but on this target the nodes go through all "
            "phases by themselves as they start. Run without them. To check a running cluster, use doctor."
        )

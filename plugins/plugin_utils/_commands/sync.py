"""`sync`: pushes files to a node or pulls them from it, as Ray's user."""

from __future__ import annotations

from ...module_utils._core.values import InputError
from .._transfer import rsync
from .target import Outcome, Target


def run(target: Target) -> Outcome:
    settings = target.settings
    if "_raw_params" in target.action.vars:
        name = "ray_pull" if settings["pull"] else "ray_push"
        raise InputError(f"""A path is cut at a space. Quote it twice: -e '{name}="my files"'.""")
    if not settings["push"] and not settings["pull"]:
        raise InputError(f"ray_push and ray_pull are both unset. {target.sync_scope}")
    rsync.check(settings)
    node = target.sync_node(rsync.from_a_job(settings))
    if not node:
        return Outcome()
    transfer = rsync.Transfer.of(settings, node.home, node.name, node.mounts, node.job_folder)
    summary = "up to date"
    if files := node.copy(transfer):
        target.changes.note("\n".join(files))
        summary = f"{len(files)} {'to change' if target.check else 'changed'}"
    return Outcome([f"{transfer.source} -> {transfer.dest}: {summary}"])

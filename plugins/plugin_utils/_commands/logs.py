"""`logs`: writes every node's logs to one bundle, or shows one log as it grows."""

from __future__ import annotations

from ...module_utils._core.values import InputError
from . import log_bundle
from .target import Outcome, Target


def run(target: Target) -> Outcome:
    settings = target.settings
    if name := settings["logs_follow"]:
        return Outcome() if target.check else target.follow_log(name)
    path = log_bundle.destination(settings["logs_dest"], settings["cluster_name"])
    if not target.changes.note(f"write {path}"):
        return Outcome()
    logs = target.logs()
    files = {**logs.records, **logs.nodes}
    errors = log_bundle.write(path, files)
    missing = [f"Missing {node}: {error}" for node, error in errors.items()]
    if len(errors) == len(files):
        raise InputError("\n".join(["No host gave its logs.", *missing]))
    held = f"the logs of {len(logs.nodes) - len(errors)} of {len(logs.nodes)} {logs.noun}"
    held += f", and {logs.records_are}" if logs.records else ""
    return Outcome([f"{path} holds {held}.", *missing], values={"path": str(path)})

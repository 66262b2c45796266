"""Decides which commits and files each node gets, and sends the files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils._code.place import pin_name
from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError
from .._ansible.action import Action
from .._settings.registry import SETTINGS
from . import file_mounts

Data = Mapping[str, Any]
OFFER_IS_OLDER = (
    "This updates only the nodes that exist. A worker that the cloud adds or replaces later gets the commits and "
    "mounted files of the last site.yml. Run site.yml to update those too."
)


def logins(action: Action) -> dict[str, Any]:
    found = {}
    for key in ("tokens", "ssh_key"):
        name = f"ray_git_{key}"
        value = action._templar.resolve_variable_expression(name) if name in action.vars else None
        found[key] = SETTINGS[name].parse(name, value) if value else None
    return found


def _call(action: Action, name: str, **arguments: Any) -> dict[str, Any]:
    result = action.call(name, logins=logins(action), **arguments)
    if result.get("failed"):
        raise InputError(result["msg"])
    return result


def resolve(action: Action, settings: Settings, nodes: Iterable[Data], keep: Iterable[Data]) -> dict[str, Any]:
    """Have the host of this task find the commits for the settings of all `nodes`; for `keep`, those it had."""
    repos = {pin_name(repo): repo for node in nodes for repo in node["git_repos"]}
    kept = [pin_name(repo) for node in keep for repo in node["git_repos"]]
    return _call(action, "ray_commits", settings=settings, repos=list(repos.values()), keep=kept)


def wanted(settings: Settings, pins: Mapping[str, str]) -> dict[str, list[dict[str, str]]]:
    repos = [
        {"repo": repo["repo"], "dest": repo["dest"], "commit": pins[pin_name(repo)]} for repo in settings["git_repos"]
    ]
    return {"repos": repos, "mounts": file_mounts.scan(settings)}


def send(action: Action, settings: Settings, mounts: Iterable[Data]) -> dict[str, str]:
    """Copy these mounts' archives into the task's temporary folder on the host. Return their paths there, by id."""
    sources, sent, shell = file_mounts.sources(settings), {}, action._connection._shell
    for name, source in {mount["id"]: sources[mount["dest"]] for mount in mounts}.items():
        # Ansible removes this private folder when the run ends.
        archive = file_mounts.pack(source, Path(constants.DEFAULT_LOCAL_TMP, f"{name}.zip"))  # type: ignore[attr-defined]
        sent[name] = action._transfer_file(archive, shell.join_path(shell.tmpdir or action._make_tmp_path(), name))
    return sent


def offer(action: Action, settings: Settings, pools: Mapping[str, dict[str, Any]]) -> None:
    """Put the pools' code on a cloud's head, and name it in their plans."""
    used = [plan for plan in pools.values() if plan["settings"]["git_repos"] or plan["settings"]["file_mounts"]]
    if not used and not settings["git_repos"] and not action.vars["__ray_probe"]["code"]:
        return
    # A running head has placed its own code already.
    keep = [settings] if action.vars["__ray_plan"]["running"] else []
    at_head = resolve(action, settings, [settings, *(plan["settings"] for plan in used)], keep)
    repos, needed = [], set()
    archives: dict[str, str] = {}
    for plan in used:
        code = plan["code"] = wanted(plan["settings"], at_head["pins"])
        repos += code["repos"]
        needed |= {*(repo["commit"] for repo in code["repos"]), *(mount["id"] for mount in code["mounts"])}
        new = [mount for mount in code["mounts"] if mount["id"] not in (*at_head["parcels"], *archives)]
        archives.update({} if action._task.check_mode else send(action, plan["settings"], new))
    if needed != set(at_head["parcels"]):
        _call(action, "ray_parcels", settings=settings, repos=repos, archives=archives, needed=sorted(needed))


def leaves_offer_behind(variables: Data) -> bool:
    """Whether this run places code on a cloud's nodes without an `offer`, before or after."""
    if "rayfleet_cloud" not in variables or "rayfleet_builders" in variables["group_names"]:
        return False
    has_offered = "__ray_join" in variables["hostvars"][variables["__ray_plan"]["leader"]]
    return not has_offered and not variables["__ray"]["for_node"]

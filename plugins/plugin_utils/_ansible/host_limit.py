"""What `--limit` may select, for each command and target."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError, listed
from .._settings.commands import BY_NAME

# The inventory plugins define these groups, and the playbooks choose their plays by them.
CLOUD_GROUP = "rayfleet_cloud"
# The host through which a cluster is reached: a scheduler's login host, or else the head, which
# common/check.yml adds.
GATEWAY_GROUP = "rayfleet_gateway"

_WITNESSES = 5


def target_of(groups: Mapping[str, Sequence[str]]) -> str:
    """`cloud`, `scheduler` or `hosts`. --limit never changes which groups exist."""
    if CLOUD_GROUP in groups:
        return "cloud"
    return "scheduler" if groups.get(GATEWAY_GROUP) and not groups.get("ray_head") else "hosts"


def check(
    command: str, limit: str, selected: Collection[str], groups: Mapping[str, Sequence[str]], all_clusters: bool = False
) -> None:
    """Refuse a limit under which `command` would do nothing, or something other than what it says."""
    head, workers = groups.get("ray_head", ()), groups.get("ray_workers", ())
    acts_on, instead = BY_NAME[command].acts_on, BY_NAME[command].instead_of_limit
    if instead and CLOUD_GROUP in groups:
        raise InputError(
            f"--limit is {limit!r}, but on a cloud {command} acts on the whole cluster. "
            f"Run it without --limit. {instead}."
        )
    if acts_on == "nothing":
        raise InputError(f"--limit is {limit!r}, but {command} acts on no host. Run it without --limit.")
    if target_of(groups) == "scheduler":
        needed, what = groups[GATEWAY_GROUP], "the host through which the whole cluster is reached"
    elif acts_on == "head" and not (command == "status" and all_clusters):
        needed, what = head, f"the head, which {command} asks"
    else:
        needed, what = [*head, *workers], "every node of the cluster"
    if not any(host in selected for host in needed):
        raise InputError(
            f"--limit is {limit!r}, and leaves out {what}: {listed(needed)}. "
            f"Select {'it' if len(needed) == 1 else 'one'}, or run without --limit."
        )
    stranded = [host for host in workers if host not in selected]
    if command == "down" and stranded and any(host in selected for host in head):
        raise InputError(
            f"--limit is {limit!r}, which would remove the head and leave {listed(stranded)} without one. Run without "
            "--limit, or select only workers. Take a worker that is gone for good out of the inventory."
        )


def cluster_change(
    settings: Settings,
    at_head: Mapping[str, Any],
    *,
    address: Sequence[Any],
    token: str | None,
    members: Mapping[str, str],
    others: Sequence[Mapping[str, Any] | None] = (),
) -> str | None:
    """What this run would change that every node must follow.

    `at_head` is the head's probe. `address` is the head's host and port after the run, and `token` the fingerprint of
    ray_auth_token. `others` are the nodes of some hosts outside the run, which are asked only if the head has none.
    """
    node = at_head["node"]
    if not node:
        return "the head" if any(others) else None
    if node["role"] != "head":
        return "the head"
    if list(node["head"]) != list(address):
        return "the head's address or ray_port, from {}:{} to {}:{}".format(*node["head"], *address)
    if (settings["auth_mode"] == "token") != bool(at_head["token"]):
        return "ray_auth_mode"
    if at_head["token"] and token not in (None, at_head["token"]):
        return "the token"
    # The head keeps the locks of earlier settings, so having one does not show that it is in use.
    lock = (at_head["lock"] or {}).get("id")
    if not settings["env_path"] and (not lock or at_head["installed"] not in (None, lock)):
        return "the version of Ray, Python or the packages"
    if settings["max_hours"] != (at_head["expiry"] or {}).get("hours"):
        return "ray_max_hours"
    if at_head["filters"] and not set(members.values()) <= set(at_head["members"].values()):
        return "the hosts that the firewalls let in"
    return None


def concerns_all(change: str, left_out: Sequence[str]) -> InputError:
    return InputError(
        f"This run changes {change}. That concerns every node, and --limit leaves out {listed(left_out)}. "
        "Nothing was changed. Run again without --limit."
    )


def head_comes_later(head: str) -> InputError:
    return InputError(
        f"This run sets up or changes the head, {head}, and serial puts workers before it. Nothing was changed. "
        "Put the head's group first in the play's hosts."
    )


def hosts_to_probe(variables: Mapping[str, Any], head: str | None, workers_group: str) -> list[str]:
    """The hosts outside this batch that the head's batch must look at.

    Under `serial` the head must know the address of every member at once. Under --limit a few of the workers that
    are left out can tell whether a head that is not set up would replace another.
    """
    batch, selected = set(variables["ansible_play_batch"]), set(variables["ansible_play_hosts_all"])
    if head not in batch:
        return []
    workers = variables["groups"].get(workers_group, ()) if variables.get("ansible_limit") else ()
    left_out = [host for host in workers if host not in selected]
    return [*(host for host in variables["ansible_play_hosts"] if host not in batch), *left_out[:_WITNESSES]]


def split_at_batch(variables: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The play's hosts up to and including this batch, and those that `serial` has not reached yet."""
    hosts, batch = list(variables["ansible_play_hosts"]), set(variables["ansible_play_batch"])
    end = max(at for at, host in enumerate(hosts) if host in batch) + 1
    return hosts[:end], hosts[end:]

"""What `down` says about hosts: a few lines, however many hosts there are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from ...module_utils._core.values import listed
from ...module_utils._node.remove import Removal

_NAMED = 5
_some = partial(listed, most=_NAMED)


def _remains(hosts: Mapping[str, Removal]) -> list[str]:
    """One line for each reason and set of hosts, or for each reason where the hosts differ too much."""
    found: dict[str, dict[str, list[str]]] = {}
    for host, removal in hosts.items():
        for path, reason in removal.remains:
            found.setdefault(reason, {}).setdefault(path, []).append(host)
    lines = []
    for reason, paths in found.items():
        groups: dict[tuple[str, ...], list[str]] = {}
        for path, where in paths.items():
            groups.setdefault(tuple(where), []).append(path)
        if len(groups) > _NAMED:
            groups = {tuple(dict.fromkeys(host for where in groups for host in where)): list(paths)}
        lines += [f"Left on {_some(where)}, because {reason}: {_some(each)}" for where, each in groups.items()]
    return lines


def summary(cluster: str, hosts: Mapping[str, Removal], lost: Sequence[str], check: bool) -> list[str]:
    lines = []
    if cleared := [host for host, removal in hosts.items() if removal.removed]:
        parts = ", ".join(dict.fromkeys(part for removal in hosts.values() for part in removal.removed))
        lines.append(f"{'Would remove' if check else 'Removed'} the cluster {cluster} from {_some(cleared)}: {parts}.")
    if empty := [host for host, removal in hosts.items() if not removal.removed]:
        lines.append(f"There was nothing of the cluster {cluster} to remove on {_some(empty)}.")
    lines += _remains(hosts)
    if lost:
        lines.append(f"The cluster may still run on {_some(lost)}. Fix the error above and run down again.")
    return lines

"""Which host gets its wheels from which. Hosts with the same needs form a tree, whose depth is their logarithm."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ...module_utils._bootstrap.tree import FAN
from ...module_utils._core import ports
from ...module_utils._core.settings import Settings
from ...module_utils._env.ensure import is_built_from_lock
from ...module_utils._env.lock import added_by
from ...module_utils._env.wheel_stream import Route
from ...module_utils._system.records import Probe


def _tree(listening: Mapping[str, str], probes: Mapping[str, Probe]) -> Iterator[tuple[str, Route]]:
    """A source comes before its clients in the play, so it has begun when they do, however few forks there are."""
    serving: list[Route] = []
    served = 0
    for host, own in listening.items():
        route = Route(own=own, source=None, clients=[], open_seconds=0)
        if serving:
            source = serving[served // FAN % len(serving)]
            source["clients"].append(own)
            route["source"], served = source["own"], served + 1
        if probes[host].get("may_serve"):
            serving.append(route)
        yield host, route


def of(settings: Mapping[str, Settings], probes: Mapping[str, Probe]) -> dict[str, Route]:
    """`probes` are of the hosts that install, in the order of the play. One with nobody to share with gets no route."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for host, probe in probes.items():
        own = settings[host]
        if "address" in probe and is_built_from_lock(own):
            port = ports.for_wheels(own | probe.get("ports", {}))
            kind = probe["host"]["platform"], added_by(own), probe["installed"]
            alike[str(kind)][host] = f"{probe['address']}:{port}"
    routes = {host: route for listening in alike.values() for host, route in _tree(listening, probes)}
    return {host: route for host, route in routes.items() if route["source"] or route["clients"]}

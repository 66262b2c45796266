"""Which host gets its wheels from which. Hosts with the same needs form a tree, whose depth is their logarithm."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ...module_utils._core.settings import Settings
from ...module_utils._env.lock import added_by
from ...module_utils._env.wheel_stream import Route
from ...module_utils._system.records import Probe

# Each host serves this many.
FAN = 4


def _tree(listening: Mapping[str, str], probes: Mapping[str, Probe]) -> Iterator[tuple[str, Route]]:
    """A source comes before its clients in the play, so it has begun when they do, however few forks there are."""
    serving: list[Route] = []
    served = 0
    for host, own in listening.items():
        route = Route(own=own, source=None, clients=[])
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
        if "address" in probe and not (own["env_path"] or own["container_image"]):
            # The members can reach each other on Ray's ports, and Ray gives this one out last.
            port = (own | probe.get("ports", {}))["worker_ports"][1]
            kind = probe["host"]["platform"], added_by(own), probe["installed"]
            alike[str(kind)][host] = f"{probe['address']}:{port}"
    routes = {host: route for listening in alike.values() for host, route in _tree(listening, probes)}
    return {host: route for host, route in routes.items() if route["source"] or route["clients"]}

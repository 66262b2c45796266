"""Keeps a node's calls to its own cluster, which carry the token, away from HTTP proxies."""

from __future__ import annotations

import contextlib
import socket
import struct
from collections.abc import Iterable, Mapping

# Loopback, and the clouds' metadata service, from which a VM gets its credentials.
_LOCAL = ("localhost", "127.0.0.1", "::1", "169.254.169.254", "metadata.google.internal")


def subnet(address: str, routes: str = "/proc/net/route") -> list[str]:
    """The narrowest network with a route of its own that holds this address. Later workers are likely to be in it."""
    found = []
    with contextlib.suppress(OSError, ValueError), open(routes, encoding="utf-8") as table:
        (own,) = struct.unpack("=I", socket.inet_aton(address))
        for row in [line.split() for line in table][1:]:
            network, mask = int(row[1], 16), int(row[7], 16)
            # A VPN covers the internet with two routes of one bit each.
            if own & mask == network and 8 <= (bits := bin(mask).count("1")) < 32:
                found.append((bits, socket.inet_ntoa(struct.pack("=I", network))))
    return [f"{network}/{bits}" for bits, network in sorted(found)[-1:]]


def bypass(env: Mapping[str, str], members: Iterable[str]) -> dict[str, str]:
    """Adds loopback and the members to the exceptions in `env`, under each name that programs read."""
    names = ["no_proxy", "NO_PROXY", *(["no_grpc_proxy"] if "no_grpc_proxy" in env else [])]
    given = [entry.strip() for name in names for entry in env.get(name, "").split(",") if entry.strip()]
    # Most programs take a star for every host only when it stands alone.
    entries = ["*"] if "*" in given else [*given, *_LOCAL, *members]
    return dict.fromkeys(names, ",".join(dict.fromkeys(entries)))

"""Points Gloo and NCCL, over which training runs, at the interface that Ray uses.

By itself Gloo announces the address of the host's name, which Debian and Ubuntu map to 127.0.1.1, and NCCL takes the
first interface that it finds.
"""

from __future__ import annotations

import array
import contextlib
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Mapping

_SIOCGIFCONF = 0x8912
# Linux's struct ifreq, with an IPv4 address.
_ENTRY = struct.Struct("16s4x4s16x")
_MOST_ADDRESSES = 1024
_NCCL = "NCCL_SOCKET_IFNAME"


def interface(address: str) -> str | None:
    """The name of the interface with this address. It asks the kernel, since a container may have no `ip`."""
    if sys.platform != "linux":
        return None
    table = array.array("B", bytes(_ENTRY.size * _MOST_ADDRESSES))
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCGIFCONF, struct.pack("iP", len(table), table.buffer_info()[0]))
        for name, found in _ENTRY.iter_unpack(table):
            if found == socket.inet_aton(address):
                return os.fsdecode(name.partition(b"\0")[0])
    return None


def _is_in_nccl_conf(env: Mapping[str, str]) -> bool:
    for path in (env.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf"), "/etc/nccl.conf"):
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            if any(line.startswith(f"{_NCCL}=") for line in file):
                return True
    return False


def defaults(env: Mapping[str, str], address: str) -> dict[str, str]:
    """The variables that neither the user nor the host's administrator has set."""
    if not (name := interface(address)):
        return {}
    found = {"GLOO_SOCKET_IFNAME": name}
    if not _is_in_nccl_conf(env):
        # NCCL takes a name without "=" for a prefix, and what follows a colon for a port.
        found[_NCCL] = "=" + name.partition(":")[0]
    return {variable: value for variable, value in found.items() if variable not in env}

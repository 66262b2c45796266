"""A host's addresses and ports."""

from __future__ import annotations

import contextlib
import errno
import ipaddress
import json
import re
import socket
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .system import HostError, run

LOOPBACK = "127.0.0.1"


def interfaces() -> list[tuple[str, str]]:
    """Each IPv4 address with its interface, that of the default route first."""
    listing = json.loads(run(["ip", "-json", "-4", "address"], "Cannot list addresses; install iproute2").stdout)
    rows = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    defaults = [row[0] for row in rows if row[1] == row[7] == "00000000"]
    found = [(link["ifname"], entry["local"]) for link in listing for entry in link.get("addr_info", [])]
    return sorted((pair for pair in found if not pair[1].startswith("127.")), key=lambda pair: pair[0] not in defaults)


def choose_address(network: str | None, ssh_address: str | None, found: Sequence[tuple[str, str]]) -> str:
    """The address on `network`. Without a network, the one that SSH reaches, or else that of the default route."""
    if not network:
        candidates = [address for _, address in found]
    elif "/" in network:
        candidates = [address for _, address in found if ipaddress.ip_address(address) in ipaddress.ip_network(network)]
    else:
        candidates = [address for name, address in found if name == network]
    if not candidates:
        listed = ", ".join(f"{name} {address}" for name, address in found) or "none"
        raise HostError(f"ray_network is {network!r}, and this host has no IPv4 address there. Choose from: {listed}.")
    return ssh_address if ssh_address and ssh_address in candidates else candidates[0]


def node_address(network: str | None, ssh_address: str | None) -> str:
    if network == "loopback":
        return LOOPBACK
    found = interfaces()
    if ssh_address and len(found) > 1:
        with contextlib.suppress(OSError, UnicodeError):
            ssh_address = socket.gethostbyname(ssh_address)
    return choose_address(network, ssh_address, found)


def require_own(setting: str, address: str) -> None:
    with socket.socket() as trial:
        try:
            trial.bind((address, 0))
        except OSError:
            raise HostError(
                f"{setting} is {address!r}, which this host does not have. Use 127.0.0.1 or one of its addresses."
            ) from None


def require_free(ports: Mapping[str, int], address: str) -> None:
    for name, port in ports.items():
        with socket.socket() as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                trial.bind((address if address == LOOPBACK else "", port))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                listener = re.search(r'"([^"]+)",pid=(\d+)', run(["ss", "-Htlnp", f"sport = :{port}"]).stdout)
                setting = f"ray_{name}_port" if name in ("dashboard", "client") else "ray_port"
                who = f" by {listener[1]} (process {listener[2]})" if listener else ""
                raise HostError(
                    f"Port {port}, Ray's {name} port, is in use{who}. Stop that program, or change {setting}."
                ) from None


def is_free(port: int) -> bool:
    with socket.socket() as trial, contextlib.suppress(OSError):
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind(("", port))
        return True
    return False


def ssh_ports() -> set[int]:
    """The ports on which sshd listens, or systemd listens for it."""
    listening = re.findall(r':(\d+)\s.*"sshd"', run(["ss", "-Htlnp"]).stdout)
    return {int(port) for port in listening}


def connect_error(address: str, port: int, timeout: float = 4) -> OSError | None:
    try:
        socket.create_connection((address, port), timeout).close()
    except OSError as error:
        return error
    return None


def blocked(targets: Sequence[tuple[str, int, bool]]) -> dict[tuple[str, int], OSError]:
    """Which (address, port, listening) cannot be reached. A refusal counts only where something must be listening."""
    with ThreadPoolExecutor(64) as pool:
        errors = pool.map(lambda target: connect_error(*target[:2]), targets)
    return {
        (address, port): error
        for (address, port, listening), error in zip(targets, errors)
        if error and (listening or not isinstance(error, ConnectionRefusedError))
    }

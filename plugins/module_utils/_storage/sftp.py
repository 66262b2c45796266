"""The head's SFTP server for the shared folder, and a worker's way to it.

It is an OpenSSH server of its own, which runs as Ray's user and offers nothing but SFTP. Both its key and the clients'
key are derived from the cluster's token, so a worker that joins later needs nothing new, and each end proves to the
other that it has the token. Whoever has the token can run code as Ray's user anyway.
"""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from .._launcher import trees
from .._sharing import limits
from .._system import units
from .._system.changes import Changes
from .._system.layout import SIGNATURE, Layout
from .._system.system import install_package, run, which
from .._system.units import Unit

# The name under which a worker's SSH settings know the head.
ALIAS = "rayfleet-head"
_FILES = ("sftp.conf", "sftp.key", "sftp.pub")
# The order of the curve P-256, and the DER bytes before and after the number in a private key on it (RFC 5915).
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_BEFORE, _AFTER = bytes.fromhex("30310201010420"), bytes.fromhex("a00a06082a8648ce3d030107")


def private_key(token: str, end: str) -> str:
    """Anyone can fetch the server's public key, so guessing a weak token from it is made slow."""
    seed = hashlib.pbkdf2_hmac("sha256", token.encode(), f"rayfleet shared folder {end}".encode(), 50_000, 48)
    number = int.from_bytes(seed, "big") % (_ORDER - 1) + 1
    body = base64.encodebytes(_BEFORE + number.to_bytes(32, "big") + _AFTER).decode()
    return f"-----BEGIN EC PRIVATE KEY-----\n{body}-----END EC PRIVATE KEY-----\n"


def public_key(token: str, end: str) -> str:
    with trees.temporary() as folder:
        Changes().write(path := Path(folder, "key"), private_key(token, end), 0o600)
        return run(["ssh-keygen", "-y", "-f", path], "Cannot make the key of the shared folder").stdout.strip()


def _write(layout: Layout, settings: list[str], key: str, trusted: str, owner: int | None, changes: Changes) -> bool:
    conf, private, public = (layout.config / name for name in _FILES)
    written = [
        changes.write(private, key, 0o600, owner, show=False),
        changes.write(public, trusted + "\n", show=False),
        changes.write(conf, "\n".join([SIGNATURE, *settings, ""])),
    ]
    return any(written)


def serve(layout: Layout, address: str, port: int, token: str, user: str, owner: int | None, changes: Changes) -> None:
    if not which("sshd") and changes.note("install OpenSSH's server"):
        install_package("openssh-server")
    conf, private, public = (layout.config / name for name in _FILES)
    settings = [
        f"ListenAddress {address}:{port}",
        f"HostKey {private}",
        f"AuthorizedKeysFile {public}",
        "AuthenticationMethods publickey",
        "Subsystem sftp internal-sftp",
        "ForceCommand internal-sftp",
        "DisableForwarding yes",
        "PermitUserRC no",
        "PidFile none",
        "LogLevel ERROR",
        "ClientAliveInterval 60",
        "# All workers connect at once when the head comes back.",
        "MaxStartups 2000",
        "# As root, and without PAM, sshd refuses an account whose password is locked.",
        f"UsePAM {'yes' if owner == 0 else 'no'}",
    ]
    trusted = f"restrict {public_key(token, 'client')}"
    stale = _write(layout, settings, private_key(token, "server"), trusted, owner or 0, changes)
    unit = Unit(Description=f"Shared folder of the Ray cluster {layout.name}", StartLimitIntervalSec=0)
    unit.wants("network-online.target").add("Unit", Before=layout.unit).extend(
        "Service", limits.node_directives(layout)
    )
    if owner == 0:
        unit.add("Service", RuntimeDirectory="sshd", RuntimeDirectoryPreserve="yes")
    start = units.command([which("sshd") or "/usr/sbin/sshd", "-D", "-e", "-f", str(conf)])
    unit.add("Service", User=user, ExecStart=start, Restart="always", RestartSec=1, LimitNOFILE=65536)
    units.keep_running(layout.side_unit("sftp"), unit.add("Install", WantedBy="multi-user.target"), stale, changes)


def connect(layout: Layout, address: str, port: int, token: str, user: str, changes: Changes) -> Path:
    """Write root's SSH settings for ALIAS, and return their path."""
    conf, private, public = (layout.config / name for name in _FILES)
    settings = [
        f"HostName {address}",
        f"Port {port}",
        f"User {user}",
        f"HostKeyAlias {ALIAS}",
        f"UserKnownHostsFile {public}",
        "GlobalKnownHostsFile /dev/null",
        "StrictHostKeyChecking yes",
        "UpdateHostKeys no",
        f"IdentityFile {private}",
        "IdentitiesOnly yes",
        "BatchMode yes",
        "Ciphers ^aes128-gcm@openssh.com",
        "ConnectTimeout 10",
        "# Open files outlast an outage for as long as the node does.",
        "ServerAliveInterval 5",
        "ServerAliveCountMax 14",
    ]
    _write(layout, settings, private_key(token, "client"), f"{ALIAS} {public_key(token, 'server')}", 0, changes)
    return conf


def is_served(layout: Layout) -> bool:
    return units.is_ours(units.UNITS / layout.side_unit("sftp"))


def stop_serving(layout: Layout, changes: Changes) -> None:
    units.remove(layout.side_unit("sftp"), changes)


def remove_files(layout: Layout, changes: Changes) -> None:
    for name in _FILES:
        changes.remove(layout.config / name)

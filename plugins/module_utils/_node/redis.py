"""Where the head keeps its tables so that they outlast a restart: the user's Redis, or a private one.

Ray would show a password on its command lines. The private Redis asks for a client certificate instead.
"""

from __future__ import annotations

import os
from pathlib import Path

from .._core import ports
from .._core.settings import NodeSettings, PortSettings
from .._core.versions import fingerprint
from .._launcher import trees
from .._sharing import limits
from .._system import account, units
from .._system.changes import Changes
from .._system.layout import SIGNATURE, Layout
from .._system.network import connect_error
from .._system.system import HostError, install_package, run, which
from .._system.units import Unit

PRIVATE = "private"
# How long workers wait for a head that keeps its tables.
_ABSENCE_SECONDS = 600
_SELINUX = Path("/sys/fs/selinux/enforce")
_DELETE_TABLES = """
import os, ray._private.gcs_utils as gcs, ray._private.services as services
host, port, tls = services.get_address(os.environ["RAY_REDIS_ADDRESS"])
gcs.cleanup_redis_storage(host, int(port), "", tls, os.environ["RAY_external_storage_namespace"], "")
"""


def environment(layout: Layout, settings: NodeSettings, token: str) -> dict[str, str]:
    if not settings["redis"]:
        return {}
    env = {"RAY_gcs_rpc_server_reconnect_timeout_s": str(_ABSENCE_SECONDS)}
    if settings["role"] != "head":
        return env
    # Neither another cluster of this name nor another Ray or Python may read these tables.
    lock = layout.read("env.json").get("lock", {})
    identity = fingerprint([token, settings["env_path"] or [lock.get("ray"), lock.get("python")]])
    env.update(RAY_REDIS_ADDRESS=settings["redis"], RAY_external_storage_namespace=f"{layout.name}-{identity}")
    if settings["redis"] == PRIVATE:
        env["RAY_REDIS_ADDRESS"] = f"rediss://127.0.0.1:{ports.redis(settings)}"
        names = ("RAY_REDIS_CA_CERT", "RAY_REDIS_CLIENT_CERT", "RAY_REDIS_CLIENT_KEY")
        env.update(dict.fromkeys(names, str(layout.config / "redis.pem")))
    return env


def check(settings: NodeSettings) -> None:
    if settings["role"] == "head" and settings["redis"] not in (None, PRIVATE):
        host, _, port = settings["redis"].partition("://")[2].rpartition(":")
        if error := connect_error(host, int(port)):
            raise HostError(f"ray_redis is {settings['redis']!r}, which the head cannot reach ({error}). Open it.")


def _server() -> str | None:
    # Debian's package redis-server would start a Redis on Ray's port, so only redis-tools is installed. Its
    # redis-check-rdb is the same program as the server.
    return which("redis-server") or which("valkey-server") or which("redis-check-rdb")


def _certificate() -> str:
    with trees.temporary() as folder:
        key = Path(folder, "key")
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        done = run([*command, "-days", "36500", "-subj", "/CN=rayfleet", "-keyout", key], "Cannot make Redis's key")
        return done.stdout + key.read_text()


def _unit(layout: Layout, user: str) -> Unit:
    unit = Unit(Description=f"Redis of the Ray cluster {layout.name}", Before=layout.unit, StartLimitIntervalSec=0)
    unit.extend("Service", limits.node_directives(layout))
    state, start = f"rayfleet/{layout.data.name}", f"{layout.software}/redis-server {layout.config}/redis.conf"
    if _SELINUX.exists() and _SELINUX.read_text() == "1":
        # Started directly, it would be confined to the ports and folders of the system's Redis.
        start = f"/usr/bin/env {start}"
    unit.add("Service", User=user, StateDirectory=f"{state} {state}/redis", StateDirectoryMode="0700")
    unit.add("Service", ExecStart=start, Restart="always", RestartSec=1)
    return unit.add("Install", WantedBy="multi-user.target")


def install(layout: Layout, settings: PortSettings, user: str, owner: int | None, changes: Changes) -> None:
    if not _server() and changes.note("install Redis"):
        install_package("redis-tools" if which("apt-get") else "redis")
    link, pem = layout.software / "redis-server", layout.config / "redis.pem"
    if not link.exists() and changes.note(f"link {link}"):
        link.unlink(missing_ok=True)
        os.symlink(str(_server()), link)
    stale = changes.write(
        pem, pem.read_text() if pem.exists() else "" if changes.check else _certificate(), 0o600, owner, show=False
    )
    lines = [SIGNATURE, "bind 127.0.0.1", "port 0", f"tls-port {ports.redis(settings)}", "tls-auth-clients yes"]
    lines += [f"tls-{kind}-file {pem}" for kind in ("cert", "key", "ca-cert")]
    lines += [f"dir {layout.data}/redis", "appendonly yes", 'save ""', ""]
    stale |= changes.write(layout.config / "redis.conf", "\n".join(lines))
    if not changes.check:
        account.chown_data(layout, user)
    units.keep_running(layout.side_unit("redis"), _unit(layout, user), stale, changes)


def is_installed(layout: Layout) -> bool:
    return layout.systemd and units.is_ours(units.UNITS / layout.side_unit("redis"))


def remove(layout: Layout, changes: Changes) -> None:
    if is_installed(layout):
        units.remove(layout.side_unit("redis"), changes)
        for path in ("redis.conf", "redis.pem"):
            changes.remove(layout.config / path)
        changes.remove(layout.software / "redis-server")
        changes.remove(layout.data / "redis")


def delete_tables(layout: Layout, changes: Changes) -> None:
    """Take a stopped head's tables out of the user's Redis, if that answers."""
    node = layout.node()
    env = node.get("environment", {})
    if "RAY_REDIS_ADDRESS" in env and "RAY_REDIS_CLIENT_KEY" not in env and changes.note("delete the keys in Redis"):
        env = {**env, **layout.read("variables.json")["variables"]}
        run([node["python"], "-c", _DELETE_TABLES], env=env, user=node["user"], timeout=20)

"""Installs and starts JupyterLab on the head. Ray is neither changed nor restarted."""

from __future__ import annotations

import pwd
import secrets
from collections.abc import Mapping
from typing import Any

from .._core.settings import Settings
from .._core.versions import fingerprint
from .._sharing import claims, limits
from .._system import firewall, network, units
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.programs import source
from .._system.system import HostError, run
from . import entry, packages, process

_VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"
_MAKE_FOLDER = """
import os, sys
path = os.path.expanduser(sys.argv[1])
try:
    os.makedirs(path, 0o700, exist_ok=True)
except OSError as error:
    sys.exit(str(error))
if not os.access(path, os.W_OK | os.X_OK):
    sys.exit("It may not write there.")
"""


def _in_node(layout: Layout, node: Mapping[str, Any], failure: str, code: str, *arguments: str) -> str:
    prefix, user = process.command_prefix(layout, node)
    return run([*prefix, node["python"], "-IS", "-c", code, *arguments], failure, user=user).stdout.strip()


def _refuse_taken(layout: Layout, port: int) -> None:
    if layout.manager:
        units.require_ours(process.unit_name(layout), layout.manager)
    is_ours = layout.read("jupyter.json").get("port") == port and process.is_active(layout)
    if not is_ours and not network.connect_error("127.0.0.1", port):
        raise HostError(f"ray_jupyter_port is {port}, and something else listens there on the head. Choose another.")


def _write(
    layout: Layout, node: Mapping[str, Any], own: Mapping[str, Any], private: Mapping[str, str], changes: Changes
) -> None:
    owner = pwd.getpwnam(node["user"]).pw_uid if node["user"] else None
    # New code takes effect at the next start. Restarting for it would end the users' kernels.
    changes.write(layout.software / "jupyter" / "entry.py", source(entry), show=False)
    changes.write_private(layout.config, private, owner)
    changes.write(layout.config / "jupyter.json", to_json(own))
    if layout.manager:
        units.install(
            process.unit_name(layout), process.build_unit(layout, layout.manager, node), changes, layout.manager
        )


def _restart(layout: Layout, node: Mapping[str, Any], own: Mapping[str, Any], token: str, timeout: float) -> None:
    process.stop(layout)
    process.start(layout, node)
    run(
        process.command(layout, node, "kernel", "--check"),
        "A kernel does not start in the node's environment. Add ipykernel to ray_pip_packages, to suit the rest",
        user=process.command_prefix(layout, node)[1],
    )
    process.wait(layout, own, token, timeout)


def configure(
    settings: Settings, token: str | None, tls: Mapping[str, str], index_url: str | None, changes: Changes
) -> dict[str, Any]:
    """Start or remove JupyterLab. Return its `port` and `token`: the given one, else the head's, else a new one."""
    layout = Layout(settings)
    if not settings["jupyter"]:
        process.remove(layout, changes)
        return {}
    node = layout.node()
    if changes.check and not node:
        changes.note("install and start JupyterLab")
        return {}
    if node.get("role") != "head":
        raise HostError(f"This host is not the head of a cluster named {layout.name}. Apply the role ray_node first.")
    if claim := layout.claim():
        settings = {**settings, **claims.chosen_ports(settings, claim)}
    _refuse_taken(layout, settings["jupyter_port"])
    stored = layout.config / "jupyter_token"
    token = token or (stored.read_text().strip() if stored.exists() else "") or secrets.token_hex(32)
    private = {"jupyter_token": token, "jupyter_cert": tls.get("cert", ""), "jupyter_key": tls.get("key", "")}
    with changes.lock(layout.software, layout.mode):
        version = _in_node(layout, node, "The node's Python does not run", _VERSION)
        if settings["jupyter_dir"] and not changes.check:
            failure = f"ray_jupyter_dir is {settings['jupyter_dir']!r}. Choose a folder that Ray's account can write to"
            _in_node(layout, node, failure, _MAKE_FOLDER, settings["jupyter_dir"])
        folder = packages.install(layout, settings, version, index_url, changes)
        cidrs = settings["jupyter_allowed_cidrs"] if settings["jupyter_public"] else []
        own = {
            "cluster": layout.name,
            "port": settings["jupyter_port"],
            "public": settings["jupyter_public"],
            "allowed_cidrs": cidrs,
            "tls": bool(tls),
            "dir": settings["jupyter_dir"] or "~",
            "packages": str(folder),
            "state": str(layout.data / "jupyter"),
        }
        _write(layout, node, own, private, changes)
        # Written last, so that a run that is cut short before the restart is finished by the next.
        started, share = folder.with_name("started"), limits.node_directives(layout)
        digest = fingerprint([own, private, node["python"], node["user"], *share])
        if not (started.exists() and started.read_text() == digest and process.is_active(layout)):
            if changes.note("start JupyterLab with these settings"):
                _restart(layout, node, own, token, settings["start_timeout"])
                Changes().write(started, digest, 0o600)
        elif not changes.check:
            process.wait(layout, own, token, settings["start_timeout"])
        if layout.systemd:
            firewall.open_port(layout, "jupyter", settings["jupyter_port"], cidrs, changes)
        packages.remove_others(folder, changes)
    return {"token": token, "port": own["port"]}

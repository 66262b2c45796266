"""JupyterLab on the head."""

from __future__ import annotations

from functools import partial
from typing import Any

from ....module_utils._core import ports, values
from ....module_utils._core.boot_script import JOIN_PORT
from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError, refuse
from .. import checks
from ..definition import ON_MACHINES, Group, Setting
from .sharing import unless_taken

# They concern the head alone, so a change must not send a cloud's workers a new plan.
_setting = partial(Setting, per_run=True)


def _pem_path(setting: str, value: Any) -> str:
    if "-----BEGIN" in str(value):
        raise InputError(f"{setting} holds PEM text. Give the path of a file on the controller.")
    return values.text(setting, value)


SETTINGS = (
    _setting(
        "ray_jupyter",
        values.flag,
        "`true` has `up` run JupyterLab on the head, and `false` removes it. Unset, `up` leaves it as it is.",
        type="bool",
    ),
    _setting("ray_jupyter_port", checks.port, f"JupyterLab's port on the head. {unless_taken(8888)}", type="int"),
    _setting(
        "ray_jupyter_dir",
        partial(checks.matching, pattern=r"(/|~/|~$).*", fix="Give a folder on the head that starts with / or ~/"),
        "The notebooks' folder on the head. By default the home of Ray's user.",
    ),
    _setting(
        "ray_jupyter_packages",
        checks.packages,
        "Extensions and other requirements for JupyterLab alone. Ray's tasks do not get them.",
        [],
        "list",
    ),
    _setting("ray_jupyter_token", checks.token, "A login token of your own. By default one is made.", secret=True),
    _setting(
        "ray_jupyter_public",
        values.flag,
        "Listen on every address, not only on loopback. It needs the three settings below.",
        False,
        "bool",
    ),
    _setting("ray_jupyter_allowed_cidrs", checks.cidrs, "Who may connect to a public JupyterLab.", [], "list"),
    _setting("ray_jupyter_tls_cert", _pem_path, "A PEM certificate, or chain, on the controller.", type="path"),
    _setting("ray_jupyter_tls_key", _pem_path, "Its PEM key on the controller, with no passphrase.", type="path"),
)


def check(settings: Settings) -> None:
    if not settings["jupyter"]:
        return
    tls = ["jupyter_tls_cert", "jupyter_tls_key"]
    if settings["jupyter_public"]:
        if lacking := [f"ray_{name}" for name in (*tls, "jupyter_allowed_cidrs") if not settings.get(name)]:
            raise InputError(
                "ray_jupyter_public is true, which needs TLS and a list of who may connect. "
                f"Set {' and '.join(lacking)}, or unset it and use the tunnel that `connect` opens."
            )
    elif bool(settings["jupyter_tls_cert"]) != bool(settings["jupyter_tls_key"]):
        raise InputError("Only one of ray_jupyter_tls_cert and ray_jupyter_tls_key is set. Set both, or neither.")
    port = settings["jupyter_port"]
    if port == JOIN_PORT or any(first <= port <= last for first, last in ports.ranges(settings)):
        raise refuse("ray_jupyter_port", port, "Ray uses that port; choose another")


def opening(settings: Settings) -> dict[str, Any] | None:
    """What a cloud's firewall must let through to the head."""
    if not (settings["jupyter"] and settings["jupyter_public"]):
        return None
    cidrs = {checks.cidr("ray_jupyter_allowed_cidrs", cidr) for cidr in settings["jupyter_allowed_cidrs"]}
    return {"port": settings["jupyter_port"], "cidrs": sorted(cidrs)}


GROUP = Group(
    "`ray_jupyter`",
    60,
    SETTINGS,
    "ray_jupyter",
    {"main": "JupyterLab on the head, with a kernel that joins Ray"},
    check,
    targets=ON_MACHINES,
    record="JupyterSettings",
)

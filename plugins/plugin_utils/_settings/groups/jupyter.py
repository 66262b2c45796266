"""JupyterLab on the head."""

from __future__ import annotations

from typing import Any

from ....module_utils._core import ports, values
from ....module_utils._core.boot_script import JOIN_PORT
from ....module_utils._core.schema import Flag, Rule, Verbatim
from ....module_utils._core.settings import Settings
from ....module_utils._core.values import InputError, refuse
from .. import checks
from ..definition import ON_MACHINES, Group, Scope, Setting
from .sharing import port_setting


def _pem_path(setting: str, value: Any) -> str:
    if "-----BEGIN" in str(value):
        raise InputError(f"{setting} holds PEM text. Give the path of a file on the controller.")
    return values.text(setting, value)


SETTINGS = (
    Setting(
        "ray_jupyter",
        Flag(),
        "`true` has `up` run JupyterLab on the head, and `false` removes it. Unset, `up` leaves it as it is.",
    ),
    port_setting("ray_jupyter_port", "JupyterLab's port on the head."),
    Setting(
        "ray_jupyter_dir",
        Verbatim(r"(/|~/|~$).*", "Give a folder on the head that starts with / or ~/"),
        "The notebooks' folder on the head. By default the home of Ray's user.",
    ),
    Setting(
        "ray_jupyter_packages",
        Rule(checks.packages, "list"),
        "Extensions and other requirements for JupyterLab alone. Ray's tasks do not get them.",
        [],
    ),
    Setting(
        "ray_jupyter_token",
        Rule(checks.token),
        "A login token of your own. By default one is made.",
        scope=Scope.SECRET | Scope.PER_RUN,
    ),
    Setting(
        "ray_jupyter_public",
        Flag(),
        "Listen on every address, not only on loopback. It needs the three settings below.",
        False,
    ),
    Setting("ray_jupyter_allowed_cidrs", Rule(checks.cidrs, "list"), "Who may connect to a public JupyterLab.", []),
    Setting("ray_jupyter_tls_cert", Rule(_pem_path, "path"), "A PEM certificate, or chain, on the controller."),
    Setting("ray_jupyter_tls_key", Rule(_pem_path, "path"), "Its PEM key on the controller, with no passphrase."),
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
    cidrs = {checks.CIDR.parse("ray_jupyter_allowed_cidrs", cidr) for cidr in settings["jupyter_allowed_cidrs"]}
    return {"port": settings["jupyter_port"], "cidrs": sorted(cidrs)}


GROUP = Group(
    "`ray_jupyter`",
    60,
    SETTINGS,
    "ray_jupyter",
    {"main": "JupyterLab on the head, with a kernel that joins Ray"},
    check,
    targets=ON_MACHINES,
    # They concern the head alone, so a change must not send a cloud's workers a new plan.
    scope=Scope.PER_RUN,
    record="JupyterSettings",
)

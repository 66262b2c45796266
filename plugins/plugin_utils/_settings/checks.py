"""Kinds that several `ray_*` variables share, and the functions of those that have a Rule of their own."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._core import values, versions
from ...module_utils._core.schema import Cidr, Count, Verbatim
from ...module_utils._core.values import InputError, refuse
from ...module_utils._node.redis import PRIVATE
from ...module_utils._ray.command import PORT_FLAGS

USER = Verbatim(r"[A-Za-z_][A-Za-z0-9_.@-]{0,63}", "Give an account's name")
HOST = Verbatim(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "Give a host name or an IPv4 address")
PORT = Count(1024, 65500)
CIDR = Cidr(strict=False)

OWN_RESOURCES = {
    "CPU": "ray_num_cpus",
    "GPU": "ray_num_gpus",
    "memory": "ray_memory",
    "object_store_memory": "ray_object_store_memory",
}
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_OWN_FLAGS = {
    **dict.fromkeys(PORT_FLAGS.values(), "ray_port, ray_dashboard_port or ray_client_port"),
    **dict.fromkeys(("min-worker-port", "max-worker-port", "worker-port-list"), "ray_worker_ports"),
    **dict.fromkeys(("head", "address", "block", "include-dashboard"), "the inventory's groups"),
    **{flag: "ray_" + flag.replace("-", "_") for flag in ("resources", "labels", "dashboard-host")},
    "node-ip-address": "ray_network",
    "temp-dir": "object-spilling-directory to move the large files",
    "redis-password": "ray_redis with a Redis that has no password, since Ray would show it on its command lines",
}


def ray_version(setting: str, value: Any) -> str:
    version = Verbatim(r"[0-9]+\.[0-9]+\.[0-9]+\S*", f"Give a whole version, such as {versions.RAY}").parse(
        setting, value
    )
    if versions.too_old(version):
        raise refuse(setting, value, f"Use {versions.OLDEST_RAY} or newer: older releases have no tokens")
    return version


def label(setting: str, value: Any) -> str:
    fix = "Use up to 63 letters, digits, dots, hyphens and underscores, with a letter or digit at each end"
    return Verbatim(_LABEL, fix).parse(setting, str(value).lower() if isinstance(value, bool) else value)


def port_range(setting: str, value: Any) -> list[int]:
    parts = re.fullmatch(r"\s*([0-9]+)\s*-\s*([0-9]+)\s*", str(value))
    if not parts or not 1024 <= int(parts[1]) < int(parts[2]) <= 65535:
        raise refuse(setting, value, "Give a range between 1024 and 65535, such as 17000-18999")
    return [int(parts[1]), int(parts[2])]


def cidrs(setting: str, value: Any) -> list[str]:
    return [CIDR.parse(setting, item).removesuffix("/32") for item in values.texts(setting, value)]


def network(setting: str, value: Any) -> str:
    if value in ("lo", "loopback") or str(value).startswith("127."):
        return "loopback"
    if re.match(r"[0-9]+\.|.*/", str(value)):
        return CIDR.parse(setting, value)
    return Verbatim(r"[\w.:@-]{1,15}", "Give an interface, such as eth1, or a CIDR").parse(setting, value)


def host_and_port(setting: str, value: Any) -> list[Any]:
    name, colon, number = values.text(setting, value).partition(":")
    if number.startswith("//"):
        raise refuse(setting, value, "Give HOST or HOST:PORT, where PORT is that of the head's GCS")
    return [HOST.parse(setting, name), values.count(f"The port of {setting}", number, 1, 65535) if colon else None]


def batch(setting: str, value: Any) -> int | str:
    if share := re.fullmatch(r"\s*([1-9][0-9]?|100)\s*%\s*", str(value)):
        return share[1] + "%"
    try:
        return values.count(setting, value, 1)
    except InputError:
        raise refuse(setting, value, "Give a number of workers, or a share such as 25%") from None


def packages(setting: str, value: Any) -> list[str]:
    found = [item.strip() for item in values.texts(setting, value)]
    for item in found:
        if re.search(r"://[^/\s]+:[^/\s]+@|https?://[^/\s]+@", item):
            raise InputError(f"{setting} holds a URL with a login, which would be stored. Put it in ~/.netrc instead.")
        if not item or item.startswith("-") or "\n" in item or "\r" in item:
            raise refuse(setting, item, "Give one requirement in each entry, and an index in ray_pip_index_url")
    return found


def resources(setting: str, value: Any) -> dict[str, int]:
    found = values.mapping(setting, value)
    for name, instead in OWN_RESOURCES.items():
        if name in found:
            raise refuse(f"{setting}.{name}", found[name], f"Use {instead}")
    return {name: values.count(f"{setting}.{name}", amount) for name, amount in found.items()}


def labels(setting: str, value: Any) -> dict[str, str]:
    found = values.mapping(setting, value)
    for key in found:
        Verbatim(rf"({_LABEL}(\.{_LABEL})*/)?{_LABEL}", "Use a Kubernetes label's syntax").parse(
            f"A key of {setting}", key
        )
    return {key: "" if item == "" else label(f"{setting}.{key}", item) for key, item in found.items()}


def start_params(setting: str, value: Any) -> dict[str, Any]:
    found = {}
    for key, item in values.mapping(setting, value).items():
        flag = Verbatim(r"-*[a-z][a-z0-9_-]*", "Give a flag of `ray start`").parse(f"A key of {setting}", key)
        flag = flag.lstrip("-").replace("_", "-")
        if flag in _OWN_FLAGS:
            raise InputError(f"{setting} sets {flag}, which rayfleet manages. Use {_OWN_FLAGS[flag]}.")
        found[flag] = item
    return found


def url(setting: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(https?|file)://\S+", value):
        shown = re.sub(r"(?s)(\w+://)?.*@", r"\1********@", re.sub(r"(?<=/t/)[^/]+", "********", str(value)))
        raise refuse(setting, shown, "Give a URL that starts with https://, http:// or file://")
    return value


def token(setting: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]{16,4096}", value.strip()):
        raise InputError(f"{setting} is no token. Give 16 or more printable characters without spaces.")
    return value.strip()


def redis(setting: str, value: Any) -> str | None:
    if "@" in str(value):
        raise InputError(
            f"{setting} holds a login, which Ray would show on its command lines. Use a Redis that asks for a client "
            "certificate or for nothing, or set it to true for a private one."
        )
    if found := re.fullmatch(r"(rediss?://)?([\w.-]+):([0-9]{1,5})/?", str(value)):
        return f"{found[1] or 'redis://'}{found[2]}:{found[3]}"
    try:
        return PRIVATE if values.flag(setting, value) else None
    except InputError:
        raise refuse(setting, value, "Use true for a private Redis, or give yours as redis://HOST:PORT") from None


def entrypoint(setting: str, value: Any) -> str:
    try:
        return values.text(setting, value)
    except InputError:
        raise InputError(f"{setting} is not text. Give the whole command line as one, in quotes.") from None


def variable_name(setting: str, value: str) -> str:
    """The error does not show the value, which may be the secret in place of its name."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        raise InputError(
            f"{setting} takes the names of variables, such as HF_TOKEN. Export the value, and give the name."
        )
    return value


def state_dir_for_ssh(value: str) -> None:
    fix = "Use a path without a line break or ${, which ssh cannot be given"
    Verbatim(r"(?!.*\$\{)[^\r\n]+", fix).parse("ray_state_dir", value)


def runtime_env(setting: str, value: Any) -> dict[str, Any]:
    try:
        return values.mapping(setting, value)
    except InputError:
        raise InputError(f'{setting} is not a map. Give one, such as {{"pip": ["numpy"]}}.') from None

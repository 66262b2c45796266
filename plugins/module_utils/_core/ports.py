"""Every port that a node listens on. All are fixed, so that a firewall can list them."""

from __future__ import annotations

from .settings import PortSettings

# In order, from `ray_port` upward.
BLOCK = (
    "gcs",
    "raylet",
    "object_manager",
    "agent_grpc",
    "agent_http",
    "runtime_env_agent",
    "metrics",
    "autoscaler_metrics",
    "dashboard_metrics",
)
HEAD_ONLY = ("gcs", "autoscaler_metrics", "dashboard_metrics", "dashboard", "client")
# Below the kernel's ports for outgoing connections and Kubernetes' node ports, and around Ray Client's 23000-23999.
_BASES = (*range(19000, 23000, 1000), *range(24000, 30000, 1000), *range(11000, 17000, 1000))
BLOCKS = 1 + len(_BASES)


def block(number: int) -> PortSettings:
    """The port settings of a host's first cluster, 0, or of a further one."""
    if not number:
        return PortSettings(
            port=6379, dashboard_port=8265, client_port=10001, jupyter_port=8888, worker_ports=[17000, 18999]
        )
    base = _BASES[(number - 1) % len(_BASES)]
    return PortSettings(
        port=base,
        dashboard_port=base + 10,
        client_port=base + 11,
        jupyter_port=base + 12,
        worker_ports=[base + 20, base + 999],
    )


def named(settings: PortSettings, role: str = "head") -> dict[str, int]:
    """The single ports of a node in that role; its worker processes use `worker_ports` besides."""
    ports = {name: settings["port"] + offset for offset, name in enumerate(BLOCK)}
    ports.update(dashboard=settings["dashboard_port"], client=settings["client_port"])
    return {name: port for name, port in ports.items() if role == "head" or name not in HEAD_ONLY}


def redis(settings: PortSettings) -> int:
    """The private Redis listens on loopback alone, so no firewall lists it."""
    return settings["port"] + len(BLOCK)


def sftp(gcs: int) -> int:
    """Where a head serves the shared folder. In a further cluster's block, that is after JupyterLab's port."""
    return gcs + 13


def for_wheels(settings: PortSettings) -> int:
    """Where a host passes wheels on. The members can reach each other on Ray's ports, and Ray gives this out last."""
    return settings["worker_ports"][1]


def ranges(settings: PortSettings, role: str = "head") -> list[list[int]]:
    """All ports of a node in that role, as sorted [first, last] pairs."""
    return _merged([[port, port] for port in named(settings, role).values()] + [settings["worker_ports"]])


def by_setting(settings: PortSettings, role: str) -> dict[str, list[list[int]]]:
    """What a node holds through each setting. A head holds the ports of Redis and JupyterLab before it has either."""
    own = [port for name, port in named(settings, role).items() if name in BLOCK]
    found = {"port": [[port, port] for port in own], "worker_ports": [settings["worker_ports"]]}
    if role == "head":
        found["port"].append([redis(settings)] * 2)
        found.update({name: [[settings[name]] * 2] for name in ("dashboard_port", "client_port", "jupyter_port")})
    return found


def spans(settings: PortSettings, role: str) -> list[list[int]]:
    return _merged([pair for pairs in by_setting(settings, role).values() for pair in pairs])


def _merged(pairs: list[list[int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for first, last in sorted(pairs):
        if merged and merged[-1][1] + 1 == first:
            merged[-1][1] = last
        else:
            merged.append([first, last])
    return merged


def spelled(pairs: list[list[int]], dash: str = "-") -> list[str]:
    return [str(first) if first == last else f"{first}{dash}{last}" for first, last in pairs]

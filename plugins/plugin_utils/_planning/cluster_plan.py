"""What follows for the cluster from its hosts' settings and probes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ...module_utils._core import ports, ray_images, versions
from ...module_utils._core.settings import ClusterSettings, CodeSettings, EnvSettings, NodeSettings, Settings
from ...module_utils._core.values import InputError, listed
from ...module_utils._env.existing_env import setting_of
from ...module_utils._env.lock import added_by, covers, kind_of
from ...module_utils._system.records import Cluster, Lock, Probe
from .._settings import registry
from .._settings.definition import Scope
from .._settings.groups import serve
from .._settings.project import fit

Hosts = Mapping[str, Probe]
_FOR_ONE_POOL = "Set it once for all hosts, and what only some need in ray_pool_pip_packages"


def _require_one(what: str, by_host: Mapping[str, Any], fix: str) -> None:
    first, *others = by_host
    for host in others:
        if by_host[host] != by_host[first]:
            raise InputError(f"{what} is {by_host[first]!r} on {first} and {by_host[host]!r} on {host}. {fix}.")


def shortfall(head: str | None, workers: int, lost: Sequence[str], min_workers: int | None) -> str | None:
    """Why the run cannot succeed without these hosts, if it cannot."""
    if head in lost:
        return f"The head, {head}, has failed or is unreachable."
    needed = workers if min_workers is None else min(min_workers, workers)
    if workers - len(lost) < needed:
        hint = "Fix them, or accept fewer with ray_min_workers." if min_workers is None else f"{needed} are needed."
        return f"{len(lost)} of {workers} workers failed: {listed(lost)}. {hint}"
    return None


def _given_environments(settings: Settings, probes: Hosts) -> str:
    """Check that existing environments fit together, and return their Ray version."""
    given = {host: probe["given_env"] for host, probe in probes.items()}
    pythons = {host: env["python"] for host, env in given.items()}
    name = setting_of(settings)
    _require_one(f"The Python of {name}", pythons, "Ray needs the same patch version on every node")
    rays = {host: env["ray"] for host, env in given.items() if env["ray"]}
    if rays:
        _require_one(f"The Ray of {name}", rays, "Install the same version on every node")
    project = settings["requirements_file"] or {}
    for host, env in given.items():
        if not versions.allows(project.get("pythons"), env["python"]):
            raise InputError(
                f"ray_requirements_file needs Python {', '.join(project['pythons'])}, but {name} on {host} has "
                f"{env['python']}. Unset {name} to have a new environment built."
            )
        if "ray" in project and settings["version"] and env["ray"] not in (None, settings["version"]):
            raise InputError(
                f"ray_requirements_file needs Ray {settings['version']}, but {name} on {host} has {env['ray']}, which "
                f"rayfleet will not replace. Unset {name} to have a new environment built."
            )
        if env["ray"] and versions.too_old(env["ray"]) and settings["auth_mode"] == "token":
            raise InputError(
                f"{name} on {host} has Ray {env['ray']}, and releases before {versions.OLDEST_RAY} have no tokens. "
                f"Upgrade Ray there, or unset {name} to have a new environment built."
            )
        if not env["ray"] and versions.numbers(env["python"]) < versions.numbers(versions.PYTHONS[0]):
            raise InputError(
                f"{name} on {host} has Python {env['python']}, and Ray needs {versions.PYTHONS[0]} or newer. "
                "Name a newer environment, or have one made with ray_conda_packages."
            )
        if settings["version"] and env["ray"] not in (None, settings["version"]):
            raise InputError(
                f"ray_version is {settings['version']!r}, but {name} on {host} has Ray {env['ray']}, "
                "which rayfleet will not replace. Unset one of the two."
            )
        if not f"{env['python']}.".startswith(f"{settings['python_version'] or env['python']}."):
            raise InputError(
                f"ray_python_version is {settings['python_version']!r}, but {name} on {host} has "
                f"Python {env['python']}. Unset one of the two."
            )
    return str(next(iter(rays.values()), settings["version"] or versions.RAY))


def require_agreement(settings: Mapping[str, Settings]) -> None:
    for own in settings.values():
        if own["conda_file"] and "error" in own["conda_file"]:
            raise InputError(own["conda_file"]["error"])
        ray_images.require_tokens("ray_container_image", own["container_image"])
        fit.require_usable(own)
        if own["container_image"] and (own["requirements_file"] or own["pool_pip_packages"]):
            name = "ray_requirements_file" if own["requirements_file"] else "ray_pool_pip_packages"
            raise InputError(
                f"{name} and ray_container_image are both set, and the image decides a node's packages. Install them "
                "in the image, which may differ by pool, or list them for all nodes in ray_pip_packages."
            )
    files = {host: versions.fingerprint(own["requirements_file"]) for host, own in settings.items()}
    _require_one("The digest of ray_requirements_file", files, _FOR_ONE_POOL)
    if any(own.get("serve_config") for own in settings.values()):
        lacking = [host for host, own in settings.items() if not serve.has_package(own["pip_packages"])]
        if lacking:
            raise InputError(f"ray_serve_config is unset for {listed(lacking)}. Set it once for all hosts.")
    _require_one("ray_pip_packages", {host: own["pip_packages"] for host, own in settings.items()}, _FOR_ONE_POOL)
    for setting in registry.with_scope(Scope.SAME_EVERYWHERE):
        by_host = {host: own.get(setting.key) for host, own in settings.items()}
        _require_one(setting.name, by_host, "Set it once for all hosts")
    if any(own.get("shared_storage") for own in settings.values()):
        users = {host: own["user"] for host, own in settings.items()}
        _require_one("ray_user", users, "With ray_shared_storage, set it once for all hosts")
    for key, name in (("container_image", "ray_container_image"), ("env_path", _given_as(settings))):
        given = {host: "set" if own.get(key) else "unset" for host, own in settings.items()}
        _require_one(name, given, "Set it for all hosts or for none")


def _given_as(settings: Mapping[str, Settings]) -> str:
    return min(map(setting_of, settings.values()))


def images(settings: Mapping[str, Settings]) -> list[dict[str, Any]]:
    """The container images of these hosts or pools, each once."""
    found = {own["container_image"]: own["container_python"] for own in settings.values()}
    return [{"image": image, "interpreter": python} for image, python in found.items() if image]


def environment(
    head: str | None,
    settings: Mapping[str, Settings],
    probes: Hosts,
    peer: Probe | None,
    pool_images: Sequence[Mapping[str, Any]] = (),
    pool_packages: Sequence[Sequence[str]] = (),
) -> dict[str, Any]:
    """Who resolves the lock and for what kinds of host; and the lock, if that host has one that covers them."""
    require_agreement(settings)
    leader = head or next(iter(probes))
    common = next(iter(settings.values()))
    if common["env_path"]:
        return {"leader": leader, "lock": None, "resolve": False, "ray": _given_environments(common, probes)}
    lock = (peer or probes[leader])["lock"]
    if peer and not lock:
        raise InputError(f"The head, {head}, has other packages or versions than these. Include it in the run.")
    if common["container_image"]:
        # The leader's image comes first, and sets the versions. Tags are followed only when every node can follow.
        follow = not peer and settings[leader]["container_pull"] != "missing"
        own = {} if peer else {leader: settings[leader]}
        wanted = {kind["image"]: kind for kind in (*images({**own, **settings}), *pool_images)}
        resolve = follow or not lock or not wanted.keys() <= lock["images"].keys()
        hosts = [{**kind, "follow": follow, "leads": not peer and not at} for at, kind in enumerate(wanted.values())]
        return {"leader": leader, "lock": lock, "resolve": resolve, "hosts": hosts, "ray": None}
    nodes = [kind_of(probe["host"], added_by(settings[host])) for host, probe in probes.items()]
    # A cloud's workers install by themselves, and are taken to be of the head's kind.
    nodes += [kind_of((peer or probes[leader])["host"], added) for added in pool_packages]
    kinds = list({str(kind): kind for kind in nodes}.values())
    resolve = not lock or not all(covers(lock, kind) for kind in kinds)
    return {"leader": leader, "lock": lock, "resolve": resolve, "hosts": kinds, "ray": None}


class Work(TypedDict):
    """What the role ray_env has to do on one host."""

    send_wheels: bool
    install: bool
    place_code: bool
    run_setup: bool


def lacks_environment(settings: ClusterSettings, probe: Probe, lock: Lock | None) -> bool:
    if settings["env_path"]:
        return not probe["given_env"]["complete"]
    return not lock or probe["installed"] != lock["id"]


def work(settings: CodeSettings, probe: Probe, plan: Mapping[str, Any]) -> Work:
    install = plan["resolve"] or lacks_environment(settings, probe, plan["lock"])
    lacks_wheels = settings["wheel_dir"] is not None and not probe["has_wheels"]
    return Work(
        # Jobs install from the wheel folder too.
        send_wheels=lacks_wheels and (install or not probe["has_wheel_copy"]),
        install=install,
        place_code=bool(settings["git_repos"] or settings["file_mounts"] or probe["code"] is not None),
        run_setup=bool(settings["setup_commands"]),
    )


def solves_for_driver(settings: EnvSettings) -> bool:
    """Whether conda takes the version of CUDA from the driver of the host that resolves the lock."""
    return bool(settings["conda_packages"] or settings["conda_file"]) and not settings["conda_cuda"]


def dashboard_url(head_address: str, settings: NodeSettings, at_head: Probe) -> str:
    """Where the dashboard listens. By default that is the head's loopback. `at_head` is empty for a foreign head."""
    if "ports" in at_head:
        host, port = settings["dashboard_host"], at_head["ports"]["dashboard_port"]
    elif node := at_head.get("node"):
        host, port = str(node["dashboard_host"]), node["ports"]["dashboard"]
    else:
        host, port = head_address, settings["dashboard_port"]
    return f"http://{head_address if host == '0.0.0.0' else host}:{port}"


def _head_of(
    head: str | None, settings: Mapping[str, Settings], probes: Hosts, peer: Probe | None
) -> tuple[list[Any], list[int]]:
    """The head's address and GCS port, and its other ports that workers use."""
    if not head:
        common = next(iter(settings.values()))
        name, port = common["head_address"] or []
        return [name, port or common["port"]], []
    if peer:
        if not (node := peer["node"]) or node["role"] != "head":
            raise InputError(f"The head, {head}, is not set up. Include it in the run.")
        address, named, span = node["address"], node["ports"], node["worker_ports"]
    else:
        own = settings[head] | probes[head].get("ports", {})
        address, named, span = probes[head]["address"], ports.named(own), own["worker_ports"]
    return [address, named["gcs"]], [named["gcs"], named["raylet"], named["object_manager"], span[0]]


def cluster(
    head: str | None,
    settings: Mapping[str, Settings],
    probes: Hosts,
    peer: Probe | None,
    inventory: Sequence[str],
    network: str | None = None,
    later: Mapping[str, str] | None = None,
) -> Cluster:
    """Where the head is and who the members are: on a cloud, whoever is in the cluster's `network`.

    `later` has the addresses of the hosts that `serial` has not reached yet.
    """
    gcs, head_ports = _head_of(head, settings, probes, peer)
    at_head = peer or (probes[head] if head else {})
    owners: dict[str, str] = {gcs[0]: head} if head else {}
    for host, probe in probes.items():
        address, node = probe["address"], probe["node"] or {}
        if host != head and "127.0.0.1" in (address, gcs[0]):
            raise InputError(
                "ray_network is 'loopback', which suits only a cluster of one host. Give an interface or CIDR."
            )
        if owners.setdefault(address, host) != host:
            raise InputError(
                f"{owners[address]} and {host} both have the address {address}. Drop one, or set ray_network."
            )
        moved = probe["running"] and host != head and node["head"][0] != gcs[0]
        # On a cloud the tags say whose worker it is, and a new head may have another address and token.
        if moved and head and not network and probe["token"] != at_head["token"]:
            raise InputError(
                f"{host} runs in another cluster named {settings[host]['cluster_name']}, of {node['head'][0]}. "
                "Take it out of that one with down, or choose another ray_cluster_name."
            )

    # A host that is in the inventory and not in this run stays a member.
    known = at_head.get("members") or {}
    members = {host: known[host] for host in inventory if host in known}
    members.update(later or {})
    members.update({host: address for address, host in owners.items()})
    if network:
        return {"head": gcs, "head_ports": head_ports, "members": {"(network)": network}}
    if not head:
        members["(head)"] = gcs[0]
    if peer and peer["filters"] and not set(members.values()) <= set(known.values()):
        raise InputError("The other nodes' firewalls do not know these hosts yet. Run on all hosts, without a limit.")
    # All hosts end at the head's time, also one that is added later.
    expiry = peer.get("expiry") if peer else (at_head or next(iter(probes.values()))).get("deadline")
    return {"head": gcs, "head_ports": head_ports, "members": members, "expiry": expiry}

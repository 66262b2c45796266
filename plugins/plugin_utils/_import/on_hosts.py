"""A `ray up` file of the local provider, as a static inventory."""

from __future__ import annotations

import ipaddress
import shlex
from typing import Any

from ...module_utils._core import values
from ...module_utils._core.values import InputError, refuse
from .._settings import checks
from . import software
from .draft import Draft, Node
from .node_python import Machines
from .report import Item


def _host(path: str, value: Any) -> str:
    host = checks.HOST.parse(path, value)
    if host.startswith(("YOUR_HEAD_NODE", "WORKER_NODE_")):
        raise refuse(path, host, "That is the placeholder of Ray's example: give the host's name or address")
    return host


def _login(auth: Item, variables: dict[str, Any]) -> str:
    user = variables["ansible_user"] = auth["ssh_user"].take(checks.USER.parse, "ansible_user and ray_user")
    if auth["ssh_private_key"]:
        variables["ansible_ssh_private_key_file"] = auth["ssh_private_key"].text()
        auth["ssh_private_key"].kept("ansible_ssh_private_key_file. It is not copied to the head")
    # `ray up` records no host keys, so its users have none, and ssh would ask about each host.
    options = ["-o", "StrictHostKeyChecking=accept-new"]
    if auth["ssh_proxy_command"]:
        options += ["-o", f"ProxyCommand={auth['ssh_proxy_command'].text()}"]
        auth["ssh_proxy_command"].kept("ansible_ssh_common_args")
    variables["ansible_ssh_common_args"] = shlex.join(options)
    auth["ssh_public_key"].dropped("The hosts already accept your key")
    return user


def _workers(file: Item, head: str) -> list[str]:
    hosts: list[str] = []
    for item in file["provider"]["worker_ips"].each():
        if (host := item.parse(_host)) == head or host in hosts:
            item.dropped(f"{host} is listed already, and a host runs one node", warn=True)
        else:
            hosts.append(host)
            item.kept(f"ray_workers: {host}")
    most = file["max_workers"].otherwise(str(len(hosts)))
    if (limit := most.parse(values.count)) < len(hosts):
        most.changed(f"Only the first {limit} workers join. Left out: {', '.join(hosts[limit:])}", warn=True)
    else:
        most.kept(f"All {len(hosts)} workers join")
    for key in ("min_workers", "initial_workers"):
        if file[key]:
            file[key].parse(values.count)
            file[key].changed("Every worker in the inventory joins")
    return hosts[:limit]


def _is_address(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def convert(file: Item, draft: Draft) -> dict[str, Any]:
    provider = file["provider"]
    if provider["coordinator_address"]:
        raise InputError(
            "provider.coordinator_address borrows hosts from Ray's coordinator, which rayfleet does not do. "
            "List the hosts in head_ip and worker_ips."
        )
    draft.vars["ray_cluster_name"] = draft.keys.pop("name")
    provider["type"].kept("An inventory of SSH hosts. Ray runs under systemd, which takes sudo; see ray_service")
    head = provider["head_ip"].take(_host, "ray_head")
    hosts = _workers(file, head)
    user = _login(file["auth"], draft.vars)
    file["idle_timeout_minutes"].dropped("Your own hosts stay in the cluster")
    file.drop(("head_node", "worker_nodes", "available_node_types", "head_node_type"), "Hosts have no node types", True)
    nothing = Item(file.report, None)
    draft.pools = {"workers": Node()} if hosts else {}
    members = [software.Member(node, nothing) for node in draft.nodes]
    software.read(file, draft, user, members[0], members[1:], Machines.PREPARED)
    draft.hoist()

    own, through_head = {}, {}
    if provider["external_head_ip"]:
        own["ansible_host"] = provider["external_head_ip"].take(_host, "ansible_host")
        own.update({"ray_network": f"{head}/32"} if _is_address(head) else {})
        if not file["auth"]["ssh_proxy_command"]:
            key = draft.vars.get("ansible_ssh_private_key_file")
            check = shlex.split(draft.vars["ansible_ssh_common_args"])
            hop = shlex.join(["ssh", *check, *(["-i", key] if key else []), "-l", user]).replace("%", "%%")
            proxy = f"ProxyCommand={hop} -W %h:%p {own['ansible_host']}"
            through_head["ansible_ssh_common_args"] = shlex.join([*check, "-o", proxy])
            provider["external_head_ip"].changed("Workers are reached through the head")
    workers = Node({"hosts": dict.fromkeys(hosts)}, {**draft.pools["workers"].vars, **through_head}) if hosts else None
    return {
        "all": {"vars": draft.vars},
        "ray_head": Node({"hosts": {head: own or None}}, draft.head.vars).plain(),
        "ray_workers": workers.plain() if workers else None,
    }

"""Opens Ray's ports to the cluster's members in ufw or firewalld, and with `ray_firewall` closes them to the rest.

Only Ray's ports are ever closed, and SSH's port is refused as one of them, so SSH cannot be locked out.
"""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._core import ports
from .._core.boot_script import JOIN_PORT
from .._core.settings import NodeSettings
from .._launcher.config import read_json
from . import units
from .changes import Changes, to_json
from .layout import CONFIG, SIGNATURE, Layout
from .system import install_package, run, which
from .units import Unit


class Opening(NamedTuple):
    """Ranges of ports, and the addresses that may reach them."""

    pairs: list[list[int]]
    sources: Sequence[str]


def _table(layout: Layout) -> str:
    return "inet rayfleet_" + layout.name.replace("-", "_")


def ruleset(layout: Layout, pairs: list[list[int]], sources: Sequence[str]) -> str:
    """One transaction that replaces our table and touches no other."""
    listed = ", ".join(ports.spelled(pairs))
    return f"""{SIGNATURE}
table {_table(layout)}
delete table {_table(layout)}
table {_table(layout)} {{
    set members {{
        type ipv4_addr; flags interval; auto-merge
        elements = {{ {", ".join(sources)} }}
    }}
    chain input {{
        type filter hook input priority -1; policy accept;
        iif lo accept
        ip saddr @members accept
        tcp dport {{ {listed} }} tcp flags & (syn | ack) == syn drop
    }}
}}
"""


def _restrict(layout: Layout, pairs: list[list[int]], sources: Sequence[str], changes: Changes) -> None:
    if not which("nft") and changes.note("install nftables"):
        install_package("nftables")
    rules, nft = layout.config / "firewall.nft", which("nft") or "/usr/sbin/nft"
    written = changes.write(rules, ruleset(layout, pairs, sources))
    # The rules have their own unit, so that a change of members restarts no node. It follows nftables.service, which
    # flushes all tables.
    name, nftables, load = layout.side_unit("firewall"), "nftables.service", f"{nft} -f {rules}"
    unit = Unit(Description=f"Ray's ports for the members of the cluster {layout.name} only")
    unit.add("Unit", After=nftables, PartOf=nftables, ReloadPropagatedFrom=nftables, Before=layout.unit)
    unit.add("Service", Type="oneshot", RemainAfterExit="yes", ExecStart=load, ExecReload=load)
    units.install(name, unit.add("Install", WantedBy=f"multi-user.target {nftables}"), changes)
    absent = run([nft, "list", "table", *_table(layout).split()]).returncode
    stale = written or absent or layout.read("firewall.json").get("loaded") != [pairs, list(sources)]
    if stale and changes.note(f"load {rules}"):
        run([nft, "-f", rules], "nftables refuses the rules")
        run(["systemctl", "start", name], f"Cannot start {name}")


def _unrestrict(layout: Layout, changes: Changes) -> None:
    rules = layout.config / "firewall.nft"
    if rules.exists():
        units.remove(layout.side_unit("firewall"), changes)
        if not changes.check:
            run(["nft", "delete", "table", *_table(layout).split()])
        changes.remove(rules)


def _has_ufw() -> bool:
    conf = Path("/etc/ufw/ufw.conf")
    return bool(os.access(conf, os.R_OK) and which("ufw") and re.search(r"(?m)^ENABLED=yes", conf.read_text()))


def _has_firewalld() -> bool:
    return bool(which("firewall-cmd")) and not run(["systemctl", "is-active", "firewalld"]).returncode


def is_on() -> bool:
    return _has_ufw() or _has_firewalld()


def _ufw_rules(openings: Sequence[Opening]) -> list[list[str]]:
    if not _has_ufw():
        return []
    return [["ufw", source, ",".join(ports.spelled(pairs, ":"))] for pairs, sources in openings for source in sources]


def _firewalld_rules(openings: Sequence[Opening]) -> list[list[str]]:
    if not _has_firewalld():
        return []
    # Every active zone gets the rule, since a member's packets may arrive in any of them.
    zones = re.findall(r"(?m)^(\S+)", run(["firewall-cmd", "--get-active-zones"]).stdout)
    zones.append(run(["firewall-cmd", "--get-default-zone"], "firewalld does not answer").stdout.strip())
    rule = 'rule family="ipv4" source address="{}" port port="{}" protocol="tcp" accept'
    return [
        ["firewalld", zone, rule.format(source, span)]
        for zone in sorted(set(zones))
        for pairs, sources in openings
        for source in sources
        for span in ports.spelled(pairs)
    ]


def _existing(rules: Sequence[list[str]]) -> list[list[str]]:
    """The rules among these that exist already, and so are not ours to remove later."""
    ufw = run(["ufw", "show", "added"]).stdout if any(rule[0] == "ufw" for rule in rules) else ""
    zones = {rule[1] for rule in rules if rule[0] == "firewalld"}
    rich = {zone: run(["firewall-cmd", "--permanent", f"--zone={zone}", "--list-rich-rules"]).stdout for zone in zones}
    return [
        [tool, place, detail]
        for tool, place, detail in rules
        if (f"from {place} to any port {detail} proto tcp" in ufw if tool == "ufw" else detail in rich[place])
    ]


def _edit(layout: Layout, rules: Sequence[list[str]], add: bool) -> None:
    for _, source, span in (rule for rule in rules if rule[0] == "ufw" and which("ufw")):
        words = ["allow", "proto", "tcp", "from", source, "to", "any", "port", span]
        run(
            ["ufw", *words, "comment", f"rayfleet {layout.name}"] if add else ["ufw", "delete", *words],
            "ufw refuses a rule",
        )
    for zone in {rule[1] for rule in rules if rule[0] == "firewalld" and which("firewall-cmd")}:
        verb = "--add-rich-rule=" if add else "--remove-rich-rule="
        words = [f"--zone={zone}", *(verb + rule[2] for rule in rules if rule[:2] == ["firewalld", zone])]
        # Edit the runtime and the permanent rules separately, since a reload would drop other people's runtime rules.
        if run(["systemctl", "is-active", "firewalld"]).returncode:
            run(["firewall-offline-cmd", *words])
        else:
            for scope in ([], ["--permanent"]):
                run(["firewall-cmd", *scope, *words], "firewalld refuses a rule" if add else None)


def _of_other_clusters(layout: Layout) -> list[list[str]]:
    """Clusters that share hosts need the same rule for training. Each records it, and the last one removes it."""
    paths = [path for path in CONFIG.glob("*/firewall.json") if path.parent != layout.config]
    return [rule for path in paths for rule in read_json(str(path)).get("rules", [])]


def _open(
    layout: Layout, wanted: list[list[str]], record: dict[str, Any], changes: Changes, file: str = "firewall.json"
) -> None:
    """Rules are recorded before they are made, so that an interrupted run leaves none unknown."""
    before = layout.read(file)
    made = before.get("rules", [])
    new = [rule for rule in wanted if rule not in made]
    shared = _of_other_clusters(layout)
    existing = _existing([rule for rule in new if rule not in shared])
    new = [rule for rule in new if rule not in existing]
    old = [rule for rule in made if rule not in wanted]
    kept = [rule for rule in made if rule in wanted]
    path = layout.config / file
    if (new or old or before.get("unfinished")) and changes.note(
        f"open {len(new)} and close {len(old)} firewall rules"
    ):
        Changes().write(path, to_json({**before, "rules": made + new, "unfinished": True}))
        _edit(layout, kept + new if before.get("unfinished") else new, add=True)
        _edit(layout, [rule for rule in old if rule not in shared], add=False)
    if kept or new or record:
        changes.write(path, to_json({**record, "rules": kept + new}), show=False)
    else:
        changes.remove(path)


def _resolved(member: str) -> str:
    """An existing head may be given by name."""
    return member if re.fullmatch(r"[0-9./]+", member) else socket.gethostbyname(member)


def _ephemeral_ports() -> list[list[int]]:
    """Ray Train, Gloo and NCCL listen on whichever ports the kernel gives them."""
    return [list(map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()))]


def apply(layout: Layout, settings: NodeSettings, members: Mapping[str, str], changes: Changes) -> None:
    if not layout.systemd:
        return
    pairs = ports.ranges(settings, settings["role"]) + [[JOIN_PORT, JOIN_PORT]] * layout.bundle.exists()
    if settings["shared_storage"] and settings["role"] == "head":
        pairs.append([ports.sftp(settings["port"])] * 2)
    if not (settings["firewall"] or which("ufw") or which("firewall-cmd") or layout.read("firewall.json")):
        return
    nodes = sorted(set(map(_resolved, members.values())))
    sources = sorted({*nodes, *settings["allowed_cidrs"]})
    openings = [Opening(pairs, sources), Opening(_ephemeral_ports(), nodes)]
    wanted = _ufw_rules(openings) + _firewalld_rules(openings)
    record: dict[str, Any] = {}
    if settings["firewall"]:
        _restrict(layout, pairs, sources, changes)
        record["loaded"] = [pairs, sources]
    else:
        _unrestrict(layout, changes)
    _open(layout, wanted, record, changes)


def open_port(layout: Layout, service: str, port: int, sources: Sequence[str], changes: Changes) -> None:
    """Open the port of another service, such as JupyterLab, to these sources, and close it to any earlier ones."""
    openings = [Opening([[port, port]], sources)]
    wanted = _ufw_rules(openings) + _firewalld_rules(openings) if sources else []
    _open(layout, wanted, {}, changes, f"firewall-{service}.json")


def remove(layout: Layout, changes: Changes) -> None:
    _unrestrict(layout, changes)
    _open(layout, [], {}, changes)

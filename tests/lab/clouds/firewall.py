"""The nftables rules that give the lab's VMs a cloud's network: public addresses, firewalls and a way out.

Every VM has a /32 address and the lab's namespace as its gateway, so all of its packets pass these rules.
"""

import ipaddress

from .. import BRIDGE_ADDRESS, LAPTOP_ADDRESS

_TABLE = """\
table ip cloud {{}}
delete table ip cloud
table ip cloud {{
    chain translate {{
        type nat hook output priority -110
        {translations}
    }}
    chain translate_for_laptop {{
        type nat hook prerouting priority -110
        ip saddr != {laptop} accept
        {translations}
    }}
    chain from_controller {{
        type filter hook output priority 0
        ct state established,related accept
        ct status dnat jump to_vm
        oifname "cloud0" jump to_vm
    }}
    chain between_vms {{
        type filter hook forward priority 0
        iifname != "cloud0" oifname != "cloud0" accept
        ip saddr {laptop} ct state established,related accept
        ip saddr {laptop} ct status dnat jump to_vm
        ip daddr {laptop} ct direction reply accept
        {neighbours}
        drop
    }}
    chain from_vms {{
        type filter hook input priority 0
        iifname != "cloud0" accept
        {outbound}
        drop
    }}
    chain to_vm {{
        {inbound}
        drop
    }}
    {chains}
}}
"""


def _set(items):
    return "{ " + ", ".join(map(str, items)) + " }"


def _lines(rule):
    networks = [ipaddress.ip_network(source, strict=False) for source in rule.sources]
    sources = list(ipaddress.collapse_addresses(network for network in networks if network.version == 4))
    protocols = ["tcp", "udp"] if rule.protocol == "*" and rule.ports else [rule.protocol]
    for protocol in protocols if sources else ():
        ports = rule.ports if protocol in ("tcp", "udp", "sctp") else ()
        matches = [f"{protocol} dport {each}" for each in ports] or [
            "" if protocol == "*" else f"ip protocol {protocol}"
        ]
        for match in matches:
            yield f"ip saddr {_set(sources)} {match} {'return' if rule.allow else 'drop'}"


def ruleset(exposures, metadata_port):
    """`exposures` maps each machine that is powered on to its Exposure. Packets for any other vanish."""
    parts = {name: [] for name in ("translations", "neighbours", "outbound", "inbound", "chains")}
    for number, (machine, exposure) in enumerate(exposures.items()):
        here = machine.address
        if exposure.public_address:
            parts["translations"].append(f"ip daddr {exposure.public_address} dnat to {here}")
        peers = _set(other.address for other in exposures if other.network == machine.network)
        parts["neighbours"] += [
            f"ip daddr {here} ip saddr {peers} ct state established,related accept",
            f"ip daddr {here} ip saddr {peers} ct status ! dnat jump to_vm",
        ]
        way_out = "" if exposure.outbound_address else f"ip daddr {BRIDGE_ADDRESS} tcp dport {metadata_port}"
        parts["outbound"] += [f"ip saddr {here} ct direction reply accept", f"ip saddr {here} {way_out} accept"]
        for layer, rules in enumerate(exposure.firewalls):
            lines = [line for rule in rules for line in _lines(rule)]
            parts["chains"].append("\n".join([f"chain vm{number}_{layer} {{", *lines, "drop", "}"]))
            parts["inbound"].append(f"ip daddr {here} jump vm{number}_{layer}")
        parts["inbound"].append(f"ip daddr {here} accept")
    return _TABLE.format(laptop=LAPTOP_ADDRESS, **{name: "\n".join(lines) for name, lines in parts.items()})

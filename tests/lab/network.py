"""The lab's bridges and the hosts' interfaces. Nothing here has a route out.

lab0    10.77.0.1/16: the controller, the mirrors and the static hosts.
lab1    the hosts' further interfaces; the controller has no address on it.
cloud0  a cloud's VMs, in any subnet. Their routes are in a table that only answers and forwarded packets use,
        so the controller reaches a VM only through a public address, which is translated as a cloud would.
"""

from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network
from pathlib import Path

from . import BRIDGE_ADDRESS, METADATA_ADDRESS, call

STATIC = IPv4Network("10.77.0.0/16")
PUBLIC = IPv4Network("203.0.113.0/24")
CLOUD_TABLE = 100

CREATE = f"""\
link set lo up
link add lab0 address 02:77:ff:00:00:00 up type bridge
link add lab1 address 02:77:ff:00:00:01 up type bridge
link add cloud0 address 02:77:ff:00:00:02 up type bridge
address add {BRIDGE_ADDRESS}/16 dev lab0
address add {METADATA_ADDRESS}/32 dev cloud0
route add {PUBLIC} dev cloud0 src {BRIDGE_ADDRESS}
rule add from {BRIDGE_ADDRESS} table {CLOUD_TABLE}
rule add from {METADATA_ADDRESS} table {CLOUD_TABLE}
rule add iif cloud0 table {CLOUD_TABLE}
"""

TRANSLATE = """
table ip lab {
    map public { type ipv4_addr : ipv4_addr; }
    chain output { type nat hook output priority -100; dnat to ip daddr map @public; }
    chain prerouting { type nat hook prerouting priority -100; dnat to ip daddr map @public; }
}
"""

SYSCTLS = {
    # As a router, the bridge answers "unreachable" for every outside address, where a plain host would stay silent.
    "ip_forward": 1,
    "icmp_ratelimit": 0,
    "conf/all/rp_filter": 0,
    "conf/default/rp_filter": 0,
    "conf/all/send_redirects": 0,
    "conf/default/send_redirects": 0,
}


def ip(script, *options):
    call("ip", *options, "-batch", "-", input=script)


def create():
    for name, value in SYSCTLS.items():
        Path("/proc/sys/net/ipv4", name).write_text(str(value))
    ip(CREATE)
    call("nft", "-f", "-", input=TRANSLATE)


def map_public(public, private):
    call("nft", "add", "element", "ip", "lab", "public", f"{{ {public} : {private} }}")


def unmap_public(public):
    call("nft", "delete", "element", "ip", "lab", "public", f"{{ {public} }}")


@dataclass(frozen=True)
class Interface:
    """Interface number `position` of host number `host`."""

    host: int
    position: int
    address: IPv4Interface
    bridge: str

    @property
    def port(self):
        return f"h{self.host}e{self.position}"

    def plug(self, namespace):
        device, address = f"eth{self.position}", self.address.ip
        # The hardware address follows from the IP address, so that no neighbour's cache goes stale.
        mac = ":".join(f"{byte:02x}" for byte in (2, self.position, *address.packed))
        outside = [
            f"link add {self.port} master {self.bridge} up type veth peer name {device} address {mac} netns {namespace}"
        ]
        inside = ["link set lo up", f"address add {self.address} dev {device}", f"link set {device} up"]
        if self.position == 0:
            inside += [f"route add {BRIDGE_ADDRESS} dev eth0", f"route add default via {BRIDGE_ADDRESS}"]
        if self.bridge == "cloud0":
            outside.append(f"route replace {address} dev cloud0 table {CLOUD_TABLE}")
        ip("\n".join(outside))
        ip("\n".join(inside), "-netns", namespace)

    def set_link(self, up):
        call("ip", "link", "set", self.port, "up" if up else "down")

    def unplug(self):
        call("ip", "link", "delete", self.port)

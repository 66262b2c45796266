"""A place in the lab for the controller, behind a slow link. Hosts, mirrors and stand-ins stay close to one another."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

from lab import BRIDGE_ADDRESS, LAPTOP_ADDRESS, call, network

from . import BenchmarkError

ENTER = ("nsenter", "--net=/run/netns/laptop")


def _await_link(name: str) -> None:
    deadline = time.monotonic() + 30
    while not Path("/sys/class/net", name).exists():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"the device {name} did not appear")
        time.sleep(0.05)


def plug_in(round_trip_ms: int) -> None:
    """With wirefilter, since not every kernel has netem. All of it ends with the lab."""
    hub = Path(os.environ["LAB_DIR"], "hub")
    call("vde_switch", "--daemon", "--hub", "--tap", "near", "--sock", hub)
    wire = 'sleep infinity | wirefilter -v "$0":tap://far -d "$1"'
    subprocess.Popen(
        ["sh", "-c", wire, hub, str(round_trip_ms // 2)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    _await_link("near")
    _await_link("far")
    outside = ["link set near master lab0 up", "netns add laptop", "link set far netns laptop"]
    network.ip("\n".join([*outside, f"rule add from {LAPTOP_ADDRESS} table {network.CLOUD_TABLE}"]))
    inside = ["link set lo up", f"address add {LAPTOP_ADDRESS}/16 dev far", "link set far up"]
    network.ip("\n".join([*inside, f"route add default via {BRIDGE_ADDRESS}"]), "-netns", "laptop")

"""Control the lab's hosts from any process inside the lab.

Calls that name several hosts act on all at once. Those that boot a host return when it accepts SSH logins.
"""

import json
import socket
import subprocess

from . import CONTROL_SOCKET, LabError

HOST_ENV = ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LANG=C.UTF-8"]


def _ask(operation, **arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(CONTROL_SOCKET))
        except OSError as error:
            raise LabError(f"this works only as root inside tests/lab/run ({error})") from None
        connection.sendall(json.dumps({"operation": operation, "arguments": arguments}).encode() + b"\n")
        with connection.makefile() as replies:
            reply = json.loads(replies.readline() or '{"error": "the lab failed; see its traceback above"}')
    if "error" in reply:
        raise LabError(reply["error"])
    return reply["result"]


def hosts():
    """By name: name, address, public_address, interfaces, image, baked, state, host_key, and the pid of its systemd."""
    return _ask("hosts")


def command_line(name, command):
    """The arguments that run `command`, a list or shell text, on the host as root and without SSH."""
    known = hosts()
    if name not in known:
        raise LabError(f"no host is named {name!r}; there are {', '.join(known) or 'none'}")
    if not known[name]["pid"]:
        raise LabError(f"{name} is not running")
    words = ["sh", "-c", command] if isinstance(command, str) else [str(word) for word in command]
    return ["nsenter", f"--target={known[name]['pid']}", "--all", "/usr/bin/env", "-i", *HOST_ENV, *words]


def execute(name, command, input=None, check=True, timeout=None):
    """Run `command` on the host and return the CompletedProcess, with its output as text."""
    done = subprocess.run(
        command_line(name, command), input=input or "", capture_output=True, text=True, timeout=timeout
    )
    if check and done.returncode:
        raise LabError(f"{command!r} exited with {done.returncode} on {name}:\n{done.stdout}{done.stderr}")
    return done


def add(name, image="debian12", baked=None, cloud_address=None, public_address=None, files=None):
    """Boot a new host with a fresh host key, and return its description.

    baked: whether it has /opt/ray; by default as the lab's --baked.
    cloud_address: such as 10.0.0.4/24. It makes the host a cloud's VM: not in the inventory, without the lab's key,
        and reachable from the controller only at `public_address`, which is in 203.0.113.0/24.
    files: written before the first boot; path to text, or to {"text" or "base64": ..., "mode": 0o755}.
    """
    addresses = {"cloud_address": cloud_address, "public_address": public_address}
    return _ask("add", name=name, image=image, baked=baked, files=files, **addresses)


def remove(*names):
    """Cut the power and discard the host."""
    _ask("remove", names=names)


def start(*names):
    """Boot a stopped host."""
    _ask("start", names=names)


def stop(*names):
    """Shut down cleanly."""
    _ask("stop", names=names)


def power_off(*names):
    """Cut the power: no peer is told."""
    _ask("power_off", names=names)


def reboot(*names):
    """Shut down cleanly and boot again."""
    _ask("reboot", names=names)


def crash(*names):
    """Cut the power and boot again on the same disk."""
    _ask("crash", names=names)


def reset(*names):
    """Boot on a fresh disk, with the same address and host key."""
    _ask("reset", names=names)


def capture(name):
    """Copy the host's disk, and return an image for `add`. What the host wrote is in LAB_DIR/captured/IMAGE."""
    return _ask("capture", name=name)


def link(name, up):
    """Plug or pull the host's cables."""
    _ask("link", name=name, up=up)


def nic(name, address):
    """Add an interface, such as 192.168.50.11/24, on a bridge that only such interfaces share."""
    _ask("nic", name=name, address=address)


def disk(name, size):
    """Limit what the host can write to its disk in all, such as 200M."""
    _ask("disk", name=name, size=size)


def count_downloads():
    """By file name, how often the index has sent each wheel since the last call."""
    return _ask("count_downloads")


def limit_mirrors(mbits):
    """Have all downloads from the mirrors share a link of this many Mbit/s. With 0 there is no limit."""
    _ask("limit_mirrors", mbits=mbits)

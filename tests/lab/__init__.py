"""The lab: Debian hosts with their own systemd, sshd and disk, on a network with no route out.

docs/development/testing.md describes it.
"""

import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# A tmpfs that exists only in the lab's mount namespace.
LAB_DIR = Path("/run/lab")
CONTROL_SOCKET = LAB_DIR / "control.sock"
BRIDGE_ADDRESS = "10.77.0.1"
# A controller in a namespace of its own, which the benchmarks put behind a slow link.
LAPTOP_ADDRESS = "10.77.0.2"
METADATA_ADDRESS = "169.254.169.254"
MIRROR_PORT = 8080
MIRROR_URL = f"http://{BRIDGE_ADDRESS}:{MIRROR_PORT}"
USER = "lab"


class LabError(Exception):
    """A failure whose message is all that the user needs."""


def call(*argv, **options):
    """Run a program and return its standard output; its failure is a LabError that quotes it."""
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    words = [str(word) for word in argv]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise LabError(f"`{' '.join(words)}` exited with {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout

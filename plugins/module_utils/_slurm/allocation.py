"""What one node of a job has of its machine: CPUs, memory, GPUs, ports and a folder."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .._core.settings import NodeSettings, by_name
from .._system.system import HostError

# Above the blocks of clusters on SSH hosts, and below the ports that Linux hands out by itself.
FIRST_PORT, BLOCK, BLOCKS = 30000, 16, 172
_STORE_SHARE, _LEAST_STORE, _MOST_STORE = 0.3, 80 * 2**20, 200 * 10**9
# For Ray's own processes, which count against the job's memory too.
_RESERVE = 2**30


def _cpus(environ: Mapping[str, str]) -> int:
    """SLURM_JOB_CPUS_PER_NODE reads like `4(x2),8`."""
    runs = re.findall(r"([0-9]+)(?:\(x([0-9]+)\))?", environ["SLURM_JOB_CPUS_PER_NODE"])
    return [int(count) for count, times in runs for _ in range(int(times or 1))][int(environ["SLURM_NODEID"])]


def resources(environ: Mapping[str, str], settings: NodeSettings, shared_memory: int) -> dict[str, int | None]:
    """The allocation, or less where a setting says so. Ray would see the whole machine."""
    cpus = _cpus(environ)
    gpus = int(environ.get("SLURM_GPUS_ON_NODE") or len(re.findall("[^,]+", environ.get("SLURM_STEP_GPUS", ""))))
    shares = (("NODE", 1), ("CPU", cpus), ("GPU", gpus))
    total = (
        next((int(environ[name]) * n for per, n in shares if (name := f"SLURM_MEM_PER_{per}") in environ), 0) * 2**20
    )
    store, memory = settings["object_store_memory"], None
    if total:
        usable = total - min(_RESERVE, (total - (store or 0)) // 2)
        store = store or max(_LEAST_STORE, int(min(usable * _STORE_SHARE, shared_memory * 0.9, _MOST_STORE)))
        if store >= total:
            raise HostError(
                f"The job has {total // 2**20} MiB, and the object store takes {store // 2**20}. Raise memory."
            )
        memory = usable - store
    found = {"num_cpus": cpus, "num_gpus": gpus, "memory": memory}
    limits = {name: [n for n in (amount, by_name(settings)[name]) if n is not None] for name, amount in found.items()}
    return {**{name: min(amounts, default=None) for name, amounts in limits.items()}, "object_store_memory": store}


def claim_ports(job: int) -> tuple[int, socket.socket]:
    """The first port of a free block. The block is ours, against any user's job, while the socket stays open."""
    for step in range(BLOCKS):
        first = FIRST_PORT + (job + step) % BLOCKS * BLOCK
        claim = socket.socket()
        with contextlib.suppress(OSError):
            claim.bind(("", first + BLOCK - 1))
            for port in range(first, first + BLOCK - 1):
                with socket.socket() as trial:
                    trial.bind(("", port))
            return first, claim
        claim.close()
    raise HostError(
        f"This node has no {BLOCK} free ports in a row between {FIRST_PORT} and {FIRST_PORT + BLOCK * BLOCKS}."
    )


def make_folders(short: Path, scratch: str | None) -> Path:
    """Make `short`, and return the folder in `scratch` to which its `data` leads. A socket's path has 107 bytes."""
    place = os.path.expanduser(os.path.expandvars(scratch or os.environ.get("SLURM_TMPDIR") or tempfile.gettempdir()))
    if not os.path.isabs(place) or "$" in place:
        raise HostError(f"scratch is {scratch!r}, which gives {place!r} in the job. Use a variable that the job has.")
    try:
        os.makedirs(place, mode=0o700, exist_ok=True)
        data = Path(tempfile.mkdtemp(prefix=f"ray-{os.environ['SLURM_JOB_ID']}-", dir=place))
    except OSError as error:
        raise HostError(f"scratch is {place!r}, where this node cannot write ({error.strerror}). Change it.") from None
    short.mkdir(0o700)
    (short / "data").symlink_to(data)
    return data

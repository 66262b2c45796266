"""The variables that select a step's GPUs. Unless gres.conf names the vendor, Slurm sets those of every vendor."""

from __future__ import annotations

from collections.abc import MutableMapping
from pathlib import Path

_AMD = "ROCR_VISIBLE_DEVICES"
# Each vendor's variable, and the files that show its driver.
_VENDORS = {
    "CUDA_VISIBLE_DEVICES": ("dev/nvidiactl", "proc/driver/nvidia"),
    _AMD: ("dev/kfd",),
    "ZE_AFFINITY_MASK": ("sys/module/i915", "sys/module/xe"),
}
# AMD's runtime would apply this to the GPUs that its own variable has left, which it numbers anew.
_OPENCL = "GPU_DEVICE_ORDINAL"


def keep_one_vendor(environ: MutableMapping[str, str], root: Path = Path("/")) -> None:
    """Keep the variable of the vendor whose driver the node has, or else the first one that is set."""
    given = [name for name in _VENDORS if name in environ]
    if not given:
        return
    kept = next((name for name in given if any((root / path).exists() for path in _VENDORS[name])), given[0])
    for name in {*given, _OPENCL} - {kept}:
        environ.pop(name, None)
    if kept == _AMD:
        # Ray gives each task its GPUs through this one, and does not start without it.
        listed = filter(None, environ[_AMD].split(","))
        environ["HIP_VISIBLE_DEVICES"] = ",".join(str(index) for index, _ in enumerate(listed))

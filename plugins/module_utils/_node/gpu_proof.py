"""Judges what CUDA made of each node's GPUs, and names the fix for each fault."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

from .._launcher import cuda, gpus
from .._launcher.cuda import Outcome
from .._launcher.gpu_tasks import Survey

_KERNEL_LOG = "Look for `NVRM` and `Xid` in the node's `dmesg`, and reboot or replace the node."
_COMPAT = "remove any other libcuda, such as cuda-compat's, from LD_LIBRARY_PATH and the image."
_TOOLKIT = (
    "Give the container the GPU and the driver's libraries: check NVIDIA's Container Toolkit and "
    "ray_container_options, and restart the node."
)
_FIXES: dict[int | str, str] = {
    "no library": "Install the driver's compute libraries: libnvidia-compute on Ubuntu and libcuda1 on Debian.",
    "prohibited": "Allow it with `nvidia-smi --compute-mode=DEFAULT`.",
    cuda.STUB_LIBRARY: "That is the CUDA toolkit's stub. Take its folder `stubs` out of LD_LIBRARY_PATH.",
    cuda.DEVICE_UNAVAILABLE: "End what holds it, or reset it with `nvidia-smi --gpu-reset`.",
    cuda.NO_DEVICE: (
        "Check that the driver is loaded, that Ray's account may open /dev/nvidia*, and that CUDA_VISIBLE_DEVICES "
        "names GPUs of this node. With MIG, create the instances and list their UUIDs in that variable."
    ),
    cuda.DEVICE_NOT_LICENSED: "This virtual GPU has no licence. See `systemctl status nvidia-gridd`.",
    cuda.ECC_UNCORRECTABLE: "Its memory is faulty. Reset it with `nvidia-smi --gpu-reset`, or replace the node.",
    cuda.OPERATING_SYSTEM: "Check that Ray's account may open /dev/nvidia*, and that no sandbox hides /proc from it.",
    cuda.SYSTEM_NOT_READY: (
        f"GPUs behind NVSwitches need the fabric manager, in the driver's exact version. Install it, and run "
        f"`systemctl enable --now {gpus.FABRIC_UNIT}`."
    ),
    cuda.SYSTEM_DRIVER_MISMATCH: (
        f"libcuda does not match the loaded module. Reboot the node if its driver was upgraded, or else {_COMPAT}"
    ),
    cuda.COMPAT_NOT_SUPPORTED_ON_DEVICE: (
        f"libcuda is newer than the loaded module. Reboot the node if its driver was upgraded, or else {_COMPAT}"
    ),
    cuda.MPS_CONNECTION_FAILED: "Start the MPS control daemon for Ray's account, or stop it altogether.",
    cuda.UNKNOWN: f"Check that /dev/nvidia-uvm exists, which `nvidia-modprobe -u -c 0` makes. {_KERNEL_LOG}",
}


class Findings(TypedDict):
    survey: Survey
    # One for each of the survey's ids.
    outcomes: list[Outcome]


class Verdict(NamedTuple):
    # By node.
    errors: dict[str, str]
    notes: list[str]


def _gpus(count: int) -> str:
    return f"{count} GPU{'s' * (count != 1)}"


def _fix(outcome: Outcome, in_container: bool) -> str:
    cause = outcome.get("code", outcome["state"])
    if in_container and cause in ("no library", cuda.NO_DEVICE, cuda.UNKNOWN):
        return _TOOLKIT
    return _FIXES.get(cause, _KERNEL_LOG)


def _is_only_declared(gpu: str, outcome: Outcome, survey: Survey) -> bool:
    """ray_num_gpus may offer more than there are. A GPU that is on no PCI bus, as under WSL, counts if it opens."""
    has_no_card = int(gpu) >= survey["cards"] if gpu.isdigit() else not survey["cards"]
    return has_no_card and "error" in outcome


def _error(survey: Survey, faults: Mapping[str, Outcome]) -> str:
    alike = defaultdict(list)
    for gpu, outcome in faults.items():
        alike[outcome["error"], _fix(outcome, survey["in_container"])].append(gpu)
    lines = [f"CUDA cannot use GPU {', '.join(ids)}: {error}. {fix}" for (error, fix), ids in alike.items()]
    if len(survey["ids"]) > survey["offered"]:
        lines = lines or ["Ray counts them at its start, with libnvidia-ml.so.1. See that it loads, and restart Ray."]
        lines.insert(0, f"It has {len(survey['ids'])} NVIDIA GPUs, and Ray found {survey['offered']}.")
        lines.append("To go on with fewer GPUs, set ray_num_gpus for this node.")
    return " ".join(lines)


def judge(nodes: Mapping[str, Findings]) -> Verdict:
    errors, declared = {}, defaultdict(list)
    states: Counter[str] = Counter()
    for name, found in nodes.items():
        survey, outcomes = found["survey"], zip(found["survey"]["ids"], found["outcomes"])
        real = {gpu: outcome for gpu, outcome in outcomes if not _is_only_declared(gpu, outcome, survey)}
        if error := _error(survey, {gpu: outcome for gpu, outcome in real.items() if "error" in outcome}):
            errors[name] = error
            continue
        states.update(outcome["state"] for outcome in real.values())
        if extra := len(found["outcomes"]) - len(real):
            declared[extra].append(name)
    notes = [f"CUDA opened {_gpus(states['opened'])}."] if states["opened"] else []
    if states["busy"]:
        them = "it" if states["busy"] == 1 else "them"
        notes.append(f"CUDA found {_gpus(states['busy'])}, and left {them} to the work that runs there.")
    for count, names in declared.items():
        who = names[0] if len(names) == 1 else f"Each of {', '.join(names)}"
        notes.append(f"{who} offers {_gpus(count)} that it does not have, as far as CUDA can tell.")
    return Verdict(errors, notes)

"""Makes the driver show every GPU, by installing it, loading it, rebooting once or waiting, as needed.

The driver's record has what we `installed`, and a `step` for as long as the work is unfinished.
"""

from __future__ import annotations

import os
import time
from typing import Any

from .._core.settings import DriverSettings, Settings
from .._launcher import gpus
from .._ray import busy
from .._system import gpu
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.system import HostError, run, tail, this_machine
from . import choice, facts, install, packages

_WORKAROUNDS = "To go on with fewer GPUs, set ray_num_gpus for this host; to skip the check, set ray_driver to ignore."


class DriverUnavailable(HostError):
    """The driver does not work, and another attempt would only wait again."""


def _update_record(**keys: Any) -> None:
    content = {key: value for key, value in {**gpu.record(), **keys}.items() if value is not None}
    Changes().write(gpu.record_path(), to_json(content))


def _await_other_installer(policy: gpus.Policy) -> None:
    deadline = time.monotonic() + policy.timeout
    while facts.other_installer() and gpus.problem(policy):
        if time.monotonic() > deadline:
            raise DriverUnavailable(
                f"Another program is still installing NVIDIA's driver after ray_driver_timeout, {policy.timeout} s. "
                "Raise that, or run again when it has ended."
            )
        time.sleep(1)


def _must_install(problem: str) -> bool:
    """A driver that somebody else installed is never replaced. Ours is reinstalled if a new kernel lacks its module."""
    record = gpu.record()
    if record.get("step") == "install" or not gpu.has_driver():
        return True
    return bool(problem and record.get("installed") and not record.get("step") and not facts.has_module())


def _install(settings: DriverSettings, policy: gpus.Policy, changes: Changes) -> None:
    host, record = facts.host(policy.mode), gpu.record()
    kept = record.get("installed") if gpu.has_driver() else None
    chosen = choice.Choice(*kept) if kept else choice.choose(host, settings)
    if chosen.source == "grid":
        choice.grid_url(host, chosen, settings["driver_grid_url"])
    if changes.note(f"install {chosen}"):
        _update_record(step="install", rebooted=None)
        package = install.driver(host, chosen, settings, changes)
        _update_record(step="load", installed=chosen, package=package)


def _add_fabric_manager(policy: gpus.Policy, changes: Changes) -> None:
    """This is also needed on the first boot of an image that was made on a VM without NVSwitches."""
    record = gpu.record()
    if record.get("package") and gpu.lacks_fabric_manager():
        changes.note("install the fabric manager")
        packages.refresh()
        install.fabric_manager(facts.host(policy.mode), choice.Choice(*record["installed"]), record["package"], changes)


def _load(policy: gpus.Policy) -> str:
    """Load the module and, if we installed the driver, start its services. Return modprobe's error, if any."""
    ours = gpu.record().get("installed")
    if ours and facts.nouveau_holds(policy.mode):
        run(["modprobe", "-r", "nouveau"])
    loaded = run(["modprobe", "nvidia"])
    if ours and not loaded.returncode:
        run(["systemctl", "start", install.PERSISTENCE_UNIT])
        if gpu.switches():
            run(["systemctl", "start", gpus.FABRIC_UNIT])
    return tail(loaded.stderr, 5) if loaded.returncode not in (0, 127) else ""


def _is_unsigned(load_error: str) -> bool:
    return "Key was rejected" in load_error or ("Operation not permitted" in load_error and facts.secure_boot())


def _why_reboot(problem: str, load_error: str, policy: gpus.Policy) -> str:
    record = gpu.record()
    if _is_unsigned(load_error) or gpus.FABRIC_UNIT in problem or record.get("rebooted") not in (None, facts.boot_id()):
        return ""
    if "version mismatch" in problem:
        return "the driver was upgraded, and the old module is still loaded"
    if record.get("installed") and facts.nouveau_holds(policy.mode):
        return "nouveau holds a GPU"
    return "the new driver does not work before one" if record.get("step") == "load" else ""


def _require_permission(reason: str, settings: Settings, is_controller: bool, is_ours: bool) -> None:
    """Fail unless the host may reboot. ray_force does not allow that, and nothing does if other clusters run here."""
    needs, layout = f"NVIDIA's driver needs a reboot: {reason}.", Layout(settings)
    if is_controller:
        raise DriverUnavailable(f"{needs} This host runs Ansible itself, so reboot it and run again.")
    if settings["driver_reboot"] is False:
        raise DriverUnavailable(f"{needs} ray_driver_reboot is false, so reboot this host and run again.")
    if others := facts.other_clusters(layout):
        raise DriverUnavailable(
            f"{needs} That would end the work of other clusters on this host: {', '.join(others)}. "
            "Agree on a time with their owners, reboot it yourself, and run again."
        )
    if settings["driver_reboot"] is None:
        allow = "Set ray_driver_reboot to true to allow it, or reboot it yourself and run again."
        if layout.launcher_state().get("state") == "running":
            raise DriverUnavailable(f"{needs} That would end the tasks on this host. {allow}")
        if not is_ours:
            raise DriverUnavailable(f"{needs} rayfleet did not make this host, and does not reboot it unasked. {allow}")
    busy.refuse_restart(layout, settings)


def _explain(problem: str, load_error: str, policy: gpus.Policy) -> str:
    lines = [f"{problem.rstrip('.')}.", load_error]
    if _is_unsigned(load_error):
        lines.append(choice.SECURE_BOOT)
    elif facts.nouveau_holds(policy.mode):
        lines.append("nouveau holds a GPU. Block it in /etc/modprobe.d and reboot.")
    elif load_error and not facts.has_module():
        lines.append(f"The driver has no module for the kernel {os.uname().release}. Install or build one.")
    elif gpus.FABRIC_UNIT in problem:
        lines.append(tail(run(["journalctl", "--no-pager", "-o", "cat", "-n", "8", "-u", gpus.FABRIC_UNIT]).stdout))
    if gpu.record().get("rebooted"):
        lines.append("A reboot did not help.")
    lines += [line for line in run(["dmesg"]).stdout.splitlines() if "NVRM" in line][-5:]
    return "\n".join(filter(None, [*lines, _WORKAROUNDS]))


def _require_grid_driver(problem: str, load_error: str) -> None:
    if load_error and not gpu.record().get("installed") and facts.is_fractional_g4():
        raise DriverUnavailable(
            f"{problem.rstrip('.')}.\n{load_error}\nThis size has a virtual GPU, which only Google's GRID driver runs. "
            "Use an image without a driver, such as `image: ubuntu`, and rayfleet installs that one."
        )


def _wait(policy: gpus.Policy, load_error: str) -> None:
    deadline = time.monotonic() + policy.timeout
    while problem := gpus.problem(policy):
        _require_grid_driver(problem, load_error)
        if _is_unsigned(load_error):
            raise DriverUnavailable(f"NVIDIA's driver does not load: {_explain(problem, load_error, policy)}")
        if time.monotonic() > deadline:
            waited = f"NVIDIA's driver did not come up within ray_driver_timeout, {policy.timeout} s"
            raise DriverUnavailable(f"{waited}: {_explain(problem, load_error, policy)}")
        time.sleep(1)


def _bring_up(settings: Settings, policy: gpus.Policy, changes: Changes, is_controller: bool, is_ours: bool) -> str:
    """Return why the host must reboot first, if it must."""
    _await_other_installer(policy)
    if _must_install(gpus.problem(policy)):
        _install(settings, policy, changes)
    if changes.check:
        return ""
    _add_fabric_manager(policy, changes)
    load_error = _load(policy) if gpus.devices(policy.mode) else ""
    if (problem := gpus.problem(policy)) and (reason := _why_reboot(problem, load_error, policy)):
        _require_permission(reason, settings, is_controller, is_ours)
        changes.note(f"reboot: {reason}")
        _update_record(step="load", rebooted=facts.boot_id())
        return reason
    _wait(policy, load_error)
    if gpu.record():
        _update_record(step=None, rebooted=None)
    return ""


def ensure(
    settings: Settings, changes: Changes, is_local: bool = False, is_ours: bool = False, controller: str = ""
) -> dict[str, Any]:
    """If the result has a `reboot`, the caller reboots the host and calls again. `is_ours` is true on a VM we made.

    `controller` identifies the machine that runs Ansible, which may be this one under any address.
    """
    policy, layout = gpus.policy(settings), Layout(settings)
    if not gpu.pending(settings):
        return {"reboot": "", "warnings": []}
    installs, adds_toolkit = gpu.may_install(policy), gpu.lacks_toolkit(settings, policy)
    if (installs or adds_toolkit) and os.geteuid() != 0:
        raise HostError("Installing NVIDIA's software needs root. Set ray_service to systemd, or ray_driver to wait.")
    runs_without = layout.launcher_state().get("state") == "running" and gpus.problem(policy)
    reboot, warnings = "", []
    with Changes(changes.check or not (installs or adds_toolkit)).lock(gpu.record_path().parent):
        if installs:
            reboot = _bring_up(settings, policy, changes, is_local or controller == this_machine(), is_ours)
        elif not changes.check:
            _wait(policy, "")
        if runs_without and not reboot and not changes.check:
            # Ray counts GPUs only at its start. This time goes into node.json, so that the node is restarted with its
            # batch.
            Changes().write(layout.config / "driver.json", to_json({"since": int(time.time())}))
        if adds_toolkit and not reboot and changes.note("install NVIDIA's Container Toolkit"):
            warnings = install.toolkit(settings["driver_toolkit_url"], changes)
    if changes.check and not changes.diff and (problem := gpus.problem(policy)):
        warnings.append(f"A real run would wait for NVIDIA's driver: {problem}")
    return {"reboot": reboot, "warnings": warnings}

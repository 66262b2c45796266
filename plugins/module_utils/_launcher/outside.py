"""Runs a node's launcher in its container, and other commands beside it. Root runs this on the host.

It reads only container.json, which is root's: Ray's account can edit node.json, and must not choose what is mounted.
"""

from __future__ import annotations

import glob
import json
import os
import pwd
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# The engine gets root's HOME. The unit's is that of Ray's account, where an engine's settings could make root run
# anything.
_OWN = {"HOME": "/root", "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"}
_NEED_A_CGROUP = ("-m", "-c", "--memory", "--cpu", "--cgroup", "--pid", "--blkio", "--device-", "--runtime")
_ENDS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_CDI_FOLDERS = ("/etc/cdi", "/run/cdi")
_NVIDIA_VENDOR, _OWN_VENDOR = "nvidia.com", "rayfleet.local"


def _podman_version() -> tuple[int, ...]:
    said = subprocess.run(["podman", "--version"], env=_OWN, capture_output=True, text=True).stdout
    return tuple(int(number) for number in re.findall("[0-9]+", said)[:2])


def _cdi_specs() -> list[str]:
    return [path for folder in _CDI_FOLDERS for path in glob.glob(f"{folder}/*nvidia*")]


def _cdi_vendor() -> str:
    """Whose spec to use. Podman before 5.1 skips one with additionalGids, which the toolkit writes from 1.19.1 on."""
    specs = [Path(path).read_bytes() for path in _cdi_specs()]
    unreadable = specs and all(b"additionalGids" in spec for spec in specs) and _podman_version() < (5, 1)
    return _OWN_VENDOR if unreadable else _NVIDIA_VENDOR


def gpu_options(engine: str, dev: str = "/dev") -> list[str]:
    if not glob.glob(f"{dev}/nvidia[0-9]*"):
        return []
    if engine == "podman":
        return [f"--device={_cdi_vendor()}/gpu=all"]
    # Devices that only NVIDIA's hook has added are unknown to systemd, which takes them away at its next reload.
    nodes = sorted(glob.glob(f"{dev}/nvidia*") + glob.glob(f"{dev}/nvidia-caps/*"))
    return ["--gpus=all", *(f"--device={path}" for path in nodes if not os.path.isdir(path))]


def describe_gpus(spec: Mapping[str, Any], dev: str = "/dev") -> None:
    """Podman needs a CDI spec, which NVIDIA's toolkit writes by itself only from 1.18 on.

    Ours is in /run, so that none outlives the driver and the devices that it describes. Beside a spec that Podman
    cannot read, ours names another vendor, since two specs for one device would break it for other engines.
    """
    needed = spec["gpus"] and spec["engine"] == "podman" and gpu_options("podman", dev)
    if not needed or not (program := shutil.which("nvidia-ctk", path=_OWN["PATH"])):
        return
    if _cdi_vendor() == _OWN_VENDOR:
        options = [f"--vendor={_OWN_VENDOR}", f"--output={_CDI_FOLDERS[-1]}/rayfleet-gpus.yaml"]
    elif not _cdi_specs():
        options = [f"--output={_CDI_FOLDERS[-1]}/nvidia.yaml"]
    else:
        return
    os.makedirs(_CDI_FOLDERS[-1], exist_ok=True)
    # An older toolkit ignores the variable, and would refuse the option --feature-flag.
    env = {**_OWN, "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS": "no-additional-gids-for-device-nodes"}
    subprocess.run([program, "cdi", "generate", *options], env=env, stdout=2, stderr=2)


def isolation(engine: str, options: Sequence[str]) -> list[str]:
    """The options that each of our containers gets."""
    words = ["--network=host", "--ipc=host", "--security-opt=label=disable", "--log-driver=none", "--pull=never"]
    for name in ("nofile", "memlock", "nproc"):
        most = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[1]
        words.append(f"--ulimit={name}={most}:{most}")
    if engine == "podman":
        # A container that stays in the unit's cgroup is under the unit's limits, and keeps its devices when systemd
        # reloads.
        stays = shutil.which("crun", path=_OWN["PATH"]) and not any(w.startswith(_NEED_A_CGROUP) for w in options)
        words += ["--runtime=crun", "--cgroups=disabled"] if stays else ["--pids-limit=-1"]
    return words


def _home(spec: Mapping[str, Any], account: pwd.struct_passwd) -> str:
    """The home of Ray's account, unless mounting that would hide the image's Python."""
    usable = os.path.isdir(account.pw_dir) and not spec["python"].startswith(account.pw_dir.rstrip("/") + "/")
    return account.pw_dir if usable else os.path.join(spec["data"], "home")


def arguments(spec: Mapping[str, Any]) -> list[str]:
    """What follows `run`, up to the arguments of the image's Python."""
    account = pwd.getpwnam(spec["user"])
    home = _home(spec, account)
    groups = {*os.getgrouplist(account.pw_name, account.pw_gid), *spec["groups"]} - {account.pw_gid}
    shared = {
        **dict.fromkeys(spec.get("wheels", ()), "ro"),
        **dict.fromkeys([*spec["writable"], *spec.get("objects", ())], "rw"),
        **dict.fromkeys(spec["readable"], "ro"),
        # The host may mount something there after the container has started.
        **dict.fromkeys(spec.get("storage", ()), "rw,rslave"),
    }
    # Ray's account could swap a folder inside its data for a link to anything.
    if not home.startswith(spec["data"] + "/"):
        shared[home] = "rw"
    taken = {mount.split(":")[1] for mount in spec["mounts"]}
    mounts = [f"{path}:{path}:{mode}" for path, mode in shared.items() if os.path.exists(path) and path not in taken]
    return [
        *isolation(spec["engine"], spec["options"]),
        f"--user={account.pw_uid}:{account.pw_gid}",
        *(f"--group-add={group}" for group in sorted(groups)),
        *(f"--env={name}={value}" for name, value in (("HOME", home), ("USER", spec["user"]))),
        *(f"--volume={mount}" for mount in (*mounts, *spec["mounts"])),
        *(gpu_options(spec["engine"]) if spec["gpus"] else ()),
        *spec["options"],
        f"--entrypoint={spec['python']}",
        spec["image"],
    ]


def missing_mount(mounts: Sequence[str]) -> str:
    """The error for a mount whose source is missing, for which Docker would silently create an empty folder."""
    for path in (mount.partition(":")[0] for mount in mounts):
        if not os.path.exists(path):
            return f"ray_container_mounts names {path}, which this host does not have. Create it, or drop the entry."
    return ""


def _execute(spec: Mapping[str, Any], inside: list[str], words: list[str]) -> int:
    """Run a command in the container. An engine's `exec` forwards no signals, so a second `exec` delivers each."""
    names = []
    while words[:1] == ["-e"] and len(words) > 1:
        names.append(words[1])
        del words[:2]
    if not words:
        sys.exit("usage: exec [-e VARIABLE]... COMMAND...")
    # The variables are renamed, so that none of them affects the engine itself.
    passed = {f"RAYFLEET_PASS_{name}": os.environ[name] for name in names if name in os.environ}
    flags = ["--interactive", *["--tty"] * (os.isatty(0) and os.isatty(1)), *(f"--env={name}" for name in passed)]
    ticket = os.urandom(8).hex()
    engine, target = [spec["engine"], "exec"], [spec["name"], spec["python"], *inside]
    child = subprocess.Popen(
        [*engine, *flags, *target, "exec", ticket, *words], env={**_OWN, "TERM": "xterm-256color", **passed}
    )
    for number in _ENDS:
        signal.signal(
            number, lambda number, _: subprocess.call([*engine, *target, "signal", ticket, str(int(number))], env=_OWN)
        )
    code = child.wait()
    return code if code >= 0 else 128 - code


def main() -> None:
    folder, verb, *words = sys.argv[1:]
    if os.geteuid() != 0:
        sys.exit("Only root can reach the container. Use sudo.")
    with open(os.path.join(folder, "container.json"), encoding="utf-8") as file:
        spec = json.load(file)
    inside = ["-IBS", os.path.join(os.path.dirname(os.path.abspath(__file__)), "inside.py"), folder]
    if verb == "exec":
        sys.exit(_execute(spec, inside, words))
    # A container outlives a client that was killed.
    at_once = ["--time=0"] if spec["rm_waits"] else []
    subprocess.run([spec["engine"], "rm", "--force", *at_once, spec["name"]], env=_OWN, capture_output=True)
    if verb == "run":
        if problem := missing_mount(spec["mounts"]):
            sys.exit(problem)
        # The watcher may come later, and its folder must be the one that the container sees.
        os.makedirs(spec["notices"], exist_ok=True)
        describe_gpus(spec)
        command = [spec["engine"], "run", "--rm", f"--name={spec['name']}", *arguments(spec), *inside, "init"]
        os.execvpe(command[0], command, {**_OWN, "INVOCATION_ID": os.environ.get("INVOCATION_ID", "")})


if __name__ == "__main__":
    main()

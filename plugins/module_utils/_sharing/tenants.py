"""The clusters on this host, whoever made them, and what each has claimed.

Root's claims are in /etc/rayfleet. Users' claims, and the reservations of runs in progress, are in /var/tmp. That is
the only persistent folder in which everybody can read and write, and nobody can delete another's files.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from .._core import ports
from .._core.shares import describe
from .._launcher import gpus
from .._launcher.config import read_json
from .._system import layout as places
from .._system.records import Claim
from .._system.system import HostError, login

PROC = Path("/proc")
_LOCK_SECONDS = 60
_NOTHING: Claim = {"cpus": 0, "memory": 0, "store": 0, "priority": 0, "expires": 0, "until": 0}


@contextlib.contextmanager
def lock() -> Iterator[None]:
    """The lock for all claims on this host. It is on the folder itself, so that no user has to create a shared file."""
    try:
        folder = os.open(places.PUBLIC, os.O_RDONLY)
    except OSError:
        yield
        return
    try:
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise HostError(f"Another process keeps {places.PUBLIC} locked. `lslocks` names it.") from None
                time.sleep(0.02)
        yield
    finally:
        os.close(folder)


def caller() -> str:
    """The user who logged in for this run, even under sudo."""
    return login(int(os.environ.get("SUDO_UID", 0)) if os.geteuid() == 0 else os.geteuid())


def _text(value: Any) -> str:
    return "".join(letter for letter in str(value)[:300] if letter.isprintable())


def read(path: Path) -> Claim:
    """The claim in a file that any user may have written, or nothing if it is not a valid one."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            info = os.fstat(file.fileno())
            found = json.loads(file.read(2**16)) if stat.S_ISREG(info.st_mode) else {}
        checked = {
            **{key: _text(found[key]) for key in ("name", "folder", "service", "owner", "role", "asked")},
            **{key: float(min(max(0, found.get(key) or 0), 2**62)) for key in _NOTHING},
            "login": _text(found.get("login", "")),
            "pid": int(found.get("pid") or 0),
            "block": int(found["block"]),
            "spans": [[int(first), int(last)] for first, last in found["spans"]],
            "gpus": [_text(address) for address in found["gpus"]],
            "places": [_text(place) for place in found.get("places", ()) if str(place).startswith("/")],
            "uid": info.st_uid,
            "written": info.st_mtime,
        }
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return {}
    claim, name = cast(Claim, checked), login(info.st_uid)
    if info.st_uid and claim["owner"] != name:
        claim["owner"] = f"{claim['owner']} (as {name})"
    return claim


def visible(listed: str, cards: Sequence[str]) -> list[str]:
    """The cards that a value of CUDA_VISIBLE_DEVICES selects, or all of them if the value is not understood."""
    words = [word.strip() for word in listed.split(",") if word.strip() not in ("", "-1")]
    uuids = [] if all(map(str.isdigit, words)) else gpus.uuids()
    if not all(word.isdigit() or word in uuids for word in words):
        return list(cards)
    numbers = [int(word) if word.isdigit() else uuids.index(word) for word in words]
    return [cards[number] for number in numbers if number < len(cards)]


def of_arguments(folder: Path, uid: int, arguments: Sequence[str], variables: Mapping[str, str]) -> Claim:
    """The claim of a node that has stored none, worked out from the arguments of `ray start` and their defaults."""
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    given = {name: int(value) for name, value in flags.items() if value.isdecimal()}
    settings, role = ports.block(0), "worker" if "address" in flags else "head"
    first, last = settings["worker_ports"]
    settings["port"] = given.get("node-manager-port", settings["port"] + 1) - 1
    settings["dashboard_port"] = given.get("dashboard-port", settings["dashboard_port"])
    settings["client_port"] = given.get("ray-client-server-port", settings["client_port"])
    settings["worker_ports"] = [given.get("min-worker-port", first), given.get("max-worker-port", last)]
    cards = [card.address for card in gpus.devices()]
    if "CUDA_VISIBLE_DEVICES" in variables:
        cards = visible(variables["CUDA_VISIBLE_DEVICES"], cards)
    systemd = folder.parent == places.SOFTWARE
    name = folder.parent.name if folder.name == "node" else folder.name
    return {
        **_NOTHING,
        "name": _text(folder.name if systemd else name),
        "folder": _text(folder),
        "service": "systemd" if systemd else "detached",
        "role": role,
        "owner": login(uid),
        "uid": uid,
        "asked": "",
        "block": 0,
        "spans": ports.spans(settings, role),
        "gpus": cards[: given.get("num-gpus")],
    }


def of_node(folder: Path, config: Path, uid: int) -> Claim:
    if not os.path.exists(config / "node.json"):
        return {}
    try:
        node, variables = (read_json(str(config / name)) for name in ("node.json", "variables.json"))
    except PermissionError:
        node, variables = {}, {}
    return of_arguments(folder, uid, node.get("arguments", ()), variables.get("variables", {}))


def _network(process: Path) -> str | None:
    with contextlib.suppress(OSError):
        return os.readlink(process / "ns/net")
    return None


def running(proc: Path | None = None) -> dict[str, tuple[int, list[str]]]:
    """By folder, the user of each launcher that runs, and the arguments of its Ray if that runs too."""
    found: dict[str, tuple[int, list[str]]] = {}
    proc = proc or PROC
    # A node in a container with its own network uses none of this host's ports.
    own = _network(proc / "self")
    for pid in filter(str.isdigit, os.listdir(proc) if proc.is_dir() else ()):
        with contextlib.suppress(OSError), open(f"{proc}/{pid}/cmdline", "rb") as file:
            words = [*file.read().decode(errors="replace").split("\0"), "", ""]
            folder, launcher, script = words[2].rpartition("/launcher")
            is_node = (words[1], script) in (("-IBS", ""), ("-u", "/node/ray_start.py"))
            if launcher and is_node and _network(proc / pid) in (own, None) and (script or folder not in found):
                found[folder] = os.fstat(file.fileno()).st_uid, words[3:] if script else []
    return found


def _exists(pid: int) -> bool:
    try:
        os.kill(abs(pid), 0)
    except PermissionError:
        return True
    except (OSError, OverflowError):
        return False
    return True


def is_live(claim: Claim, nodes: Mapping[str, Any]) -> bool:
    """Whether a claim still counts. A reservation ends with its run, and a detached node's claim with its processes."""
    if claim["until"]:
        return bool(claim["until"] > time.time()) and (not claim["pid"] or _exists(claim["pid"]))
    return claim["service"] != "detached" or claim["folder"] in nodes or not PROC.is_dir()


def everyone() -> list[Claim]:
    """All claims on this host. A cluster has two while a run has reserved something else for it."""
    nodes = running()
    configs = sorted(places.CONFIG.glob("*"))
    found = [read(path / places.CLAIM) or of_node(places.SOFTWARE / path.name, path, 0) for path in configs]
    public = filter(None, map(read, sorted(places.PUBLIC.glob("rayfleet-*.json"))))
    # The claims of a deleted account are ignored, since nobody is left to remove its cluster.
    found += [claim for claim in public if is_live(claim, nodes) and login(claim["uid"]) != str(claim["uid"])]
    claimed = {claim["folder"] for claim in found if claim and not claim["until"]}
    for folder, (uid, arguments) in nodes.items():
        if arguments and folder not in claimed:
            found.append(of_arguments(Path(folder), uid, arguments, {}))
    return list(filter(None, found))


def capacity() -> dict[str, Any]:
    shm = os.statvfs("/dev/shm") if os.path.isdir("/dev/shm") else None
    return {
        "cpus": os.cpu_count() or 1,
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "store": shm.f_blocks * shm.f_frsize if shm else 0,
        "gpus": [card.address for card in gpus.devices()],
    }


def overview() -> dict[str, Any]:
    """Every cluster on this host, for ray_all_clusters."""
    nodes = running()
    return {"clusters": [{**each, "running": each["folder"] in nodes} for each in everyone()], "capacity": capacity()}


def refusal(problem: str, others: Sequence[Claim]) -> HostError:
    lines = [f"  {describe(claim, capacity()['gpus'])}" for claim in others]
    return HostError("\n".join([problem, *(["This host is held by:", *lines] if lines else ())]))

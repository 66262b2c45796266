"""A worker that configures itself, with the code that the roles' modules run over SSH."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import time
import traceback
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from .._code import place
from .._core import ports
from .._core.boot_script import JOIN_PORT
from .._driver import ensure
from .._env import ensure as environment
from .._env import env, existing_env, setup
from .._launcher.config import uses_tls
from .._launcher.masks import masked
from .._node import node, probe, service
from .._system import milestones, proxy, ssh_keys
from .._system.changes import Changes
from .._system.records import Probe
from .._system.system import HostError
from . import artifacts, endpoint, packages, peer_transfer, resume

# A package index or a mirror can fail for a moment.
_PAUSES = (3, 10)
_NEW_POOL_SECONDS = 1200


def _ask(join: Mapping[str, str], kind: str, request: Mapping[str, Any]) -> bytes:
    """Repeat a call until the head answers, since it may be restarting."""
    while (answer := endpoint.ask(urlsplit(join["url"]).netloc, join["key"], kind, request)) is None:
        time.sleep(1)
    return answer


def _address_toward(url: str) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((urlsplit(url).hostname, 9))
        return str(route.getsockname()[0])


def _install(
    join: Mapping[str, str], plan: Mapping[str, Any], found: Probe, source: artifacts.FromHead, changes: Changes
) -> None:
    settings, sources = plan["settings"], (plan["index_url"], plan["conda_channel"], plan["container_login"])
    if given := found.get("given_env"):
        if given["python"] != plan["python"] or given["ray"] not in (None, plan["ray"]):
            raise HostError(
                f"{existing_env.setting_of(settings)} has Python {given['python']} and Ray {given['ray']} here, and "
                f"Python {plan['python']} and Ray {plan['ray']} on the head. Give both the same image."
            )
        if given["complete"]:
            return
    lock = environment.resolve(settings, [found["host"]], changes, *sources, head_lock=plan["lock"])["lock"]
    if not environment.is_built_from_lock(settings):
        environment.install(settings, lock, plan["ray"], changes, *sources)
        return
    if plan.get("shares_wheels") and found.get("may_serve") and not uses_tls(plan["variables"]):
        listen = found["address"], ports.for_wheels(settings)
        packages.gather_wheels(settings, lock, partial(_ask, join), join["key"], listen, plan["index_url"])
    env.install(settings, lock, changes, *sources[:2], precompile=partial(packages.add_bytecode, source))


def _configure(join: Mapping[str, str], plan: Mapping[str, Any], held: contextlib.ExitStack) -> None:
    """`held` keeps serving artifacts to other workers until this one has reported."""
    settings, changes, address = plan["settings"], Changes(), _address_toward(join["url"])
    ssh_keys.refuse(settings, plan.get("refused_keys", ()), changes)
    proxy.use(plan["variables"])
    found = probe.look(settings, for_node=True, ssh={"address": address})
    if found["driver_pending"] and (reason := ensure.ensure(settings, changes, is_ours=True)["reboot"]):
        resume.reboot(join, reason)
    network = plan["cluster"]["members"]["(network)"]
    source = peer_transfer.FromPeers(partial(_ask, join), join["key"], network, address, JOIN_PORT)
    held.callback(source.close)
    _install(join, plan, found, source, changes)
    if "code" in plan:
        place.apply(settings, plan["code"], source, changes)
    setup.run_pending(settings, plan["variables"], changes, index_url=plan["index_url"])
    milestones.note("installed")
    node.configure(
        settings,
        found["address"],
        plan["cluster"],
        plan["token"],
        plan["variables"],
        changes,
        index_url=plan["index_url"],
    )
    # The head may still be installing.
    with_join_timeout = settings | {"start_timeout": settings["join_timeout"]}
    service.start(with_join_timeout, changes, [], head_timeout=settings["join_timeout"])


def _plan(join: Mapping[str, str]) -> Any:
    """A run asks the cloud for a new pool first, and tells a running head of it only once that has installed."""
    deadline = time.monotonic() + _NEW_POOL_SECONDS
    while not (plan := json.loads(_ask(join, "plan", {"pool": join["pool"]}))) and time.monotonic() < deadline:
        time.sleep(2)
    return plan


def _attempt(join: Mapping[str, str], last: bool, held: contextlib.ExitStack) -> bool:
    """Return whether this worker has joined."""
    plan = _plan(join)
    try:
        if not plan:
            raise HostError(f"The head knows no pool named {join['pool']}. Run site.yml.")
        milestones.note("called")
        _ask(join, "report", {"state": "configuring", "plan": plan["id"], "marks": milestones.of_this_worker()})
        _configure(join, plan, held)
    except Exception as error:
        message = str(error) if isinstance(error, (HostError, OSError)) else traceback.format_exc()
        message = masked(message, plan["variables"].values() if plan else ())
        print(f"rayfleet: {message}", file=sys.stderr, flush=True)
        if last or not plan or isinstance(error, ensure.DriverUnavailable):
            resume.finish(join)
            _ask(join, "report", {"state": "failed", "error": message[-4000:], "marks": milestones.of_this_worker()})
            sys.exit(1)
        return False
    resume.finish(join)
    _ask(join, "report", {"state": "joined", "plan": plan["id"], "marks": milestones.of_this_worker(plan["settings"])})
    return True


def main(join: Mapping[str, str]) -> None:
    os.umask(0o022)
    os.environ.setdefault("HOME", "/root")
    resume.lock(join)
    for pause in (*_PAUSES, 0):
        with contextlib.ExitStack() as held:
            if _attempt(join, not pause, held):
                return
        time.sleep(pause)

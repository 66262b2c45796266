"""What each of the roles' modules does on a host. Each imports what it needs, since a host compiles what it imports."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._core import values
from ._host.changes import Changes
from ._host.system import HostError, masked

Data = Mapping[str, Any]


def ray_probe(
    _: Changes,
    settings: Data,
    for_node: bool = False,
    ssh: Data | None = None,
    peer: bool = False,
    env_vars: Any = None,
) -> Data:
    from ._host import probe

    return probe.look(
        settings, for_node=for_node, ssh=ssh or {}, peer=peer, variables=values.variables("env_vars", env_vars)
    )


def ray_wheels(changes: Changes, settings: Data, archive: str) -> None:
    from ._host import wheels

    wheels.unpack(settings, archive, changes)


def ray_lock(changes: Changes, settings: Data, hosts: Sequence[Data], **sources: str | None) -> Data:
    from ._host import lock

    return {"lock": lock.resolve(settings, hosts, changes, **sources)}


def ray_env(changes: Changes, settings: Data, lock: Data, ray_version: str, **sources: str | None) -> Data:
    from ._host import env, existing_env

    if settings["env_path"]:
        return {"python": existing_env.complete(settings, ray_version, changes, sources.get("index_url"))}
    return {"python": env.install(settings, lock, changes, **sources)}


def ray_setup(changes: Changes, settings: Data, env_vars: Any = None, python: str | None = None) -> None:
    from ._host import setup

    setup.run_pending(settings, values.variables("env_vars", env_vars), changes, python)


def ray_node(
    changes: Changes,
    settings: Data,
    address: str,
    cluster: Data,
    token: str,
    env_vars: Any = None,
    python: str | None = None,
    start: bool = False,
) -> Data:
    from ._host import node, service

    need = node.configure(settings, address, cluster, token, values.variables("env_vars", env_vars), changes, python)
    if need and start:
        service.start(settings, changes, cluster["head_ports"], together=True)
    return {"need": "" if start else need}


def ray_service(changes: Changes, settings: Data, state: str = "started", head_ports: Sequence[int] = ()) -> None:
    from ._host import service

    if state == "stopped":
        service.drain(settings, changes)
    else:
        service.start(settings, changes, list(head_ports))


def ray_join(changes: Changes, settings: Data, offer: Data, key: str, known: Data) -> Data:
    from ._join import publish

    return publish.publish(settings, offer, key, known, changes)


def ray_proof(_: Changes, settings: Data, nodes: Data) -> Data:
    from ._host import proof

    return proof.prove(settings, nodes)


def ray_status(_: Changes, settings: Data) -> Data:
    from ._host import status

    return status.look(settings)


def ray_job(changes: Changes, settings: Data, job: dict[str, Any], archive: str | None) -> Data:
    from ._host import jobs

    changes.note("run the job")
    return jobs.submit(settings, job, archive)


def ray_remove(changes: Changes, settings: Data) -> Data:
    from ._host import remove

    return {"kept": remove.remove(settings, changes)}


def call(name: str, arguments: Data, check: bool, diff: bool) -> dict[str, Any]:
    """The module's result, as Ansible wants it."""
    # Ray's account must be able to read what root installs, whatever the host's umask.
    os.umask(0o022)
    changes = Changes(check)
    try:
        result = dict(globals()[name](changes, **arguments) or {})
    except (HostError, OSError) as error:
        secrets = [arguments.get("token"), *values.variables("env_vars", arguments.get("env_vars")).values()]
        result = {"failed": True, "msg": masked(str(error), secrets)}
    return {"changed": bool(changes.diff), **result, **({"diff": changes.diff} if diff else {})}

"""rayfleet's program in a head's pod, which needs no controller. A Secret or a ConfigMap brings it there.

keep          before Ray starts: put the home's files back, and go on copying them to the volume in the background
save          have that process copy now, and print its `Saved`
job COMMAND   run a RayJob's entrypoint as `submit` would

After an upgrade of rayfleet, a newer `save` talks to a running `keep`, and reads the `Config` of a running pod.
"""

from __future__ import annotations

import base64
import contextlib
import fcntl
import json
import os
import select
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from .._jobs import runner, store
from .._jobs.home_files import OF_THE_SYSTEM
from .._jobs.record import PRIVATE
from .mirror import Allowance, Mirror

ENTRY = "_kubernetes.on_head"
# With the runner's name, so that listings show a job's entrypoint as it was given.
PROGRAM = f"/var/tmp/{store.RUNNER}"
VARIABLE = "RAYFLEET_HEAD"
# The container's limit of ephemeral storage, or else the node's. The second is set if the volume counts toward it.
DISK_BYTES, VOLUME_IS_EPHEMERAL = "RAYFLEET_DISK_BYTES", "RAYFLEET_VOLUME_IS_EPHEMERAL"
_PAUSE_SECONDS = 5
# The copying takes at most a tenth of a CPU.
_PAUSE_PER_CPU_SECOND = 10


class Config(NamedTuple):
    """`root` has the jobs' folders. `skip` are the user's volumes and Ray's own folders."""

    root: str
    cluster: str
    skip: Sequence[str]
    restores: bool


class Saved(NamedTuple):
    """Jobs wrote the home's files `since` then, except those that are `given`.

    The lines in `unkept` name the files that the volume lacks, and those in `missed` the ones that a fetch would lack.
    """

    since: float | None = None
    given: Sequence[str] = ()
    unkept: Sequence[str] = ()
    missed: Sequence[str] = ()


def home_copy(root: str, cluster: str) -> str:
    """A volume of the user's may serve several clusters."""
    return f"{root}/{PRIVATE}/homes/{cluster}"


def _address(config: Config) -> str:
    """An abstract socket, which ends with the container. Pods may share their node's network."""
    info = os.stat(config.root)
    return f"\0rayfleet-{info.st_dev}-{info.st_ino}-{config.cluster}"[:100]


def _mirrors(config: Config) -> list[Mirror]:
    """The first is for what a fetch takes as the home. The copy of any other is fetched as a job's folder."""
    root, working, own = Path(os.path.realpath(config.root)), Path.cwd(), Path(os.path.realpath(Path.home()))
    skip = [os.path.realpath(path) for path in (*config.skip, f"{os.environ.get('RAY_TMPDIR', '/tmp')}/ray")]
    home, other, label = (own, working, "root-dir") if working == Path("/") else (working, own, "user-home")
    places = [(home, Path(home_copy(str(root), config.cluster)), store.HOME, skip)]
    if not other.is_relative_to(home):
        places.append((other, root / f"{label}-{config.cluster}", label, [*skip, str(home)]))
    # The other half is for the logs, the jobs' code and their packages.
    allowance = Allowance(float(os.environ.get(DISK_BYTES, "inf")) / 2 / len(places), VOLUME_IS_EPHEMERAL in os.environ)
    return [
        Mirror(root, source, kept, name, [*left, *OF_THE_SYSTEM * (source == Path("/"))], allowance)
        for source, kept, name, left in places
    ]


def _save(mirror: Mirror) -> list[str]:
    try:
        return mirror.save()
    except OSError as error:
        return [f"The jobs' files cannot be copied to the head's volume. {error}"]


def _serve(server: socket.socket, home: Mirror, *others: Mirror) -> NoReturn:
    pause: float = _PAUSE_SECONDS
    said: set[str] = set()
    while True:
        asked, began = select.select([server], [], [], pause)[0], time.process_time()
        missed = [line for mirror in others for line in _save(mirror)]
        unkept = [*_save(home), *missed]
        pause = max(_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_PER_CPU_SECOND)
        with contextlib.suppress(OSError):
            if asked:
                with server.accept()[0] as link:
                    saved = Saved(home.since if home.is_needed else None, home.given(), unkept, missed)
                    link.sendall(json.dumps(saved).encode())
            sys.stderr.writelines(f"rayfleet: {line}\n" for line in unkept if line not in said)
        said = set(unkept)


def keep(config: Config) -> None:
    kept = home_copy(config.root, config.cluster)
    Path(config.root, PRIVATE).mkdir(0o700, exist_ok=True)
    os.makedirs(kept, exist_ok=True)
    # The last head's pod may still be ending, on the same node.
    lock = os.open(f"{kept}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    with contextlib.suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX)
    mirrors = _mirrors(config)
    for mirror in mirrors:
        mirror.begin(config.restores)
    server = socket.socket(socket.AF_UNIX)
    server.bind(_address(config))
    server.listen()
    if not os.fork():
        _serve(server, *mirrors)


def save(config: Config) -> Saved:
    """Nothing is copied until `keep` has run."""
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as link:
        link.connect(_address(config))
        return Saved(*json.loads(b"".join(iter(lambda: link.recv(2**16), b""))))
    kept = Path(home_copy(config.root, config.cluster))
    return Saved(missed=[f"The files of an earlier head's home are still in {kept}."] * any(kept.glob("*")))


def job(config: Config, entrypoint: str) -> None:
    given = json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])
    in_home = (given["runtime_env"].get("working_dir") or "local://").startswith("local://")
    job_id, program = given["metadata"]["job_submission_id"], base64.b64encode(Path(sys.argv[0]).read_bytes()).decode()
    try:
        folder = store.prepare(Path(config.root), job_id, in_home, "", program, collects=True)
    except OSError as error:
        sys.exit(f"The job's folder cannot be made in {config.root}: {error}")
    try:
        runner.run(f"{config.root}/{store.RUNNER}", folder["name"], entrypoint, is_alone=True)
    finally:
        # KubeRay may delete the pod as soon as the job has ended.
        sys.stderr.writelines(f"rayfleet: {line}\n" for line in save(config).unkept)


def main() -> None:
    config = Config(**json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else None
    if not config or Path(sys.argv[0]) == Path(config.root, store.RUNNER):
        # `job` has put this program in the runner's place, where the collector and any other job start it.
        runner.main()
    elif sys.argv[1] == "keep":
        keep(config)
    elif sys.argv[1] == "job":
        job(config, sys.argv[2])
    else:
        print(json.dumps(save(config)))

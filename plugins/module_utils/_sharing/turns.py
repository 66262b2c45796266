"""Keeps apart two runs that would change one cluster in different ways.

A run has its turn for as long as it renews a small file. Runs that want the same may have their turns together.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypedDict

from .._core.settings import LayoutSettings
from .._core.versions import fingerprint
from .._system.layout import Layout
from .._system.system import HostError

RENEW_SECONDS = 3
# After this time without a renewal, the controller is taken to have lost its power or its network.
LAPSE_SECONDS = 12


class Turn(TypedDict):
    """`goal` is a fingerprint of what the `run` wants. One that is `forced` waits for no other."""

    run: str
    command: str
    goal: str
    who: str
    forced: bool


class Place(NamedTuple):
    """Where a cluster's turns are: the files in `folder` whose names start with `prefix`."""

    folder: Path
    prefix: str

    @classmethod
    def of(cls, cluster: Path | str, folder: str = "/tmp") -> Place:
        """`cluster` is a folder of it, which need not exist."""
        return cls(Path(folder), f"rayfleet-turn-{fingerprint([str(cluster), os.geteuid()])}-")

    @classmethod
    def on_head(cls, settings: LayoutSettings) -> Place:
        layout = Layout(settings)
        return cls.of(layout.config, "/run" if layout.systemd else "/tmp")


def are_rivals(own: Turn, other: Turn) -> bool:
    return other["run"] != own["run"] and other["goal"] != own["goal"]


def _rivals(place: Place, own: Turn) -> dict[float, Turn]:
    """The turns of the runs that want something else, by the time of their last renewal."""
    found = {}
    for path in place.folder.glob(f"{place.prefix}*"):
        with contextlib.suppress(OSError, ValueError):
            # Any user may write in /tmp.
            if (info := path.lstat()).st_uid != os.geteuid():
                continue
            if abs(time.time() - info.st_mtime) > LAPSE_SECONDS:
                path.unlink()
            elif are_rivals(own, other := json.loads(path.read_text("utf-8"))):
                found[info.st_mtime] = other
    return found


def _refusal(own: Turn, other: Turn) -> HostError:
    differing = " with other settings" * (own["command"] == other["command"])
    overrule = "" if own["command"] == "up" else " To go on all the same, add --force (-e ray_force=true)."
    return HostError(
        f"{other['who']} is running `{other['command']}`{differing} on this cluster. "
        f"Run again once that has ended.{overrule}"
    )


def _write(path: Path, turn: Turn) -> None:
    # A full disk must not keep `down` from working.
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            json.dump(turn, file)


def contend(
    turn: Turn, rivals: Callable[[], dict[float, Turn]], write: Callable[[], None], withdraw: Callable[[], None]
) -> None:
    """A rival that has ended or died is waited for, and one that is at work is refused.

    Waiting for a rival at work would be wrong, since this run has looked at the cluster already.
    """
    first_seen: dict[str, float] = {}
    while True:
        found = {} if turn["forced"] else rivals()
        for renewed, other in found.items():
            if renewed - first_seen.setdefault(other["run"], renewed) > RENEW_SECONDS / 2:
                raise _refusal(turn, other)
        if not found:
            write()
            # Of two that write at the same moment, at least one sees the other.
            if turn["forced"] or not rivals():
                return
            withdraw()
        time.sleep(random.uniform(0.05, 0.2))


def take(place: Place, turn: Turn) -> str:
    """Return the file to renew."""
    path = place.folder / f"{place.prefix}{turn['run']}"
    contend(turn, lambda: _rivals(place, turn), lambda: _write(path, turn), lambda: path.unlink(missing_ok=True))
    return str(path)


@contextlib.contextmanager
def taking(settings: LayoutSettings, turn: Turn | None) -> Iterator[dict[str, str]]:
    """On a head. It gives what the call must return for the controller, and ends the turn if the block fails."""
    path = take(Place.on_head(settings), turn) if turn else None
    try:
        yield {"turn": path} if path else {}
    except BaseException:
        if path:
            Path(path).unlink(missing_ok=True)
        raise


def take_on_head(settings: LayoutSettings, turn: Turn) -> dict[str, str]:
    return {"turn": take(Place.on_head(settings), turn)}

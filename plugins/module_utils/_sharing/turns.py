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

    @classmethod
    def on_login_node(cls, settings: LayoutSettings) -> Place:
        """A site's login nodes share the home folder. The cluster's own is made and removed during a turn."""
        place = cls.of(os.path.realpath(os.path.expanduser(settings["node_dir"])), os.path.expanduser("~"))
        return place._replace(prefix=f".{place.prefix}")


def are_rivals(own: Turn, other: Turn) -> bool:
    return other["run"] != own["run"] and other["goal"] != own["goal"]


def _rivals(place: Place, own: Turn) -> dict[float, Turn]:
    """The turns of the runs that want something else, by the time of their last renewal."""
    found = {}
    for path in place.folder.glob(f"{place.prefix}*"):
        with contextlib.suppress(OSError, ValueError):
            # Any user may write in /tmp.
            if path.lstat().st_uid != os.geteuid():
                continue
            # Opening it makes an NFS client forget the time that it has cached.
            text, renewed = path.read_text("utf-8"), path.lstat().st_mtime
            if abs(time.time() - renewed) > LAPSE_SECONDS:
                path.unlink()
            elif are_rivals(own, other := json.loads(text)):
                found[renewed] = other
    return found


def refusal(own: Turn, command: str, who: str) -> str:
    """`who` has the turn, for that `command`."""
    differing = " with other settings" * (own["command"] == command)
    overrule = " To go on all the same, add --force (-e ray_force=true)." * (own["command"] in ("down", "stop"))
    return f"{who} is running `{command}`{differing} on this cluster. Run again once that has ended.{overrule}"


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
                raise HostError(refusal(turn, other["command"], other["who"]))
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
def taking(place: Place, turn: Turn | None) -> Iterator[dict[str, str]]:
    """It gives what the call must return for the controller, and ends the turn if the block fails."""
    path = take(place, turn) if turn else None
    try:
        yield {"turn": path} if path else {}
    except BaseException:
        if path:
            Path(path).unlink(missing_ok=True)
        raise


def take_on_head(settings: LayoutSettings, turn: Turn) -> dict[str, str]:
    return {"turn": take(Place.on_head(settings), turn)}


def take_on_login_node(settings: LayoutSettings, turn: Turn) -> dict[str, str]:
    return {"turn": take(Place.on_login_node(settings), turn)}

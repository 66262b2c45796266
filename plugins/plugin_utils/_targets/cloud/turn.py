"""This run's turn in the cloud, which needs no head. Its tasks share it through files in Ansible's folder for the run.

A command first says what it wants, and waits until the turn is free. It takes the turn only before its first write, so
a run that changes nothing writes nothing.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from ansible import constants
from ansible.utils.display import Display

from ....module_utils._cloud import calls, provider, turn_store
from ....module_utils._cloud.model import CloudError
from ....module_utils._cloud.provider import Provider
from ....module_utils._cloud.spec import Cluster
from ....module_utils._cloud.turn_store import Stored, TurnStore
from ....module_utils._core.values import InputError
from ....module_utils._sharing.turns import Turn
from ..._ansible import on_exit, parent_watch
from ..._progress import updates
from .contention import Contender, renewed

_RELEASE_SECONDS = 60
# A forced run ends a bill, and waits no longer than this for its turn.
_FORCED_SECONDS = 15


def _folder() -> Path:
    return Path(vars(constants)["DEFAULT_LOCAL_TMP"])


def _say(text: str) -> None:
    updates.waiting(text, lambda line: Display().display(line.strip(), stderr=True))


def _await_release(kept: Path) -> str:
    """Why the turn is still in the cloud, if it is."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    with contextlib.suppress(FileNotFoundError):
        while not (problem := kept.read_text("utf-8")) and time.monotonic() < deadline:
            time.sleep(0.02)
        kept.unlink()
        return f"{problem or 'The cloud has not answered.'} That resource costs nothing, and the next down removes it."
    return ""


def _soon(take: Callable[[], Stored | None]) -> Stored | None:
    """A turn that arrives later is not renewed, and lapses."""
    try:
        return calls.start(take).result(_FORCED_SECONDS)
    except TimeoutError:
        raise CloudError(f"The cloud has not given the turn within {_FORCED_SECONDS} s.") from None


class CloudTurn:
    """A play that has not said what it wants takes no turn."""

    def __init__(self, cloud: Provider[Any, Any], cluster: Cluster) -> None:
        self._provider, self._cluster = cloud, cluster
        stem = _folder() / f"cloud-turn-{cloud.name}-{cluster.name}"
        self._wanted = stem.with_suffix(".wanted")
        # It is there until the run ends its turn, and has the time of the last renewal.
        self._held = stem.with_suffix(".held")
        # It is there until the background process has released the turn, or else says why that failed.
        self._kept = stem.with_suffix(".kept")

    def _connect(self) -> TurnStore:
        """Anew each time, since the background process has lost its parent's connections."""
        return self._provider.connect(self._cluster).turn_store()

    @property
    def wanted(self) -> Turn | None:
        with contextlib.suppress(FileNotFoundError):
            return cast(Turn, json.loads(self._wanted.read_text("utf-8")))
        return None

    @property
    def is_held(self) -> bool:
        return self._held.exists()

    def want(self, turn: Turn) -> None:
        """The background process may read it at any moment."""
        draft = self._wanted.with_suffix(".draft")
        draft.write_text(json.dumps(turn), "utf-8")
        draft.replace(self._wanted)

    def is_anybodys(self) -> bool:
        """False if the cloud will not say. The run's other calls then explain that better."""
        with contextlib.suppress(CloudError, InputError):
            return bool(self._connect().read())
        return False

    def await_free(self) -> None:
        if (turn := self.wanted) and not (turn["forced"] or self.is_held):
            parent_watch.end_with_playbook()
            _await_release(self._kept)
            with contextlib.suppress(CloudError):
                Contender(self._connect(), turn, _say).await_free()

    def take(self, is_needed: Callable[[], bool] = lambda: True) -> bool:
        """Return whether another run had it first. One that the cloud refuses a turn says so, and goes on."""
        if not (turn := self.wanted) or self.is_held:
            return False
        _await_release(self._kept)
        contender = Contender(self._connect(), turn, _say)
        try:
            own = _soon(partial(contender.take, is_needed)) if turn["forced"] else contender.take(is_needed)
        except CloudError as error:
            if not turn["forced"] and error.status not in (400, 403, 404, 409, 412):
                raise
            self._wanted.unlink()
            Display().warning(
                f"A run on another machine is not kept from changing the cluster at the same time. {error}"
            )
        else:
            if own:
                self._kept.touch()
                self._held.write_text(own.identity, "utf-8")
                on_exit.in_background(partial(self._keep, own))
        return contender.has_waited

    def _keep(self, own: Stored, playbook_runs: Callable[[], bool]) -> None:
        due = time.monotonic() + turn_store.RENEW_SECONDS
        while playbook_runs() and self.is_held:
            time.sleep(0.05)
            if time.monotonic() > due:
                own, due = renewed(own, self.wanted), time.monotonic() + turn_store.RENEW_SECONDS
                with contextlib.suppress(Exception):
                    if self._connect().renew(own):
                        os.utime(self._held)
        try:
            self._connect().release(own)
        except Exception as error:
            self._kept.write_text(str(error) or repr(error), "utf-8")
        else:
            self._kept.unlink()

    def is_lost(self) -> bool:
        """As after this machine has slept. Whatever the run has planned may then be out of date."""
        if not self.is_held or time.time() - self._held.stat().st_mtime < turn_store.LAPSE_SECONDS:
            return False
        found = self._connect().read()
        return not found or found.identity != self._held.read_text("utf-8")

    def end(self) -> str:
        """Return once the turn has left the cloud, or else with the reason."""
        self._held.unlink(missing_ok=True)
        return _await_release(self._kept)


def of_inventory(described: Mapping[str, Any]) -> CloudTurn:
    """From the inventory's rayfleet_cloud."""
    found = provider.load(described["provider"])
    return CloudTurn(found, found.spec.parse(described["cluster"]))


def end_all() -> None:
    """Let other runs have their turn. This does not wait."""
    for held in _folder().glob("cloud-turn-*.held"):
        held.unlink(missing_ok=True)


def _leave_none(playbook: int) -> None:
    if os.getpid() != playbook:
        return
    end_all()
    with contextlib.suppress(KeyboardInterrupt):
        for problem in filter(None, map(_await_release, _folder().glob("cloud-turn-*.kept"))):
            Display().warning(problem)


def end_at_exit() -> None:
    """However the playbook ends. In a container, the background process may not outlive it."""
    atexit.register(_leave_none, os.getpid())

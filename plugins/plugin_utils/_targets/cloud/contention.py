"""How a run gets the turn that a cloud keeps. It has one holder, so a run that wants the same waits for its end."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Callable
from typing import NamedTuple

from ....module_utils._cloud import calls, turn_store
from ....module_utils._cloud.model import CloudError
from ....module_utils._cloud.turn_store import Stored, TurnStore
from ....module_utils._core.values import InputError
from ....module_utils._sharing import turns
from ....module_utils._sharing.turns import Turn

_FORMAT = 1
_FORCED_TRIES = 8
# The goal of a run that has yet to find out what it wants. Every other run waits for it.
UNDECIDED = ""


class Holder(NamedTuple):
    """What the cloud stores. Anybody who may read there sees `goal`, so no secret may go into it."""

    command: str
    goal: str
    who: str
    renewals: int = 0

    @property
    def text(self) -> str:
        who = self.who.encode("ascii", "replace").decode()[:100]
        return json.dumps([_FORMAT, *self._replace(who=who)])

    @classmethod
    def parse(cls, text: str) -> Holder:
        try:
            version, *fields = json.loads(text)
            if version == _FORMAT:
                return cls(*fields)
        except (ValueError, TypeError):
            pass
        return cls("rayfleet", "of another release", "Somebody")


class Contender:
    """`say` is told once what this run waits for."""

    def __init__(self, store: TurnStore, turn: Turn, say: Callable[[str], None]) -> None:
        self._store, self._turn, self._say = store, turn, say
        # Another run has had the turn since this object was made.
        self.has_waited = False

    def _refusal(self, other: Holder) -> InputError:
        return InputError(turns.refusal(self._turn, other.command, other.who))

    def await_free(self) -> None:
        """A holder that renews its turn and wants something else is refused. No two clocks need to agree."""
        began, last, since, is_said = time.monotonic(), None, 0.0, False
        # For each turn, its texts so far and their renewals.
        seen: dict[str, dict[str, int]] = {}
        while found := self._store.read():
            self.has_waited, now, other = True, time.monotonic(), Holder.parse(found.text)
            # A read that lags may go back to an earlier renewal.
            earlier = seen.setdefault(found.identity, {})
            is_renewed = bool(earlier) and found.text not in earlier and other.renewals >= max(earlier.values())
            earlier[found.text] = other.renewals
            if is_renewed and (other.goal not in (self._turn["goal"], UNDECIDED) or now - began > calls.PATIENCE):
                raise self._refusal(other)
            if found != last:
                last, since = found, now
            elif now - since > turn_store.LAPSE_SECONDS:
                self._store.evict(found)
                return
            if not is_said and (is_renewed or now - began > turn_store.RENEW_SECONDS * 2):
                is_said = True
                self._say(f"Waiting for the end of `{other.command}`, which {other.who} has started on this cluster.")
            time.sleep(calls.pause(now - began))

    def take(self, is_needed: Callable[[], bool] = lambda: True) -> Stored | None:
        """None if the turn is no longer needed after a wait. A forced run takes it away from its holder."""
        turn, began = self._turn, time.monotonic()
        for attempt in itertools.count(1):
            if own := self._store.create(Holder(turn["command"], turn["goal"], turn["who"]).text):
                return own
            self.has_waited = True
            if time.monotonic() - began > calls.PATIENCE or (turn["forced"] and attempt == _FORCED_TRIES):
                break
            if not turn["forced"]:
                self.await_free()
            elif found := self._store.read():
                self._store.evict(found)
            time.sleep(calls.pause(time.monotonic() - began))
            if not is_needed():
                return None
        raise CloudError("Another run has the turn at this cluster, or has only just given it up.")


def renewed(own: Stored, wanted: Turn | None = None) -> Stored:
    """A run that was undecided when it took the turn may know by now what is `wanted`."""
    holder = Holder.parse(own.text)
    holder = holder._replace(goal=wanted["goal"]) if wanted and holder.goal == UNDECIDED else holder
    return own._replace(text=holder._replace(renewals=holder.renewals + 1).text)

"""A run's turn is a snapshot schedule that no disk uses, in the cluster's region.

Whoever may make VMs may make one, GCP refuses a second of one name, and its description can be changed.
"""

from __future__ import annotations

import secrets
import time
import uuid

from .._cloud import calls, tags
from .._cloud.data import Json
from .._cloud.model import suppress_status
from .._cloud.turn_store import TAG, NameInUse, Stored
from .api import Api, last
from .errors import GcpError

_SCHEDULE = {"schedule": {"dailySchedule": {"daysInCycle": 1, "startTime": "00:00"}}}


class GcpTurns:
    def __init__(self, api: Api, region: str) -> None:
        self._api, self._collection = api, api.path(f"regions/{region}/resourcePolicies")
        self._path = f"{self._collection}/{api.owner}-ray-turn"
        self._title = f"snapshot schedule {last(self._path)}"

    def _body(self, own: Stored) -> Json:
        marks = {**tags.make(self._api.owner, {}), TAG: own.identity}
        words = " ".join(f"{key}={value}" for key, value in marks.items())
        return {"name": last(self._path), "description": f"{words}; {own.text}"}

    def _write(self, verb: str, method: str, path: str, body: Json | None = None) -> None:
        # With a request id of the cluster's, other runs would wait for this call as for one of an interrupted run.
        doing = f"{verb} the {self._title}"
        self._api.wait(self._api.begin(doing, method, path, body, str(uuid.uuid4())), doing)

    def _stored(self, found: Json) -> Stored:
        words, _, text = found.get("description", "").partition("; ")
        marks = dict(word.split("=", 1) for word in words.split() if "=" in word)
        if not tags.owned(marks, self._api.owner):
            raise NameInUse(self._title)
        return Stored(marks.get(TAG, ""), text)

    def read(self) -> Stored | None:
        found = self._api.get(self._path)
        return self._stored(found) if found else None

    def create(self, text: str) -> Stored | None:
        own = Stored(secrets.token_hex(8), text, time.time())
        with suppress_status(409):
            body = {**self._body(own), "snapshotSchedulePolicy": _SCHEDULE}
            self._write("create", "POST", self._collection, body)
            return own
        return None

    def _change(self, wanted: Stored, verb: str, method: str, body: Json | None = None) -> bool:
        """False if it has gone. The call names its id, so it cannot reach a later turn of the same name."""
        found = self._api.get(self._path)
        with suppress_status(404):
            if found and self._stored(found).identity == wanted.identity:
                self._write(verb, method, f"{self._collection}/{found['id']}", body)
                return True
        return False

    def renew(self, own: Stored) -> bool:
        return self._change(own, "change", "PATCH", self._body(own))

    def evict(self, other: Stored) -> None:
        def is_gone() -> bool:
            try:
                self._change(other, "delete", "DELETE")
            except GcpError as error:
                if not error.retryable:
                    raise
                return False
            return True

        calls.until(is_gone, f"the {self._title} to go")

    def release(self, own: Stored) -> None:
        self.evict(own)

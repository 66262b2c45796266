"""A run's turn at a cluster on Kubernetes, which is a Secret that it renews.

A Lease would need a right that a team's members do not have, and the goal of an `up` is made from secrets too.
"""

from __future__ import annotations

import base64
import contextlib
import json
import secrets
import threading
import time
from collections.abc import Callable

from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import marks
from ....module_utils._kubernetes.api import Api, ApiError, Forbidden, Object
from ....module_utils._sharing import turns
from ....module_utils._sharing.turns import Turn
from ....module_utils._system.system import HostError

_FORMAT = 1


class Overtaken(InputError):
    """Another run is changing the cluster, or has changed it. What is there is not this run's to remove."""


class ApiTurn:
    """`warn` is told if the server refuses the Secret. The run then goes on, so that a bill can always be ended."""

    def __init__(self, api: Api, namespace: str, cluster: str, turn: Turn, warn: Callable[[str], None]) -> None:
        self._api, self._namespace, self._cluster, self._warn = api, namespace, cluster, warn
        # Two containers can have the same host name and process id.
        self._turn: Turn = {**turn, "run": secrets.token_hex(8)}
        self._metadata = {"name": f"{cluster}.turn-{self._turn['run']}", "namespace": namespace}
        self._is_taken = False
        self._written: Object | None = None
        self._renewal: tuple[threading.Thread, threading.Event] | None = None
        # When this run first saw each version of another's Secret. With this, no two clocks need to agree.
        self._seen: dict[str, float] = {}

    def _listed(self) -> list[Object]:
        with contextlib.suppress(Forbidden):
            return self._api.list("Secret", self._namespace, f"{marks.TURN}={self._cluster}")
        return []

    def _rivals(self) -> dict[float, Turn]:
        found = {}
        for secret in self._listed():
            other = json.loads(base64.b64decode(secret["data"]["turn"]))
            if not turns.are_rivals(self._turn, other):
                continue
            since = self._seen.setdefault(secret["metadata"]["resourceVersion"], time.monotonic())
            if time.monotonic() - since <= turns.LAPSE_SECONDS:
                found[other["renewed"]] = other
            else:
                with contextlib.suppress(Forbidden):
                    self._api.delete(secret)
        return found

    def _write(self) -> None:
        content = json.dumps({"format": _FORMAT, **self._turn, "renewed": time.monotonic()})
        metadata = {**self._metadata, "labels": {**marks.OURS, marks.TURN: self._cluster}}
        data = {"turn": base64.b64encode(content.encode()).decode()}
        self._written = self._api.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})

    def _withdraw(self) -> None:
        if self._written:
            # One that stays will lapse.
            with contextlib.suppress(ApiError):
                self._api.delete(self._written)
        self._written = None

    def _renew(self, over: threading.Event) -> None:
        while not over.wait(turns.RENEW_SECONDS):
            with contextlib.suppress(ApiError):
                self._write()

    def take(self) -> bool:
        """Return whether the turn has only now begun. It cannot begin while the namespace does not exist."""
        if self._is_taken:
            return False
        try:
            turns.contend(self._turn, self._rivals, self._write, self._withdraw)
        except HostError as error:
            raise Overtaken(str(error)) from None
        except ApiError as error:
            if error.status == 404:
                return False
            if error.status not in (400, 403, 422) and not self._turn["forced"]:
                raise
            self._warn(f"A run on another machine is not kept from changing the cluster at the same time. {error}")
        else:
            over = threading.Event()
            self._renewal = threading.Thread(target=self._renew, args=[over], daemon=True), over
            self._renewal[0].start()
        self._is_taken = True
        return True

    def end(self) -> None:
        if self._renewal:
            thread, over = self._renewal
            over.set()
            thread.join()
        self._withdraw()
        self._is_taken, self._renewal = False, None

    def clear(self) -> None:
        """For the end of `down`, which also removes the turns of runs that were killed."""
        with contextlib.suppress(ApiError):
            for secret in self._listed():
                self._api.delete(secret)

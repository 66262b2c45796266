"""How soon a cluster returns by itself after its head is lost."""

from __future__ import annotations

import os
import time

from lab import api

from . import contenders, poller
from .cases import POWER_CUT, Case
from .on_hosts import fresh_hosts
from .trial import Trial


def measure(case: Case, contender: str, trial: Trial) -> dict[str, float]:
    head, *workers = fresh_hosts(case)
    command = contenders.rayfleet(trial, os.environ["LAB_INVENTORY"], True)
    command.finish()
    lost = time.time()
    if contender == POWER_CUT:
        api.crash("head")
    else:
        api.execute("head", "kill -KILL $(pgrep -x gcs_server)")
        # The old dashboard lists the old nodes until it, too, is gone.
        api.execute("head", "while ss -Htl sport = :8265 | grep -q .; do sleep 0.05; done")
    joined = poller.await_nodes(
        command, 1 + len(workers), lambda: api.hosts()["head"]["pid"], contenders.OUR_TOKEN_PATH
    )
    return {"alive_s": max(joined.values()) - lost, "rejoin_s": max(joined.values()) - joined[head]}

"""Other runs, as the turn in a cloud shows them. `fleet` is a cloud_driver.Driver."""

import contextlib
import threading

from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import calls
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud import contention


def contender(fleet, who, command="up", goal="a", forced=False, say=print):
    turn = {"run": who, "command": command, "goal": goal, "who": f"{who}@laptop", "forced": forced}
    return contention.Contender(fleet.connect().turn_store(), turn, say)


@contextlib.contextmanager
def at_work(fleet, goal="a"):
    """An `up` that keeps renewing its turn."""
    store, own, over = fleet.connect().turn_store(), contender(fleet, "ann", goal=goal).take(), threading.Event()

    def renew():
        latest = own
        while not over.wait(0.05):
            store.renew(latest := contention.renewed(latest))

    renewing = calls.start(renew)
    try:
        yield own
    finally:
        over.set()
        renewing.result()
        store.release(own)

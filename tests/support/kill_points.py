"""Kills a controller in `up` and in `down`, at seeded points. FAULT_SEED gives other points."""

import os
import random
import time
from dataclasses import dataclass

from ssh_cluster import until


@dataclass
class InTask:
    """Up to `seconds` into a task, and at the latest when it ends."""

    name: str
    seconds: float

    def reach(self, run, target, chance):
        run.run_until(lambda: any(self.name in task for task in run.tasks()), self.name)
        due, begun = time.monotonic() + chance.uniform(0, self.seconds), len(run.tasks())
        run.run_until(lambda: time.monotonic() > due or len(run.tasks()) > begun, "its end")


@dataclass
class AfterWrite:
    """After one of these writing calls to the cloud. Those that take and renew the turn do not count."""

    first: int
    last: int

    def reach(self, run, target, chance):
        count = chance.randint(self.first, self.last)

        def writes():
            return sum("rayfleet-turn" not in str(call["body"]) for call in target.stand_in.writes())

        run.run_until(lambda: writes() >= count, f"writing call {count}")


_STOP = "Stop the node"
_ON_A_CLOUD = [
    (AfterWrite(2, 8), AfterWrite(1, 1)),
    (InTask("Publish the workers' code", 1), AfterWrite(2, 3)),
    (InTask("Install the autoscaler", 1), AfterWrite(4, 5)),
]
CYCLES = {
    "ssh": [
        (InTask("Find the cluster's token", 0.3), InTask(_STOP, 0.3)),
        (InTask("Configure and start a new head", 0.8), InTask(_STOP, 1)),
        (InTask("Configure the node", 4), InTask(_STOP, 2)),
        (InTask("Verify that every node", 3), InTask(_STOP, 3)),
    ],
    "azure": _ON_A_CLOUD,
    "gcp": _ON_A_CLOUD,
    # Its network and roles take some twenty calls to make, and as many to delete.
    "aws": [(AfterWrite(2, 12), AfterWrite(4, 14)), (AfterWrite(13, 20), AfterWrite(1, 3)), *_ON_A_CLOUD[1:]],
}


def kill(target, playbook, point, chance):
    if target.kind != "ssh":
        target.stand_in.clear_requests()
    run = target.start(playbook)
    point.reach(run, target, chance)
    power_cut = chance.random() < 0.5
    run.kill(power_cut)
    print(f"{playbook}: {'power cut' if power_cut else 'SIGKILL'} at {point}, in {run.tasks()[-1]}")
    return run


def run_cycle(target, cycle):
    """The next run must finish what a killed one began, and nothing may be left. Later cycles reuse the ranges."""
    chance = random.Random(f"{os.environ.get('FAULT_SEED', 1)} {target.kind} {cycle}")
    in_up, in_down = CYCLES[target.kind][cycle % len(CYCLES[target.kind])]

    killed = [kill(target, "up", in_up, chance)]
    assert "2 of 2 nodes ran a task" in target.play("up").text
    target.check_whole()

    killed.append(kill(target, "down", in_down, chance))
    target.play("down")
    assert target.contents() == target.empty
    assert not target.state().exists(), list(target.state().iterdir())
    until(lambda: not any(run.processes() for run in killed), 30)

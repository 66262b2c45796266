"""Inside the lab: run a case's contenders in turn, and append each sample to a JSON Lines file."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from lab import LabError

from . import BenchmarkError, on_hosts
from .cases import Case
from .trial import Trial


def main(settings: str, samples: Path) -> None:
    case = Case(**json.loads(settings), targets=())
    measure = on_hosts.measure
    for run in range(case.runs):
        # A different contender goes first in each run, so that a drift in the machine's speed favours none.
        first = run % len(case.contenders)
        for contender in (*case.contenders[first:], *case.contenders[:first]):
            sample = {"contender": contender, "run": run + 1}
            with Trial(samples.with_name(f"{case.name}-{contender}-{run + 1}.log")) as trial:
                try:
                    sample.update(measure(case, contender, trial))
                except (BenchmarkError, LabError) as error:
                    sample["error"] = f"{error} (see {trial.log.name})"
            print(f"{case.name}: {json.dumps(sample)}", file=sys.stderr)
            with samples.open("a") as file:
                file.write(json.dumps(sample) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

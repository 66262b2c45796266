"""What an account must have before a cluster can be made in it: what rayfleet sets up, and what only the user can."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .model import CloudError

# Clouds refuse changes to an account that are made side by side, and a bake plans all its builders at once.
_ONE_AT_A_TIME = threading.Lock()


class Setup(NamedTuple):
    """A change to the account that costs nothing and that rayfleet may make, such as enabling an API."""

    # Completes "rayfleet will ...", as in "register the resource provider Microsoft.Compute".
    action: str
    # The command or link with which the user, or an administrator, does the same.
    remedy: str
    # Returns once the change has taken effect. Raises CloudError if it is refused or takes too long.
    apply: Callable[[], None]
    # If not, the run goes on when it is refused, and `observe` says what the cluster must do without.
    required: bool = True


@dataclass
class Prerequisites:
    setups: list[Setup] = field(default_factory=list)
    # What only the user can fix, each as whole sentences that end in the command or link.
    problems: list[str] = field(default_factory=list)
    # What was set up in this run.
    done: list[str] = field(default_factory=list)

    def set_up(self, announce: Callable[[str], None]) -> None:
        """Apply each setup in turn. One that fails becomes a problem, and the others are still tried."""
        with _ONE_AT_A_TIME:
            for setup in self.setups:
                announce(f"Setting up the account: rayfleet will {setup.action}. This can take a few minutes.")
                try:
                    setup.apply()
                except CloudError as error:
                    if setup.required:
                        self.problems.append(f"rayfleet could not {setup.action}. {error}\n  To do it: {setup.remedy}")
                else:
                    self.done.append(setup.action)
        self.setups = []

    @property
    def notes(self) -> list[str]:
        return [
            *(f"rayfleet had to {action}. That costs nothing, and stays after down." for action in self.done),
            *(f"up will first {setup.action}. To do it now: {setup.remedy}" for setup in self.setups),
        ]


def report(problems: Sequence[str], advice: Iterable[str] = ()) -> str:
    """One message for all that stops a run."""
    distinct = list(dict.fromkeys(problems))
    if len(distinct) > 1:
        numbered = (f"{number}. {problem}" for number, problem in enumerate(distinct, 1))
        distinct = [f"{len(distinct)} problems stop this cluster:", *numbered]
    return "\n".join([*distinct, " ".join(["No part of the cluster was made or changed.", *advice])])

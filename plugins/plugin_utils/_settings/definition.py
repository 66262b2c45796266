"""How a `ray_*` variable is defined. Each file in the folder `groups` holds one group of them, as GROUP."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._core.settings import Settings

COMMANDS = ("up", "down", "status", "connect", "submit", "sync", "logs", "doctor", "bake", "convert")
# The commands that read the description of the cluster to be made.
BUILDING = ("up", "bake", "doctor")
ON_MACHINES = ("hosts", "cloud")
SCHEDULERS = ("slurm", "kubernetes")
TARGETS = (*ON_MACHINES, *SCHEDULERS)


@dataclass(frozen=True)
class Setting:
    name: str
    parse: Callable[[str, Any], Any]
    description: str
    default: Any = None
    type: str = "str"
    # A secret goes from the role straight to a no_log option, and so is in no task's result.
    secret: bool = False
    # It describes the controller or one run, so a cloud's workers are not told of it.
    per_run: bool = False
    # Where it has an effect, and the playbooks that read it. By default those of its group.
    targets: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    # The playbooks that read it besides on Slurm and Kubernetes.
    with_scheduler: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.name.removeprefix("ray_")


@dataclass(frozen=True)
class Group:
    # Its heading in the reference, and its place there.
    title: str
    rank: int
    settings: Sequence[Setting]
    # The role that reads it, and a summary of each entry point that has a spec. Several groups may name one role.
    role: str = ""
    entries: Mapping[str, str] = field(default_factory=dict)
    # Raises InputError for a combination that cannot work. It gets every typed value, named without `ray_`.
    check: Callable[[Settings], None] | None = None
    targets: tuple[str, ...] = TARGETS
    commands: tuple[str, ...] = BUILDING
    # The TypedDict of _core/settings.pyi that holds its values. Several groups may name one.
    record: str = "ClusterSettings"

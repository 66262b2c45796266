"""What the modules for single Azure resources have in common."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .._cloud import calls, resize, tags
from .._cloud import module as shared
from .._cloud.model import RUNNING, Change, Vm
from .._cloud.spec import PUBLIC_KEY, Ssh
from .._core.schema import ListOf, Text
from . import bodies, catalogue, sizes, spec
from .arm import Arm, Json, Kind
from .errors import unless_denied
from .network import claim

_COMPUTE = "Microsoft.Compute"
COMMON: dict[str, Any] = {
    **shared.OPTIONS,
    "resource_group": {"type": "str", "required": True},
    "location": {"type": "str"},
    "subscription": {"type": "str"},
    "auth": {"type": "str", "choices": list(spec.AUTH), "default": "auto"},
    "tags": {"type": "dict"},
}
MACHINE: dict[str, Any] = {
    "size": {"type": "str"},
    "zone": {"type": "str"},
    "image": {"type": "str", "default": "ubuntu"},
    "spot": {"type": "bool", "default": False},
    "eviction_policy": {"type": "str", "choices": ["Delete", "Deallocate"], "default": "Delete"},
    "max_price": {"type": "float", "default": -1},
    "disk_gb": {"type": "int"},
    "disk_type": {"type": "str", "choices": list(spec.DISK_TYPES), "default": "StandardSSD_LRS"},
    "data_disks": {"type": "list", "elements": "dict"},
    "trusted_launch": {"type": "bool", "default": False},
    "identity": {"type": "str"},
    "user": {"type": "str", "default": "ubuntu"},
    "public_keys": {"type": "list", "elements": "str", "no_log": False},
    "custom_data": {"type": "str", "no_log": True},
    "allow_replace": {"type": "bool", "default": False},
}


class Task(shared.BaseTask):
    """One run of a module: its checked parameters, its Azure client, and the changes so far."""

    def __init__(self, params: Mapping[str, Any], check: bool, longest_name: int) -> None:
        super().__init__(params, check)
        self.name = Text(
            rf"[A-Za-z0-9]([A-Za-z0-9-]{{0,{longest_name - 2}}}[A-Za-z0-9])?",
            f"Use up to {longest_name} letters, digits and inner hyphens",
        ).parse("name", params["name"])
        self.location = spec.LOCATION.parse("location", params["location"]) if self.present else ""
        self.owner = params["owner"]
        self.user_tags = spec.TAGS.parse("tags", params["tags"] or {})
        self.tags = tags.make(self.owner, self.user_tags)
        group = spec.GROUP.parse("resource_group", params["resource_group"])
        self.arm = Arm(group, params["subscription"], params["auth"])

    def find(self, kind: Kind, name: str | None = None, **options: Any) -> Json | None:
        found = self.arm.get(kind, name or self.name, **options)
        claim(kind, found, self.owner, self.location)
        return found

    def remove(self, kind: Kind, name: str | None = None) -> None:
        name = name or self.name
        if self.find(kind, name) and self.will([Change(f"{kind.noun} {name}", "", "present", None)]):
            self.arm.delete(kind, name)

    def blueprint(self, kind: Kind, found: Json | None) -> tuple[bodies.Blueprint, bool]:
        """What the MACHINE options describe, and whether it must be made anew, with its image resolved if so."""
        params = self.params
        fields = {field.name for field in dataclasses.fields(spec.AzureMachine)}
        machine = spec.AzureMachine.parse(
            {**{key: params[key] for key in fields & set(params)}, "zones": params["zone"]}
        )
        user = Ssh.parse({"user": params["user"]}).user
        spec.check_user("user", user)
        keys = ListOf(PUBLIC_KEY, may_be_empty=False).parse("public_keys", params["public_keys"])
        subject, fixed = f"{kind.noun} {self.name}", []
        if found:
            drift = tuple(bodies.drift(subject, found, machine, user, keys))
            model = Vm(self.name, "", bodies.placement_of(found, machine.size), RUNNING, drift=drift)
            fixed = [change._replace(subject=subject) for change in resize.outdated(machine, model)]
        self.consent(fixed)
        anew = bool(fixed) or not found
        self.changes += fixed if found else [Change(subject, "", None, "present")]
        image = catalogue.image(self.arm, self.location, "image", params["image"]) if anew else {}
        if anew and machine.has_default_size:
            machine = dataclasses.replace(machine, size=(self._default_size(machine, image),))
        placement, custom_data = machine.placements[0], params["custom_data"]
        return bodies.Blueprint(self.location, machine, placement, image, user, keys, self.tags, custom_data), anew

    def _default_size(self, machine: spec.AzureMachine, image: Json) -> str:
        # The quota is listed only once Compute is registered.
        if not self.check and unless_denied(partial(self.arm.registration, _COMPUTE)) not in (None, "Registered"):
            self.arm.register(_COMPUTE)
        skus, quota = calls.together(
            partial(unless_denied, partial(catalogue.sizes, self.arm, self.location)),
            partial(unless_denied, partial(catalogue.quota, self.arm, self.location)),
        )
        return (sizes.Offer(skus or {}, quota or {}).ranked(machine, image) or machine.size)[0]


def run_module(
    options: Mapping[str, Any], work: Callable[[Task], Mapping[str, Any]], needs: Sequence[str], longest_name: int = 64
) -> None:
    """`needs` are the options that state=present requires."""
    shared.run({**COMMON, **options}, ("location", *needs), partial(Task, longest_name=longest_name), work)

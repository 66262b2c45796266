"""Baked images on GCP: a family for each set of inputs, and an image for each bake."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from .._cloud import images
from .._cloud.data import Json, dig
from .._cloud.model import CloudError
from .._cloud.spec import HEAD
from .._core.values import refuse
from .api import Api, short
from .bodies import attached_gpus
from .errors import GcpError
from .spec import GcpCluster, GcpMachine

_SERIES_WITH_GPUS = r"[ag]\d+x?"


def gpu_kinds(machine: GcpMachine) -> list[str]:
    """The attached type, and the series that have GPUs built in: sizes of one series take the same driver."""
    series = {size.partition("-")[0] for size in machine.size}
    attached = {gpu for size in machine.size for gpu in attached_gpus(machine, size)}
    return sorted(attached | {name for name in series if re.fullmatch(_SERIES_WITH_GPUS, name)})


def _number(image: Json) -> int:
    match = re.search(r"-v(\d+)$", image["name"])
    return int(match[1]) if match else 0


class Families:
    def __init__(self, api: Api, cluster: GcpCluster, place: str | None) -> None:
        if place and not re.fullmatch(r"[a-z][a-z0-9.:-]*", place):
            raise refuse("ray_image_store", place, "On GCP, give the id of a project")
        self._api, self._cluster = api, cluster
        self._link = f"projects/{place or api.project}/global/images"

    def _members(self, name: str) -> list[Json]:
        fields = "name,selfLink,status,labels,deprecated,diskSizeGb"
        try:
            return sorted(self._api.items(self._link, f'family = "{name}"', fields), key=_number)
        except GcpError as error:
            # A project that has not enabled Compute Engine has no images. The builder's plan enables it.
            if error.enabled_here is not False or self._link != self._api.path("global/images"):
                raise
            return []

    def find(self, name: str) -> Json | None:
        for image in reversed(self._members(name)):
            current = dig(image, "deprecated", "state") in (None, "ACTIVE")
            if images.is_ours(image.get("labels")) and image["status"] == "READY" and current:
                return {"id": short(image["selfLink"]), "disk_gb": int(image["diskSizeGb"])}
        return None

    def prepare(self, builders: Mapping[str, Any]) -> None:
        """A family exists through its images alone."""

    def capture(self, name: str, builder: Any) -> str:
        api, heads = self._api, builder.members(HEAD)
        if not heads:
            raise CloudError(f"The builder of {name} is gone. If it was a Spot VM, it may have been preempted.")
        api.stop(heads[0].parent, keep_local_ssd=False)
        disks = dig(api.get(heads[0].parent, fields="disks"), "disks") or []
        body = {
            "name": f"{name}-v{max(map(_number, self._members(name)), default=0) + 1}",
            "family": name,
            "description": f"Baked by rayfleet for the cluster {self._cluster.name}.",
            "sourceDisk": next(short(disk["source"]) for disk in disks if disk.get("boot")),
            "storageLocations": [self._cluster.region],
            "labels": images.marks(self._cluster.labels),
        }
        api.write(f"capture {name}", "POST", self._link, body)
        return f"{self._link}/{body['name']}"

    def clean_up(self, names: Collection[str]) -> None:
        for name in names:
            for image in self._members(name):
                if images.is_ours(image.get("labels")) and image["status"] == "FAILED":
                    self._api.delete(short(image["selfLink"]))

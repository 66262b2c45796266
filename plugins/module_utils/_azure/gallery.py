"""Baked images in an Azure Compute Gallery: a definition for each set of inputs, and a version for each bake."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from .._cloud import calls, images
from .._cloud.data import dig
from .._cloud.model import CloudError, suppress_status
from .._cloud.spec import HEAD
from .._core.values import InputError, refuse
from .._core.versions import numbers
from . import catalogue, wire
from .arm import IMAGE, VM, Arm, Json
from .spec import GROUP, AzureCluster, AzureMachine

DEFAULT_GROUP = "rayfleet-images"
# Replicating a large disk can take longer than any other wait may.
_CAPTURE_SECONDS = 3 * 3600
_EITHER_SECURITY = "TrustedLaunchSupported"


def gpu_kinds(machine: AzureMachine) -> list[str]:
    """The families of the sizes that have GPUs, such as nc_t4_v3: sizes of one family take the same driver."""
    found = (re.fullmatch(r"standard_(n[a-z]+)\d+[a-z]*(.*)", size.lower()) for size in machine.size)
    return sorted({match[1] + match[2] for match in found if match})


def _definition(name: str, base: Json, trusted_launch: bool) -> Json:
    generation, architecture = base.get("generation") or "V2", base.get("architecture") or "x64"
    controllers = ", ".join(base.get("controllers") or ("SCSI", "NVMe"))
    features = {"DiskControllerTypes": controllers} if generation == "V2" else {}
    if trusted_launch or (generation, architecture) == ("V2", "x64"):
        features["SecurityType"] = "TrustedLaunch" if trusted_launch else _EITHER_SECURITY
    return {
        "osType": "Linux",
        "osState": "Generalized",
        "hyperVGeneration": generation,
        "architecture": architecture,
        "identifier": {"publisher": "rayfleet", "offer": "ray", "sku": name},
        "features": [{"name": key, "value": value} for key, value in features.items()] or None,
        "purchasePlan": base.get("plan"),
    }


class Gallery:
    def __init__(self, arm: Arm, cluster: AzureCluster, place: str | None) -> None:
        self._arm, self._cluster, self._location = arm, cluster, cluster.location
        self._group, self._name = cluster.resource_group or DEFAULT_GROUP, f"rayfleet_{cluster.location}"
        if place:
            match = re.fullmatch(rf"({GROUP.pattern})/([A-Za-z0-9](?:[\w.]{{0,78}}[A-Za-z0-9])?)", place)
            if not match:
                raise refuse("ray_image_store", place, "On Azure, use GROUP/GALLERY, with no hyphen in the gallery")
            self._group, self._name = match[1], match[2]
        self._common = {"location": cluster.location, "tags": images.marks(cluster.tags)}

    def _read(self, operations: str, method: str, *names: str) -> Any:
        call = getattr(getattr(self._arm.client("compute"), operations), method)
        return self._arm.read(f"the gallery {self._group}/{self._name}", call, self._group, self._name, *names)

    def _write(self, doing: str, operations: str, method: str, *arguments: Any, patience: float = 0) -> None:
        call = getattr(getattr(self._arm.client("compute"), operations), method)
        self._arm.wait(self._arm.send(doing, call, self._group, self._name, *arguments), doing, patience)

    def _versions(self, name: str) -> list[Json]:
        found = self._read("gallery_image_versions", "list_by_gallery_image", name) or []
        return sorted(found, key=lambda version: numbers(version["name"]))

    def _is_usable(self, version: Json) -> bool:
        profile = dig(version, "properties", "publishingProfile") or {}
        return (
            images.is_ours(version.get("tags"))
            and dig(version, "properties", "provisioningState") == "Succeeded"
            and not profile.get("excludeFromLatest")
            and self._location in (wire.region(region["name"]) for region in profile.get("targetRegions") or [])
        )

    def find(self, name: str) -> Json | None:
        definition, versions = calls.together(
            partial(self._read, "gallery_images", "get", name), partial(self._versions, name)
        )
        usable = [version for version in versions if self._is_usable(version)]
        if not (definition and usable):
            return None
        facts, newest = definition["properties"], usable[-1]
        return {
            "id": newest["id"],
            "reference": {"id": newest["id"]},
            "disk_gb": dig(newest, "properties", "storageProfile", "osDiskImage", "sizeInGB") or 0,
            "architecture": facts.get("architecture"),
            "generation": facts.get("hyperVGeneration"),
            "controllers": catalogue.image_controllers(facts),
            "plan": facts.get("purchasePlan"),
        }

    def _groups(self) -> list[Arm]:
        """The file's own group holds the builders too, and none of them may come to own it."""
        names = {self._group, self._cluster.resource_group or self._group}
        return [Arm(name, self._arm.subscription, self._cluster.auth) for name in sorted(names)]

    def prepare(self, builders: Mapping[str, Any]) -> None:
        gallery = self._read("galleries", "get")
        if gallery and wire.region(gallery["location"]) != self._location:
            fix = f"That gallery is in {gallery['location']}: name one in {self._location}"
            raise refuse("ray_image_store", f"{self._group}/{self._name}", fix)
        for group in self._groups():
            if not (gallery and group.group == self._group) and not group.get_group():
                group.put_group(self._common)
        if not gallery:
            self._write(f"make the gallery {self._name}", "galleries", "begin_create_or_update", self._common)
        calls.each(lambda name: self._define(name, builders[name]), builders)

    def _define(self, name: str, builder: Any) -> None:
        found = self._read("gallery_images", "get", name)
        if found and not images.is_ours(found.get("tags")):
            raise InputError(f"The gallery {self._name} has an image {name} that is not ours. Set ray_image_store.")
        if not found or dig(found, "properties", "provisioningState") != "Succeeded":
            facts = _definition(name, builder.image(HEAD), builder.cluster.head.trusted_launch)
            body = wire.pruned({**self._common, "properties": facts})
            self._write(f"define the image {name}", "gallery_images", "begin_create_or_update", name, body)

    def capture(self, name: str, builder: Any) -> str:
        arm, vm = builder.arm, builder.head_name
        arm.wait(arm.act("deallocate", VM, "begin_deallocate", vm), f"deallocate the VM {vm}")
        arm.act("generalize", VM, "generalize", vm)
        taken = [numbers(version["name"])[0] for version in self._versions(name)]
        version = f"{max(taken, default=0) + 1}.0.0"
        # Azure advises a replica for every 20 VMs that are made at once.
        most = sum(machine.bounds[2] for machine in self._cluster.machines.values())
        region = {"name": self._location, "regionalReplicaCount": min(-(-most // 20), 100)}
        source = self._source(name, builder)
        facts = {
            "storageProfile": {"source": source},
            "publishingProfile": {"targetRegions": [region]},
        }
        body, versions = {**self._common, "properties": facts}, "gallery_image_versions"
        try:
            self._write(
                f"capture {name}", versions, "begin_create_or_update", name, version, body, patience=_CAPTURE_SECONDS
            )
        finally:
            # Removing the builder tries again.
            with suppress(CloudError):
                if "id" in source:
                    arm.delete(IMAGE, vm)
        return str(self._read(versions, "get", name, version)["id"])

    def _source(self, name: str, builder: Any) -> Json:
        """A definition for either security type takes no VM as a source, so a managed image comes between."""
        arm, vm = builder.arm, builder.head_name
        features = dig(self._read("gallery_images", "get", name), "properties", "features") or []
        if all(feature.get("value") != _EITHER_SECURITY for feature in features):
            return {"virtualMachineId": arm.id(VM, vm)}
        facts = {"sourceVirtualMachine": {"id": arm.id(VM, vm)}, "hyperVGeneration": "V2"}
        arm.put(IMAGE, vm, {**builder.layout.common, "properties": facts})
        return {"id": arm.id(IMAGE, vm)}

    def clean_up(self, names: Collection[str]) -> None:
        for name in names:
            for version in self._versions(name):
                if images.is_ours(version.get("tags")) and dig(version, "properties", "provisioningState") == "Failed":
                    self._write(f"delete {name}", "gallery_image_versions", "begin_delete", name, version["name"])
            self._drop("gallery_images", partial(self._versions, name), name)
        self._drop("galleries", partial(self._read, "gallery_images", "list_by_gallery"))
        for group in self._groups():
            if images.is_ours(dig(group.get_group(), "tags")) and not self._holds_anything(group):
                group.delete_group()

    def _holds_anything(self, group: Arm) -> bool:
        """The list of everything can lag, and a gallery that another bake has just made must not go with the group."""
        galleries = self._arm.client("compute").galleries.list_by_resource_group
        return bool(group.everything() or group.read("the galleries", galleries, group.group))

    def _drop(self, operations: str, contents: Callable[[], Any], *names: str) -> None:
        if images.is_ours(dig(self._read(operations, "get", *names), "tags")) and not contents():
            # Another bake may have put something there meanwhile.
            with suppress_status(409):
                self._write(f"clean up the gallery {self._name}", operations, "begin_delete", *names)

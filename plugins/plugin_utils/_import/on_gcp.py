"""A `ray up` file for GCP."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ...module_utils._core import values
from ...module_utils._core.schema import Choice, Count, Text
from ...module_utils._core.values import InputError, refuse
from ...module_utils._gcp import spec
from . import on_clouds
from .draft import Draft
from .report import Item

_GONE = r".*/(deeplearning-platform-release|ml-images)/global/images/family/(?!.*-cu12[8-9]|.*-cu1[3-9]).*"
_IMAGE = "projects/deeplearning-platform-release/global/images/family/common-cpu"
_DEFAULT = {
    "machineType": "n1-standard-2",
    "disks": [{"initializeParams": {"diskSizeGb": "50", "sourceImage": _IMAGE}}],
}


def _last(item: Item, kind: Text | Choice, name: str) -> str:
    """Many fields take a bare name or a URL that ends in it."""
    return item.take(lambda path, text: kind.parse(path, text.rpartition("/")[2]), name)


def _flag(item: Item) -> bool:
    return item.otherwise("false").parse(values.flag)


def _refuse_tpu(config: Item) -> None:
    if config["acceleratorType"] or config["acceleratorConfig"] or config["runtimeVersion"]:
        raise InputError(
            f"{config.path} describes a TPU, and rayfleet makes no TPUs. Remove it, or keep using `ray up`."
        )


def _image(item: Item, has_gpu: bool) -> str:
    image = item.parse(spec.IMAGE.parse)
    if item.inherited:
        item.changed("image: ubuntu. rayfleet brings its own Python, so it needs no Deep Learning image")
        return "ubuntu"
    item.kept(f"image: {image}")
    better = "deep-learning" if has_gpu else "ubuntu"
    on_clouds.warn_of_old_system(image.rpartition("/")[2], item, better)
    if re.fullmatch(_GONE, image):
        item.warn(f"Google may have retired that family. If `up` cannot find it, use image: {better}")
    return image


def _disks(config: Item, keys: dict[str, Any]) -> None:
    disks = config["disks"].each()
    boot = next((disk for disk in disks if _flag(disk["boot"])), disks[0] if disks else None)
    for disk in disks:
        given = disk["initializeParams"]
        if disk["type"].text() == "SCRATCH" or disk["source"] or (disk is not boot and not given["diskSizeGb"]):
            disk.dropped("rayfleet attaches only new, empty persistent disks of a given size", warn=True)
            continue
        own: dict[str, Any] = {}
        names = ("disk_gb", "disk_type") if disk is boot else ("size_gb", "type")
        if given["diskSizeGb"]:
            own[names[0]] = given["diskSizeGb"].take(Count(10, 65536).parse, names[0])
        if given["diskType"].text().rpartition("/")[2] in spec.DISK_TYPES:
            own[names[1]] = _last(given["diskType"], Choice(spec.DISK_TYPES), names[1])
        else:
            given["diskType"].dropped(f"The kinds of disk are {', '.join(spec.DISK_TYPES)}", warn=True)
        if disk is not boot:
            keys.setdefault("data_disks", []).append(own)
        elif given["sourceImage"]:
            keys.update(own, image=_image(given["sourceImage"], "gpu" in keys))
        else:
            keys.update(own)
        for key in ("boot", "type"):
            if disk[key]:
                disk[key].kept("The boot disk" if disk is boot else "One of data_disks")
        if _flag(disk["autoDelete"]):
            disk["autoDelete"].kept("Disks are deleted with their VM")
        else:
            disk["autoDelete"].dropped("Disks are always deleted with their VM", warn=True)


def _gpus(config: Item, keys: dict[str, Any]) -> None:
    listed = config["guestAccelerators"].each()
    if len(listed) > 1:
        raise InputError(f"{config['guestAccelerators'].path} has {len(listed)} entries. A VM has one type of GPU.")
    for item in listed:
        if not spec.takes_gpus(keys["size"]):
            item.dropped(f"GPUs attach to N1 sizes only. {keys['size']} has its own, or none")
        elif count := item["acceleratorCount"].otherwise("1").take(Count(0, 16).parse, "gpu_count"):
            keys["gpu"] = _last(item["acceleratorType"], spec.GPU, "gpu")
            keys.update({"gpu_count": count} if count > 1 else {})
        else:
            item["acceleratorType"].dropped("Its count is 0")


def _scheduling(config: Item, keys: dict[str, Any]) -> None:
    keys["spot"] = False
    if isinstance(config["scheduling"].value, list) and not config.inherited:
        config["scheduling"].remark("The list is read as the map that GCP wants")
    parts = config["scheduling"].each()
    modern = any(part["provisioningModel"].text().upper() == "SPOT" for part in parts)
    for part in parts:
        if part["provisioningModel"]:
            part["provisioningModel"].parse(Choice(("SPOT", "STANDARD")).parse)
            part["provisioningModel"].kept(f"spot: {str(modern).lower()}")
        if _flag(part["preemptible"]) and not modern:
            keys.update(spot=True, preemptible=True)
            part["preemptible"].kept("spot: true, preemptible: true")
        elif part["preemptible"]:
            part["preemptible"].kept(f"spot: {str(modern).lower()}")
        if part["instanceTerminationAction"]:
            policies = Choice(spec.EVICTION_POLICIES)
            keys["eviction_policy"] = part["instanceTerminationAction"].take(policies.parse, "eviction_policy")
        part.drop(("onHostMaintenance", "automaticRestart"), "It follows from the VM's GPU and priority")
    keys["spot"] |= modern


def _account(config: Item, keys: dict[str, Any]) -> None:
    for item in config["serviceAccounts"].each()[:1]:
        keys["service_account"] = item["email"].take(spec.ACCOUNT.parse, "service_account")
        if item["scope"]:
            item["scope"].changed("A slip for scopes. The account gets the cloud-platform scope")
        if any(not scope.text().endswith("/cloud-platform") for scope in item["scopes"].each()):
            item["scopes"].changed(
                "The service account gets the cloud-platform scope: limit it by its roles", warn=True
            )
        elif item["scopes"]:
            item["scopes"].kept("The account gets the cloud-platform scope")


def _metadata(config: Item, keys: dict[str, Any], draft: Draft) -> None:
    for item in config["metadata"]["items"].each():
        key, value = item["key"].parse(values.text), item["value"]
        if key == "enable-oslogin":
            draft.keys["os_login"] = _flag(value)
            item.changed(f"os_login: {str(_flag(value)).lower()}")
        elif key == "install-nvidia-driver":
            item.dropped("rayfleet installs the driver if the image has none")
        elif key in ("ssh-keys", "startup-script", "startup-script-url"):
            instead = "ssh.public_keys" if key == "ssh-keys" else "ray_setup_commands"
            item.dropped(f"rayfleet sets {key} itself. Use {instead}", warn=True)
        else:
            keys.setdefault("metadata", {}).update(spec.METADATA.parse(item.path, {key: value.text()}))
            item.kept(f"metadata.{key}")


def _network(config: Item, draft: Draft) -> None:
    for item in config["networkInterfaces"].each()[:1]:
        given = item["subnetwork"]
        if not given:
            item.dropped("Name your subnet in network.subnet. Without that, rayfleet makes a network", warn=True)
            continue
        region = spec.region_of(draft.keys["zone"])
        text = given.text() if "/" in given.text() else f"regions/{region}/subnetworks/{given.text()}"
        subnet, network = spec.SUBNET.parse(given.path, text), draft.section("network")
        if network.setdefault("subnet", subnet) != subnet:
            raise refuse(given.path, subnet, f"All VMs share one subnet: use {network['subnet']} here too")
        given.kept(f"network.subnet: {subnet}")
        # The head's is read first.
        network.setdefault("public_ip", bool(item["accessConfigs"]))
        if item["accessConfigs"]:
            item["accessConfigs"].changed("Only the head gets a public address. Workers need Cloud NAT", warn=True)
        item.drop(("network", "kind"), "It follows from the subnet")


def _machine(config: Item, draft: Draft) -> dict[str, Any]:
    _refuse_tpu(config)
    if config["sourceInstanceTemplate"] or config["sourceMachineImage"]:
        raise InputError(
            f"{config.path} starts from a template or a machine image. Give machineType and disks instead."
        )
    keys: dict[str, Any] = {"size": _last(config["machineType"], spec.SIZE, "size")}
    _gpus(config, keys)
    _scheduling(config, keys)
    _disks(config, keys)
    _account(config, keys)
    _metadata(config, keys, draft)
    _network(config, draft)
    if labels := config["labels"]:
        keys["labels"] = spec.LABELS.parse(labels.path, {key: item.text() for key, item in labels.pairs()})
        labels.kept("labels")
    if tags := config["tags"]["items"]:
        keys["network_tags"] = [item.take(spec.TAG.parse, "network_tags") for item in tags.each()]
    if secure := config["shieldedInstanceConfig"]["enableSecureBoot"]:
        keys["secure_boot"] = secure.take(values.flag, "secure_boot")
    return keys


def convert(file: Item, draft: Draft) -> dict[str, Any]:
    provider = file["provider"]
    # This is checked first, so that no lesser error hides it.
    for _, kind in file["available_node_types"].pairs():
        _refuse_tpu(kind["node_config"])
    project = provider["project_id"]
    if project:
        draft.keys["project"] = project.take(Text().parse, "project")
        if not re.fullmatch(r"([\w.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]", project.text()):
            project.warn(f"{project.text()} is no valid project id, and `up` will refuse it. Put in your own")
    zone = draft.keys["zone"] = provider["availability_zone"].take(spec.ZONE.parse, "zone")
    if provider["region"].text() not in ("", spec.region_of(zone)):
        raise refuse(provider["region"].path, provider["region"].text(), f"The zone is {zone}: make the two agree")
    if provider["region"]:
        provider["region"].kept("It follows from the zone")
    why = "Credentials are not written out. Set GOOGLE_APPLICATION_CREDENTIALS, or sign in with gcloud"
    provider["gcp_credentials"].dropped(why, warn=True)
    worker = {**_DEFAULT, "scheduling": {"preemptible": "true"}}
    machine = partial(_machine, draft=draft)
    return on_clouds.convert(
        file, draft, on_clouds.Provider("gcp", _DEFAULT, worker, machine, ("image", "service_account"))
    )

"""Checks on the description of an instance, which insert and bulkInsert share."""

import collections
import copy
import re

from ..base import dig
from ..web import ApiError
from . import catalog
from .discovery import invalid
from .network import check_tags
from .resources import LINK, check_labels, last, path_of, required


def is_spot(body):
    return body["scheduling"]["preemptible"]


def gpus(body):
    return {last(each["acceleratorType"]): each["acceleratorCount"] for each in body.get("guestAccelerators", [])}


def metadata_of(holder):
    return {item["key"]: item.get("value", "") for item in holder.get("items", [])}


def check_metadata(metadata):
    items = metadata.get("items", [])
    if len({required(item, "key") for item in items}) < len(items):
        raise invalid("resource.metadata", "", "Metadata has duplicate key.")
    sizes = [len(item.get("value", "").encode()) for item in items]
    if max(sizes, default=0) > 256 * 1024 or sum(sizes) > 512 * 1024:
        message = "Value for field 'resource.metadata.items' is too large: maximum size 262144 character(s)."
        raise ApiError(413, "fieldSizeTooLarge", message)


def check(cloud, body, call):
    """Refuse what the API refuses at once, and complete `body`. `call` is, or stands for, an insert in one zone."""
    zone = call.values["zone"]
    check_labels(body.get("labels", {}))
    check_tags(dig(body, "tags.items", []), "tags.items[0]")
    check_metadata(body.get("metadata", {}))
    extras = {"labels": "setLabels", "tags.items": "setTags", "metadata.items": "setMetadata"}
    for field, permission in {**extras, "serviceAccounts": "setServiceAccount"}.items():
        if dig(body, field):
            call.require(f"instances.{permission}")
    body["machineType"] = _zonal(call, required(body, "machineType"), "machineType", catalog.machine_type)
    shape = catalog.machine_type(last(body["machineType"]), zone)
    _check_gpus(body, call, shape)
    _check_scheduling(body)
    _check_disks(cloud, body, call, shape)
    _check_network(cloud, body, call)
    check_account(cloud, body, call)


def with_machine_type(record, link, call):
    """A copy of a stopped instance with another machine type, if its GPUs and scheduling allow that."""
    body = {**copy.deepcopy(record), "machineType": _zonal(call, link, "machineType", catalog.machine_type)}
    before, after = (catalog.machine_type(last(each["machineType"]), call.values["zone"]) for each in (record, body))
    if before["architecture"] != after["architecture"]:
        raise invalid("resource.machineType", link, f"The boot disk is for {before['architecture']}.")
    if "accelerators" in before and "accelerators" in after:
        del body["guestAccelerators"]
    _check_gpus(body, call, after)
    _check_scheduling(body)
    return body


def _zonal(call, link, field, lookup):
    collection = f"{field.rsplit('.')[-1]}s"
    path = call.resolve(link, collection, field)
    if path.split("/")[3] != call.values["zone"] or not lookup(last(path), call.values["zone"]):
        reason = f"The resource '{last(path)}' does not exist in zone '{call.values['zone']}'."
        raise invalid(f"resource.{field}", link, reason)
    return LINK + path


def _check_gpus(body, call, shape):
    for each in body.get("guestAccelerators", []):
        required(each, "acceleratorCount")
        link = required(each, "acceleratorType")
        each["acceleratorType"] = _zonal(call, link, "guestAccelerators[0].acceleratorType", catalog.accelerator_type)
        if dig(catalog.DEPRECATIONS, f"{last(link)}.state") == "OBSOLETE":
            raise invalid("resource.guestAccelerators[0].acceleratorType", link, "The resource is obsolete.")
    built_in = {each["guestAcceleratorType"]: each["guestAcceleratorCount"] for each in shape.get("accelerators", [])}
    wanted = gpus(body)
    attachable = shape["name"].startswith(("n1-", "custom-")) and len(wanted) == 1
    if wanted and wanted != built_in and not (attachable and all(n in catalog.GPUS[g][1] for g, n in wanted.items())):
        message = f"[{shape['name']}, {wanted}] features are not compatible for creating instance."
        raise ApiError(400, "badRequest", message)
    for gpu, count in built_in.items():
        body["guestAccelerators"] = [
            {"acceleratorType": f"{LINK}{call.scope}/acceleratorTypes/{gpu}", "acceleratorCount": count}
        ]


def _check_scheduling(body):
    def refuse(field, reason):
        raise invalid(f"resource.scheduling.{field}", rules.get(field, ""), reason)

    rules = body.setdefault("scheduling", {})
    model = rules.setdefault("provisioningModel", "STANDARD")
    spot = rules.setdefault("preemptible", model == "SPOT")
    if model == "SPOT" and not spot:
        refuse("preemptible", "A Spot VM must be preemptible.")
    if rules.setdefault("automaticRestart", not spot) and spot:
        refuse("automaticRestart", "Scheduling must have preemptible be false when AutomaticRestart is true.")
    maintenance = rules.setdefault("onHostMaintenance", "TERMINATE" if spot else "MIGRATE")
    if maintenance == "MIGRATE" and (spot or gpus(body)):
        refuse("onHostMaintenance", "Preemptible instances and those with GPUs do not support live migration.")
    if maintenance == "TERMINATE" and not spot and last(body["machineType"]).startswith("e2-"):
        refuse(
            "onHostMaintenance", "e2 instances do not support onHostMaintenance=TERMINATE unless they are preemptible."
        )
    if model == "SPOT":
        rules.setdefault("instanceTerminationAction", "STOP")
    elif "instanceTerminationAction" in rules and not {"maxRunDuration", "terminationTime"} & set(rules):
        refuse("instanceTerminationAction", "It needs a Spot VM or a limited run time.")
    notice = dig(rules, "preemptionNoticeDuration.seconds", "0")
    if notice != "0" and (notice != "120" or model != "SPOT"):
        refuse("preemptionNoticeDuration", "It must be 0, or 120 seconds on a Spot VM.")


def _check_disks(cloud, body, call, shape):
    disks = required(body, "disks")
    if not disks[0].get("boot"):
        raise invalid("resource.disks[0].boot", "false", "The first disk must be a boot disk.")
    call.require("disks.create")
    for disk in disks:
        if "initializeParams" not in disk:
            raise ApiError(400, "notModelled", "The stand-in attaches only new disks, from initializeParams.")
        wanted = disk["initializeParams"]
        if wanted.get("labels"):
            call.require("disks.setLabels")
        check_labels(wanted.get("labels", {}), "resource.disks[0].initializeParams.labels")
        link = wanted.get("diskType", f"{call.scope}/diskTypes/pd-standard")
        wanted["diskType"] = _zonal(call, link, "disks[0].initializeParams.diskType", catalog.disk_type)
    wanted, field = disks[0]["initializeParams"], "disks[0].initializeParams"
    image = cloud.images.linked(call, required(wanted, "sourceImage"), f"{field}.sourceImage", "useReadOnly")
    wanted["sourceImage"] = image["selfLink"]
    if int(wanted.setdefault("diskSizeGb", image["diskSizeGb"])) < int(image["diskSizeGb"]):
        reason = f"Requested disk size cannot be smaller than the image size ({image['diskSizeGb']} GB)"
        raise invalid(f"resource.{field}.diskSizeGb", wanted["diskSizeGb"], reason)
    if image.get("architecture", "X86_64") != shape["architecture"]:
        raise invalid(f"resource.{field}.sourceImage", image["name"], f"The machine type is {shape['architecture']}.")
    if last(wanted["diskType"]) == "pd-standard" and shape["name"].startswith("g2-"):
        raise ApiError(400, "badRequest", f"pd-standard disk type cannot be used by {shape['name']} machine type.")


def _check_network(cloud, body, call):
    nic, *more = required(body, "networkInterfaces")
    if more:
        raise ApiError(400, "notModelled", "The stand-in has one network interface on each instance.")
    region, field = catalog.ZONES[call.values["zone"]], "networkInterfaces[0]"
    network = call.resolve(nic.get("network", "global/networks/default"), "networks", f"{field}.network")
    if "subnetwork" not in nic:
        if not cloud.networks.fetch(network)["autoCreateSubnetworks"]:
            raise invalid(f"resource.{field}", "", "Subnetwork should be specified for custom subnetmode network")
        nic["subnetwork"] = f"{network.split('/global/')[0]}/regions/{region}/subnetworks/{last(network)}"
    subnetwork = cloud.subnetworks.linked(call, nic["subnetwork"], f"{field}.subnetwork", "use")
    if last(subnetwork["region"]) != region or ("network" in nic and subnetwork["network"] != LINK + network):
        reason = "The subnetwork must be in the instance's region and belong to its network."
        raise invalid(f"resource.{field}.subnetwork", nic["subnetwork"], reason)
    nic.update(subnetwork=subnetwork["selfLink"], network=subnetwork["network"], name="nic0")
    if address := nic.get("networkIP"):
        if "/" in address:
            nic["networkIP"] = cloud.addresses.fetch(call.resolve(address, "addresses", field))["address"]
        if owner := cloud.subnetworks.check_address(subnetwork, nic["networkIP"], f"{field}.networkIP"):
            cloud.addresses.claim(call, owner, address, f"{field}.networkIP")
    for access in nic.get("accessConfigs", []):
        call.require("subnetworks.useExternalIp", path_of(subnetwork))
        if not cloud.settings.public_addresses:
            raise ApiError(412, "conditionNotMet", "Constraint constraints/compute.vmExternalIpAccess violated.")
        access.update(type="ONE_TO_ONE_NAT", name=access.get("name", "external-nat"))
        if address := access.get("natIP"):
            owner = re.fullmatch(r"\d+(\.\d+){3}", address) and cloud.public_addresses.owner(address)
            cloud.addresses.claim(call, owner, address, f"{field}.accessConfigs[0].natIP")


def check_account(cloud, body, call):
    accounts = body.get("serviceAccounts", [])
    if len(accounts) > 1:
        raise invalid("resource.serviceAccounts", "", "An instance has at most one service account.")
    for account in accounts:
        account["email"] = cloud.default_account.email if required(account, "email") == "default" else account["email"]
        allowed = call.request.caller.allows("iam.serviceAccounts.actAs", cloud.iam.account_path(account["email"]))
        if not cloud.iam.knows(account["email"]) or not allowed:
            message = f"The user does not have access to service account '{account['email']}'. Ask a project owner to"
            raise ApiError(
                400, "SERVICE_ACCOUNT_ACCESS_DENIED", f"{message} grant you the iam.serviceAccountUser role."
            )


def cost(cloud, body):
    """What an instance takes of each quota. Spot uses a preemptible quota where that is above zero."""
    size = last(body["machineType"])
    cpus = catalog.machine_type(size, body["machineType"].split("/")[-3])["guestCpus"]

    def quota(standard, preemptible):
        return preemptible if is_spot(body) and cloud.quotas[preemptible] else standard

    taken = collections.Counter(INSTANCES=1, CPUS_ALL_REGIONS=cpus)
    taken[quota(catalog.CPU_QUOTAS.get(size.split("-")[0], "CPUS"), "PREEMPTIBLE_CPUS")] = cpus
    taken["IN_USE_ADDRESSES"] = len(body["networkInterfaces"][0].get("accessConfigs", []))
    for gpu, count in gpus(body).items():
        taken["GPUS_ALL_REGIONS"] += count
        if name := catalog.GPUS[gpu][0]:
            taken[quota(name, f"PREEMPTIBLE_{name}")] += count
    for wanted in (disk["initializeParams"] for disk in body["disks"] if "initializeParams" in disk):
        taken.update(_disk_cost(wanted["diskType"], wanted.get("diskSizeGb", 500)))
    return +taken


def _disk_cost(kind, size_gb):
    return {catalog.DISK_QUOTAS[last(kind)]: int(size_gb)} if last(kind) in catalog.DISK_QUOTAS else {}


def usage(cloud, region):
    """What the instances that are not stopped take of the global quotas and of one region's, and all disks there."""
    used = collections.Counter()
    for path, machine in cloud.live.items():
        if machine.state in ("starting", "running"):
            taken = cost(cloud, cloud.instances.records[path])
            used.update({k: n for k, n in taken.items() if machine.region == region or k in catalog.GLOBAL_QUOTAS})
    for disk in cloud.disks.records.values():
        if catalog.ZONES[last(disk["zone"])] == region:
            used.update(_disk_cost(disk.get("type", "pd-standard"), disk.get("sizeGb", 500)))
    return used


def limit(cloud, body, zone):
    """How many instances like `body` can start in a zone now, and the error that stops one more."""
    region, used = catalog.ZONES[zone], usage(cloud, catalog.ZONES[zone])
    limits = []
    for name, each in cost(cloud, body).items():
        where = "globally" if name in catalog.GLOBAL_QUOTAS else f"in region {region}"
        message = f"Quota '{name}' exceeded.  Limit: {float(cloud.quotas[name])} {where}."
        limits.append((max(cloud.quotas[name] - used[name], 0) // each, ApiError(403, "quotaExceeded", message)))
    message = f"The zone 'projects/{cloud.project}/zones/{zone}' does not have enough resources available to fulfill"
    stock_out = ApiError(
        503, "insufficientCapacity", f"{message} the request.  Try a different zone, or try again later."
    )
    limits += [(cloud.room(name, zone, is_spot(body)), stock_out) for name in (last(body["machineType"]), *gpus(body))]
    nic = body["networkInterfaces"][0]
    if "networkIP" not in nic:
        full = ApiError(
            400, "IP_SPACE_EXHAUSTED", f"IP space of '{nic['subnetwork'].removeprefix(LINK)}' is exhausted."
        )
        limits.append((cloud.subnetworks.pools[nic["subnetwork"]].free, full))
    return min(limits, key=lambda entry: entry[0])

"""bulkInsert, in one zone or a region."""

import json
import re
import uuid
from dataclasses import replace

from ..base import dig
from ..web import ApiError
from . import catalog, templates
from .discovery import invalid
from .resources import NAME, Operation, last, required


def _in_zone(cloud, call, zone, machine_type):
    """The checked body of a single insert. instanceProperties takes bare names where that takes URLs."""
    body = json.loads(json.dumps(required(call.body, "instanceProperties")))
    body["machineType"] = machine_type or required(body, "machineType")
    disks = [disk.get("initializeParams", {}) for disk in body.get("disks", [])]
    places = [(body, "machineType"), *((each, "acceleratorType") for each in body.get("guestAccelerators", []))]
    for holder, field in [*places, *((disk, "diskType") for disk in disks if "diskType" in disk)]:
        if "/" in required(holder, field):
            raise ApiError(503, "backendError", "Internal error. Please try again or contact Google Support.")
        holder[field] = f"zones/{zone}/{field}s/{holder[field]}"
    for nic in body.get("networkInterfaces", []):
        if "networkIP" in nic or any("natIP" in access for access in nic.get("accessConfigs", [])):
            raise invalid("resource.instanceProperties.networkInterfaces", "", "Static addresses are not supported.")
    if any("diskName" in disk for disk in disks):
        raise invalid("resource.instanceProperties.disks", "", "Disk names are not supported.")
    templates.check(cloud, body, replace(call, values={"project": call.project, "zone": zone}))
    return body


def _options(cloud, call):
    """(zone, body) for each place and machine type that the request allows, best first."""
    selections = dig(call.body, "instanceFlexibilityPolicy.instanceSelections", {}).values()
    ranked = [name for each in sorted(selections, key=lambda s: int(s.get("rank", 0))) for name in each["machineTypes"]]
    if "zone" in call.values:
        if ranked or "locationPolicy" in call.body:
            raise invalid("resource", "", "Location and flexibility policies are for regional requests only.")
        return [(call.values["zone"], _in_zone(cloud, call, call.values["zone"], None))]
    wishes = {
        last(key): value.get("preference") for key, value in dig(call.body, "locationPolicy.locations", {}).items()
    }
    zones = [
        zone for zone, region in catalog.ZONES.items() if region == call.values["region"] and wishes.get(zone) != "DENY"
    ]
    options, error = [], invalid("resource.locationPolicy", "", "No zone is allowed.")
    for machine_type in ranked or [None]:
        for zone in zones:
            try:
                options.append((zone, _in_zone(cloud, call, zone, machine_type)))
            except ApiError as refusal:
                error = refusal
    if not options:
        raise error
    return options


def _place(cloud, call, options, count):
    """Return one (zone, body) for each instance that can be had, and the error that stops the next."""
    limits = [templates.limit(cloud, body, zone) for zone, body in options]
    rooms, error = [room for room, _ in limits], limits[0][1]
    # Quota and addresses are shared among the options, and stock is not.
    for room, reason in limits:
        if reason.code != "insufficientCapacity" and room < count:
            count, error = room, reason
    shape = dig(call.body, "locationPolicy.targetShape", "ANY_SINGLE_ZONE")
    if shape == "ANY_SINGLE_ZONE":
        totals = {zone: sum(room for (its, _), room in zip(options, rooms) if its == zone) for zone, _ in options}
        best = max(totals, key=lambda zone: min(totals[zone], count))
        rooms = [room if zone == best else 0 for (zone, _), room in zip(options, rooms)]
    placed, per_zone = [], {zone: 0 for zone, _ in options}
    while len(placed) < count and any(rooms):
        open_options = [index for index, room in enumerate(rooms) if room]
        index = min(open_options, key=lambda index: per_zone[options[index][0]] if shape == "BALANCED" else 0)
        rooms[index] -= 1
        per_zone[options[index][0]] += 1
        placed.append(options[index])
    return placed, error


def _names(cloud, call, count):
    given = list(call.body.get("perInstanceProperties", {}))
    pattern = re.fullmatch(r"([^#]*)(#{1,18})([^#]*)", call.body.get("namePattern", ""))
    if given and len(given) != count:
        raise invalid("resource.count", count, "It must equal the number of perInstanceProperties.")
    if not given and not pattern:
        raise invalid("resource.namePattern", call.body.get("namePattern", ""), "It needs one run of up to 18 #.")
    zones = [zone for zone, region in catalog.ZONES.items() if last(call.scope) in (zone, region)]
    scopes = [f"projects/{call.project}/zones/{zone}" for zone in zones]
    if not given:
        before, digits, after = pattern[1], len(pattern[2]), pattern[3]
        existing = [record["name"] for scope in scopes for record in cloud.instances.under(scope)]
        taken = [re.fullmatch(rf"{re.escape(before)}(\d{{{digits}}}){re.escape(after)}", name) for name in existing]
        first = max((int(each[1]) for each in taken if each), default=0) + 1
        if first + count > 10**digits:
            raise invalid("resource.namePattern", pattern[0], "The pattern has too few digits for the count.")
        given = [f"{before}{number:0{digits}}{after}" for number in range(first, first + count)]
    for name in given:
        if not re.fullmatch(NAME, name):
            raise invalid("resource.name", name, f"Must be a match of regex '(?:{NAME})'")
        for scope in scopes:
            cloud.instances.check_free(f"{scope}/instances/{name}")
    return given


def insert(cloud, call):
    count = int(call.body.get("count", len(call.body.get("perInstanceProperties", {}))))
    least = int(call.body.get("minCount", count))
    if not 1 <= least <= count <= 5000:
        raise invalid("resource.count", count, "It must be from 1 to 5000, and minCount from 1 to count.")
    running = [
        r for r in cloud.operations.records.values() if r["operationType"] == "bulkInsert" and r["status"] != "DONE"
    ]
    if cloud.settings.rate_limits and len(running) >= 10:
        raise ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded: too many concurrent bulk operations.")
    options, names = _options(cloud, call), _names(cloud, call, count)
    placed, shortage = _place(cloud, call, options, count)
    if len(placed) < least and not cloud.settings.late_refusals:
        raise shortage
    group = str(uuid.uuid4())

    def create(operation):
        made, statuses = [], {}
        operation.record["instancesBulkInsertOperationMetadata"] = {"perLocationStatus": statuses}

        def add(name, zone, body):
            scope = f"projects/{call.project}/zones/{zone}"
            path = f"{scope}/instances/{name}"
            child = Operation(cloud, scope, "insert", path, operationGroupId=group)
            counts = dict.fromkeys(["targetVmCount", "createdVmCount", "failedToCreateVmCount", "deletedVmCount"], 0)
            status = statuses.setdefault(f"zones/{zone}", {"status": "CREATING", **counts})
            status["targetVmCount"] += 1

            def done(error):
                status["failedToCreateVmCount" if error else "createdVmCount"] += 1
                made.extend([] if error else [(status, cloud.instances.records[path])])
                child.end(error)
                operation.end()

            operation.begin()
            if body:
                cloud.instances.launch(path, body, done)
            else:
                done(shortage)

        def finish():
            if len(made) < least:
                summary = ApiError(
                    503, "VM_MIN_COUNT_NOT_REACHED", f"Requested minimum count of {least} VMs could not be created."
                )
                operation.errors += [summary, *([shortage] if len(placed) < least else [])]
                for status, record in made:
                    status["deletedVmCount"] += 1
                    cloud.instances.remove(record)
            for status in statuses.values():
                status["status"] = "DONE"

        operation.on_end.append(finish)
        for number, name in enumerate(names):
            add(name, *(placed[number] if least <= len(placed) > number else (options[0][0], None)))

    return cloud.instances.operate(call, f"projects/{call.project}", create, operationGroupId=group)

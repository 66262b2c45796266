"""The instance metadata service, as one VM sees it."""

from email.utils import formatdate

from ..base import dig
from ..web import Response
from .access import Caller


def answer(cloud, machine, request):
    if not machine:
        return Response(400, {"error": "invalid_request", "error_description": "Identity not found"})
    if request.headers.get("metadata", "").lower() != "true" or "api-version" not in request.query:
        return Response(400, {"error": "Bad request. Required metadata header or api-version not specified"})
    record = cloud.vm_kind.find(machine.resource)
    path = request.path.strip("/").split("/")
    if path == ["metadata", "scheduledevents"]:
        return _events(cloud, machine, request)
    if path == ["metadata", "identity", "oauth2", "token"]:
        return _token(cloud, record, request)
    value = {"metadata": {"instance": {"compute": _compute(cloud, machine, record)}}}
    value = dig(value, ".".join(path)) if path[:2] == ["metadata", "instance"] else None
    return Response(404, {"error": "Not found"}) if value is None else Response(200, value)


def _compute(cloud, machine, record):
    return {
        "name": machine.name,
        "vmId": machine.id,
        "vmSize": machine.size,
        "location": machine.region,
        "zone": machine.zone or "",
        "priority": "Spot" if machine.spot else "",
        "resourceId": record["id"],
        "resourceGroupName": record["id"].split("/")[4],
        "subscriptionId": cloud.subscription,
        "vmScaleSetName": dig(record, "properties.virtualMachineScaleSet.id", "").split("/")[-1],
        "tagsList": [{"name": name, "value": value} for name, value in record.get("tags", {}).items()],
        "userData": dig(record, "properties.userData", ""),
    }


def _events(cloud, machine, request):
    """A VM also sees the events of the others in its scale set."""

    def group(each):
        return dig(cloud.vm_kind.find(each.resource), "properties.virtualMachineScaleSet.id", each.resource)

    doomed = [each for each in cloud.live.values() if each.deadline and group(each) == group(machine)]
    if request.method == "POST":
        approved = {entry.get("EventId") for entry in dig(request.body, "StartRequests", [])}
        for each in doomed:
            if each.id in approved:
                cloud.evict(each.resource, 0)
        return Response(200)
    events = [
        {
            "EventId": each.id,
            "EventType": "Preempt",
            "ResourceType": "VirtualMachine",
            "Resources": [each.name],
            "EventStatus": "Scheduled",
            "NotBefore": formatdate(each.deadline, usegmt=True),
            "Description": "",
            "EventSource": "Platform",
            "DurationInSeconds": -1,
        }
        for each in doomed
    ]
    incarnation, before = cloud.incarnations.get(machine, (0, []))
    cloud.incarnations[machine] = incarnation + (events != before), events
    return Response(200, {"DocumentIncarnation": cloud.incarnations[machine][0], "Events": events})


def _token(cloud, record, request):
    assigned = list(dig(record, "identity.userAssignedIdentities", {}).values())
    if wanted := request.query.get("client_id"):
        principals = [identity["principalId"] for identity in assigned if identity["clientId"] == wanted]
    else:
        own = dig(record, "identity.principalId")
        principals = [own] if own else [identity["principalId"] for identity in assigned]
    if len(principals) != 1:
        return Response(400, {"error": "invalid_request", "error_description": "Identity not found"})
    token = cloud.access.issue(Caller(record["name"], object_id=principals[0]))
    return Response(200, {**token, "resource": request.query.get("resource")})

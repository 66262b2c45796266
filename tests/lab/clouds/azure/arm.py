"""What Resource Manager does for every kind of resource: ids, create, read, update, delete and long operations."""

import copy
import re
import time
import uuid

from ..base import dig, merged, timestamp
from ..web import ApiError, Response
from .catalog import REGIONS
from .schema import checked


def invalid(target, message):
    return ApiError(400, "InvalidParameter", message, target=target)


def required(body, path):
    if dig(body, path) in (None, "", []):
        name = path.removeprefix("properties.")
        raise invalid(name, f"Required parameter '{name}' is missing (null).")
    return dig(body, path)


def group_of(resource_id):
    return "/".join(resource_id.split("/")[:5])


def parent_of(resource_id):
    return resource_id.rsplit("/", 2)[0]


def error_body(error):
    return {"code": error.code, "message": error.message, **error.extra}


class Operation:
    """A long operation. It ends when every part that was begun has ended."""

    def __init__(self, cloud, request):
        self.id, self.started, self.ended = str(uuid.uuid4()), time.time(), None
        self.error, self.on_end, self._parts = request.doom, [], 1
        self.url = f"{cloud.url}{cloud.root}/providers/Microsoft.Resources/operations/{self.id}"
        self.url += f"?api-version={request.query.get('api-version')}"
        self.headers = {"Azure-AsyncOperation": self.url, **cloud.poll_headers()}
        cloud.operations[self.id] = self

    def begin(self):
        self._parts += 1

    def end(self, error=None):
        self.error = self.error or error
        self._parts -= 1
        if not self._parts:
            self.ended = time.time()
            for action in self.on_end:
                action()

    def accepted(self):
        return Response(202, None, {**self.headers, "Location": f"{self.url}&monitor=true"})

    def view(self):
        view = {"name": self.id, "startTime": timestamp(self.started), "status": "InProgress"}
        if self.ended:
            view.update(status="Failed" if self.error else "Succeeded", endTime=timestamp(self.ended))
            view.update({"error": error_body(self.error)} if self.error else {})
        return view


class Kind:
    """One resource type and its records. Subclasses fill in the hooks."""

    type = ""
    model = update_model = None  # the SDK's models for PUT and PATCH
    names = r"[a-z0-9]([\w.-]{0,78}\w)?"
    long = True  # answers with an operation
    child = False  # part of its parent: no location, no tags, and not in resource lists
    immutable = ()
    busy_state = "Updating"

    def __init__(self, cloud):
        self.cloud = cloud
        self.records = {}  # by lower-case id

    # Hooks.

    def check(self, new, old, request):
        """Refuse `new` or fill in its defaults. It must change nothing else."""

    def apply(self, new, old, operation):
        """Act on a record that was just saved."""

    def view(self, record, request=None):
        return record

    def select(self, records, request):
        return records

    def check_delete(self, record):
        pass

    def release(self, record):
        """Give back what a record held, as it goes."""

    # Records.

    def find(self, resource_id):
        return self.records.get((resource_id or "").lower())

    def under(self, scope):
        prefix = scope.lower() + "/"
        return [record for key, record in self.records.items() if key.startswith(prefix)]

    def fetch(self, resource_id):
        if record := self.find(resource_id):
            return record
        path, group = resource_id.split("/providers/")[-1], resource_id.split("/")[4]
        message = f"The Resource '{path}' under resource group '{group}' was not found."
        raise ApiError(404, "NotFound" if self.child else "ResourceNotFound", message)

    def linked(self, resource_id, owner, request, action="join/action"):
        """The record that `owner` refers to, if the caller may use it and it is ready."""
        self.cloud.access.require(request.caller, f"{self.type}/{action}", resource_id or "", linked=True)
        record = self.find(resource_id)
        region = record and (self.cloud.find(parent_of(record["id"])) if self.child else record)["location"]
        if not record or (self.type.startswith("Microsoft.Network") and region != owner.get("location", region)):
            message = f"Resource {resource_id} referenced by resource {owner['id']} was not found. Please make sure"
            message += " that the referenced resource exists, and that both resources are in the same region."
            raise ApiError(400, "InvalidResourceReference", message)
        if (state := dig(record, "properties.provisioningState", "Succeeded")) != "Succeeded":
            message = f"Cannot proceed with operation because resource {resource_id} used by resource {owner['id']}"
            message += f" is not in Succeeded state. Resource is in {state} state."
            raise ApiError(400, "ReferencedResourceNotProvisioned", message)
        return record

    def build(self, resource_id, body):
        record = {**body, "id": resource_id, "name": resource_id.rsplit("/", 1)[1], "type": self.type}
        record["properties"] = {**body.get("properties", {}), "provisioningState": "Succeeded"}
        return record

    def save(self, record):
        record["etag"] = f'"{uuid.uuid4()}"'
        if not self.find(record["id"]):
            self.cloud.created[record["id"].lower()] = timestamp()
        self.records[record["id"].lower()] = record
        return record

    def remove(self, record):
        if record := self.records.pop(record["id"].lower(), None):
            self.cloud.removed[record["id"].lower()] = time.time(), record
            self.release(record)

    # Verbs.

    def put(self, resource_id, request):
        body = checked(self.model, request.body) if self.model else copy.deepcopy(request.body or {})
        old = self.find(resource_id)
        new = self.build(old["id"] if old else resource_id, body)
        if not re.fullmatch(self.names, new["name"], re.I | re.A):
            message = f"The entity name '{new['name']}' is invalid according to its validation rule: ^{self.names}$."
            raise ApiError(400, "InvalidResourceName", message)
        return self._write(new, old, request, 200 if old else 201)

    def patch(self, resource_id, request):
        old = self.fetch(resource_id)
        body = checked(self.update_model or "network.TagsObject", request.body)
        new = merged(copy.deepcopy(old), body)
        new.update({"tags": body["tags"]} if "tags" in body else {})
        return self._write(new, old, request, 200)

    def delete(self, resource_id, request):
        record = self.find(resource_id)
        if not record:
            return Response(204)
        self.check_delete(record)
        if not self.long:
            self.remove(record)
            return Response(200)
        operation = Operation(self.cloud, request)
        if not request.doom:
            record["properties"]["provisioningState"] = "Deleting"
            operation.on_end.append(lambda: self.find(resource_id) is record and self.remove(record))
        self.cloud.later(self.cloud.settings.operation_delay, operation.end)
        return operation.accepted()

    def _write(self, new, old, request, status):
        self._check_preconditions(old, request)
        if not self.child:
            self._check_place(new, old)
            _check_tags(new.get("tags", {}))
        self.check(new, old, request)
        for path in self.immutable if old else ():
            if str(dig(new, path, "")).lower() != str(dig(old, path, "")).lower():
                target = ".".join(path.removeprefix("properties.").split(".")[-3:])
                message = f"Changing property '{target}' is not allowed."
                raise ApiError(409, "PropertyChangeNotAllowed", message, target=target)
        if request.doom and not self.long:
            raise request.doom
        self.save(new)
        if not self.long:
            self.apply(new, old, None)
            return Response(status, self.view(new))
        operation = Operation(self.cloud, request)
        state = new["properties"]
        state["provisioningState"] = "Updating" if old else self.busy_state

        def settle():
            if state["provisioningState"] != "Deleting":
                state["provisioningState"] = "Failed" if operation.error else "Succeeded"

        operation.on_end.append(settle)
        self.apply(new, old, operation)
        response = Response(status, self.view(new), dict(operation.headers)).freeze()
        self.cloud.later(self.cloud.settings.operation_delay, operation.end)
        return response

    def _check_preconditions(self, old, request):
        wanted = request.headers.get("if-match")
        # Microsoft.Network's specification does not have this header.
        must_be_new = request.headers.get("if-none-match") == "*" and not self.type.startswith("Microsoft.Network")
        if (wanted and (not old or wanted.strip('"') not in ("*", old["etag"].strip('"')))) or (old and must_be_new):
            raise ApiError(412, "PreconditionFailed", "The entity tag does not match that of the resource.")
        state = dig(old, "properties.provisioningState")
        if state in ("Updating", "Deleting") and self.type.startswith("Microsoft.Network"):
            message = f"Operation on resource {old['id']} cannot proceed while another is updating it."
            raise ApiError(429, "RetryableErrorDueToAnotherOperation", message, {"Retry-After": 1})
        if state == "Deleting":
            message = f"Operation is not allowed on '{old['name']}' since it is marked for deletion."
            raise ApiError(409, "OperationNotAllowed", message)

    def _check_place(self, new, old):
        if not new.get("location"):
            raise ApiError(400, "LocationRequired", "The location property is required for this definition.")
        region = new["location"] = new["location"].replace(" ", "").lower()
        if region not in REGIONS:
            message = f"The provided location '{region}' is not available for resource type '{self.type}'."
            message += f" List of available regions for the resource type is '{','.join(REGIONS)}'."
            raise ApiError(400, "LocationNotAvailableForResourceType", message)
        if old and old["location"] != region:
            code = "InvalidResourceGroupLocation" if self is self.cloud.groups else "InvalidResourceLocation"
            raise ApiError(409, code, f"The resource '{old['name']}' already exists in location '{old['location']}'.")
        if zones := set(new.get("zones", [])) - set(REGIONS[region]):
            code = "InvalidAvailabilityZone" if REGIONS[region] else "LocationNotSupportAvailabilityZones"
            message = f"The zone(s) '{','.join(sorted(zones))}' for resource '{new['name']}' is not supported."
            raise ApiError(
                400, code, f"{message} The supported zones for '{region}' are '{','.join(REGIONS[region])}'."
            )


def _check_tags(tags):
    if len(tags) > 50:
        raise ApiError(400, "InvalidTag", "Too many tags on the resource. The maximum tag count is 50.")
    if len({name.lower() for name in tags}) < len(tags):
        raise ApiError(400, "InvalidTag", "Tag names are case-insensitive and must be unique.")
    for name, value in tags.items():
        if not re.fullmatch(r"[^<>%&\\?/]{1,512}", name):
            message = f"The tag names '{name}' have reserved characters '<,>,%,&,\\,?,/' or are too long."
            raise ApiError(400, "InvalidTagNameCharacters", message)
        if len(value or "") > 256:
            raise ApiError(400, "InvalidTagValueLength", f"The value of tag '{name}' is longer than 256 characters.")

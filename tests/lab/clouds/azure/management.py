"""Resource groups, managed identities, role assignments and autoscale settings."""

import re
import time

from ..base import dig
from ..web import ApiError
from .access import ROLES, new_id
from .arm import Kind, Operation, required
from .network import same


class Groups(Kind):
    type = "Microsoft.Resources/resourceGroups"
    model, update_model = "resource.ResourceGroup", "resource.ResourceGroupPatchable"
    names = r"[\w().-]{0,89}[\w()-]"
    long = False

    def __init__(self, cloud):
        super().__init__(cloud)
        self._held = {}  # by lower-case id: how many more requests for a deleted group's name are refused

    def check(self, new, old, request):
        if not old and self._held.get(key := new["id"].lower()):
            self._held[key] -= 1
            message = f"The resource group '{new['name']}' is in deprovisioning state."
            raise ApiError(409, "ResourceGroupBeingDeleted", message)

    def release(self, record):
        key = record["id"].lower()
        self._held[key] = self.cloud.settings.name_hold
        self.cloud.removed = {its: gone for its, gone in self.cloud.removed.items() if not its.startswith(f"{key}/")}

    def fetch(self, resource_id):
        if record := self.find(resource_id):
            return record
        raise ApiError(
            404, "ResourceGroupNotFound", f"Resource group '{resource_id.split('/')[4]}' could not be found."
        )

    def delete(self, resource_id, request):
        record = self.fetch(resource_id)
        record["properties"]["provisioningState"] = "Deleting"
        operation = Operation(self.cloud, request)
        self.cloud.later(self.cloud.settings.operation_delay, lambda: operation.end(self._empty(record, request.doom)))
        response = operation.accepted()
        del response.headers["Azure-AsyncOperation"]
        return response

    def _empty(self, record, error):
        """Delete what can be deleted. What a resource elsewhere uses stays, and so does the group."""
        self.cloud.nics.reserved.clear()
        for kind in () if error else self.cloud.kinds.values():
            for member in kind.under(record["id"]) if not kind.child else ():
                try:
                    kind.check_delete(member)
                    kind.remove(member)
                except ApiError as blocked:
                    message = f"Deletion of resource group '{record['name']}' failed: {blocked.message}"
                    error = error or ApiError(409, "ResourceGroupDeletionBlocked", message)
        record["properties"]["provisioningState"] = "Succeeded"
        if not error:
            self.remove(record)
        return error


class Identities(Kind):
    type = "Microsoft.ManagedIdentity/userAssignedIdentities"
    names = r"[a-z0-9][\w-]{2,127}"
    long = False

    def check(self, new, old, request):
        ids = {"tenantId": self.cloud.access.tenant, "principalId": new_id(), "clientId": new_id()}
        new["properties"] = old["properties"] if old else ids


class RoleAssignments(Kind):
    type = "Microsoft.Authorization/roleAssignments"
    model = "authorization.RoleAssignmentCreateParameters"
    names = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    long = False

    def _check_place(self, new, old):
        """An assignment has a scope, not a location."""

    def _entry(self, record):
        body = record["properties"]
        role = required(body, "roleDefinitionId").rsplit("/", 1)[-1].lower()
        names = [name for name, definition in ROLES.items() if definition[0] == role]
        if not names:
            raise ApiError(400, "RoleDefinitionDoesNotExist", f"The role definition with ID '{role}' does not exist.")
        return required(body, "principalId"), names[0], body["scope"].lower()

    def check(self, new, old, request):
        new["properties"]["scope"] = new["id"][: new["id"].lower().rindex("/providers/microsoft.authorization/")]
        entry = self._entry(new)
        if old and entry != self._entry(old):
            message = "Tenant ID, application ID, principal ID, and scope are not allowed to be updated."
            raise ApiError(400, "RoleAssignmentUpdateNotPermitted", message)
        if not old and entry in self.cloud.access.assignments.values():
            raise ApiError(409, "RoleAssignmentExists", "The role assignment already exists.")

    def apply(self, new, old, operation):
        self.cloud.access.assignments[new["id"].lower()] = self._entry(new)
        if not old:
            self.cloud.access.in_force_from[new["id"].lower()] = time.time() + self.cloud.settings.rights_delay

    def listed(self, scope, request):
        """Those at, above and below a scope, as far as the filter allows."""
        terms = [term for term in request.query.get("$filter", "").split(" and ") if term]
        found = [
            record
            for record in self.records.values()
            for its, asked in [(f"{record['properties']['scope']}/".lower(), f"{scope}/".lower())]
            if asked.startswith(its) or (its.startswith(asked) and "atScope()" not in terms)
        ]
        for term in set(terms) - {"atScope()"}:
            if not (match := re.fullmatch(r"assignedTo\('(.+)'\)|principalId eq '(.+)'", term)):
                raise ApiError(400, "UnsupportedQuery", f"The filter '{term}' is not supported.")
            found = [record for record in found if record["properties"]["principalId"] in match.groups()]
        return found

    def release(self, record):
        del self.cloud.access.assignments[record["id"].lower()]


def _minutes(text):
    match = re.fullmatch(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?", text)
    return sum(float(n or 0) * unit for n, unit in zip(match.groups(), (1440, 60, 1, 1 / 60))) if match else 0


class AutoscaleSettings(Kind):
    """Checked and kept. There are no metrics, so no rule ever fires."""

    type = "Microsoft.Insights/autoscalesettings"
    model, update_model = "monitor.AutoscaleSettingResource", "monitor.AutoscaleSettingResourcePatch"
    names = r"[^<>%&:\\?/#*]{1,260}"
    long = False
    _METRICS = (
        "Percentage CPU",
        "Available Memory Bytes",
        "Available Memory Percentage",
        "CPU Credits Remaining",
        "CPU Credits Consumed",
        "Network In Total",
        "Network Out Total",
    )
    _CHOICES = (
        ("metricTrigger.metricName", _METRICS),
        ("metricTrigger.statistic", ("Average", "Min", "Max", "Sum", "Count")),
        ("metricTrigger.timeAggregation", ("Average", "Minimum", "Maximum", "Total", "Count", "Last")),
        (
            "metricTrigger.operator",
            ("Equals", "NotEquals", "GreaterThan", "GreaterThanOrEqual", "LessThan", "LessThanOrEqual"),
        ),
        ("scaleAction.direction", ("None", "Increase", "Decrease")),
        ("scaleAction.type", ("ChangeCount", "PercentChangeCount", "ExactCount", "ServiceAllowedNextValue")),
    )
    _SPANS = (
        ("metricTrigger.timeGrain", 1, 720),
        ("metricTrigger.timeWindow", 5, 720),
        ("scaleAction.cooldown", 1, 10080),
    )

    def check(self, new, old, request):
        body = new["properties"]
        body.pop("provisioningState", None)
        body.setdefault("enabled", False)
        target = required(body, "targetResourceUri")
        self.cloud.access.require(request.caller, f"{self.cloud.scale_sets.type}/write", target, linked=True)
        if not self.cloud.scale_sets.find(target):
            raise ApiError(404, "TargetResourceNotFound", f"The target resource '{target}' was not found.")
        for other in self.records.values():
            if other is not old and same(other["properties"]["targetResourceUri"], target):
                raise ApiError(409, "SettingAlreadyExists", f"An autoscale setting already exists for '{target}'.")
        if len(required(body, "profiles")) > 20:
            raise ApiError(400, "BadRequest", "An autoscale setting has at most 20 profiles.")
        for profile in body["profiles"]:
            self._check_profile(profile)

    def _check_profile(self, profile):
        required(profile, "name")
        counts = [required(profile, f"capacity.{name}") for name in ("minimum", "default", "maximum")]
        if not all(count.isdigit() for count in counts) or sorted(counts, key=int) != counts:
            raise ApiError(400, "InvalidCapacity", "The default capacity must be between the minimum and the maximum.")
        if len(dig(profile, "rules", [])) > 10:
            raise ApiError(400, "BadRequest", "A profile has at most 10 rules.")
        for rule in dig(profile, "rules", []):
            required(rule, "metricTrigger.metricResourceUri")
            required(rule, "metricTrigger.threshold")
            for path, choices in self._CHOICES:
                if required(rule, path) not in choices:
                    code = "UnsupportedMetric" if choices is self._METRICS else "BadRequest"
                    raise ApiError(400, code, f"The value '{dig(rule, path)}' of {path} is not supported.")
            for path, low, high in self._SPANS:
                if not low <= _minutes(required(rule, path)) <= high:
                    raise ApiError(400, "BadRequest", f"{path} must be between {low} and {high} minutes.")

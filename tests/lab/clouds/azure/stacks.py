"""Deployment stacks in a resource group, with templates that have no expressions and one resource after the other."""

import functools

from ..base import dig
from ..web import ApiError, Request
from .arm import Kind, group_of, required

_BUSY = ("Creating", "Updating", "Deleting")


def _evaluated(value):
    if isinstance(value, dict):
        return {_evaluated(key): _evaluated(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_evaluated(item) for item in value]
    if not (isinstance(value, str) and value.startswith("[") and value.endswith("]")):
        return value
    if not value.startswith("[["):
        raise ApiError(400, "InvalidTemplate", f"The language expression '{value}' is not valid.")
    return value[1:]


class Stacks(Kind):
    type = "Microsoft.Resources/deploymentStacks"
    model = "stacks.DeploymentStack"
    names = r"[-\w._()]{1,90}"
    busy_state = "Creating"

    def __init__(self, cloud):
        super().__init__(cloud)
        self._callers = {}  # by id: who wrote the stack last, with whose rights it deploys

    def _check_place(self, new, old):
        if "location" in new:
            raise ApiError(400, "LocationNotAllowed", "A stack in a resource group has that group's location.")

    def check_delete(self, record):
        if record["properties"]["provisioningState"] in _BUSY:
            message = f"The deployment stack '{record['name']}' is in a non-terminal state."
            raise ApiError(409, "DeploymentStackInNonTerminalState", message)

    @staticmethod
    def _declared(record):
        """The bodies of the template's resources, by id."""
        found = {}
        for each in _evaluated(required(record, "properties.template.resources")):
            resource_id = f"{group_of(record['id'])}/providers/{required(each, 'type')}/{required(each, 'name')}"
            required(each, "apiVersion")
            found[resource_id] = {key: each[key] for key in each.keys() - {"type", "apiVersion", "name"}}
        return found

    def check(self, new, old, request):
        for path in ("actionOnUnmanage.resources", "denySettings.mode", "template.$schema", "template.contentVersion"):
            required(new, f"properties.{path}")
        if old:
            self.check_delete(old)
        for resource_id in self._declared(new):
            action = "/".join(resource_id.split("/")[6:8])
            self.cloud.access.require(request.caller, f"{action}/write", resource_id)
        self._callers[new["id"]] = request.caller

    def apply(self, new, old, operation):
        declared = self._declared(new)
        steps = [("PUT", resource_id, body) for resource_id, body in declared.items()]
        if new["properties"]["actionOnUnmanage"]["resources"] == "delete":
            before = [each["id"] for each in dig(old, "properties.resources", [])]
            steps += [("DELETE", resource_id, None) for resource_id in before if resource_id not in declared]
        new["properties"]["resources"] = [{"id": resource_id, "status": "managed"} for resource_id in declared]
        operation.begin()
        first = functools.partial(self._carry_out, steps, self._callers[new["id"]], operation)
        self.cloud.later(self.cloud.settings.operation_delay, first)

    def _carry_out(self, steps, caller, whole, previous=None):
        if not steps or (previous and previous.error):
            return whole.end(previous and previous.error)
        (method, path, body), *rest = steps
        try:
            part = self.cloud.begin(Request.parse(method, path, body=body, caller=caller, paged=False))[1]
        except ApiError as error:
            return whole.end(error)
        go_on = functools.partial(self._carry_out, rest, caller, whole, part)
        return part.on_end.append(go_on) if part and not part.ended else go_on()

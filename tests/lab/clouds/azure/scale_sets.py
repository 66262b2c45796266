"""Microsoft.Compute/virtualMachineScaleSets, in Flexible mode."""

import collections
import json
import re

from ..base import INTERRUPTED, dig, timestamp
from ..web import ApiError
from . import profiles
from .access import new_id
from .arm import Kind, Operation, error_body, group_of, invalid, required
from .vms import fill_identity

_PROFILE = "properties.virtualMachineProfile"
_COPIED = "priority", "evictionPolicy", "billingProfile", "securityProfile", "diagnosticsProfile", "userData"


def _sizes(record):
    names = [record["sku"]["name"]]
    if names == ["Mix"]:
        names = [each.get("name", "") for each in required(record, "properties.skuProfile.vmSizes")]
    return [profiles.find_size(name) for name in names]


class ScaleSets(Kind):
    type = "Microsoft.Compute/virtualMachineScaleSets"
    model, update_model = "compute.VirtualMachineScaleSet", "compute.VirtualMachineScaleSetUpdate"
    names = r"[a-z0-9]([\w.-]{0,33}\w)?"
    busy_state = "Creating"
    immutable = (
        "properties.orchestrationMode",
        "properties.platformFaultDomainCount",
        f"{_PROFILE}.priority",
        f"{_PROFILE}.evictionPolicy",
        f"{_PROFILE}.osProfile.adminUsername",
        f"{_PROFILE}.osProfile.computerNamePrefix",
        f"{_PROFILE}.storageProfile.osDisk.managedDisk.storageAccountType",
    )

    def __init__(self, cloud):
        super().__init__(cloud)
        self._members = collections.defaultdict(dict)  # a set's id: its VMs' ids, oldest first

    def members(self, record):
        return [self.cloud.vm_kind.find(key) for key in self._members[record["id"].lower()]]

    def using(self, other):
        """The sets whose network profile names a resource."""
        quoted = json.dumps(other["id"]).lower()
        return [r for r in self.records.values() if quoted in json.dumps(dig(r, f"{_PROFILE}.networkProfile")).lower()]

    def forget(self, vm):
        """A VM has gone. Deleting it as a VM leaves its set's capacity as it was."""
        self._members[dig(vm, "properties.virtualMachineScaleSet.id", "").lower()].pop(vm["id"].lower(), None)

    def take(self, vm):
        """Remove a VM as an eviction or its set's own delete does. Microsoft says that the capacity then falls."""
        record = self.find(dig(vm, "properties.virtualMachineScaleSet.id"))
        if record and self.cloud.vm_kind.find(vm["id"]) and not self.cloud.settings.stale_capacity:
            record["sku"]["capacity"] -= 1
            self.save(record)
        self.cloud.vm_kind.remove(vm)

    def check(self, new, old, request):
        body = new["properties"]
        if body.setdefault("orchestrationMode", dig(old, "properties.orchestrationMode")) != "Flexible" and not old:
            raise ApiError(400, "NotModelled", "The stand-in has only scale sets with orchestrationMode Flexible.")
        required(new, "sku.name")
        profile, sizes = required(new, _PROFILE), _sizes(new)
        self._check_flexible(new, sizes)
        profiles.keep_secrets(profile, dig(old, _PROFILE))
        profiles.check_profile(self.cloud, new, profile, sizes, request)
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,57}", required(profile, "osProfile.computerNamePrefix")):
            raise invalid("computerNamePrefix", "The host name prefix is too long or contains special characters.")
        profile["storageProfile"]["osDisk"].setdefault("deleteOption", "Delete")
        profile["storageProfile"]["osDisk"].setdefault("managedDisk", {}).setdefault(
            "storageAccountType",
            dig(old, f"{_PROFILE}.storageProfile.osDisk.managedDisk.storageAccountType", "Premium_LRS"),
        )
        if old and not set(old.get("zones", [])) <= set(new.get("zones", [])):
            raise ApiError(409, "PropertyChangeNotAllowed", "Changing property 'zones' is not allowed.", target="zones")
        if old and self.members(old) and profile.get("billingProfile") != dig(old, f"{_PROFILE}.billingProfile"):
            message = "Max price change is not allowed while the scale set has allocated instances."
            raise ApiError(409, "MaxPriceChangeNotAllowedForAllocatedVMs", message)
        capacity = new["sku"].setdefault("capacity", dig(old, "sku.capacity", 0))
        if not 0 <= capacity <= 1000:
            raise invalid("sku.capacity", f"The capacity {capacity} is invalid: it must be between 0 and 1000.")
        if priorities := self._new_priorities(new, old):
            profiles.check_capacity(self.cloud, new, profile, sizes, priorities)

    def _check_flexible(self, new, sizes):
        body, mode = new["properties"], "a Virtual Machine Scale Set with orchestration mode Flexible"
        required(new, "properties.platformFaultDomainCount")
        if len(required(new, f"{_PROFILE}.networkProfile.networkInterfaceConfigurations")) > 1:
            raise ApiError(400, "NotModelled", "The stand-in has one network interface on each VM.")
        if "overprovision" in body or body.get("singlePlacementGroup"):
            raise invalid("overprovision", f"overprovision and singlePlacementGroup are not allowed for {mode}.")
        if "SystemAssigned" in dig(new, "identity.type", ""):
            raise invalid("identity", f"A system-assigned identity is not allowed for {mode}.")
        if new.get("zones") and body["platformFaultDomainCount"] != 1:
            raise invalid("platformFaultDomainCount", f"The fault domain count must be 1 in zones for {mode}.")
        if "priorityMixPolicy" in body and not profiles.is_spot(body["virtualMachineProfile"]):
            raise invalid("priorityMixPolicy", "A priority mix needs priority Spot.")
        if new["sku"]["name"] == "Mix" and (len(sizes) > 5 or any(s.gpus for s in sizes) or "tier" in new["sku"]):
            raise invalid(
                "skuProfile", "An instance mix takes no tier, and up to 5 sizes of families A, B, D, E and F."
            )

    def _new_priorities(self, record, old):
        """For each VM that the capacity adds, whether it is Spot."""
        spot, mix = profiles.is_spot(dig(record, _PROFILE)), dig(record, "properties.priorityMixPolicy", {})
        base, share = mix.get("baseRegularPriorityCount", 0), mix.get("regularPriorityPercentageAboveBase", 0)

        def regular(total):
            return min(total, base) + max(total - base, 0) * share // 100

        numbers = range(dig(old, "sku.capacity", 0), record["sku"]["capacity"])
        return [spot and regular(number + 1) == regular(number) for number in numbers]

    def apply(self, new, old, operation):
        fill_identity(self.cloud, new, old)
        new["properties"]["uniqueId"] = dig(old, "properties.uniqueId") or new_id()
        new["properties"]["timeCreated"] = dig(old, "properties.timeCreated") or timestamp(precision="microseconds")
        if operation.error and old:  # an injected failure: the model changed and the VMs did not
            new["sku"]["capacity"] = old["sku"]["capacity"]
            return
        # Azure acts on the difference from the old capacity, however many VMs there are.
        fewer = max(dig(old, "sku.capacity", 0) - new["sku"]["capacity"], 0)
        for vm in self.members(new)[::-1][:fewer]:
            self.cloud.vm_kind.remove(vm)
        injected, failures = operation.error, []
        zones = collections.Counter(dict.fromkeys(new.get("zones") or [None], 0))
        zones.update((vm.get("zones") or [None])[0] for vm in self.members(new))
        for spot in self._new_priorities(new, old):
            zone = min(new.get("zones") or [None], key=zones.get)
            zones[zone] += 1
            self._add(new, zone, spot, operation, injected, failures)

    def _add(self, record, zone, spot, operation, injected, failures):
        vms, sizes = self.cloud.vm_kind, _sizes(record)
        size = next((size for size in sizes if self.cloud.room(size.name, zone, spot) > 0), sizes[0])
        vm = vms.save(self._describe(record, size, zone, spot))
        self._members[record["id"].lower()][vm["id"].lower()] = True
        vm["properties"]["provisioningState"] = "Creating"

        def done(error):
            if vm["properties"]["provisioningState"] == "Creating":
                vm["properties"]["provisioningState"] = "Failed" if error else "Succeeded"
            if error and error is not INTERRUPTED:
                failures.append({**error_body(error), "target": vm["name"]})
                operation.end(ApiError(error.status, error.code, error.message, details=failures))
            else:
                operation.end()

        operation.begin()
        vms.allocate(vms.assemble(vm), injected, done)

    def _describe(self, record, size, zone, spot):
        """A new VM's record, from the set's model."""
        profile = json.loads(json.dumps(dig(record, _PROFILE)))
        suffix = new_id()[:8]
        body = {
            key: profile[key] for key in ("storageProfile", "osProfile", "networkProfile", *_COPIED) if key in profile
        }
        if not spot:
            body = {key: value for key, value in body.items() if key not in _COPIED[:3]}
        body["osProfile"]["computerName"] = body["osProfile"].pop("computerNamePrefix") + suffix[:6].upper()
        for disk in (body["storageProfile"]["osDisk"], *body["storageProfile"].get("dataDisks", [])):
            disk.pop("name", None)
            disk.setdefault("deleteOption", "Delete")
        body["networkProfile"]["networkInterfaceConfigurations"][0]["properties"].setdefault("deleteOption", "Delete")
        body.update(hardwareProfile={"vmSize": size.name}, virtualMachineScaleSet={"id": record["id"]})
        inherited = ["identity", "plan", *(["tags"] if self.cloud.settings.inherit_tags else [])]
        vm = {"location": record["location"], "properties": body, **{k: record[k] for k in inherited if k in record}}
        vm.update({"zones": [zone]} if zone else {})
        vms = self.cloud.vm_kind
        return vms.build(f"{group_of(record['id'])}/providers/{vms.type}/{record['name']}_{suffix}", vm)

    def view(self, record, request=None):
        profile = profiles.without_secrets(dig(record, _PROFILE))
        reported = self.cloud.settings.reported_capacity
        sku = record["sku"] if reported is None else {**record["sku"], "capacity": reported}
        return {**record, "sku": sku, "properties": {**record["properties"], "virtualMachineProfile": profile}}

    def release(self, record):
        for vm in self.members(record):
            self.cloud.vm_kind.remove(vm)

    def get_virtualmachines(self, record, request):
        """In Flexible mode this list has no network profile or state."""
        shown = "name", "location", "zones"
        rows = [
            {
                **{key: vm[key] for key in shown if key in vm},
                "id": f"{record['id']}/virtualMachines/{vm['name']}",
                "type": f"{self.type}/virtualMachines",
                "instanceId": vm["name"],
            }
            for vm in self.members(record)
        ]
        return self.cloud.page(rows, request)

    def _each(self, record, request, action, ids):
        members = {vm["name"].lower(): vm for vm in self.members(record)}
        if unknown := [name for name in ids or () if name != "*" and name.lower() not in members]:
            message = f"The provided instanceId {unknown[0]} is not an active Virtual Machine Scale Set VM instanceId."
            raise invalid("instanceIds", message)
        operation = Operation(self.cloud, request)
        for vm in (
            () if request.doom else members.values() if not ids or "*" in ids else (members[n.lower()] for n in ids)
        ):
            action(vm, operation)
        self.cloud.later(self.cloud.settings.operation_delay, operation.end)
        return operation.accepted()

    def post_delete(self, record, request):
        def delete(vm, operation):
            vm["properties"]["provisioningState"] = "Deleting"
            operation.on_end.append(lambda: self.take(vm))

        return self._each(record, request, delete, required(request.body, "instanceIds"))

    def post_start(self, record, request):
        """Microsoft's comparison of the modes lists only delete as a batch operation in Flexible mode."""
        message = "Start each VM of a scale set with orchestration mode Flexible through the VM's own API."
        raise ApiError(400, "OperationNotAllowed", message)

    def post_deallocate(self, record, request):
        return self._each(record, request, self.cloud.vm_kind.deallocate, dig(request.body, "instanceIds"))

    def post_restart(self, record, request):
        return self._each(record, request, self.cloud.vm_kind.restart, dig(request.body, "instanceIds"))

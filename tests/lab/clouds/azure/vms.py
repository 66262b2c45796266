"""Microsoft.Compute/virtualMachines: single VMs, and the members of Flexible scale sets."""

import base64
import re
import time

from ..base import dig, timestamp
from ..web import ApiError, Response
from . import images, profiles
from .access import new_id
from .arm import Kind, Operation, group_of, invalid, parent_of, required
from .network import primary_configuration, same

_POWER = {"starting": "starting", "running": "running", "stopped": "deallocated"}


def allocation_error(zone):
    where = "in this zone" if zone else "in this region"
    message = f"Allocation failed. We do not have sufficient capacity for the requested VM size {where}."
    return ApiError(409, "ZonalAllocationFailed" if zone else "AllocationFailed", message)


def fill_identity(cloud, new, old):
    identity = new.get("identity", {})
    if "SystemAssigned" in identity.get("type", ""):
        identity.update(principalId=dig(old, "identity.principalId") or new_id(), tenantId=cloud.access.tenant)
    for resource_id in identity.get("userAssignedIdentities", {}):
        known = cloud.identities.find(resource_id)["properties"]
        identity["userAssignedIdentities"][resource_id] = {key: known[key] for key in ("principalId", "clientId")}


class VirtualMachines(Kind):
    type = "Microsoft.Compute/virtualMachines"
    model, update_model = "compute.VirtualMachine", "compute.VirtualMachineUpdate"
    names = r"[a-z0-9]([\w.-]{0,62}\w)?"
    busy_state = "Creating"
    immutable = (
        "zones",
        *(f"properties.{name}" for name in ("priority", "evictionPolicy")),
        *(f"properties.osProfile.{name}" for name in ("adminUsername", "computerName", "customData")),
        "properties.osProfile.linuxConfiguration.ssh.publicKeys",
        *(
            f"properties.storageProfile.imageReference.{name}"
            for name in ("id", "publisher", "offer", "sku", "version")
        ),
        "properties.storageProfile.osDisk.name",
        "properties.storageProfile.osDisk.managedDisk.storageAccountType",
    )

    def __init__(self, cloud):
        super().__init__(cloud)
        self.errors = {}  # why a machine failed
        self.powered_off = set()  # machines that are stopped but still allocated

    def machine(self, record):
        return self.cloud.live[record["id"].lower()]

    def check(self, new, old, request):
        body = new["properties"]
        size = profiles.find_size(required(body, "hardwareProfile.vmSize"))
        body["hardwareProfile"]["vmSize"] = size.name
        profiles.keep_secrets(body, dig(old, "properties"))
        profiles.check_profile(self.cloud, new, body, [size], request)
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,63}", required(body, "osProfile.computerName")):
            raise invalid("computerName", "Linux host name cannot exceed 64 characters or contain special characters.")
        if len(new.get("zones", [])) > 1:
            raise invalid("zones", "A virtual machine can be in only one zone.")
        if old:
            self._check_update(new, old, size)
            return
        if "virtualMachineScaleSet" in body:
            raise ApiError(400, "NotModelled", "The stand-in does not attach single VMs to scale sets.")
        nics = self._check_interfaces(new, size, request)
        disk = self.cloud.disks.find(self._disk_id(new, dig(body, "storageProfile.osDisk.name", "")))
        if disk:
            message = f"Disk {disk['name']} already exists in resource group. Only CreateOption.Attach is supported."
            raise ApiError(409, "ConflictingUserInput", message)
        try:
            profiles.check_capacity(self.cloud, new, body, [size], [profiles.is_spot(body)])
        except ApiError:
            for nic in nics:
                self.cloud.nics.reserved[nic["id"].lower()] = time.time() + self.cloud.settings.nic_hold
            raise

    def _check_interfaces(self, new, size, request):
        references = dig(new, "properties.networkProfile.networkInterfaces", [])
        count = len(references) + len(dig(new, "properties.networkProfile.networkInterfaceConfigurations", []))
        if not count:
            required(new, "properties.networkProfile.networkInterfaces")
        if count > 1:
            raise ApiError(400, "NotModelled", "The stand-in has one network interface on each VM.")
        nics = [self.cloud.nics.linked(reference.get("id"), new, request) for reference in references]
        for nic in nics:
            profiles.check_acceleration(nic, [size])
            if other := dig(nic, "properties.virtualMachine.id"):
                raise ApiError(400, "NicInUse", f"Network Interface {nic['id']} is used by existing resource {other}.")
        return nics

    def _check_update(self, new, old, size):
        body, before, machine = new["properties"], old["properties"], self.machine(old)
        disk, old_disk = body["storageProfile"]["osDisk"], before["storageProfile"]["osDisk"]
        disk["managedDisk"] = {**old_disk["managedDisk"], **disk.get("managedDisk", {})}
        disk = body["storageProfile"]["osDisk"] = {**old_disk, **disk}
        body["storageProfile"]["imageReference"].update(
            {key: value for key, value in before["storageProfile"]["imageReference"].items() if key == "exactVersion"}
        )
        body["storageProfile"]["dataDisks"] = before["storageProfile"]["dataDisks"]
        body.update(
            {k: before[k] for k in ("vmId", "timeCreated", "networkProfile", "virtualMachineScaleSet") if k in before}
        )
        if body["storageProfile"].setdefault("diskControllerType", "SCSI") != dig(
            before, "storageProfile.diskControllerType"
        ):
            raise ApiError(400, "NotModelled", "The stand-in does not change a VM's disk controller.")
        if machine.state in ("starting", "running"):
            if disk["diskSizeGB"] != old_disk["diskSizeGB"]:
                message = "Disk resizing is allowed only when creating a VM or when the VM is deallocated."
                raise ApiError(409, "OperationNotAllowed", message, target="disk.diskSizeGB")
            if body.get("billingProfile") != before.get("billingProfile"):
                message = "Max price change is not allowed while the VM is allocated. Deallocate and try again."
                raise ApiError(409, "MaxPriceChangeNotAllowedForAllocatedVMs", message)
        if size.name != machine.size and self.cloud.room(size.name, machine.zone, machine.spot) < 1:
            raise allocation_error(machine.zone)

    def apply(self, new, old, operation):
        fill_identity(self.cloud, new, old)
        machine = self.machine(new) if old else self.assemble(new)
        size = new["properties"]["hardwareProfile"]["vmSize"]
        if machine.state == "running" and machine.size != size:
            self.cloud.stop_machine(machine)
        elif machine.state != "failed":
            machine.size = size
            return
        machine.size = size
        operation.begin()
        self.allocate(machine, operation.error, operation.end)

    def assemble(self, record):
        """Make a new VM's disks, interface and machine. It runs once it is allocated."""
        cloud, body = self.cloud, record["properties"]
        storage, spot = body["storageProfile"], profiles.is_spot(body)
        image, version = images.resolve(cloud, storage["imageReference"], record)
        storage["imageReference"].update({"exactVersion": version} if version else {})
        storage["osDisk"].setdefault("diskSizeGB", image.disk_gb)
        storage["osDisk"]["osType"] = "Linux"
        storage.setdefault("diskControllerType", "SCSI")
        for number, disk in enumerate([storage["osDisk"], *storage.setdefault("dataDisks", [])], 1):
            self._make_disk(record, disk, number)
        for configuration in body["networkProfile"].pop("networkInterfaceConfigurations", []):
            body["networkProfile"] = {"networkInterfaces": [self._make_interface(record, configuration)]}
        nic = cloud.nics.find(body["networkProfile"]["networkInterfaces"][0]["id"])
        # Azure changes the case of the resource group in this reference.
        group = group_of(record["id"])
        shouted = f"{parent_of(group)}/resourceGroups/{group.split('/')[-1].upper()}{record['id'][len(group) :]}"
        nic["properties"].update(virtualMachine={"id": shouted}, primary=True)
        address = primary_configuration(nic)["properties"]
        machine = cloud.add_machine(
            name=record["name"],
            resource=record["id"].lower(),
            size=body["hardwareProfile"]["vmSize"],
            region=record["location"],
            zone=(record.get("zones") or [None])[0],
            spot=spot,
            network=parent_of(address["subnet"]["id"]).lower(),
            subnet=str(cloud.subnets.pool(address["subnet"]).network),
            address=address["privateIPAddress"],
            hostname=body["osProfile"]["computerName"],
            old_python=image.old_python,
            captured=image.captured,
            user_data=base64.b64decode(body["osProfile"].get("customData", "")),
            state="failed",
        )
        body.update(vmId=machine.id, timeCreated=timestamp(precision="microseconds"))
        return machine

    def _disk_id(self, record, name):
        return f"{group_of(record['id'])}/providers/{self.cloud.disks.type}/{name}"

    def _make_disk(self, record, disk, number):
        disk.setdefault("deleteOption", "Detach")
        managed = disk.setdefault("managedDisk", {})
        if not (made := self.cloud.disks.find(managed.get("id"))):
            name = disk.setdefault("name", f"{record['name']}_disk{number}_{new_id().replace('-', '')}")
            body = {
                "location": record["location"],
                "sku": {"name": managed.setdefault("storageAccountType", "Premium_LRS")},
                "properties": {
                    "diskSizeGB": disk.get("diskSizeGB"),
                    "creationData": {"createOption": disk.get("createOption")},
                },
            }
            made = self.cloud.disks.save(self.cloud.disks.build(self._disk_id(record, name), body))
        managed["id"], made["managedBy"], made["properties"]["diskState"] = made["id"], record["id"], "Attached"

    def _make_interface(self, record, configuration):
        cloud, wanted = self.cloud, configuration["properties"]
        prefix, suffix = f"{group_of(record['id'])}/providers", new_id()[:8]
        nic_id = f"{prefix}/{cloud.nics.type}/{configuration['name']}-{suffix}"
        first = wanted["ipConfigurations"][0]
        address = {"subnet": first["properties"]["subnet"]}
        if public := first["properties"].get("publicIPAddressConfiguration"):
            body = {"location": record["location"], "sku": {"name": "Standard"}}
            body["properties"] = {"publicIPAllocationMethod": "Static"}
            made = cloud.addresses.build(f"{prefix}/{cloud.addresses.type}/{public.get('name')}-{suffix}", body)
            cloud.addresses.apply(cloud.addresses.save(made), None, None)
            option = dig(public, "properties.deleteOption", wanted.get("deleteOption", "Detach"))
            address["publicIPAddress"] = {"id": made["id"], "properties": {"deleteOption": option}}
        body = {key: wanted[key] for key in ("networkSecurityGroup", "enableAcceleratedNetworking") if key in wanted}
        body["ipConfigurations"] = [
            {"id": f"{nic_id}/ipConfigurations/{first['name']}", "name": first["name"], "properties": address}
        ]
        tags = {"tags": configuration["tags"]} if "tags" in configuration else {}
        nic = cloud.nics.build(nic_id, {"location": record["location"], "properties": body, **tags})
        cloud.nics.apply(cloud.nics.save(nic), None, None)
        return {"id": nic_id, "properties": {"primary": True, "deleteOption": wanted.get("deleteOption", "Detach")}}

    def allocate(self, machine, error, done):
        """Start a machine if there is room, and call `done(error or None)`."""
        if not error and self.cloud.room(machine.size, machine.zone, machine.spot) < 1:
            error = allocation_error(machine.zone)
        self.errors[machine] = error
        self.powered_off.discard(machine)
        if error:
            done(error)
            return
        self.cloud.start_machine(machine, done)

    def release(self, record):
        cloud, body = self.cloud, record["properties"]
        cloud.remove_machine(self.machine(record))
        cloud.scale_sets.forget(record)
        for extension in cloud.extensions.under(record["id"]):
            cloud.extensions.remove(extension)
        for disk in (body["storageProfile"]["osDisk"], *body["storageProfile"]["dataDisks"]):
            made = cloud.disks.find(disk["managedDisk"]["id"])
            del made["managedBy"]
            made["properties"]["diskState"] = "Unattached"
            if disk["deleteOption"] == "Delete":
                cloud.disks.remove(made)
        reference = body["networkProfile"]["networkInterfaces"][0]
        nic = cloud.nics.find(reference["id"])
        del nic["properties"]["virtualMachine"]
        if dig(reference, "properties.deleteOption") == "Delete":
            cloud.nics.remove(nic)
            public = dig(primary_configuration(nic), "properties.publicIPAddress")
            if dig(public, "properties.deleteOption") == "Delete":
                cloud.addresses.remove(public)

    def view(self, record, request=None):
        body = profiles.without_secrets(record["properties"])
        query = request.query if request else {}
        if "instanceview" in query.get("$expand", "").lower() or query.get("statusOnly") == "true":
            body["instanceView"] = self.get_instanceview(record, request)
        return {**record, "properties": body}

    def select(self, records, request):
        match = re.fullmatch(r"'virtualMachineScaleSet/id' eq '([^']+)'", request.query.get("$filter", ""), re.I)
        if not match and ("$filter" in request.query or "$expand" in request.query):
            message = "$expand needs a $filter, and the only filter is 'virtualMachineScaleSet/id' eq '<id>'."
            raise ApiError(400, "BadRequest", message)
        path = "properties.virtualMachineScaleSet.id"
        return [record for record in records if same(dig(record, path), match[1])] if match else records

    def get_instanceview(self, record, request):
        machine, state = self.machine(record), record["properties"]["provisioningState"]
        provisioning = {"code": f"ProvisioningState/{state.lower()}", "level": "Info", "displayStatus": state}
        if state == "Failed" and (error := self.errors.get(machine)):
            provisioning.update(code=f"ProvisioningState/failed/{error.code}", level="Error", message=error.message)
        view = {"statuses": [provisioning], "hyperVGeneration": "V2"}
        if power := "stopped" if machine in self.powered_off else _POWER.get(machine.state):
            view["statuses"].append({"code": f"PowerState/{power}", "level": "Info", "displayStatus": f"VM {power}"})
        view.update({"computerName": machine.hostname} if machine.state == "running" else {})
        return view

    def _operate(self, request, action):
        operation = Operation(self.cloud, request)
        if not request.doom:
            action(operation)
        self.cloud.later(self.cloud.settings.operation_delay, operation.end)
        return operation.accepted()

    def start(self, record, operation):
        machine = self.machine(record)

        def done(error):
            if current := self.find(record["id"]):
                current["properties"]["provisioningState"] = "Failed" if error else "Succeeded"
            operation.end(error)

        if machine.state in ("stopped", "failed"):
            operation.begin()
            self.allocate(machine, None, done)

    def deallocate(self, record, operation=None):
        self.powered_off.discard(self.machine(record))
        self.cloud.stop_machine(self.machine(record))

    def power_off(self, record, operation):
        self.deallocate(record)
        self.powered_off.add(self.machine(record))

    def restart(self, record, operation):
        self.deallocate(record)
        self.start(record, operation)

    def post_generalize(self, record, request):
        return images.generalize(self.machine(record))

    def post_start(self, record, request):
        images.refuse_generalized(self.machine(record))
        return self._operate(request, lambda operation: self.start(record, operation))

    def post_deallocate(self, record, request):
        def shut_down(operation):
            operation.begin()
            settings = self.cloud.settings
            delay = 0 if settings.records_only or not self.machine(record).running else settings.shutdown_delay
            self.cloud.later(delay, lambda: (self.find(record["id"]) and self.deallocate(record), operation.end()))

        return self._operate(request, shut_down)

    def post_poweroff(self, record, request):
        return self._operate(request, lambda operation: self.power_off(record, operation))

    def post_restart(self, record, request):
        return self._operate(request, lambda operation: self.restart(record, operation))

    def post_simulateeviction(self, record, request):
        if not self.machine(record).spot:
            raise ApiError(409, "OperationNotAllowed", "Eviction can be simulated only on Azure Spot Virtual Machines.")
        self.cloud.evict(record["id"].lower())
        return Response(204)

    def post_retrievebootdiagnosticsdata(self, record, request):
        if not dig(record, "properties.diagnosticsProfile.bootDiagnostics.enabled"):
            raise ApiError(409, "OperationNotAllowed", f"Boot diagnostics is not enabled for VM '{record['name']}'.")
        return {
            "serialConsoleLogBlobUri": f"{self.cloud.url}/bootdiagnostics/{self.machine(record).id}.serialconsole.log"
        }

    def evicted(self, machine):
        record = self.find(machine.resource)
        if record["properties"]["evictionPolicy"] == "Delete":
            self.cloud.scale_sets.take(record)
        else:
            self.deallocate(record)


class Extensions(Kind):
    """Kept as records; nothing is installed."""

    type = "Microsoft.Compute/virtualMachines/extensions"
    model = "compute.VirtualMachineExtension"
    child = True

"""Instances."""

import json

from ..base import INTERRUPTED, dig, timestamp
from ..web import ApiError
from . import catalog, templates
from .discovery import invalid
from .network import check_tags
from .resources import (
    LINK,
    Kind,
    Operation,
    check_fingerprint,
    fingerprint,
    labelled,
    last,
    not_found,
    path_of,
    required,
    scope_of,
)

_STATUS = {"starting": "STAGING", "running": "RUNNING", "stopped": "TERMINATED", "failed": "TERMINATED"}
PREEMPTED = ApiError(400, "UNSUPPORTED_OPERATION", "Instance failed to start due to preemption.")


class Instances(Kind):
    collection, singular = "instances", "instance"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.vanishing = 0
        self._deleting = set()

    def machine(self, record):
        return self.cloud.live[path_of(record)]

    def check_free(self, path):
        super().check_free(path)
        self.cloud.disks.check_free(path.replace("/instances/", "/disks/"))

    def api_insert(self, call):
        path = f"{call.path}/{required(call.body, 'name')}"
        self.check_free(path)
        templates.check(self.cloud, call.body, call)

        def create(operation):
            room, error = templates.limit(self.cloud, call.body, call.values["zone"])
            operation.begin()
            if room:
                self.launch(path, call.body, operation.end)
            else:
                operation.end(error)

        return self.operate(call, path, create)

    def launch(self, path, body, done):
        """Make an instance from a checked body. Call `done(error or None)` when it runs or has vanished."""
        record = self.save(path, json.loads(json.dumps(body)))
        vanishes, self.vanishing = self.vanishing > 0, max(self.vanishing - 1, 0)

        def booted(error):
            if error:
                self.remove(record)
            done(PREEMPTED if error is INTERRUPTED else error)

        if vanishes:
            self.cloud.later(self.cloud.settings.boot_delay, lambda: booted(PREEMPTED))
        else:
            self.cloud.start_machine(self.machine(record), booted)

    def apply(self, record):
        cloud, path, nic = self.cloud, path_of(record), record["networkInterfaces"][0]
        pool, zone = cloud.subnetworks.pools[nic["subnetwork"]], last(record["zone"])
        if "networkIP" not in nic or not pool.owner(nic["networkIP"]):
            nic["networkIP"] = pool.take(path, nic.get("networkIP"))
        self._take_public_address(record)
        image = record["disks"][0]["initializeParams"]["sourceImage"].removeprefix(LINK)
        for index, disk in enumerate(record["disks"]):
            self._make_disk(record, disk, index)
        user_data = templates.metadata_of(record.setdefault("metadata", {})).get("user-data", "")
        cloud.add_machine(
            name=record["name"],
            resource=path,
            size=last(record["machineType"]),
            region=catalog.ZONES[zone],
            zone=zone,
            spot=templates.is_spot(record),
            network=nic["network"],
            subnet=str(pool.network),
            address=nic["networkIP"],
            hostname=record["name"],
            old_python=catalog.has_old_python(image),
            captured=cloud.images.captured.get(image),
            user_data=user_data.encode() if catalog.has_cloud_init(image) else b"",
            gpus=templates.gpus(record),
        )

    def _make_disk(self, record, disk, index):
        wanted = disk.pop("initializeParams")
        name = wanted.get("diskName", f"{record['name']}-{index}" if index else record["name"])
        body = {key: wanted[key] for key in ("sourceImage", "labels") if key in wanted}
        body.update(sizeGb=wanted.get("diskSizeGb", "500"), type=wanted["diskType"], users=[record["selfLink"]])
        made = self.cloud.disks.save(f"{scope_of(path_of(record))}/disks/{name}", body)
        defaults = {
            "autoDelete": False,
            "type": "PERSISTENT",
            "mode": "READ_WRITE",
            "deviceName": f"persistent-disk-{index}",
        }
        disk.update({**defaults, **disk}, source=made["selfLink"], index=index, diskSizeGb=body["sizeGb"])

    def _take_public_address(self, record):
        for access in record["networkInterfaces"][0].get("accessConfigs", []):
            access["natIP"] = access.get("natIP") or self.cloud.public_addresses.take(path_of(record))

    def _release_public_address(self, record):
        for access in record["networkInterfaces"][0].get("accessConfigs", []):
            if "natIP" in access and self.cloud.public_addresses.owner(access["natIP"]) == path_of(record):
                self.cloud.public_addresses.release(access.pop("natIP"))

    def release(self, record):
        cloud, nic = self.cloud, record["networkInterfaces"][0]
        cloud.remove_machine(self.machine(record))
        self._release_public_address(record)
        if (pool := cloud.subnetworks.pools[nic["subnetwork"]]).owner(nic["networkIP"]) == path_of(record):
            pool.release(nic["networkIP"])
        for disk in record["disks"]:
            made = cloud.disks.fetch(disk["source"].removeprefix(LINK))
            del made["users"]
            if disk["autoDelete"]:
                cloud.disks.remove(made)

    def view(self, record):
        machine = self.machine(record)
        marked = {
            field: {**record.get(field, {}), "fingerprint": fingerprint(dig(record, f"{field}.items", []))}
            for field in ("metadata", "tags")
        }
        marked.update({"lastStartTimestamp": timestamp(machine.running)} if machine.running else {})
        return labelled(record, status="STOPPING" if machine in self._deleting else _STATUS[machine.state], **marked)

    def stop(self, record):
        self.cloud.stop_machine(self.machine(record))
        self._release_public_address(record)

    def evicted(self, machine):
        record = self.records[machine.resource]
        Operation(self.cloud, scope_of(machine.resource), "compute.instances.preempted", machine.resource).end()
        if not machine.running or dig(record, "scheduling.instanceTerminationAction") == "DELETE":
            self.remove(record)
        else:
            self.stop(record)

    def api_delete(self, call):
        record = self.fetch(call.path)
        if record.get("deletionProtection"):
            raise invalid("resource.deletionProtection", "true", "Resource cannot be deleted if it's protected.")
        self._deleting.update([] if call.request.doom else [self.machine(record)])
        return super().api_delete(call)

    def api_patch(self, call):
        raise ApiError(400, "notModelled", "The stand-in changes instances only through their set methods.")

    def api_stop(self, call):
        record = self.target(call)
        if last(record["machineType"]) in catalog.LOCAL_SSDS and "discardLocalSsd" not in call.request.query:
            raise ApiError(400, "badRequest", "VM has a Local SSD attached but an undefined value for discardLocalSsd.")
        return self.operate(call, path_of(record), lambda operation: self.stop(record))

    def api_start(self, call):
        record = self.target(call)

        def start(operation):
            if self.machine(record).state in ("stopped", "failed"):
                room, error = templates.limit(self.cloud, record, call.values["zone"])
                operation.begin()
                if not room:
                    return operation.end(error)
                self._take_public_address(record)
                self.cloud.start_machine(self.machine(record), operation.end)
            return None

        return self.operate(call, path_of(record), start)

    def api_reset(self, call):
        record = self.target(call)

        def reset(operation):
            self.cloud.stop_machine(self.machine(record))
            operation.begin()
            self.cloud.start_machine(self.machine(record), operation.end)

        return self.operate(call, path_of(record), reset)

    def api_setmachinetype(self, call):
        record = self.target(call)
        if self.machine(record).state in ("starting", "running"):
            raise ApiError(400, "resourceNotReady", f"The resource '{path_of(record)}' is not ready")
        change = templates.with_machine_type(record, required(call.body, "machineType"), call)

        def resize(operation):
            record.update(change)
            self.machine(record).size, self.machine(record).gpus = last(record["machineType"]), templates.gpus(record)

        return self.operate(call, path_of(record), resize)

    def api_setserviceaccount(self, call):
        record, change = self.target(call), {"serviceAccounts": [call.body] if call.body.get("email") else []}
        if self.machine(record).state in ("starting", "running"):
            raise ApiError(400, "badRequest", "The instance must be stopped before the service account can be changed.")
        templates.check_account(self.cloud, change, call)
        return self.operate(call, path_of(record), lambda _: record.update(change))

    def api_simulatemaintenanceevent(self, call):
        machine = self.machine(self.target(call))
        return self.operate(call, machine.resource, lambda _: machine.spot and self.cloud.evict(machine.resource))

    def _set_items(self, call, field):
        record = self.target(call)
        check_fingerprint(call.body.get("fingerprint"), dig(record, f"{field}.items", []))
        return self.operate(
            call, path_of(record), lambda _: record.update({field: {"items": call.body.get("items", [])}})
        )

    def api_setmetadata(self, call):
        templates.check_metadata(call.body)
        return self._set_items(call, "metadata")

    def api_settags(self, call):
        check_tags(call.body.get("items", []), "items[0]")
        return self._set_items(call, "tags")

    def api_getserialportoutput(self, call):
        machine = self.machine(self.target(call))
        if machine.state != "running":
            raise ApiError(400, "resourceNotReady", f"The resource '{machine.resource}' is not ready")
        text, start = self.cloud.serial_log(machine), int(call.request.query.get("start", 0))
        start = max(len(text) + start, 0) if start < 0 else start
        return {
            "kind": "compute#serialPortOutput",
            "contents": text[start:],
            "start": str(start),
            "next": str(len(text)),
        }

    def api_getguestattributes(self, call):
        """The guest agent publishes the host keys, if guest attributes are on."""
        record = self.target(call)
        if not self.cloud.switched_on(record, "enable-guest-attributes"):
            raise ApiError(400, "badRequest", "Guest attributes endpoint access is disabled.")
        key, wanted = self.cloud.host_key(self.machine(record)), call.request.query.get("queryPath", "hostkeys/")
        if not key or wanted != "hostkeys/":
            raise not_found(f"{wanted} of type 'Guest Attribute'")
        item = {"namespace": "hostkeys", "key": key.split()[0], "value": key.split()[1]}
        return {"kind": "compute#guestAttributes", "queryPath": wanted, "queryValue": {"items": [item]}}

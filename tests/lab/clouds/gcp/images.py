"""Disks, their snapshot schedules, and images."""

import dataclasses

from ..base import merged
from ..machines import capture
from ..web import ApiError
from . import catalog
from .discovery import invalid
from .resources import LINK, Kind, labelled, not_found, path_of, required


class Disks(Kind):
    collection, singular = "disks", "disk"

    def view(self, record):
        return labelled(record, status="READY")

    def users(self, record):
        return [link.removeprefix(LINK) for link in record.get("users", [])]


class ResourcePolicies(Kind):
    """Only snapshot schedules, which are kept and never run."""

    collection, singular = "resourcePolicies", "resourcePolicy"

    def check(self, new, old, call):
        required(new, "snapshotSchedulePolicy.schedule")

    def view(self, record):
        return {**record, "status": "CREATING" if path_of(record) in self.unready else "READY"}

    def _by_name(self, call):
        """The path may end in the resource's id."""
        found = (
            path for path, record in self.records.items() if call.path == f"{path.rpartition('/')[0]}/{record['id']}"
        )
        return dataclasses.replace(call, path=next(found, call.path))

    def api_patch(self, call):
        call = self._by_name(call)
        record = self.fetch(call.path)
        if call.body.get("name", record["name"]) != record["name"]:
            raise invalid("resource.name", call.body["name"], "The field cannot be changed.")
        return self.operate(call, call.path, lambda _: record.update(merged(record, call.body)))

    def api_delete(self, call):
        return super().api_delete(self._by_name(call))


class Images(Kind):
    collection, singular = "images", "image"

    def __init__(self, cloud):
        super().__init__(cloud)
        self.captured = {}  # by path

    def publish(self, project, family, name, disk_gb=10):
        """Add a public image, which deprecates the rest of its family."""
        for other in self.under(f"projects/{project}"):
            if other.get("family") == family:
                other["deprecated"] = {
                    "state": "DEPRECATED",
                    "replacement": f"{LINK}projects/{project}/global/images/{name}",
                }
        body = {
            "family": family,
            "diskSizeGb": str(disk_gb),
            "architecture": "ARM64" if "arm64" in family else "X86_64",
        }
        self.save(f"projects/{project}/global/images/{name}", body)

    def check(self, new, old, call):
        if "sourceDisk" in new and not old:
            disk = self.cloud.disks.linked(call, new["sourceDisk"], "sourceDisk", "useReadOnly")
            running = [user for user in self.cloud.disks.users(disk) if self.cloud.live[user].state != "stopped"]
            if running and call.request.query.get("forceCreate") != "true":
                message = f"The disk resource '{path_of(disk)}' is already being used by '{running[0]}'"
                raise ApiError(400, "resourceInUseByAnotherResource", message)
            new.update(sourceDisk=disk["selfLink"], diskSizeGb=disk.get("sizeGb", "10"))
            origin = self.records.get(disk.get("sourceImage", "").removeprefix(LINK), {})
            new.update({"architecture": origin["architecture"]} if "architecture" in origin else {})
        new.setdefault("diskSizeGb", "10")

    def operate(self, call, path, action, **fields):
        def with_disk(operation):
            action(operation)
            if call.method == "insert" and "sourceDisk" in call.body:
                disk = self.cloud.disks.fetch(call.body["sourceDisk"].removeprefix(LINK))
                for user in self.cloud.disks.users(disk):
                    self.captured[path] = capture(self.cloud, self.cloud.live[user], operation)

        return super().operate(call, path, with_disk, **fields)

    def release(self, record):
        self.captured.pop(path_of(record), None)

    def view(self, record):
        return labelled(record, status="PENDING" if path_of(record) in self.unready else "READY")

    def fetch(self, path):
        scope, _, family = path.partition("/images/family/")
        if not family:
            return super().fetch(path)
        current = [each for each in self.under(scope) if each.get("family") == family and "deprecated" not in each]
        if not current:
            raise not_found(path)
        return current[-1]

    def linked(self, call, link, field, permission):
        path = call.resolve(link, self.collection, field)
        return (
            self.fetch(path)
            if path.split("/")[1] in catalog.IMAGE_PROJECTS
            else super().linked(call, link, field, permission)
        )

    api_getfromfamily = Kind.api_get

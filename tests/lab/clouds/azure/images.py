"""Disks and the user's own images, and what an image reference points at."""

from ..base import dig
from ..web import ApiError
from .arm import Kind, invalid, parent_of, required
from .catalog import Image, version_order


class Disks(Kind):
    type = "Microsoft.Compute/disks"
    model, update_model = "compute.Disk", "compute.DiskUpdate"

    def check(self, new, old, request):
        required(new, "properties.creationData.createOption")
        new.update({"managedBy": old["managedBy"]} if old and "managedBy" in old else {})
        new["properties"]["diskState"] = "Attached" if "managedBy" in new else "Unattached"

    def check_delete(self, record):
        if "managedBy" in record:
            raise ApiError(
                409, "OperationNotAllowed", f"Disk {record['name']} is attached to VM {record['managedBy']}."
            )


class Images(Kind):
    type = "Microsoft.Compute/images"
    model, update_model = "compute.Image", "compute.ImageUpdate"


class Galleries(Kind):
    type = "Microsoft.Compute/galleries"
    model = "compute.Gallery"
    names = r"[a-z0-9]([\w.]{0,78}[a-z0-9])?"

    def check_delete(self, record):
        for kind in (self.cloud.definitions, self.cloud.versions):
            if nested := kind.under(record["id"]):
                message = f"Cannot delete resource while nested resources exist: '{nested[0]['id']}'."
                raise ApiError(409, "CannotDeleteResource", message)


class Definitions(Galleries):
    type = "Microsoft.Compute/galleries/images"
    model = "compute.GalleryImage"
    names = Kind.names

    def check(self, new, old, request):
        new["properties"].setdefault("hyperVGeneration", "V1")


class Versions(Kind):
    type = "Microsoft.Compute/galleries/images/versions"
    model = "compute.GalleryImageVersion"
    names = r"\d+\.\d+\.\d+"

    def check(self, new, old, request):
        profile = new["properties"].setdefault("publishingProfile", {})
        profile.setdefault("targetRegions", [{"name": new["location"]}])


def resolve(cloud, reference, owner, request=None):
    """Return the Image that a reference names, and its exact version. With `request`, check the caller's rights."""
    if "id" in reference:
        return _own_image(cloud, reference["id"], owner, request)
    urn = [required({"imageReference": reference}, f"imageReference.{key}") for key in ("publisher", "offer", "sku")]
    version = required({"imageReference": reference}, "imageReference.version")
    image = cloud.marketplace.get(":".join(urn).lower())
    if not image or version not in ("latest", *image.versions):
        message = f"The platform image '{':'.join(urn)}:{version}' is not available."
        raise ApiError(404, "PlatformImageNotFound", message, target="imageReference")
    return image, image.versions[-1] if version == "latest" else version


def _own_image(cloud, image_id, owner, request):
    record = cloud.find(image_id.removesuffix("/versions/latest"))
    if record and request:
        cloud.access.require(request.caller, f"{record['type']}/read", image_id, linked=True)
    if record and record["type"] == Images.type:
        if record["location"] != owner["location"]:
            raise invalid("imageReference", f"The Image '{image_id}' cannot be found in '{owner['location']}' region.")
        disk_gb = dig(record, "properties.storageProfile.osDisk.diskSizeGB", 30)
        return Image(disk_gb=disk_gb, trusted_launch=False), None
    if record and record["type"] == Definitions.type:
        versions = cloud.versions.under(record["id"])
        versions = [each for each in versions if not dig(each, "properties.publishingProfile.excludeFromLatest")]
        record = max(versions, key=lambda each: version_order(each["name"]), default=None)
    regions = dig(record, "properties.publishingProfile.targetRegions", [])
    if owner["location"] not in [region["name"].replace(" ", "").lower() for region in regions]:
        code = "GalleryImageNotFound" if "/galleries/" in image_id.lower() else "NotFound"
        message = f"The image {image_id} is not available in {owner['location']} region."
        raise ApiError(404, code, message, target="imageReference")
    definition = cloud.find(parent_of(record["id"]))["properties"]
    trusted = any("TrustedLaunch" in feature.get("value", "") for feature in definition.get("features", []))
    architecture = definition.get("architecture", "x64")
    return Image(architecture=architecture, plan=definition.get("purchasePlan"), trusted_launch=trusted), record["name"]

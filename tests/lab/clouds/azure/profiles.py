"""Checks on the description of a VM, which a single VM and a scale set's profile share."""

import base64
import binascii
import collections
import re

from ..base import dig
from ..web import ApiError
from . import images
from .arm import invalid, required
from .catalog import SIZES, refuse_deprecated

# From the SDK's description of adminUsername.
RESERVED_USERS = re.compile(
    r"administrator|admin[12]?|user[1-5]?|test[123]?|1|123|a|actuser|adm|aspnet|backup|console|david|guest|john"
    r"|owner|root|server|sql|support|support_388945a0|sys"
)


def is_spot(profile):
    return profile.get("priority", profile.get("scaleSetPriority")) in ("Spot", "Low")


def find_size(name):
    if name.lower() not in SIZES:
        message = f"The value {name} provided for the VM size is not valid."
        valid = ",".join(size.name for size in SIZES.values())
        raise invalid("vmSize", f"{message} The valid sizes in the current region are: {valid}.")
    return SIZES[name.lower()]


def check_profile(cloud, owner, profile, sizes, request):
    """Refuse what Azure refuses at once, whatever the count, and fill in defaults."""
    _check_os(profile)
    required(profile, "storageProfile.osDisk.createOption")
    image, _ = images.resolve(cloud, required(profile, "storageProfile.imageReference"), owner, request)
    _check_plan(cloud, owner, image)
    if (disk_gb := dig(profile, "storageProfile.osDisk.diskSizeGB", image.disk_gb)) < image.disk_gb:
        message = f"The specified disk size {disk_gb} GB is smaller than the size of the corresponding disk in the"
        raise ApiError(
            409, "OperationNotAllowed", f"{message} VM image: {image.disk_gb} GB.", target="osDisk.diskSizeGB"
        )
    for size in sizes:
        _check_spot(profile, size)
        if size.architecture != image.architecture:
            message = f"Cannot create a VM of size '{size.name}' because this VM size only supports a CPU Architecture"
            message += (
                f" of '{size.architecture}', but an image with CPU Architecture '{image.architecture}' was given."
            )
            raise ApiError(400, "BadRequest", message)
        controller = profile["storageProfile"].get("diskControllerType", "SCSI")
        if controller != size.disk_controller or controller not in image.disk_controllers:
            message = f"The VM size '{size.name}' cannot boot with OS image or disk. Please check that disk controller"
            raise invalid("vmSize", f"{message} types supported by the OS image or disk is one of the size's.")
        trusted = dig(profile, "securityProfile.securityType") == "TrustedLaunch"
        if trusted and not (size.trusted_launch and image.trusted_launch):
            message = f"Use of TrustedLaunch setting is not supported for the size '{size.name}' with this image."
            raise ApiError(400, "BadRequest", message)
    for identity in dig(owner, "identity.userAssignedIdentities", {}):
        cloud.identities.linked(identity, owner, request, "assign/action")
    for configuration in dig(profile, "networkProfile.networkInterfaceConfigurations", []):
        _check_interface(cloud, owner, profile, configuration, sizes, request)


def _check_os(profile):
    user = required(profile, "osProfile.adminUsername")
    if RESERVED_USERS.fullmatch(user.lower()) or not re.fullmatch(r"[A-Za-z_][\w.-]{0,63}", user) or user[-1] == ".":
        raise invalid("adminUsername", "The Admin Username specified is not allowed.")
    keys = dig(profile, "osProfile.linuxConfiguration.ssh.publicKeys", [])
    if not keys and not dig(profile, "osProfile.adminPassword"):
        message = "Authentication using either SSH or by user name and password must be enabled in Linux profile."
        raise invalid("linuxConfiguration", message)
    for key in keys:
        if key.get("path") != f"/home/{user}/.ssh/authorized_keys":
            message = f"Destination path for SSH public keys is currently limited to its default value /home/{user}/"
            raise invalid("linuxConfiguration.ssh.publicKeys.path", f"{message}.ssh/authorized_keys.")
        if not re.match(r"(ssh-rsa|ssh-ed25519) AAAA\S+", key.get("keyData", "")):
            target = "linuxConfiguration.ssh.publicKeys.keyData"
            raise invalid(target, f"The value of parameter {target} is invalid.")
    try:
        fits = len(base64.b64decode(dig(profile, "osProfile.customData", ""), validate=True)) <= 65535
    except (binascii.Error, ValueError):
        fits = False
    if not fits:
        message = "Custom data in OSProfile must be in Base64 encoding and with a maximum length of 87380 characters."
        raise invalid("customData", message)


def _check_plan(cloud, owner, image):
    if image.plan and owner.get("plan") != image.plan:
        message = "Creating a virtual machine from Marketplace image requires Plan information in the request."
        raise ApiError(400, "VMMarketplaceInvalidInput", message)
    if owner.get("plan") and not image.plan:
        raise ApiError(400, "ResourcePurchaseValidationFailed", "The image has no plan, but the request gives one.")
    if image.plan and tuple(image.plan[key].lower() for key in ("publisher", "product", "name")) not in cloud.terms:
        message = f"You have not accepted the legal terms on this subscription: '{cloud.subscription}' for this plan."
        raise ApiError(400, "MarketplacePurchaseEligibilityFailed", message)


def _check_spot(profile, size):
    if not is_spot(profile):
        if "evictionPolicy" in profile:
            message = "Eviction policy can be set only on Azure Spot Virtual Machines."
            raise ApiError(400, "EvictionPolicyCanBeSetOnlyOnAzureSpotVirtualMachines", message)
        if "billingProfile" in profile:
            raise invalid("billingProfile", "Max price can be set only on Azure Spot Virtual Machines.")
        return
    if not size.spot:
        message = f"Azure Spot is not supported for the VM size '{size.name}'."
        raise ApiError(400, "AzureSpotIsNotSupportedForThisVMSize", message)
    if dig(profile, "scheduledEventsProfile.terminateNotificationProfile.enable"):
        raise ApiError(400, "BadRequest", "Terminate notifications cannot be enabled on Azure Spot instances.")
    profile.setdefault("evictionPolicy", "Deallocate")
    cap = profile.setdefault("billingProfile", {}).setdefault("maxPrice", -1)
    if cap != -1 and (cap <= 0 or round(cap, 5) != cap):
        message = "Invalid max price value. The only supported values for max price are -1 or a decimal greater than"
        raise ApiError(400, "MaxPriceValueInvalid", f"{message} zero.")
    if 0 < cap < size.spot_price:
        message = f"Unable to perform operation since the provided max price '{cap} USD' is lower than the current"
        message += f" spot price '{size.spot_price} USD' for Azure Spot VM size '{size.name}'."
        raise ApiError(409, "SpotPriceGreaterThanProvidedMaxPrice", message)


def _check_interface(cloud, owner, profile, configuration, sizes, request):
    required(profile, "networkProfile.networkApiVersion")
    required(configuration, "name")
    address = required(configuration, "properties.ipConfigurations")[0]
    required(address, "name")
    cloud.subnets.linked(required(address, "properties.subnet.id"), owner, request)
    if group := dig(configuration, "properties.networkSecurityGroup"):
        cloud.security_groups.linked(group.get("id"), owner, request)
    check_acceleration(configuration, sizes)


def check_acceleration(interface, sizes):
    for size in sizes:
        if dig(interface, "properties.enableAcceleratedNetworking") and not size.accelerated_networking:
            message = f"The size {size.name} is not compatible with enabling Accelerated Networking."
            raise ApiError(400, "VMSizeIsNotPermittedToEnableAcceleratedNetworking", message)


def usage(cloud, region):
    """Cores in use, by quota name. A VM counts until it is deleted."""
    used = cloud.node_pools.cores(region)
    for machine in cloud.live.values():
        if machine.region == region:
            used.update(cost(SIZES[machine.size.lower()], machine.spot))
    return used


def cost(size, spot):
    return dict.fromkeys(["lowPriorityCores"] if spot else [size.family, "cores"], size.cores)


def check_capacity(cloud, owner, profile, sizes, priorities):
    """Refuse new VMs, one for each entry of `priorities` (True for Spot), that cannot be had at all."""
    region, zones = owner["location"], owner.get("zones") or [None]
    refuse_deprecated(*images.resolve(cloud, profile["storageProfile"]["imageReference"], owner))

    def available(size, zone):
        closed = cloud.restricted.get(size.name.lower())
        if closed is not None and (not closed or zone in closed):
            return False
        return not all(priorities) or cloud.room(size.name, zone, True) > 0

    restricted_zone = all(set(zones) & set(cloud.restricted.get(size.name.lower(), [])) for size in sizes)
    if restricted_zone or not any(available(size, zone) for size in sizes for zone in zones):
        message = "The requested VM size for resource 'Following SKUs have failed for Capacity Restrictions:"
        message += f" {sizes[0].name}' is currently not available in location '{region}'. Please try another size or"
        raise ApiError(409, "SkuNotAvailable", f"{message} deploy to a different location or different zone.")
    more = collections.Counter()
    for spot in priorities:
        more.update(cost(sizes[0], spot))
    check_quota(cloud, region, more)
    for configuration in dig(profile, "networkProfile.networkInterfaceConfigurations", []):
        address = configuration["properties"]["ipConfigurations"][0]["properties"]
        cloud.nics.check_room(cloud.subnets.fetch(address["subnet"]["id"]), len(priorities))
        cloud.addresses.check_quota(region, len(priorities) * ("publicIPAddressConfiguration" in address))


def check_quota(cloud, region, more):
    used = usage(cloud, region)
    for name, cores in more.items():
        if used[name] + cores > cloud.quotas[name]:
            label = {"lowPriorityCores": "LowPriorityCores", "cores": "Total Regional Cores"}.get(name, f"{name} Cores")
            message = (
                f"Operation could not be completed as it results in exceeding approved {label} quota. Additional"
                f" details - Deployment Model: Resource Manager, Location: {region}, Current Limit:"
                f" {cloud.quotas[name]}, Current Usage: {used[name]}, Additional Required: {cores}, (Minimum) New"
                f" Limit Required: {used[name] + cores}."
            )
            raise ApiError(409, "OperationNotAllowed", message)


def without_secrets(profile):
    """Azure never returns custom data or a password."""
    hidden = "customData", "adminPassword"
    shown = {key: value for key, value in profile.items() if key != "userData"}
    return {**shown, "osProfile": {key: value for key, value in profile["osProfile"].items() if key not in hidden}}


def keep_secrets(profile, old_profile):
    for key in ("customData", "adminPassword"):
        if (value := dig(old_profile, f"osProfile.{key}")) and "osProfile" in profile:
            profile["osProfile"].setdefault(key, value)

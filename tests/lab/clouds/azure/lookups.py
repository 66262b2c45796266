"""Read-only answers at the level of a subscription: regions, sizes, quotas, marketplace images and terms."""

import re

from ..web import ApiError
from . import catalog, profiles


def _region(name):
    if name.lower() not in catalog.REGIONS:
        message = f"No registered resource provider found for location '{name}'."
        raise ApiError(
            400, "NoRegisteredProviderFound", f"{message} The supported locations are '{', '.join(catalog.REGIONS)}'."
        )
    return name.lower()


def subscription(cloud, request):
    state = cloud.settings.subscription_state
    return {"id": cloud.root, "subscriptionId": cloud.subscription, "tenantId": cloud.access.tenant, "state": state}


def locations(cloud, request):
    return {"value": [{"id": f"{cloud.root}/locations/{name}", "name": name} for name in catalog.REGIONS]}


def provider(cloud, request, namespace):
    return cloud.providers.view(namespace)


def register(cloud, request, namespace):
    return cloud.providers.register(namespace, request.caller)


def skus(cloud, request):
    match = re.fullmatch(r"location eq '(.*)'", request.query.get("$filter", ""))
    rows = []
    for region in catalog.REGIONS:
        if not match or match[1].lower() == region:
            rows.append({"resourceType": "disks", "name": "Premium_LRS", "locations": [region], "restrictions": []})
            rows += [
                catalog.resource_sku(size, region, cloud.restricted.get(key)) for key, size in catalog.SIZES.items()
            ]
    return cloud.page(rows, request, key=lambda row: f"{row['locations'][0]}/{row['name']}")


def _usage_row(name, used, limit):
    labels = {"cores": "Total Regional vCPUs", "lowPriorityCores": "Total Regional Low-priority vCPUs"}
    name = {"value": name, "localizedValue": labels.get(name, name)}
    return {"unit": "Count", "currentValue": used, "limit": limit, "name": name}


def compute_usage(cloud, request, region):
    used = profiles.usage(cloud, _region(region))
    if cloud.providers.state("Microsoft.Compute") != "Registered":
        return {"value": []}
    rows = [_usage_row(name, used[name], limit) for name, limit in cloud.quotas.items() if name != "PublicIPAddresses"]
    return cloud.page(rows, request, key=lambda row: row["name"]["value"])


def network_usage(cloud, request, region):
    used = cloud.addresses.used(_region(region))
    return {"value": [_usage_row("PublicIPAddresses", used, cloud.quotas["PublicIPAddresses"])]}


def image_versions(cloud, request, region, publisher, offer, sku, version):
    image = cloud.marketplace.get(f"{publisher}:{offer}:{sku}".lower())
    if not image or (version and version not in image.versions):
        raise ApiError(404, "NotFound", "Artifact: VMImage was not found.")
    if version:
        catalog.refuse_deprecated(image, version)
    prefix = f"/Subscriptions/{cloud.subscription}/Providers/Microsoft.Compute/Locations/{_region(region)}/Publishers"
    prefix += f"/{publisher}/ArtifactTypes/VMImage/Offers/{offer}/Skus/{sku}/Versions"
    expand = version or request.query.get("$expand", "").lower().startswith("properties")
    extra = {"properties": catalog.image_properties(image, version)} if expand else {}
    order = request.query.get("$orderby", "").lower()
    names = sorted(image.offered, key=catalog.version_order if order else None, reverse=order.endswith("desc"))
    rows = [{"id": f"{prefix}/{name}", "name": name, "location": region, **extra} for name in names]
    return rows[names.index(version)] if version else rows[: int(request.query.get("$top", len(rows)))]


def terms(cloud, request, *plan):
    key = tuple(part.lower() for part in plan)
    if request.method == "PUT":
        cloud.access.require(request.caller, "Microsoft.MarketplaceOrdering/agreements/write", cloud.root)
        (cloud.terms.add if request.body["properties"].get("accepted") else cloud.terms.discard)(key)
    body = {**dict(zip(("publisher", "product", "plan"), plan)), "accepted": key in cloud.terms}
    return {"id": request.path, "name": plan[2], "type": "Microsoft.MarketplaceOrdering/offertypes", "properties": body}


_PART = "([^/]+)"
_COMPUTE = "/providers/Microsoft.Compute"
_IMAGE = f"{_COMPUTE}/locations/{_PART}/publishers/{_PART}/artifacttypes/vmimage/offers/{_PART}/skus/{_PART}/versions"
_TERMS = f"/offerTypes/virtualmachine/publishers/{_PART}/offers/{_PART}/plans/{_PART}/agreements/current"
# Methods, the path below the subscription, the action needed on the subscription (if any), the handler.
ROUTES = [
    ("GET", "", None, subscription),
    ("GET", "/locations", None, locations),
    ("GET", f"/providers/{_PART}", "Microsoft.Resources/subscriptions/providers/read", provider),
    ("POST", f"/providers/{_PART}/register", None, register),
    ("GET", f"{_COMPUTE}/skus", None, skus),
    ("GET", f"{_COMPUTE}/locations/{_PART}/usages", "Microsoft.Compute/locations/usages/read", compute_usage),
    (
        "GET",
        f"/providers/Microsoft.Network/locations/{_PART}/usages",
        "Microsoft.Network/locations/usages/read",
        network_usage,
    ),
    ("GET", f"{_IMAGE}(?:/{_PART})?", None, image_versions),
    ("GET PUT", f"/providers/Microsoft.MarketplaceOrdering{_TERMS}", None, terms),
]

"""What a subscription must have before a cluster can be made in it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._cloud import calls
from .._cloud.data import Json, dig
from .._cloud.prerequisites import Prerequisites, Setup
from .arm import Arm, register_command
from .errors import unless_denied

QUOTA_PAGE = "https://portal.azure.com/#view/Microsoft_Azure_Capacity/QuotaMenuBlade/~/myQuotas"
_REACTIVATE = "https://learn.microsoft.com/azure/cost-management-billing/manage/subscription-disabled"
# In these states a subscription takes no new resources.
_READ_ONLY = ("Disabled", "Warned", "Expired", "Deleted")
SPOT_QUOTA = "lowPriorityCores"
ADDRESS_QUOTAS = ("PublicIPAddresses", "IPv4StandardSkuPublicIpAddresses")


def prerequisites(arm: Arm, namespaces: Sequence[str]) -> Prerequisites:
    """`namespaces` are the resource providers that the cluster needs."""
    home = partial(arm.rest, "read the subscription", "GET", arm.home, {"api-version": "2022-12-01"})
    subscription, states = calls.together(
        partial(unless_denied, home),
        lambda: calls.each(lambda namespace: unless_denied(partial(arm.registration, namespace)), namespaces),
    )
    if (state := dig(subscription, "state")) in _READ_ONLY:
        return Prerequisites(problems=[f"The subscription {arm.subscription} is {state}. Reactivate it: {_REACTIVATE}"])
    return Prerequisites(
        [
            Setup(
                f"register the resource provider {namespace}",
                register_command(namespace, arm.subscription),
                partial(arm.register, namespace),
            )
            for namespace, state in zip(namespaces, states)
            if state not in (None, "Registered")
        ]
    )


def quota_remedy(name: str, location: str) -> str:
    ask = f"Ask for more {name} in {location}: {QUOTA_PAGE}"
    if name != SPOT_QUOTA:
        return ask
    return (
        "All Spot sizes and zones share that quota. To pay the full price instead, set on_demand_fallback: true or"
        f" spot: false. {ask}"
    )


def unaccepted_terms(arm: Arm, image: Json) -> str | None:
    """What the user must do before VMs can boot from this image, if anything."""
    if not (plan := image.get("plan")):
        return None
    path = (
        f"{arm.home}/providers/Microsoft.MarketplaceOrdering/offerTypes/virtualmachine/publishers/{plan['publisher']}"
        f"/offers/{plan['product']}/plans/{plan['name']}/agreements/current"
    )
    terms = unless_denied(partial(arm.rest, "read an image's terms", "GET", path, {"api-version": "2021-01-01"}))
    if dig(terms, "properties", "accepted") is not False:
        return None
    urn = f"{plan['publisher']}:{plan['product']}:{plan['name']}:latest"
    command = f"az vm image terms accept --urn {urn} --subscription {arm.subscription}"
    return f"The image {urn} has terms that this subscription has not accepted. Read them, and then run: {command}"

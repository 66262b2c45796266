"""What Azure bills a cluster for, and its list of retail prices, which anybody may read."""

from __future__ import annotations

import json
import os
import re
import urllib.parse
import urllib.request
from collections.abc import Collection, Iterable, Iterator, Mapping
from http.client import HTTPException
from typing import NamedTuple

from .._cloud import calls
from .._cloud.data import Json
from .._cloud.model import CloudError
from .._cloud.prices import ADDRESS, DISK, IMAGE, MONTH, NAT, VM, Billing, Charge, Item, Slot, VmItems
from .spec import AzureCluster

_URL = "https://prices.azure.com/api/retail/prices"
# The OS disk of a Linux image that states no size.
USUAL_DISK_GB = 30
# A disk is billed as the smallest of these tiers that holds it. Hard disks start at 32 GiB.
_TIERS = {4: 1, 8: 2, 16: 3, 32: 4, 64: 6, 128: 10, 256: 15, 512: 20, 1024: 30, 2048: 40, 4096: 50, 8192: 60}
_TIERS |= {16384: 70, 32767: 80}
_DISKS = {"Standard": ("S", "Standard HDD"), "StandardSSD": ("E", "Standard SSD"), "Premium": ("P", "Premium SSD")}
_HOURS = {"1 Hour": 1, "1/Hour": 1, "1/Month": MONTH, "1 GB/Month": MONTH}
_LEFT_OUT = (
    "traffic, also through NAT",
    "disk transactions",
    "stored images and buckets",
    "the licence of a paid image",
)


def billing(
    cluster: AzureCluster, slots: Iterable[Slot], image_gb: Mapping[str, int | None], may_release: bool
) -> Billing:
    """`image_gb` has the known sizes of the pools' images. `may_release` is whether the head may change its network."""
    region, network, vms = cluster.location, cluster.network, {}
    for pool, placement in slots:
        machine = cluster.machine(pool)
        disks = [(machine.disk_type, machine.disk_gb or image_gb.get(pool) or USUAL_DISK_GB)]
        disks += [(disk.type, disk.size_gb) for disk in machine.data_disks]
        vm = Item(VM, region, placement.size, spot=placement.spot)
        vms[pool, placement] = VmItems((vm,), tuple(Item(DISK, region, kind, gb=gb) for kind, gb in disks))
    address = Item(ADDRESS, region)
    # A head without an address asks for its own stop through the gateway.
    kept = not (may_release and network.has_public_ip)
    charges = [Charge("the head's public address", address, while_stopped=kept)] if network.has_public_ip else []
    if network.has_nat:
        charges += [Charge("the NAT gateway", Item(NAT, region), 0, kept), Charge("its address", address, 0, kept)]
    return Billing(vms, charges, left_out=_LEFT_OUT)


class _Meter(NamedTuple):
    """Where the list has an item's price: the service, and the value of a field by which it can be asked for."""

    service: str
    field: str
    value: str
    product: str = ""


def _spelled(size: str) -> str:
    """The list compares names exactly, while a cluster file may have them in any case."""
    if re.match(r"(Standard|Basic)_[A-Z]+\d+[a-z\d-]*(_|$)", size):
        return size
    tier, name, *rest = size.lower().split("_")
    words = (word if re.fullmatch(r"v\d+|\D+", word) else word.upper() for word in rest)
    return "_".join([tier.title(), re.sub(r"^[a-z]+", lambda family: family[0].upper(), name), *words])


def _meter(item: Item) -> _Meter | None:
    if item.kind == VM:
        return _Meter("Virtual Machines", "armSkuName", _spelled(item.type))
    if item.kind == DISK:
        kind, _, redundancy = item.type.partition("_")
        tier = next((tier for gb, tier in _TIERS.items() if gb >= max(item.gb, 32 * (kind == "Standard"))), None)
        if kind not in _DISKS or not tier:
            return None
        letter, product = _DISKS[kind]
        return _Meter("Storage", "meterName", f"{letter}{tier} {redundancy} Disk", f"{product} Managed Disks")
    return {
        ADDRESS: _Meter("Virtual Network", "meterName", "Standard IPv4 Static Public IP", "IP Addresses"),
        NAT: _Meter("NAT Gateway", "meterName", "Standard Gateway", "NAT Gateway"),
        IMAGE: _Meter("Storage", "meterName", "LRS Snapshots", "Standard HDD Managed Disks"),
    }.get(item.kind)


def _price(item: Item, meter: _Meter, rows: Iterable[Json]) -> float | None:
    def fits(row: Json) -> bool:
        if row[meter.field].lower() != meter.value.lower() or row["unitOfMeasure"] not in _HOURS:
            return False
        if item.kind != VM:
            return bool(row["productName"] == meter.product)
        other = re.search("Windows|Cloud ?Services|Low Priority", f"{row['productName']} {row['skuName']}")
        return not other and ("Spot" in row["skuName"]) == item.spot

    # A size that is announced and not yet sold is listed at 0.
    fitting = [row for row in rows if row["retailPrice"] > 0 and fits(row)]
    if not fitting:
        return None
    row = max(fitting, key=lambda row: (row["armRegionName"] == item.region, row.get("effectiveStartDate", "")))
    return float(row["retailPrice"]) / _HOURS[row["unitOfMeasure"]] * (item.gb if item.kind == IMAGE else 1)


class AzurePrices:
    """Implements prices.PriceList, for Linux."""

    def __init__(self) -> None:
        self.name = os.environ.get("RAYFLEET_AZURE_PRICES_URL") or _URL

    def look_up(self, items: Collection[Item]) -> dict[Item, float]:
        groups: dict[tuple[str, str], dict[Item, _Meter]] = {}
        for item in items:
            if meter := _meter(item):
                groups.setdefault((item.region, meter.service), {})[item] = meter
        try:
            found = calls.each(lambda key: self._of_service(*key, groups[key]), groups)
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            raise CloudError(f"Azure's price list could not be read: {error}.") from error
        return {item: price for prices in found for item, price in prices.items()}

    def _of_service(self, region: str, service: str, meters: Mapping[Item, _Meter]) -> dict[Item, float]:
        # The NAT gateway has one price for all public regions.
        place = f"armRegionName eq '{region}'" + " or armRegionName eq 'Global'" * (service == "NAT Gateway")
        where = f"serviceName eq '{service}' and priceType eq 'Consumption' and ({place})"
        names = sorted({f"{meter.field} eq '{meter.value}'" for meter in meters.values()})
        # A few names at a time, since the list refuses a long filter.
        batches = (" or ".join(names[start : start + 12]) for start in range(0, len(names), 12))
        rows = [row for batch in batches for row in self._rows(f"{where} and ({batch})")]
        return {item: price for item, meter in meters.items() if (price := _price(item, meter, rows)) is not None}

    def _rows(self, where: str) -> Iterator[Json]:
        query = {"api-version": "2023-01-01-preview", "$filter": where}
        url = f"{self.name}?{urllib.parse.urlencode(query, quote_via=urllib.parse.quote)}"
        while url:
            with urllib.request.urlopen(url, timeout=10) as answer:
                page = json.load(answer)
            yield from page["Items"]
            url = page.get("NextPageLink")

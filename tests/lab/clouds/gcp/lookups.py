"""The API's methods on what users do not create: projects, regions, zones and the types that a zone offers."""

import functools

from . import catalog, templates
from .resources import LINK, check_fingerprint, fingerprint, last, not_found


def _quotas(cloud, names, region=None):
    used = templates.usage(cloud, region)
    return [{"metric": name, "limit": float(cloud.quotas[name]), "usage": float(used[name])} for name in names]


def _project(cloud, name):
    metadata = cloud.project_metadata if name == cloud.project else {}
    return {
        "kind": "compute#project",
        "name": name,
        "selfLink": f"{LINK}projects/{name}",
        "commonInstanceMetadata": {**metadata, "fingerprint": fingerprint(metadata.get("items", []))},
        "quotas": _quotas(cloud, catalog.GLOBAL_QUOTAS),
        "defaultServiceAccount": cloud.default_account.email,
        "xpnProjectStatus": "HOST" if name == cloud.host_project else "UNSPECIFIED_XPN_PROJECT_STATUS",
    }


def _set_project_metadata(cloud, call):
    templates.check_metadata(call.body)
    check_fingerprint(call.body.get("fingerprint"), cloud.project_metadata.get("items", []))
    items = call.body.get("items", [])
    return cloud.operations.operate(
        call, f"projects/{call.project}", lambda _: cloud.project_metadata.update(items=items)
    )


def _regions(cloud, call):
    base = f"{LINK}projects/{call.project}"
    return [
        {
            "kind": "compute#region",
            "name": name,
            "status": "UP",
            "selfLink": f"{base}/regions/{name}",
            "zones": [f"{base}/zones/{name}-{letter}" for letter in letters],
            "quotas": _quotas(cloud, catalog.REGIONAL_QUOTAS, name),
        }
        for name, letters in catalog.REGIONS.items()
        if call.values.get("region", name) == name
    ]


def _zones(cloud, call):
    base = f"{LINK}projects/{call.project}"
    return [
        {
            "kind": "compute#zone",
            "name": name,
            "status": "UP",
            "selfLink": f"{base}/zones/{name}",
            "region": f"{base}/regions/{region}",
        }
        for name, region in catalog.ZONES.items()
        if call.values.get("zone", name) == name
    ]


def _types(collection, names, describe, cloud, call):
    zones = [call.values["zone"]] if "zone" in call.values else catalog.ZONES
    wanted = [last(call.path)] if call.method == "get" else names
    found = (
        (f"{LINK}projects/{call.project}/zones/{z}/{collection}/{n}", describe(n, z)) for z in zones for n in wanted
    )
    return [{**row, "selfLink": link} for link, row in found if row]


def _serve(rows_of, singular, cloud, call):
    rows = rows_of(cloud, call)
    if call.method != "get":
        return cloud.page(call, rows, singular)
    if not rows:
        raise not_found(call.path)
    return rows[0]


_ROWS = {
    "region": _regions,
    "zone": _zones,
    "machineType": functools.partial(_types, "machineTypes", catalog.MACHINE_TYPES, catalog.machine_type),
    "acceleratorType": functools.partial(_types, "acceleratorTypes", catalog.GPUS, catalog.accelerator_type),
    "diskType": functools.partial(_types, "diskTypes", catalog.DISK_TYPES, catalog.disk_type),
}
METHODS = {
    "projects.get": lambda cloud, call: _project(cloud, call.project),
    "projects.getXpnHost": lambda cloud, call: (
        _project(cloud, cloud.host_project) if call.project == cloud.project else {}
    ),
    "projects.setCommonInstanceMetadata": _set_project_metadata,
    **{
        f"{singular}s.{method}": functools.partial(_serve, rows_of, singular)
        for singular, rows_of in _ROWS.items()
        for method in ("get", "list", "aggregatedList")
    },
}

"""What a project must have before a cluster can be made in it: enabled APIs, and an organisation's consent."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._cloud import calls
from .._cloud.data import Json
from .._cloud.model import CloudError
from .._cloud.prerequisites import Prerequisites, Setup
from . import skus
from .api import SERVICE_USAGE, Api
from .errors import GcpError
from .policies import PROJECTS

_EXTERNAL_ADDRESSES = "compute.vmExternalIpAccess"


def prerequisites(api: Api, for_identities: Sequence[str], priced: bool = False) -> Prerequisites:
    """Compute Engine is a must. Without the other services, `Accounts` says what the cluster has to do without."""
    services = ["compute", *for_identities, *([skus.SERVICE] if priced else [])]
    states = calls.each(api.is_enabled, services)
    names = [f"{service}.googleapis.com" for service, enabled in zip(services, states) if enabled is False]
    # For prices alone, a caller who may not enable APIs is not made to try in every run.
    if not names or (names == [f"{skus.SERVICE}.googleapis.com"] and not _may_enable(api)):
        return Prerequisites()
    setup = Setup(
        action=f"enable {', '.join(names)} in the project {api.project}",
        remedy=f"gcloud services enable {' '.join(names)} --project {api.project}",
        apply=partial(_enable, api, names),
        required=states[0] is False,
    )
    return Prerequisites([setup])


def _may_enable(api: Api) -> bool:
    link, body = f"{PROJECTS}{api.project}:testIamPermissions", {"permissions": ["serviceusage.services.enable"]}
    try:
        return bool(api.ask_once("read your permissions", "POST", link, body).get("permissions"))
    except GcpError as error:
        # The API that would tell is not enabled either.
        return error.disabled


def _enable(api: Api, names: Sequence[str]) -> None:
    """The services hear of it later than Service Usage does, and `Api.call` waits for that."""
    doing = "enable them"
    try:
        link = f"{SERVICE_USAGE}projects/{api.project}/services:batchEnable"
        operation = api.call(doing, "POST", link, {"serviceIds": names})

        def done() -> bool:
            if not operation.get("done"):
                operation.update(api.call(doing, "GET", SERVICE_USAGE + operation["name"]))
            return bool(operation.get("done"))

        calls.until(done, "GCP to enable its APIs")
        if "error" in operation:
            raise GcpError(doing, [operation["error"]], 400)
        api.enabled.update(name.removesuffix(".googleapis.com") for name in names)
    except GcpError as error:
        if "billing" in error.detail.lower():
            link = f"https://console.cloud.google.com/billing/linkedaccount?project={api.project}"
            raise CloudError(f"{error}\n  First link a billing account: {link}") from error
        if error.status == 403:
            raise CloudError(f"{error} It takes roles/serviceusage.serviceUsageAdmin, which an Owner has.") from error
        raise


def forbidden_public_address(api: Api, vm: str, zones: Sequence[str]) -> list[str]:
    """The problem, if the organisation lets this VM have no public address. A policy that is unreadable allows it."""
    link, body = f"{PROJECTS}{api.project}:getEffectiveOrgPolicy", {"constraint": f"constraints/{_EXTERNAL_ADDRESSES}"}
    try:
        rule: Json = api.ask_once("read the organisation's policy", "POST", link, body).get("listPolicy", {})
    except GcpError:
        return []
    paths = {api.path(f"zones/{zone}/instances/{vm}") for zone in zones}
    allowed = {value.removeprefix("is:") for value in rule.get("allowedValues", [])}
    if rule.get("allValues") != "DENY" and (not allowed or allowed & paths):
        return []
    return [
        f"Your organisation's policy {_EXTERNAL_ADDRESSES} gives the head no public address. Set network.subnet to a"
        f" subnet that you can reach, or have {min(paths)} allowed:"
        f" https://console.cloud.google.com/iam-admin/orgpolicies/compute-vmExternalIpAccess?project={api.project}"
    ]


def quota_remedy(project: str, quota: str) -> str:
    trial = "A free trial gets no GPUs until it is upgraded. " if "GPUS" in quota else ""
    return f"{trial}Ask for more {quota}: https://console.cloud.google.com/iam-admin/quotas?project={project}"

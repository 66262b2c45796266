"""IAM policies of projects, subnets, images, service accounts and buckets. A resource is named by its link."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import NamedTuple

from .._cloud import calls
from .._cloud.data import Json, dig
from .api import Api, last
from .errors import GcpError

PROJECTS, ACCOUNTS, BUCKETS = "//cloudresourcemanager/v1/projects/", "//iam/v1/projects/", "//storage/storage/v1/b/"
# GCP may not know a new service account for a minute or more.
NEW_ACCOUNT_SECONDS = 120


class Binding(NamedTuple):
    email: str
    role: str
    condition: str = ""


def plain(link: str) -> str:
    """A link as messages and gcloud spell it."""
    return link.replace(BUCKETS, "gs://").replace(PROJECTS, "projects/").replace(ACCOUNTS, "projects/")


def _get(api: Api, link: str) -> Json:
    doing = f"read the IAM policy of {plain(link)}"
    # A policy that was read in an older version would lose its conditions when written back.
    if link.startswith(PROJECTS):
        return api.call(doing, "POST", f"{link}:getIamPolicy", {"options": {"requestedPolicyVersion": 3}})
    if link.startswith(ACCOUNTS):
        return api.call(doing, "POST", f"{link}:getIamPolicy", None, **{"options.requestedPolicyVersion": 3})
    method = "iam" if link.startswith(BUCKETS) else "getIamPolicy"
    return api.call(doing, "GET", f"{link}/{method}", optionsRequestedPolicyVersion=3)


def _set(api: Api, link: str, policy: Json) -> None:
    doing = f"change the IAM policy of {plain(link)}"
    if link.startswith(BUCKETS):
        api.call(doing, "PUT", f"{link}/iam", policy)
    else:
        api.call(doing, "POST", link + (":" if link.startswith("//") else "/") + "setIamPolicy", {"policy": policy})


def read(api: Api, link: str) -> Json | None:
    """None if the caller may not. A resource that does not exist has an empty policy."""
    try:
        return _get(api, link)
    except GcpError as error:
        if not error.inaccessible and error.status != 404:
            raise
        return None if error.inaccessible else {}


def of_caller(api: Api, link: str, permissions: list[str]) -> list[str] | GcpError:
    """Which of these the caller has, or why GCP will not say."""
    doing = f"check your permissions on {plain(link)}"
    try:
        if link.startswith(BUCKETS):
            held = api.call(doing, "GET", f"{link}/iam/testPermissions", permissions=permissions)
        else:
            method = (":" if link.startswith("//") else "/") + "testIamPermissions"
            held = api.call(doing, "POST", link + method, {"permissions": permissions})
    except GcpError as error:
        if not error.inaccessible and not (error.status == 404 and link.startswith(PROJECTS)):
            raise
        return error
    return list(held.get("permissions", []))


def caller_lacks(api: Api, link: str, permissions: list[str]) -> list[str]:
    held = of_caller(api, link, permissions)
    if isinstance(held, GcpError) and held.outage:
        raise held
    return [permission for permission in permissions if isinstance(held, GcpError) or permission not in held]


def to_change(link: str) -> str:
    """The permission that changes a resource's policy."""
    kinds = {PROJECTS: "resourcemanager.projects", ACCOUNTS: "iam.serviceAccounts", BUCKETS: "storage.buckets"}
    kind = next((kind for start, kind in kinds.items() if link.startswith(start)), f"compute.{link.split('/')[-2]}")
    return f"{kind}.setIamPolicy"


def bindings(policy: Json, emails: Collection[str]) -> set[Binding]:
    return {
        Binding(member.removeprefix("serviceAccount:"), binding["role"], dig(binding, "condition", "expression") or "")
        for binding in policy.get("bindings", [])
        for member in binding.get("members", [])
        if member.removeprefix("serviceAccount:") in emails
    }


def rewritten(policy: Json, emails: Collection[str], wanted: Collection[Binding]) -> Json:
    """These accounts get exactly `wanted`, and everybody else keeps what they have."""
    ours = {f"serviceAccount:{email}" for email in emails}
    kept = [
        {**binding, "members": members}
        for binding in policy.get("bindings", [])
        if (members := [member for member in binding.get("members", []) if member not in ours])
    ]
    for email, role, condition in sorted(wanted):
        same = (
            each for each in kept if (each["role"], dig(each, "condition", "expression") or "") == (role, condition)
        )
        if (binding := next(same, None)) is None:
            limited = {"condition": {"title": "rayfleet", "expression": condition}} if condition else {}
            kept.append(binding := {"role": role, "members": [], **limited})
        binding["members"].append(f"serviceAccount:{email}")
    return {**policy, "bindings": kept, **({"version": 3} if any("condition" in each for each in kept) else {})}


def write(api: Api, link: str, emails: Collection[str], wanted: Collection[Binding]) -> None:
    """Read, change and write under the policy's etag, again if somebody else wrote in between."""
    began = time.monotonic()
    while True:
        try:
            policy = _get(api, link)
            if bindings(policy, emails) != set(wanted):
                _set(api, link, rewritten(policy, emails, wanted))
            return
        except GcpError as error:
            if error.status == 404 and not wanted:
                return
            unknown = error.status == 400 and any(email in error.detail for email in emails)
            too_new = unknown or (error.forbidden and bool(wanted) and last(link) in emails)
            if not (too_new or error.status in (404, 409, 412)) or time.monotonic() - began > NEW_ACCOUNT_SECONDS:
                raise
        time.sleep(calls.pause(time.monotonic() - began))

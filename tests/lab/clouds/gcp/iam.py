"""Service accounts, buckets and IAM policies, which other services than Compute Engine keep."""

import copy
import re
import secrets
import time

from ..base import dig
from ..web import ApiError
from . import conditions, discovery
from .access import ROLES, grants
from .resources import fingerprint

_ACCOUNT = r"/v1/projects/([^/]+)/serviceAccounts"
# Verb, path, the discovery document, the method in it, and the method here.
_ROUTES = (
    ("POST", _ACCOUNT, "iam.v1", "projects.serviceAccounts.create", "create_account"),
    ("GET", rf"{_ACCOUNT}/([^/:]+)", "iam.v1", "projects.serviceAccounts.get", "get_account"),
    ("DELETE", rf"{_ACCOUNT}/([^/:]+)", "iam.v1", "projects.serviceAccounts.delete", "delete_account"),
    ("POST", rf"{_ACCOUNT}/([^/:]+):(\w+)", "iam.v1", "projects.serviceAccounts.{}", "on_account"),
    ("GET", r"/v1/(projects)", "cloudresourcemanager.v1", "projects.list", "list_projects"),
    ("POST", r"/v[13]/projects/([^/:]+):(\w+)", "cloudresourcemanager.v1", "projects.{}", "on_project"),
    ("GET", r"/storage/v1/b/([^/]+)/iam", "storage.v1", "buckets.getIamPolicy", "on_bucket"),
    ("PUT", r"/storage/v1/b/([^/]+)/iam", "storage.v1", "buckets.setIamPolicy", "on_bucket"),
    ("GET", r"/storage/v1/b/([^/]+)/iam/testPermissions", "storage.v1", "buckets.testIamPermissions", "on_bucket"),
)
POLICY_METHODS = ("getIamPolicy", "setIamPolicy", "testIamPermissions")


class Iam:
    def __init__(self, cloud):
        self.cloud = cloud
        self.accounts, self.buckets = {}, set()  # the accounts made through the API, by email
        self.policies = {}  # by resource: each version of its bindings, with the time at which it takes effect
        self._known_from = {}

    # What follows from the policies.

    def allows(self, email, permission, path):
        now = time.time()
        for resource, versions in self.policies.items():
            in_force = [bindings for since, bindings in versions if since <= now]
            for binding in in_force[-1] if in_force and f"{path}/".startswith(f"{resource}/") else []:
                condition = dig(binding, "condition.expression")
                fits = f"serviceAccount:{email}" in binding["members"] and grants(binding["role"], permission)
                if fits and (not condition or conditions.holds(condition, path)):
                    return True
        return False

    def knows(self, email):
        """Other services hear of a new account late."""
        return email in self.cloud.access.callers and self._known_from.get(email, 0) <= time.time()

    def account_path(self, email):
        return f"projects/{self.cloud.project}/serviceAccounts/{email}"

    def bucket_path(self, name):
        return f"projects/{self.cloud.project}/buckets/{name}"

    def bindings(self, resource):
        return self.policies.get(resource, [(0, [])])[-1][1]

    def resources(self):
        accounts = [("iam#serviceAccount", email, self.account_path(email)) for email in self.accounts]
        bound = [
            ("iam#binding", f"{member} {binding['role']}", resource)
            for resource in self.policies
            for binding in self.bindings(resource)
            for member in binding["members"]
        ]
        return [{"type": kind, "name": name, "spot": False, "id": path} for kind, name, path in accounts + bound]

    # Serving.

    def answer(self, request):
        """None if the request is not for one of these services."""
        for verb, pattern, document, name, handler in _ROUTES:
            if request.method == verb and (match := re.fullmatch(pattern, request.path)):
                name = name.format(match.groups()[-1])
                body = discovery.check_call(document, name, request)
                self.cloud.services.require(request, document.split(".")[0])
                return getattr(self, handler)(request, name.rpartition(".")[2], body, *match.groups())
        return None

    def serve_policy(self, request, method, body, resource, kind):
        """`kind` is how the permissions on such a resource start."""
        if method not in POLICY_METHODS:
            raise ApiError(400, "notModelled", f"The stand-in does not model {kind}.{method}.")
        if method == "testIamPermissions":
            asked = dig(body, "permissions") or [request.query.get("permissions")]
            held = [each for each in asked if each and request.caller.allows(each, resource)]
            return {"permissions": held} if held else {}
        request.caller.require(f"{kind}.{method}", resource)
        if method == "setIamPolicy":
            self._set(resource, body.get("policy", body), 409 if kind.startswith(("iam", "resource")) else 412)
        bindings = copy.deepcopy(self.bindings(resource))
        versions = (
            request.query.get(key) for key in ("optionsRequestedPolicyVersion", "options.requestedPolicyVersion")
        )
        version = dig(body, "options.requestedPolicyVersion") or int(next(filter(None, versions), 1))
        conditional = any("condition" in binding for binding in bindings)
        for binding in bindings if method == "getIamPolicy" and version < 3 else []:
            binding["role"] += f"_withcond_{secrets.token_hex(10)}" if binding.pop("condition", None) else ""
        policy = {"version": 3 if conditional else 1, "etag": fingerprint(self.bindings(resource))}
        return {**policy, **({"bindings": bindings} if bindings else {})}

    def _set(self, resource, policy, conflict):
        if policy.get("etag", fingerprint(self.bindings(resource))) != fingerprint(self.bindings(resource)):
            raise ApiError(conflict, "ABORTED", "There were concurrent policy changes. Please retry the whole cycle.")
        for binding in policy.get("bindings", []):
            if binding.get("role") not in ROLES:
                raise ApiError(
                    400, "INVALID_ARGUMENT", f"Role {binding.get('role')} is not supported for this resource."
                )
            if "condition" in binding:
                if policy.get("version") != 3 or not dig(binding, "condition.title"):
                    raise ApiError(400, "INVALID_ARGUMENT", "A condition needs a title, and a policy of version 3.")
                conditions.holds(dig(binding, "condition.expression", ""), "")
            for kind, _, email in (member.partition(":") for member in binding.get("members", [])):
                if kind == "serviceAccount" and not self.knows(email):
                    raise ApiError(400, "INVALID_ARGUMENT", f"Service account {email} does not exist.")
        bindings = [binding for binding in policy.get("bindings", []) if binding.get("members")]
        self.policies.setdefault(resource, []).append((time.time() + self.cloud.settings.rights_delay, bindings))

    def list_projects(self, request, method, body, _):
        """Those that the caller may get. All are active."""
        cloud, asked = self.cloud, request.query
        if asked.get("filter", "").lower() not in ("", "lifecyclestate:active"):
            raise ApiError(400, "notModelled", "The stand-in filters projects by lifecycleState:ACTIVE only.")
        names = [
            name
            for name in sorted((cloud.project, cloud.host_project))
            if name > asked.get("pageToken", "")
            and request.caller.allows("resourcemanager.projects.get", f"projects/{name}")
        ]
        page = names[: min(int(asked.get("pageSize", 0)) or len(names), cloud.settings.page_size)]
        answer = {"projects": [{"projectId": name, "lifecycleState": "ACTIVE"} for name in page]} if page else {}
        return {**answer, **({"nextPageToken": page[-1]} if page != names else {})}

    def on_project(self, request, method, body, project, _):
        if method == "getEffectiveOrgPolicy":
            request.caller.require("orgpolicy.policy.get", f"projects/{project}")
            denied = body["constraint"].endswith(".vmExternalIpAccess") and not self.cloud.settings.public_addresses
            return {"constraint": body["constraint"], "listPolicy": {"allValues": "DENY" if denied else "ALLOW"}}
        return self.serve_policy(request, method, body, f"projects/{project}", "resourcemanager.projects")

    def on_bucket(self, request, method, body, name):
        if name not in self.buckets:
            raise ApiError(404, "notFound", "The specified bucket does not exist.")
        return self.serve_policy(request, method, body, self.bucket_path(name), "storage.buckets")

    def on_account(self, request, method, body, project, email, _):
        self._account(email)
        return self.serve_policy(request, method, body, self.account_path(email), "iam.serviceAccounts")

    def _account(self, email):
        """An unused name is absent. A deleted account, and a very new one, is forbidden even to an Owner."""
        if not self.knows(email):
            if email in self._known_from and self.cloud.settings.deleted_accounts_forbidden:
                raise ApiError(403, "PERMISSION_DENIED", "Permission denied on resource (or it may not exist).")
            raise ApiError(404, "NOT_FOUND", "Unknown service account")
        return self._view(email)

    def _view(self, email):
        return {"name": self.account_path(email), "email": email, **self.accounts.get(email, {})}

    def get_account(self, request, method, body, project, email):
        request.caller.require("iam.serviceAccounts.get", self.account_path(email))
        return self._account(email)

    def create_account(self, request, method, body, project):
        request.caller.require("iam.serviceAccounts.create", f"projects/{project}")
        name, account = body.get("accountId", ""), body.get("serviceAccount", {})
        email = f"{name}@{project}.iam.gserviceaccount.com"
        if not re.fullmatch(r"[a-z][-a-z0-9]{4,28}[a-z0-9]", name):
            raise ApiError(400, "INVALID_ARGUMENT", f'The account ID "{name}" does not have a length between 6 and 30.')
        if len(account.get("description", "").encode()) > 256 or len(account.get("displayName", "").encode()) > 100:
            raise ApiError(400, "INVALID_ARGUMENT", "The description or the display name is too long.")
        if email in self.cloud.access.callers:
            raise ApiError(409, "ALREADY_EXISTS", f"Service account {name} already exists within project {project}.")
        self.cloud.access.add(name, {}, email)
        self.accounts[email], self._known_from[email] = account, time.time() + self.cloud.settings.account_delay
        return self._view(email)

    def delete_account(self, request, method, body, project, email):
        """Its bindings stay in their policies, under a name that grants nothing."""
        request.caller.require("iam.serviceAccounts.delete", self.account_path(email))
        self._account(email)
        self.cloud.access.remove(email)
        self.accounts.pop(email, None)
        self.policies.pop(self.account_path(email), None)
        stale = {f"serviceAccount:{email}": f"deleted:serviceAccount:{email}?uid={secrets.randbits(64)}"}
        for binding in (each for versions in self.policies.values() for _, bindings in versions for each in bindings):
            binding["members"] = [stale.get(member, member) for member in binding["members"]]
        return {}

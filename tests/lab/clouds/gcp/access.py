"""Who calls and what they may do: sign-in, and IAM permissions on a project."""

from __future__ import annotations

import base64
import functools
import json
import secrets
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ..base import dig
from ..web import ApiError, Response, private_pem, write_private
from .services import GCLOUD_PROJECT

_READ = ["compute.*.get*", "compute.*.list", "serviceusage.services.get", "resourcemanager.projects.get"]
_USE_NETWORK = [
    "compute.subnetworks.use*",
    "compute.networks.use*",
    "compute.addresses.use*",
    "compute.addresses.*Internal",
]
# The predefined roles, less their permissions on what is not modelled.
ROLES = {
    "roles/owner": ["*"],
    "roles/editor": [
        *("compute.*", "iam.serviceAccounts.*", "resourcemanager.projects.get*", "serviceusage.services.*"),
        "!*.setIamPolicy",
    ],
    "roles/viewer": _READ,
    "roles/compute.admin": ["compute.*", *_READ],
    "roles/compute.viewer": _READ,
    "roles/compute.instanceAdmin.v1": [
        *(f"compute.{kind}.*" for kind in ("instances", "disks", "images", "resourcePolicies")),
        "compute.projects.setCommonInstanceMetadata",
        *_USE_NETWORK,
        *_READ,
    ],
    "roles/compute.networkAdmin": [
        *(f"compute.{kind}.*" for kind in ("networks", "subnetworks", "routers", "addresses")),
        *_READ,
    ],
    "roles/compute.securityAdmin": ["compute.firewalls.*", "compute.networks.updatePolicy", *_READ],
    "roles/compute.networkUser": [
        *(
            f"compute.{kind}.{verb}"
            for kind in ("networks", "subnetworks", "firewalls", "routers")
            for verb in ("get", "list")
        ),
        "compute.projects.get",
        *_USE_NETWORK,
    ],
    "roles/compute.imageUser": ["compute.images.get*", "compute.images.list", "compute.images.useReadOnly"],
    "roles/iam.serviceAccountUser": ["iam.serviceAccounts.actAs", "iam.serviceAccounts.get"],
    "roles/storage.objectUser": ["storage.objects.*", "!*IamPolicy"],
    "roles/storage.legacyBucketReader": ["storage.buckets.get", "storage.objects.list"],
}
_SCOPES = {f"https://www.googleapis.com/auth/{name}" for name in ("cloud-platform", "compute")}


@functools.cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def _decode(part):
    return base64.urlsafe_b64decode(part + "==")


def grants(role, permission):
    """`role` may be a single permission. A pattern that starts with ! takes away."""
    matching = [pattern for pattern in ROLES.get(role, [role]) if fnmatchcase(permission, pattern.lstrip("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


@dataclass
class Caller:
    name: str
    email: str
    grants: dict  # project: roles and single permissions, which no policy shows
    cloud: object
    refresh_token: str = ""  # only a person has one

    @property
    def home(self):
        """The project on which the caller's calls count, unless they name another."""
        return GCLOUD_PROJECT if self.refresh_token else self.cloud.project

    def allows(self, permission, path):
        given = any(grants(role, permission) for role in self.grants.get(path.split("/")[1], ()))
        return given or self.cloud.iam.allows(self.email, permission, path)

    def require(self, permission, path):
        if not self.allows(permission, path):
            raise ApiError(403, "forbidden", f"Required '{permission}' permission for '{path}'")


class Access:
    def __init__(self, cloud):
        self.cloud = cloud
        self.callers, self.tokens = {}, {}

    def add(self, name, grants, email=None):
        for role in (role for roles in grants.values() for role in roles):
            if role.startswith("roles/") and role not in ROLES:
                raise ValueError(f"unknown role {role}; give single permissions, or any of {', '.join(ROLES)}")
        email = email or f"{name}@{self.cloud.project}.iam.gserviceaccount.com"
        self.callers[email] = Caller(name, email, grants, self.cloud)
        return self.callers[email]

    def remove(self, email):
        del self.callers[email]
        self.tokens = {token: held for token, held in self.tokens.items() if held[0].email != email}

    def key_file(self, caller):
        account = {
            "type": "service_account",
            "project_id": self.cloud.project,
            "private_key_id": secrets.token_hex(20),
            "private_key": private_pem(_key()).decode(),
            "client_email": caller.email,
            "token_uri": f"{self.cloud.url}/token",
        }
        path = self.cloud.folder / f"{caller.name}.json"
        write_private(path, json.dumps(account).encode())
        return path

    def login_file(self, caller, quota_project):
        """As `gcloud auth application-default login` writes it."""
        from google.auth._cloud_sdk import CLOUD_SDK_CLIENT_ID

        caller.refresh_token = secrets.token_urlsafe()
        login = {"type": "authorized_user", "client_id": CLOUD_SDK_CLIENT_ID, "client_secret": "public"}
        login.update(
            refresh_token=caller.refresh_token, **({"quota_project_id": quota_project} if quota_project else {})
        )
        path = self.cloud.folder / f"{caller.name}.json"
        write_private(path, json.dumps(login).encode())
        return path

    def issue(self, caller, scopes):
        token = f"ya29.{secrets.token_urlsafe()}"
        self.tokens[token] = caller, set(scopes)
        return {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}

    def authenticate(self, request):
        caller, scopes = self.tokens.get(request.headers.get("authorization", "").removeprefix("Bearer "), (None, None))
        if not caller:
            raise ApiError(401, "authError", "Request had invalid authentication credentials.")
        if not scopes & _SCOPES:
            raise ApiError(403, "insufficientPermissions", "Request had insufficient authentication scopes.")
        return caller

    def sign_in(self, request):
        def refuse(error, description):
            return Response(400, {"error": error, "error_description": description})

        if token := dig(request.body, "refresh_token"):
            person = next((caller for caller in self.callers.values() if caller.refresh_token == token), None)
            return Response(200, self.issue(person, _SCOPES)) if person else refuse("invalid_grant", "Bad Request")
        if dig(request.body, "grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return refuse("unsupported_grant_type", "Invalid grant_type.")
        try:
            signed, signature = dig(request.body, "assertion", "").rsplit(".", 1)
            _key().public_key().verify(_decode(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        except (ValueError, InvalidSignature):
            return refuse("invalid_grant", "Invalid JWT Signature.")
        claims = json.loads(_decode(signed.split(".")[1]))
        if claims.get("iss") not in self.callers:
            return refuse("invalid_grant", "Invalid grant: account not found")
        if not claims.get("scope"):
            return refuse("invalid_scope", "Invalid OAuth scope or ID token audience provided.")
        return Response(200, self.issue(self.callers[claims["iss"]], claims["scope"].split()))

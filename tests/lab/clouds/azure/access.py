"""Who calls and what they may do: client-secret sign-in and role-based access control."""

from __future__ import annotations

import base64
import json
import secrets
import time
import uuid
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ..web import ApiError, Response

_EVERY_ROLE = ["Microsoft.Authorization/*/read", "Microsoft.Resources/subscriptions/resourceGroups/read"]
# Name: (id, actions, not actions). The built-in roles, less their actions on services that are not modelled.
ROLES = {
    "Owner": ("8e3af657-a8ff-443c-a75c-2fe8c4bcb635", ["*"], []),
    "Contributor": (
        "b24988ac-6180-42a0-ab88-20f7382dd24c",
        ["*"],
        ["Microsoft.Authorization/*/Delete", "Microsoft.Authorization/*/Write"],
    ),
    "Reader": ("acdd72a7-3385-48ef-bd42-f606fba81ae7", ["*/read"], []),
    "User Access Administrator": ("18d7d88d-d35e-4fb5-a5c3-7773c20a72d9", ["*/read", "Microsoft.Authorization/*"], []),
    "Network Contributor": ("4d97b98b-1d4f-4787-a291-c67834d212e7", ["Microsoft.Network/*", *_EVERY_ROLE], []),
    "Monitoring Contributor": ("749f88d5-cbae-40b8-bcfc-e573ddc772fa", ["*/read", "Microsoft.Insights/metrics/*"], []),
    "Managed Identity Operator": (
        "f1a07417-d97a-45cb-824c-7a7467783830",
        [
            "Microsoft.ManagedIdentity/userAssignedIdentities/*read",
            "Microsoft.ManagedIdentity/userAssignedIdentities/*assign/action",
            *_EVERY_ROLE,
        ],
        [],
    ),
    "Azure Kubernetes Service Cluster User Role": (
        "4abbcc35-e782-43d8-92c5-2d3f1bd2253f",
        [f"Microsoft.ContainerService/managedClusters/{verb}" for verb in ("read", "listClusterUserCredential/action")],
        [],
    ),
    "Azure Kubernetes Service Contributor Role": (
        "ed7f3fbd-7b88-4dd4-9017-9adb7ce333f8",
        ["Microsoft.ContainerService/managedClusters/*", *_EVERY_ROLE],
        [],
    ),
    # Its data actions are listed as actions here.
    "Storage Blob Data Contributor": (
        "ba92f5b4-2d11-453d-a403-e96b0029c9fe",
        ["Microsoft.Storage/storageAccounts/blobServices/containers/*"],
        [],
    ),
    "Virtual Machine Contributor": (
        "9980e02c-c2be-4d73-94e8-173b1dc7cf3c",
        [
            "Microsoft.Compute/locations/*",
            "Microsoft.Compute/virtualMachines/*",
            "Microsoft.Compute/virtualMachineScaleSets/*",
            *(f"Microsoft.Compute/disks/{verb}" for verb in ("read", "write", "delete")),
            "Microsoft.Network/locations/*",
            "Microsoft.Network/networkInterfaces/*",
            "Microsoft.Network/networkSecurityGroups/join/action",
            "Microsoft.Network/networkSecurityGroups/read",
            "Microsoft.Network/publicIPAddresses/join/action",
            "Microsoft.Network/publicIPAddresses/read",
            "Microsoft.Network/virtualNetworks/read",
            "Microsoft.Network/virtualNetworks/subnets/join/action",
            *_EVERY_ROLE,
        ],
        [],
    ),
}


def new_id():
    return str(uuid.uuid4())


@dataclass
class Caller:
    name: str
    grants: list = field(default_factory=list)  # (role name, scope); role assignments made through the API add to it
    client_id: str = field(default_factory=new_id)
    object_id: str = field(default_factory=new_id)
    secret: str = field(default_factory=secrets.token_urlsafe)


def _matches(action, patterns):
    return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)


class Access:
    def __init__(self, cloud):
        self.cloud = cloud
        self.tenant = new_id()
        self.callers, self.tokens = {}, {}
        self.assignments = {}  # lower-case id: (principal's object id, role name, scope)
        self.in_force_from = {}  # by the same ids

    def add(self, name, grants):
        for role, _ in grants:
            if role not in ROLES:
                raise ValueError(f"unknown role {role}; the roles are {', '.join(ROLES)}")
        caller = Caller(name, grants)
        self.callers[caller.client_id] = caller
        return caller

    def roles(self, caller, scope):
        in_force = (entry for key, entry in self.assignments.items() if self.in_force_from[key] <= time.time())
        assigned = [entry[1:] for entry in in_force if entry[0] == caller.object_id]
        return [role for role, its in caller.grants + assigned if f"{scope}/".lower().startswith(f"{its}/".lower())]

    def allows(self, caller, action, scope):
        return any(
            _matches(action, ROLES[role][1]) and not _matches(action, ROLES[role][2])
            for role in self.roles(caller, scope)
        )

    def require(self, caller, action, scope, linked=False):
        if self.allows(caller, action, scope):
            return
        client = f"The client '{caller.client_id}' with object id '{caller.object_id}'"
        if linked:
            message = f"{client} does not have permission to perform action(s) '{action}' on the linked scope(s)"
            raise ApiError(403, "LinkedAuthorizationFailed", f"{message} '{scope}' or the linked scope(s) are invalid.")
        message = f"{client} does not have authorization to perform action '{action}' over scope '{scope}'"
        raise ApiError(403, "AuthorizationFailed", f"{message} or the scope is invalid.")

    def issue(self, caller, tenant=None):
        claims = {
            "oid": caller.object_id,
            "appid": caller.client_id,
            "tid": tenant or self.tenant,
            "exp": int(time.time()) + 3599,
        }
        parts = [json.dumps({"typ": "JWT"}).encode(), json.dumps(claims).encode(), secrets.token_bytes(16)]
        token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        self.tokens[token] = caller, claims["tid"]
        return {"token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599, "access_token": token}

    def authenticate(self, request):
        header = request.headers.get("authorization")
        if not header:
            raise ApiError(401, "AuthenticationFailed", "Authentication failed. The 'Authorization' header is missing.")
        if header.removeprefix("Bearer ") not in self.tokens:
            raise ApiError(401, "InvalidAuthenticationToken", "The access token is invalid.")
        caller, tenant = self.tokens[header.removeprefix("Bearer ")]
        if tenant != self.tenant:
            message = f"The access token is from the wrong issuer. It must match the tenant '{self.tenant}'."
            raise ApiError(401, "InvalidAuthenticationTokenTenant", message)
        return caller

    def sign_in(self, request):
        """Answer a request to Entra ID, or return None if it is not one."""

        def refuse(status, error, description):
            return Response(status, {"error": error, "error_description": description})

        tenant, _, rest = request.path[1:].partition("/")
        if rest not in ("v2.0/.well-known/openid-configuration", "oauth2/v2.0/token"):
            return None
        if tenant != self.tenant:
            return refuse(400, "invalid_tenant", f"AADSTS90002: Tenant '{tenant}' not found.")
        base = f"{self.cloud.url}/{tenant}"
        if request.method == "GET":
            endpoints = {f"{name}_endpoint": f"{base}/oauth2/v2.0/{name}" for name in ("token", "authorization")}
            return Response(200, {"issuer": f"{base}/v2.0", **endpoints})
        form = request.body if isinstance(request.body, dict) else {}
        caller = self.callers.get(form.get("client_id"))
        if not caller:
            message = f"AADSTS700016: Application with identifier '{form.get('client_id')}' was not found."
            return refuse(400, "unauthorized_client", message)
        if form.get("client_secret") != caller.secret:
            return refuse(401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
        if not form.get("scope", "").endswith("/.default"):
            return refuse(400, "invalid_scope", "AADSTS1002012: The scope must end with /.default.")
        return Response(200, self.issue(caller))

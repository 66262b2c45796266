"""The identities of a cluster's VMs, and their roles.

The head gets a system-assigned identity, which costs no call before the VM's own and ends with it. A Flexible scale
set takes only user-assigned ones, so for a bucket the workers share one. An identity that the user names is never
given a role.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from .._cloud import calls, tags
from .._cloud.data import dig
from .._cloud.model import Bucket, Change, CloudError, Observed
from .._cloud.prices import MONTH
from .._cloud.rights import NODES, REMOVE, SCALE, STORAGE, Grant, RequiredAccess
from .._cloud.spec import HEAD
from .._core.values import InputError, listed, refuse
from . import bodies, roles, teardown
from .arm import VM, Arm, Json, Kind
from .errors import AzureError, unless_denied
from .network import claim
from .roles import Assignment
from .spec import AzureCluster
from .state import AzureState

IDENTITY = Kind("Microsoft.ManagedIdentity/userAssignedIdentities", "", "", "identity")
_API = {"api-version": "2023-01-31"}
_STORAGE_API = {"api-version": "2023-05-01"}
# US dollars an hour, at the list prices of most regions.
_NAT_PRICE, _ADDRESS_PRICE = 0.045, 0.005
_ASK = "Run this as an Owner or User Access Administrator there, or name an identity that has"


class Snapshot(NamedTuple):
    """What can be read beside the first round of `observe`."""

    containers: list[str]
    nodes: Json | None
    # By scope: whether the caller may assign roles there.
    open: dict[str, bool]
    # All that the resource group holds.
    contents: list[Json]
    # A large subscription's list is slow, and a new cluster does not wait for it.
    assignments: Future[dict[Assignment, str]]


class Identities:
    def __init__(self, arm: Arm, cluster: AzureCluster, state: AzureState) -> None:
        self.arm, self.cluster, self.state = arm, cluster, state
        self.access = state.access or RequiredAccess()
        self.assignments = roles.Assignments(arm, cluster.name)
        self.nodes_id = arm.id(IDENTITY, f"{cluster.name}-nodes")
        # Those that pools boot from in place of the file's.
        self.images: list[str] = []
        self.named = cluster.machine(HEAD).identity
        unnamed = [pool for pool in cluster.pools if not cluster.machine(pool).identity]
        self._sharing = unnamed if self.access.buckets else []

    @property
    def is_shared(self) -> bool:
        """Whether workers need an identity from us."""
        return bool(self._sharing)

    def with_identities(self) -> AzureCluster:
        """The cluster, with our identity on the pools that need one."""
        return self.cluster.with_changes({pool: {"identity": self.nodes_id} for pool in self._sharing})

    def _links(self) -> dict[str, tuple[str, str]]:
        """By scope: the role for what a scale set refers to, and the one action of it that is needed."""
        cluster, links = self.with_identities(), {}
        if subnet := cluster.network.subnet:
            # On a subnet, this role allows little else.
            links[subnet] = roles.VM_CONTRIBUTOR, "Microsoft.Network/virtualNetworks/subnets/join/action"
        machines = [cluster.machine(name) for name, pool in cluster.pools.items() if pool.follows_ray]
        for machine in machines:
            if machine.identity:
                links[machine.identity] = roles.IDENTITY_OPERATOR, f"{IDENTITY.type}/assign/action"
        for image in sorted({*self.images, *(machine.image or "" for machine in machines)}):
            # The whole gallery, so that a newly baked image needs no new role.
            if gallery := re.match(r"(?i)/.*/galleries/[^/]+", image):
                links[gallery[0]] = roles.READER, "Microsoft.Compute/galleries/images/versions/read"
            elif image.startswith("/"):
                links[image] = roles.READER, "Microsoft.Compute/images/read"
        return links

    def _grants(self, containers: list[str], whole_group: bool) -> list[Grant]:
        group = self.arm.group_id
        every = [
            Grant(SCALE, HEAD, roles.VM_CONTRIBUTOR, group),
            *(Grant(SCALE, HEAD, role, scope) for scope, (role, _) in self._links().items()),
            Grant(REMOVE, HEAD, roles.CONTRIBUTOR if whole_group else roles.VM_CONTRIBUTOR, group),
            *(Grant(STORAGE, HEAD, roles.BLOB_CONTRIBUTOR, container) for container in containers),
            *(Grant(STORAGE, NODES, roles.BLOB_CONTRIBUTOR, container) for container in containers if self._sharing),
        ]
        purposes = self.access.purposes(self.cluster)
        return [grant for grant in every if grant.purpose in purposes]

    def _containers(self) -> list[str]:
        """The ids of the buckets on which a VM needs a role from us."""
        return [] if self.named and not self._sharing else calls.each(self._container, self.access.buckets)

    def _container(self, bucket: Bucket) -> str:
        listing = f"/subscriptions/{self.arm.subscription}/providers/Microsoft.Storage/storageAccounts"
        accounts = self.arm.rest_list("the storage accounts", listing, _STORAGE_API) or []
        account = next((item["id"] for item in accounts if item["name"] == bucket.account), None)
        if not account:
            fix = f"You can see no storage account {bucket.account} in this subscription: check the name"
            raise self.access.refusal(bucket, f"{fix}, or set identity to one that has access to it")
        container = f"{account}/blobServices/default/containers/{bucket.name}"
        if not self.arm.rest("read your container", "GET", container, _STORAGE_API):
            raise self.access.refusal(bucket, f"{bucket.account} has no container {bucket.name}: make it first")
        return container

    def _identity(self, identity_id: str) -> Json | None:
        return self.arm.rest(f"read the identity {identity_id}", "GET", identity_id, _API)

    def read(self) -> Snapshot | None:
        if not self.state.access:
            return None
        containers, nodes, contents = calls.together(
            self._containers, lambda: self._identity(self.nodes_id) if self._sharing else None, self.arm.everything
        )
        claim(IDENTITY, nodes, self.cluster.name, self.cluster.location)
        scopes = {grant.scope for grant in self._grants(containers, False)}
        assignments = calls.start(self.assignments.read, [self.arm.group_id, *scopes])
        return Snapshot(containers, nodes, self._open(scopes), contents, assignments)

    def _open(self, scopes: set[str]) -> dict[str, bool]:
        # Our identity may not exist yet, and inherits from the group.
        asked = sorted(scopes - {self.nodes_id})
        held = calls.each(partial(roles.of_caller, self.arm), asked)
        return {scope: not roles.lacking(its, [roles.ASSIGN]) for scope, its in zip(asked, held)}

    def plan(self, snapshot: Snapshot | None, group: Json | None, head: Json | None, observed: Observed) -> None:
        """Settle on the purposes that can be served, and add to `observed` what that takes."""
        access = self.access
        if not snapshot:
            return
        ours = not group or tags.owned(group.get("tags"), self.cluster.name)
        grants, purposes = self._grants(snapshot.containers, ours), access.purposes(self.cluster)
        later = self._open({grant.scope for grant in grants} - set(snapshot.open))
        closed = {scope for scope, is_open in {**snapshot.open, **later}.items() if not is_open}
        own, obstacles, whole = not self.named, dict[str, str](), ours
        if self.named and (duties := [purpose for purpose in purposes if purpose != STORAGE]):
            obstacles, may_remove_group = self._check_named(duties, observed.unchecked)
            own = not closed and any(map(access.asked_by, obstacles))
            whole = ours and (own or may_remove_group)
        if self.named and own:
            obstacles = {}
            self.state.client_id = ""
            observed.notes.append(
                "The head gets an identity of its own beside the one that you named, and that becomes its default."
                " Code on the head picks yours by its client id, as in AZURE_CLIENT_ID."
            )
        grants = [grant for grant in grants if own or grant.holder != HEAD]
        principals = {
            HEAD: dig(head, "identity", "principalId"),
            NODES: dig(snapshot.nodes, "properties", "principalId"),
        }
        have = snapshot.assignments.result() if any(principals.values()) else {}
        have.update(self.assignments.read(later) if have and later else {})
        # A head that is rebuilt is a new principal.
        if head and bodies.drift(
            "", head, self.cluster.machine(HEAD), self.cluster.ssh.user, self.cluster.ssh.public_keys
        ):
            principals[HEAD] = None
        for grant in grants:
            if grant.scope in closed and _key(grant, principals) not in have:
                obstacles.setdefault(grant.purpose, _closed(grant))
        neighbours = teardown.neighbours(snapshot.contents, self.cluster.name)
        on_group = [grant for grant in grants if grant.scope == self.arm.group_id] if neighbours else []
        # A limit that is in force must not fail a rerun because a neighbour has moved in since.
        if not any(access.asked_by(grant.purpose) and _key(grant, principals) in have for grant in on_group):
            for grant in on_group:
                obstacles.setdefault(grant.purpose, _shared(self.arm.group, neighbours))
        observed.lacks += access.do_without(self.cluster, obstacles)

        grants = [grant for grant in grants if grant.purpose not in obstacles]
        wanted = {_key(grant, principals, spare=grant.holder): grant for grant in grants}
        changes = [grant.change() for key, grant in wanted.items() if key not in have]
        # Who may not give roles cannot withdraw them either.
        stale = [key for key, path in have.items() if path and key not in wanted and not closed]
        changes += [Grant("", "cluster", roles.name_of(key.role_id), key.scope).change(give=False) for key in stale]
        if self._sharing and not snapshot.nodes:
            changes.append(Change(f"identity {self.cluster.name}-nodes", "", None, "present"))
        observed.changes += changes
        state = self.state
        state.purposes, state.grants = [purpose for purpose in purposes if purpose not in obstacles], grants
        state.own_identity, state.principal = any(grant.holder == HEAD for grant in grants), principals[HEAD]
        state.make_nodes, state.regrant = bool(self._sharing and not snapshot.nodes), bool(changes)
        named = [pool for pool in self.cluster.machines if self.cluster.machine(pool).identity]
        observed.notes += access.storage_notes([pool for pool in named if pool != HEAD or not own])
        if (neighbours or not ours) and any(grant.scope == self.arm.group_id for grant in grants):
            also = f", {listed(neighbours, 12)} too" if neighbours else ", also those that others put there later"
            observed.notes.append(
                f"The head may manage every VM in {self.arm.group}{also}: Azure has no narrower scope."
            )
        if neighbours and (others := self.assignments.other_heads()):
            observed.notes.append(
                f"Jobs on the head of the cluster {listed(others, 12)} may manage every VM in {self.arm.group},"
                " yours too. To keep them out, leave resource_group out, or name a group of your own."
            )
        if access.limit:
            observed.notes.append(self._remains(snapshot.contents, whole))

    def _check_named(self, duties: list[str], unchecked: list[str]) -> tuple[dict[str, str], bool]:
        """By purpose, why the head's named identity will not do. Then whether it may delete the group."""
        named, group = str(self.named), self.arm.group_id
        needs: dict[str, dict[str, Iterable[str]]] = {
            SCALE: {group: roles.TO_SCALE, **{scope: [action] for scope, (_, action) in self._links().items()}},
            REMOVE: {group: roles.TO_REMOVE},
        }
        try:
            found = self._identity(named)
        except AzureError as error:
            if error.status != 403:
                raise
            return dict.fromkeys(duties, f"The head's identity cannot be read. {error.detail}"), False
        if not found:
            raise refuse("identity", named, "There is no such identity: check the id")
        self.state.client_id = found["properties"]["clientId"]
        scopes = sorted({scope for duty in duties for scope in needs[duty]})
        try:
            read = partial(roles.of_principal, self.arm, found["properties"]["principalId"])
            held = dict(zip(scopes, calls.each(read, scopes)))
        except AzureError as error:
            if error.status != 403:
                raise
            unchecked.append(f"The rights of the head's identity could not be checked; going on. {error.detail}")
            return {}, False
        obstacles = {}
        for duty in duties:
            short = [scope for scope, actions in needs[duty].items() if roles.lacking(held[scope], actions)]
            if absent := [f"{self._links().get(scope, [roles.VM_CONTRIBUTOR])[0]} on {scope}" for scope in short]:
                obstacles[duty] = (
                    f"The head's identity {named.rpartition('/')[2]} lacks {' and '.join(absent)}. Have that assigned;"
                    " or, if you may assign roles, set ray_autoscaler: true, and the head gets an identity of its own."
                )
        return obstacles, not roles.lacking(held[group], roles.TO_REMOVE_GROUP)

    def head_may_change_network(self) -> bool:
        """Its own identity gets that right only in a group that we have made, and never for the user's subnet."""
        if self.cluster.network.subnet:
            return False
        if self.named:
            principal = dig(unless_denied(partial(self._identity, self.named)), "properties", "principalId")
            held = principal and unless_denied(partial(roles.of_principal, self.arm, principal, self.arm.group_id))
            return not roles.lacking(held or [], roles.TO_REMOVE_GROUP)
        group = self.arm.get_group() if self.cluster.resource_group else None
        return not group or tags.owned(group.get("tags"), self.cluster.name)

    def _remains(self, contents: list[Json], whole: bool) -> str:
        network, start = self.cluster.network, f"At the limit of {self.access.limit} the head deletes"
        foreign = teardown.foreign(contents, self.cluster.name) if whole else []
        if self.access.max_cost and network.has_nat and not network.has_public_ip:
            raise refuse(
                "ray_max_cost",
                self.access.max_cost,
                "At that limit the NAT gateway would stay billed, since a head with no public address asks for its own"
                " stop through it. Remove network.public_ip, or use network.subnet, or unset it",
            )
        if self.access.max_cost and network.subnet and network.has_public_ip:
            raise refuse(
                "ray_max_cost",
                self.access.max_cost,
                "At that limit the head's public address would stay billed, since the head may not change an interface"
                " in your subnet. Remove network.public_ip, or unset it",
            )
        if whole and not foreign:
            return f"{start} the resource group {self.arm.group}. Nothing remains that is billed."
        parts = {
            "the NAT gateway and its address": (network.has_nat, _NAT_PRICE + _ADDRESS_PRICE),
            "the head's public address": (network.has_public_ip, _ADDRESS_PRICE),
            "the head's network interface": (True, 0),
            "the virtual network": (not network.subnet, 0),
        }
        price = sum(price for there, price in parts.values() if there)
        if price and self.access.max_cost:
            billed = " and ".join(name for name, (there, its) in parts.items() if there and its)
            cause = f"it also holds {listed(foreign, 12)}" if foreign else "it is yours, or the head's identity may not"
            raise refuse(
                "ray_max_cost",
                self.access.max_cost,
                f"At that limit {billed} would stay billed, since the head cannot delete the resource group"
                f" {self.arm.group}: {cause}. Give the cluster a group of its own by leaving resource_group out, or use"
                " network.subnet with no public address, or unset it",
            )
        cost = f"about ${price:.3f} an hour (${price * MONTH:.0f} a month) at list prices" if price else "no cost"
        why = f", since {self.arm.group} also holds {listed(foreign, 12)}" if foreign else ""
        remaining = ", ".join(name for name, (there, _) in parts.items() if there)
        return f"{start} the pools and then itself{why}. Until you run down, these remain, at {cost}: {remaining}."

    def prepare(self) -> None:
        if self.state.make_nodes:
            body = {"location": self.cluster.location, "tags": tags.make(self.cluster.name, self.cluster.tags)}
            self.arm.rest("create the workers' identity", "PUT", self.nodes_id, _API, body)
            self.state.make_nodes = False

    def _head_principal(self, name: str) -> str:
        head = self.arm.get(VM, name) or {}
        if not dig(head, "identity", "principalId"):
            self.arm.patch(VM, name, {"identity": bodies.identity(True, bodies.identities_of(head))})
            head = self.arm.get(VM, name) or {}
        return str(head["identity"]["principalId"])

    def grant(self, head_name: str) -> list[str]:
        if not self.state.access:
            return []
        head = self._head_principal(head_name) if self.state.own_identity else None
        if not self.state.regrant and head in (None, self.state.principal):
            return []
        grants = self.state.grants
        nodes = self._identity(self.nodes_id) if self._sharing else None
        principals = {HEAD: head, NODES: dig(nodes, "properties", "principalId")}
        have = self.assignments.read({self.arm.group_id, *(grant.scope for grant in grants)})
        wanted = {_key(grant, principals): grant for grant in grants}
        obstacles = {}

        def give(key: Assignment) -> None:
            try:
                self.assignments.give(key.principal, wanted[key].role, wanted[key].scope)
            except AzureError as error:
                # A condition on the caller's own role, a policy or a limit shows only now.
                if error.status not in (400, 403, 409):
                    raise
                obstacles.update({grant.purpose: str(error) for grant in grants if _key(grant, principals) == key})

        calls.each(give, [key for key in wanted if key not in have])
        calls.each(self.assignments.withdraw, [path for key, path in have.items() if path and key not in wanted])
        try:
            notices = self.access.do_without(self.cluster, obstacles)
        except InputError as error:
            raise CloudError(str(error)) from None
        self.state.purposes = [purpose for purpose in self.state.purposes if purpose not in obstacles]
        return notices

    def destroy(self, check: bool) -> tuple[list[str], list[str]]:
        """Returns what was deleted, and the ids of the role assignments that the caller may not delete."""

        def read() -> dict[Assignment, str]:
            scopes = [self.arm.group_id, *self._links()]
            for bucket in self.access.buckets:
                with suppress(InputError):
                    scopes += filter(None, [unless_denied(partial(self._container, bucket))])
            return self.assignments.read(scopes)

        have, nodes = calls.together(read, lambda: unless_denied(partial(self._identity, self.nodes_id)))
        ours = {path: key for key, path in have.items() if path}
        gone = dict(zip(ours, calls.each(lambda path: check or self.assignments.withdraw(path), ours)))
        deleted = [
            f"role assignment {roles.name_of(key.role_id)} on {key.scope}" for at, key in ours.items() if gone[at]
        ]
        if nodes and tags.owned(nodes.get("tags"), self.cluster.name):
            deleted.append(f"identity {nodes['name']}")
            if not check:
                self.arm.rest("delete the workers' identity", "DELETE", self.nodes_id, _API)
        return deleted, [path for path in ours if not gone[path]]


def _key(grant: Grant, principals: dict[str, Any], spare: str = "") -> Assignment:
    """`spare` stands for a principal that does not exist yet."""
    return Assignment(principals[grant.holder] or spare, roles.IDS[grant.role], grant.scope.lower())


def _shared(group: str, neighbours: list[str]) -> str:
    return (
        f"The resource group {group} also holds {listed(neighbours, 12)}, and Azure cannot narrow the head's role to"
        " its own VMs. Give the cluster a resource group of its own, or name an identity that has the role"
        f" {roles.VM_CONTRIBUTOR} there as head.identity."
    )


def _closed(grant: Grant) -> str:
    key = "identity" if grant.purpose == STORAGE else "head.identity"
    return f"You may not assign roles on {grant.scope}. {_ASK} the role {grant.role} on it as {key}."

"""Stops a cluster's bill on Azure, from the controller or from the head, which has no network SDK.

Azure bills a VM until it is deallocated, and a NAT gateway and a public address whether or not anything uses them.
"""

from __future__ import annotations

from functools import partial

from .._cloud import calls, tags
from .._cloud.data import dig
from .._cloud.model import RUNNING, STOPPED, Change, CloudError, Step, suppress_status
from .._cloud.spec import HEAD
from .._cloud.stops import Stop
from . import bodies, shapes, wire
from .address_release import AddressRelease
from .arm import AUTOSCALE, IP, NAT, NIC, NSG, SET, VM, VNET, Json, Kind
from .pools import SCALER, AzurePools


class Stopper:
    def __init__(self, pools: AzurePools) -> None:
        self.pools, self.arm, self.layout = pools, pools.arm, pools.layout

    def _ours(self, kind: Kind, name: str) -> Json | None:
        found = self.arm.get_plain(kind, name)
        return found if self.pools.ours(found) else None

    def _billed_network(self) -> list[Json | None]:
        """The NAT gateway, its address, and the head's."""
        parts = ((NAT, self.layout.nat_name), (IP, self.layout.nat_ip_name), (IP, self.layout.ip_name))
        return calls.each(lambda part: self._ours(*part), parts)

    def still_billed(self) -> list[str]:
        head, network = calls.together(self.pools.head, self._billed_network)
        names = [f"the {kind.noun} {found['name']}" for kind, found in zip((NAT, IP, IP), network) if found]
        if not self.pools.ours(head):
            return names
        disks = "disks" if dig(head, "properties", "storageProfile", "dataDisks") else "disk"
        allocated = ["the head's VM, which is off but not deallocated"] * (bodies.power_of(head) == "stopped")
        return [*allocated, f"the head's {disks}", *names]

    def tag(self, head: Json, record: Stop) -> None:
        marks = {**head["tags"], tags.STOPPED: record.tag}
        if len(marks) > bodies.MOST_TAGS:
            # That one only saves a rerun some time.
            marks.pop(shapes.TAG, None)
        self.arm.patch(VM, head["name"], {"tags": marks})

    def begin_deallocate(self) -> str:
        return self.arm.act("deallocate", VM, "begin_deallocate", self.pools.head_name)

    def _delete(self, kind: Kind, found: Json) -> None:
        with suppress_status(404):
            self.arm.write_plain(f"delete the {kind.noun} {found['name']}", "DELETE", kind, found["id"])

    def _without(self, kind: Kind, name: str, children: str, link: str, target: Json) -> Json | None:
        """Our network or interface with the `link` to `target` taken out of its `children`. None if it has none."""
        holder, unlinked = self._ours(kind, name), False
        for child in dig(holder, "properties", children) or []:
            if str(dig(child, "properties", link, "id")).lower() == target["id"].lower():
                child["properties"][link], unlinked = None, True
        return dict(wire.pruned(holder)) if unlinked else None

    def _nic_without(self, address: Json) -> Json | None:
        return self._without(NIC, self.layout.nic_name, "ipConfigurations", "publicIPAddress", address)

    def _update(self, kind: Kind, body: Json | None) -> None:
        if body:
            self.arm.write_plain(f"update the {kind.noun} {body['name']}", "PUT", kind, body["id"], body)

    def _release_nat(self, gateway: Json | None, address: Json | None) -> None:
        if gateway:
            self._update(VNET, self._without(VNET, self.layout.vnet_name, "subnets", "natGateway", gateway))
            self._delete(NAT, gateway)
        if address:
            self._delete(IP, address)

    def _release_address(self, address: Json) -> None:
        self._update(NIC, self._nic_without(address))
        self._delete(IP, address)

    def _allow_default_outbound(self) -> None:
        """A head that is started in the portal has neither its address nor the gateway, and its limits must call Azure.

        Azure's default way out costs nothing, and `up` closes it again. A policy may forbid it.
        """
        network = self._ours(VNET, self.layout.vnet_name) or {}
        for subnet in dig(network, "properties", "subnets") or []:
            if subnet["id"].lower() == self.layout.subnet_id.lower():
                subnet["properties"]["defaultOutboundAccess"] = True
                with suppress_status(400, 403):
                    self._update(VNET, network)

    def restore_address(self) -> None:
        """For a head that is behind our security group, whose rules stay as they are."""
        arm, layout = self.arm, self.layout
        AddressRelease(layout).wait()
        nic, group = calls.together(lambda: self._ours(NIC, layout.nic_name), lambda: self._ours(NSG, layout.nsg_name))
        configuration = dig(nic, "properties", "ipConfigurations", 0, "properties")
        if not (nic and group) or configuration.get("publicIPAddress"):
            return
        address = next(part.body for part in layout.parts() if part.name == layout.ip_name)
        arm.put(IP, layout.ip_name, {**(address or {}), "location": nic["location"]})
        configuration["publicIPAddress"] = {"id": arm.id(IP, layout.ip_name)}
        self._update(NIC, nic)

    def release_nat_from_inside(self) -> None:
        """The head has yet to call Azure, so it gives up the gateway only if it has a public address of its own."""
        gateway, gateway_address, own = self._billed_network()
        if dig(own, "properties", "ipConfiguration"):
            self._release_nat(gateway, gateway_address)
            self._allow_default_outbound()

    def prepare_address_release(self) -> Json | None:
        """Returns the head's interface without its address, for `AddressRelease.begin`. None if it has no address."""
        if not (address := self._ours(IP, self.layout.ip_name)):
            return None
        AddressRelease(self.layout).prepare(address)
        return self._nic_without(address)

    def drop_set(self, found: Json) -> None:
        if found["tags"].get(SCALER) == "azure":
            self.arm.delete(AUTOSCALE, found["name"])
        self.arm.delete(SET, found["name"])

    def _head_step(self, head: Json, record: Stop) -> Step:
        power = bodies.power_of(head)

        def stop() -> None:
            try:
                if bodies.state_of(head)[0] != STOPPED or tags.STOPPED not in head["tags"]:
                    self.tag(head, record)
            finally:
                self.arm.wait(self.begin_deallocate(), f"deallocate the VM {head['name']}")

        # A VM that Azure could not allocate has no power state.
        is_billed = power != "deallocated" and (power or dig(head, "properties", "provisioningState") != "Failed")
        return [Change(HEAD, "state", power or RUNNING, "deallocated")] * bool(is_billed), stop

    def stop(self, record: Stop, check: bool) -> list[Change]:
        head, sets, (gateway, gateway_address, address) = calls.together(
            self.pools.head, self.pools.sets, self._billed_network
        )
        if address and head and bodies.state_of(head)[0] == STOPPED and not (sets or check):
            AddressRelease(self.layout).wait()
            address = self._ours(IP, self.layout.ip_name)

        def gone(kind: Kind, *found: Json | None) -> list[Change]:
            return [Change(f"{kind.noun} {each['name']}", "", "present", None) for each in found if each]

        machines: list[Step] = [(gone(SET, found), partial(self.drop_set, found)) for found in sets]
        machines += [self._head_step(head, record)] if self.pools.ours(head) else []
        network: list[Step] = [
            (gone(NAT, gateway) + gone(IP, gateway_address), partial(self._release_nat, gateway, gateway_address)),
            (gone(IP, address), partial(self._release_address, address)),
        ]
        steps = [step for step in (*machines, *network) if step[0]]
        if not check:
            calls.each(lambda step: step[1](), [step for step in machines if step[0]])
            # The head may have asked for another scale set just before it went off.
            calls.each(self.drop_set, self.pools.sets() if steps else [])
            try:
                # One after the other, since Azure refuses a change to an interface while its network changes.
                for step in filter(lambda step: step[0], network):
                    step[1]()
                # A head with no identity has no limits.
                if (gateway or address) and dig(head, "identity"):
                    self._allow_default_outbound()
            except CloudError as error:
                billed = ", ".join(self.still_billed())
                raise CloudError(f"The VMs have stopped. Still billed: {billed}. {error}") from error
        return [change for changes, _ in steps for change in changes]

"""One cluster on Azure, from the first check to its removal."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import wait
from functools import partial

from .._cloud import calls, resize, stops, tags
from .._cloud.data import dig
from .._cloud.model import FAILED, STOPPED, Capacity, Change, Observed, Request, Step, Vm
from .._cloud.prerequisites import Prerequisites
from .._cloud.prices import Billing, Slot
from .._cloud.provider import HeadInputs
from .._cloud.spec import HEAD, Placement, path_of
from .._core.values import InputError
from . import account, bodies, catalogue, compute, gallery, login, prices, shapes, sizes, teardown, wire
from .address_release import AddressRelease
from .arm import AUTOSCALE, SET, VM, Json
from .capacity import Check
from .errors import AzureError, unless_denied
from .identities import Identities
from .network import NetworkState, address_of, claim
from .pools import BUSY, SCALER, AzurePools
from .spec import DEFAULT_SIZES, AzureCluster
from .state import AzureState
from .stopping import Stopper
from .turn import AzureTurns


class AzureCloud(AzurePools):
    def __init__(self, cluster: AzureCluster, state: AzureState) -> None:
        super().__init__(cluster, state)
        self.identities = Identities(self.arm, self.cluster, state)
        self.cluster = self.identities.with_identities()
        # What `observe` finds for `capacity`.
        self._new_addresses, self._head_disk = 0, ""
        self._stopped: Placement | None = None

    @property
    def place(self) -> str:
        return self.arm.group_id.lower()

    def preload(self) -> None:
        self.arm.preload()

    def turn_store(self) -> AzureTurns:
        return AzureTurns(self.layout)

    def account(self) -> str:
        return self.arm.principal()

    def login_keys(self, vm: Vm) -> list[str]:
        found = self.arm.get(VM if vm.pool == HEAD else SET, vm.parent)
        return bodies.keys_of(found) if found else []

    def prerequisites(self) -> Prerequisites:
        needed = {
            "Microsoft.Compute": True,
            "Microsoft.Network": True,
            "Microsoft.ManagedIdentity": self.identities.is_shared,
            "Microsoft.Insights": any(pool.autoscale_rules for pool in self.cluster.pools.values()),
        }
        return account.prerequisites(self.arm, [namespace for namespace in needed if needed[namespace]])

    def observe(self, await_baked: Callable[[], object]) -> Observed:
        cluster, reading = self.cluster, calls.start(self.identities.read)
        network, head, filled = calls.together(partial(NetworkState, self.layout), self.head, self.filled)
        claim(VM, head, cluster.name, cluster.location)
        going = [part for part, have in network.found if _is_deleting(have)]
        if going or _is_deleting(network.group) or _is_deleting(head):
            wait([reading])
            reads: list[Callable[[], Json | None]] = [self.arm.get_group, self.head]
            reads += [partial(self.arm.get, part.kind, part.name) for part in going]
            calls.until(lambda: not any(_is_deleting(read()) for read in reads), "the cluster's removal to end")
            return self.observe(await_baked)
        if dig(head, "tags", tags.STOPPED) and network.has_head_address:
            # Azure may still be releasing the address of a head that has stopped itself.
            AddressRelease(self.layout).wait()
            network = NetworkState(self.layout)
        self._keep_sizes(([head] if head else []) + [found for found, _ in filled])
        self._new_addresses = network.new_addresses
        self._stopped = bodies.placement_of(head) if head and bodies.state_of(head)[0] == STOPPED else None
        if head and not self.rebuilds(self.describe(head, [head], {})[0]):
            self._head_disk = dig(head, "properties", "storageProfile", "diskControllerType") or "SCSI"
        observed = Observed(
            [], changes=network.changes(), exists=bool(network.exists or head or filled), cidr=network.cidr
        )
        self.state.head_address = "" if observed.changes else address_of(network.nic)
        await_baked()
        baked = self.state.baked
        in_use = [bodies.image_of(found) for found, _ in filled if self.current(found)]
        self.identities.images = [
            *in_use,
            *(baked[path]["id"] for path in map(path_of, cluster.pools) if path in baked),
        ]
        self.identities.plan(reading.result(), network.group, head, observed)
        self.state.figures = shapes.from_tag(head["tags"] if head else {})
        self.state.keys = bodies.keys_of(head) if head else []
        self.state.renew_scripts = bool(filled and self.state.access and self.state.access.for_run)
        for parent, members in ([(head, [head])] if head else []) + filled:
            observed.vms += self.describe(parent, members, {})
            model = self.model(parent)
            wanted = cluster.machine(model.pool).image if model.pool in cluster.machines else None
            if wanted and bodies.image_fits(wanted, bodies.image_of(parent)):
                self.state.pins.setdefault(wanted, bodies.image_of(parent))
            if parent is not head and dig(parent, "properties", "provisioningState") in BUSY and self.current(parent):
                request = Request(model.placement, parent["sku"]["capacity"], parent["id"], time.time())
                observed.requests.setdefault(model.pool, []).append(request)
        for pool, machine in cluster.pools.items():
            marks = [found["tags"] for found, _ in filled if found["tags"][tags.POOL] == pool]
            if {each.get(tags.INITIAL) for each in marks} == {str(machine.bounds[1])}:
                observed.started.add(pool)
                if (most := self.scaled_mark(pool)) and all(most.items() <= each.items() for each in marks):
                    observed.steady.add(pool)
        growing = {
            pool for pool, machine in cluster.pools.items() if pool not in observed.started and machine.bounds[1]
        }
        observed.changes += [
            change for changes, _ in self._finishing_steps(head, filled, cluster.pools, growing) for change in changes
        ]
        observed.notes += cluster.network.notes(cluster.ssh)
        return observed

    def _keep_sizes(self, parents: Sequence[Json]) -> None:
        """Where the file names no size, the head and the scale sets that exist decide it."""
        for pool, machine in self.cluster.machines.items():
            its = (bodies.placement_of(found).size for found in parents if found["tags"].get(tags.POOL, HEAD) == pool)
            if machine.size == DEFAULT_SIZES and (kept := sizes.kept(its)):
                self.use_sizes(pool, kept)

    def capacity(self, pools: Sequence[str]) -> Capacity:
        named = {self.cluster.machine(pool).identity for pool in pools} - {self.identities.nodes_id}
        check = Check(self, pools, self._new_addresses, self._head_disk, self._stopped)
        capacity = check.run(sorted(filter(None, named)))
        self.state.figures = {**self.state.figures, **shapes.listed(check.skus, self._sizes)}
        usable = [placement.size for pool, placement in capacity.needs if pool == HEAD]
        self.state.head_size = usable[0] if usable else ""
        return capacity

    @property
    def _sizes(self) -> set[str]:
        return {size.lower() for pool in self.cluster.pools.values() for size in pool.size}

    def head_inputs(self) -> HeadInputs:
        cluster = self.cluster

        def figures() -> shapes.Figures:
            if self._sizes <= set(known := self.state.figures):
                return dict(known)
            skus = unless_denied(partial(catalogue.sizes, self.arm, cluster.location)) or {}
            return {**known, **shapes.listed(skus, self._sizes)}

        def image(pool: str) -> tuple[str, Json]:
            wanted = cluster.machine(pool).image or cluster.image
            try:
                found = self.image(pool)
            except InputError:
                # The running VMs outlive their image. A new one will fail, with the cloud's own message.
                found = catalogue.unresolved(self.state.pins.get(wanted, wanted))
            return wanted, {"reference": found["reference"], "plan": found.get("plan")}

        baked = {path: its for path, its in self.state.baked.items() if path != HEAD}
        pools = {cluster.machine(pool).image: pool for pool in cluster.pools if path_of(pool) not in baked}.values()
        images, known = calls.together(lambda: calls.each(image, pools), figures)
        state: Json = {"images": dict(images), "baked": baked, "client_id": self.state.client_id}
        if self.arm.endpoint != login.PUBLIC_ENDPOINT:
            state["endpoint"] = self.arm.endpoint
        return HeadInputs(
            cluster={"auth": "managed_identity", "subscription": self.arm.subscription},
            state=state,
            shapes={name: shapes.of(pool.size, known) for name, pool in cluster.pools.items()},
        )

    def grant(self) -> list[str]:
        return self.identities.grant(self.head_name)

    def images(self, place: str | None) -> gallery.Gallery:
        return gallery.Gallery(self.arm, self.cluster, place)

    def billing(self, slots: Sequence[Slot], rough: bool = False) -> Billing:
        def image_gb(pool: str) -> int | None:
            try:
                return self.image(pool).get("disk_gb")
            except InputError:
                # The running VMs outlive their image.
                return None

        pools = () if rough else self.cluster.machines
        sizes = {pool: image_gb(pool) for pool in pools if not self.cluster.machine(pool).disk_gb}
        return prices.billing(self.cluster, slots, sizes, rough or self.identities.head_may_change_network())

    def price_list(self) -> prices.AzurePrices:
        return prices.AzurePrices()

    def prepare(self) -> str:
        if not self.state.head_address:
            network = NetworkState(self.layout)
            network.make_group()
            calls.together(network.apply, self.identities.prepare)
            self.state.head_address = address_of(network.nic)
        self.identities.prepare()
        return self.state.head_address

    def rebuilds(self, head: Vm) -> bool:
        changes = {change.setting for change in resize.outdated(self.cluster.head, head)}
        return head.state == FAILED or bool(changes - {"size"})

    def renew(self, head: Vm) -> None:
        machine = self.cluster.head
        if self.rebuilds(head):
            self.arm.delete(VM, head.name)
            return
        self._start(head, (self.state.head_size or machine.size[0]) if resize.outdated(machine, head) else "")

    def _start(self, head: Vm, size: str = "") -> None:
        # After a start that fails, only the tag tells this head from one that never ran and may be deleted.
        if head.state == STOPPED and not head.stopped and (found := self.head()):
            Stopper(self).tag(found, stops.Stop(int(time.time()), stops.UNKNOWN))
        calls.until(lambda: bodies.power_of(self.head() or {}) not in ("stopping", "deallocating"), "the head to stop")
        try:
            if size:
                self.arm.patch(VM, head.name, {"properties": {"hardwareProfile": {"vmSize": size}}})
            self.arm.wait(self.arm.act("start", VM, "begin_start", head.name), f"start the VM {head.name}")
        except AzureError as error:
            raise error.refusal() from error

    def start(self, head: Vm) -> None:
        if self.cluster.network.has_public_ip:
            Stopper(self).restore_address()
        else:
            # The head's limits need a way out.
            NetworkState(self.layout).apply()
        self._start(head)

    def stop(self, record: stops.Stop, check: bool) -> list[Change]:
        return Stopper(self).stop(record, check)

    def still_billed(self) -> list[str]:
        return Stopper(self).still_billed()

    def renew_boot_scripts(self) -> None:
        sets = [found for found in self.sets() if self.current(found) and not _is_deleting(found)]
        calls.each(self._renew_script, sets)

    def _renew_script(self, found: Json) -> None:
        self.arm.patch(SET, found["name"], bodies.new_script(self._boot_scripts[found["tags"][tags.POOL]]))

    def finish(self, full: Collection[str]) -> None:
        head, filled = calls.together(self.head, self.filled)
        calls.each(lambda step: step[1](), self._finishing_steps(head, filled, full))

    def _finishing_steps(
        self,
        head: Json | None,
        filled: list[tuple[Json, list[Json]]],
        full: Collection[str],
        growing: Collection[str] = (),
    ) -> list[Step]:
        """What is left to do once the pools have their VMs. `growing` pools are about to get a scale set anyway."""
        steps: list[Step] = []
        if head and self.ours(head):
            changes, body = compute.vm_update(HEAD, head, self.tags_of(HEAD), self.cluster.machine(HEAD).identity)
            if record := body["tags"].pop(tags.STOPPED, None):
                changes.append(Change(HEAD, f"tags.{tags.STOPPED}", record, None))
            steps.append((changes, partial(self.arm.patch, VM, self.head_name, body)))
        kept = set()
        for found, members in filled:
            pool, state = found["tags"][tags.POOL], dig(found, "properties", "provisioningState")
            if members or state in BUSY or (pool in full and self.current(found) and state != "Failed"):
                kept.add(pool)
                steps += [self._update_set(found, pool in full)] if self.current(found) else []
            else:
                change = Change(f"scale set {found['name']}", "", "present", None)
                steps.append(([change], partial(Stopper(self).drop_set, found)))
        for pool in self.cluster.pools:
            if pool in full and pool not in kept and pool not in growing:
                change = Change(f"{path_of(pool)} scale set", "", None, "present")
                steps.append(([change], partial(self._create_empty_set, pool)))
        return [step for step in steps if step[0]]

    def _update_set(self, found: Json, full: bool) -> Step:
        name, pool = found["name"], found["tags"][tags.POOL]
        settings, scaled = self.cluster.pools[pool], found["tags"].get(SCALER) == "azure"
        # A pool that fell short has not started, so the next run tries again for `initial`.
        marks = {**self.tags_of(pool), tags.INITIAL: str(settings.bounds[1]) if full else "unmet"}
        marks.update(self.scaled_mark(pool))
        if scaled or settings.autoscale_rules:
            marks[SCALER] = "azure" if settings.autoscale_rules else "none"
        retag = compute.tag_changes(f"scale set {name}", found, marks)
        renew = [Change(f"scale set {name}", "boot script", "as it was", "this run's")] * self.state.renew_scripts
        subject, rules, body = f"autoscale setting {name}", [], None
        if settings.autoscale_rules:
            body = bodies.autoscale(
                self.cluster.location, self.tags_of(pool), found["id"], settings.bounds, settings.autoscale_rules
            )
            setting = self.arm.get(AUTOSCALE, name)
            claim(AUTOSCALE, setting, self.cluster.name)
            rules, body = wire.changes(subject, setting, body), wire.merged(setting, body)
        elif scaled:
            rules = [Change(subject, "", "present", None)]

        def apply() -> None:
            # The tag is there for as long as the setting is, so an interrupted run cannot lose track of it.
            if rules and not body:
                self.arm.delete(AUTOSCALE, name)
            if retag:
                self.arm.patch(SET, name, {"tags": {**found["tags"], **marks}})
            if renew:
                self._renew_script(found)
            if rules and body:
                self.arm.put(AUTOSCALE, name, body)

        return retag + renew + rules, apply

    def _create_empty_set(self, pool: str) -> None:
        """An empty scale set costs nothing, and holds the image and boot script for whoever scales the pool out."""
        taken = {found["name"] for found in self.arm.list(SET)}
        for placement in (placements := self.cluster.pools[pool].placements):
            name = bodies.set_name(self.cluster.name, pool, placement, taken)
            try:
                return self.arm.put(
                    SET, name, bodies.scale_set(self.blueprint(pool, placement), name, self.layout.subnet_id, 0)
                )
            except AzureError as error:
                if "SkuNotAvailable" not in error.codes or placement == placements[-1]:
                    raise

    def mark_limits(self, tag: str) -> bool:
        head = self.head()
        if (
            not (head and self.ours(head))
            or (marks := tags.with_limits(head["tags"], tag, bodies.MOST_TAGS)) == head["tags"]
        ):
            return False
        self.arm.act("tag", VM, "begin_update", self.head_name, {"tags": marks})
        return True

    def destroy(self, check: bool) -> tuple[list[str], list[str]]:
        calls.until(lambda: check or not _is_deleting(self.arm.get_group()), "the resource group to go")
        # Roles first, so that the head makes no more VMs. Their trouble must not keep the VMs billing.
        withdrawing = calls.start(self.identities.destroy, check)
        releasing = calls.start(AddressRelease(self.layout).remove, check)
        wait([withdrawing])
        wait([releasing])
        deleted, notes = teardown.destroy(self.arm, self.cluster.name, check)
        withdrawn, kept = withdrawing.result()
        withdrawn += releasing.result()
        if f"resource group {self.arm.group}" in deleted:
            kept = [path for path in kept if not path.lower().startswith(f"{self.arm.group_id}/".lower())]
        if kept:
            notes.append(
                "You may not delete these role assignments, whose identities are gone. An Owner can, by running this"
                f" again: {', '.join(kept)}."
            )
        return withdrawn + deleted, notes


def _is_deleting(resource: Json | None) -> bool:
    return bool(dig(resource, "properties", "provisioningState") == "Deleting")

"""One cluster on GCP, from the first check to its removal."""

from __future__ import annotations

import dataclasses
import json
import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial

from .._cloud import calls, rights, tags
from .._cloud.data import Json, dig
from .._cloud.model import Capacity, Change, Observed, Refusal, Vm, changes_of, suppress_status
from .._cloud.prerequisites import Prerequisites
from .._cloud.prices import Billing, Slot
from .._cloud.provider import HeadInputs
from .._cloud.spec import HEAD, Placement, path_of
from .._cloud.stops import Stop
from .._core.boot_script import OLD_HEAD
from .._core.values import InputError, refuse
from . import bodies, families, grants, names, policies, prices, project, sizes, stopping, teardown, updates
from .accounts import Accounts
from .api import Api, last
from .errors import GcpError
from .network import Layout, NetworkState
from .pools import GcpPools
from .spec import DEFAULT_SIZES, GcpCluster, region_of
from .state import GcpState
from .turn import GcpTurns

# A pool may be empty, so the head's metadata holds the pinned images, and the `initial` that each pool was brought to.
# It lists the roles that we granted too, which no single call could find.
RECORD = tags.PREFIX + "record"
# How long pools wait for the head to take its share of a quota that is too small for all.
_HEAD_START = 10.0
# The public images whose systemd is too old for a head with workers. Any other shows it once it has booted.
_OLD_SYSTEMD = re.compile(
    r"projects/(rocky-linux|almalinux|rhel|centos|ubuntu-os)-cloud/.*/(rocky-linux-8|almalinux-8|rhel-8|centos-stream-8"
    r"|ubuntu-2004)\b"
)


class GcpCloud(GcpPools):
    def __init__(self, cluster: GcpCluster, state: GcpState) -> None:
        api = Api(cluster.name, cluster.project, cluster.auth, cluster.region)
        super().__init__(api, cluster.region, tags.POOL, state)
        self.layout = Layout(
            api, cluster.name, cluster.region, cluster.network, cluster.ssh.allowed_cidrs, self.state.jupyter
        )
        self.accounts = Accounts(api, cluster, self.layout.subnet, state)
        self._as_written = self.accounts.with_accounts()
        self._granting: Future[list[str]] | None = None
        self._prepared = -math.inf
        # The pools that name no size and have never had a VM.
        self._free_to_choose: list[str] = []
        self._use_sizes(state.sizes)

    def _use_sizes(self, chosen: Mapping[str, str]) -> None:
        self.state.sizes = dict(chosen)
        self.cluster = sizes.narrowed(self._as_written, chosen)
        self.blueprints = {pool: self._blueprint(pool) for pool in self.cluster.machines}

    def _blueprint(self, pool: str) -> bodies.Blueprint:
        cluster, layout, machine, is_head = self.cluster, self.layout, self.cluster.machine(pool), pool == HEAD
        own_tags = [layout.node_tag, *([layout.head_tag] if is_head else [])]
        return bodies.Blueprint(
            subject=path_of(pool),
            name=names.head(cluster.name) if is_head else names.workers(cluster.name, pool),
            single=is_head,
            machine=machine,
            subnet=layout.subnet,
            labels=tags.make(cluster.name, machine.labels, pool),
            network_tags=list(dict.fromkeys([*own_tags, *machine.network_tags])),
            user=cluster.ssh.user,
            os_login=cluster.os_login,
            keys=cluster.ssh.public_keys,
            public_ip=is_head and cluster.network.has_public_ip,
        )

    def set_boot_inputs(self, public_keys: Sequence[str], boot_scripts: Mapping[str, str]) -> None:
        # Whoever may log in to the head may log in to new workers too, whichever controller makes them.
        keys = [*self.state.keys, *public_keys]
        for pool, blueprint in self.blueprints.items():
            first = (RECORD, json.dumps(self._record(()))) if pool == HEAD else ("startup-script", boot_scripts[pool])
            marked = tags.with_limits(blueprint.labels, tags.NO_LIMITS, bodies.MOST_LABELS)
            self.blueprints[pool] = dataclasses.replace(
                blueprint,
                address=self.state.head_address if pool == HEAD else "",
                account=self.state.own_account if pool == HEAD else "",
                maker=self.state.maker,
                first_labels=list(marked.items()) if pool == HEAD else (),
                first_keys=keys,
                first_metadata=[first],
            )

    def _record(self, full: Collection[str]) -> Json:
        """Only a pool that scales has a size of its own to keep."""
        bounds = {pool: machine.bounds for pool, machine in self.cluster.pools.items() if pool in full}
        used = {bodies.image_path(each.machine.image, self.api.project) for each in self.blueprints.values()}
        scaled = bounds if rights.SCALE in self.state.purposes else {}
        extras = {
            "bounds": {pool: list(its) for pool, its in scaled.items()},
            "grants": [list(grant) for grant in self.state.grants],
            "sizes": {pool: size for pool, size in self.state.sizes.items() if size != DEFAULT_SIZES[0]},
        }
        return {
            **{key: value for key, value in extras.items() if value},
            "initial": {pool: first for pool, (low, first, high) in bounds.items() if low < high},
            "pins": {asked: path for asked, path in self.state.pins.items() if asked in used},
        }

    @property
    def place(self) -> str:
        return f"projects/{self.api.project}"

    def preload(self) -> None:
        """Every call uses the same libraries."""

    def turn_store(self) -> GcpTurns:
        return GcpTurns(self.api, self.cluster.region)

    def account(self) -> str:
        return self.api.login.account()

    def login_keys(self, vm: Vm) -> list[str]:
        lines = bodies.metadata_of(dig(self.api.get(vm.parent, fields="metadata"), "metadata")).get("ssh-keys", "")
        return [line.partition(":")[2] for line in lines.splitlines() if " " in line]

    def _read_network(self) -> NetworkState:
        teardown.await_network_deletes(self.api)
        return NetworkState(self.layout)

    def prerequisites(self) -> Prerequisites:
        return project.prerequisites(self.api, self.accounts.services, priced=bool(self.state.access))

    def observe(self, await_baked: Callable[[], object]) -> Observed:
        cluster = self.cluster
        # In this order, a misspelt project or zone is reported before the errors that it causes in the other calls.
        unchecked, network, (found, requests), accounts = calls.together(
            partial(self.catalogue.check_place, self.blueprints.values()),
            self._read_network,
            self.read_all,
            self.accounts.read,
        )
        for zone in {last(vm["zone"]) for vm in found}:
            if region_of(zone) != cluster.region:
                fix = f"The cluster has VMs in {zone} and cannot move to another region: remove it first"
                raise refuse("zone", ", ".join(cluster.zone), fix)
        # A new cluster hears of these from `capacity`, with all its other problems.
        if found and self.catalogue.problems:
            raise InputError("\n".join(self.catalogue.problems))
        vms = [self.describe(vm) for vm in found]
        observed = Observed(vms, requests=requests, exists=bool(network.found or found or requests), cidr=network.cidr)
        head = next((vm for vm in found if vm["labels"][tags.POOL] == HEAD), None)
        metadata = bodies.metadata_of(dig(head, "metadata"))
        record = bodies.as_map(metadata.get(RECORD))
        self.state.pins.update(record.get("pins", {}))
        kept = sizes.in_use(self._as_written, observed, record.get("sizes", {}))
        self._free_to_choose = [pool for pool in sizes.unnamed(self._as_written) if pool not in kept]
        self._use_sizes({**dict.fromkeys(self._free_to_choose, DEFAULT_SIZES[0]), **kept})
        marks, wanted = record.get("initial", {}), self._record(cluster.pools)["initial"]
        for pool in cluster.pools:
            # A fixed pool counts as started once it has VMs.
            if (marks.get(pool) == wanted[pool]) if pool in wanted else any(vm.pool == pool for vm in vms):
                observed.started.add(pool)

        outdated = changes_of(self.updates(found))
        observed.changes, observed.unchecked = [*network.changes(), *outdated], unchecked
        self.state.grants = grants.on_record(record)
        await_baked()
        self.accounts.plan(accounts, head, self._images(), observed)
        bounds = self._record(cluster.pools).get("bounds", {})
        observed.steady = {
            pool for pool in observed.started if pool in bounds and dig(record, "bounds", pool) == bounds[pool]
        }
        observed.changes += [
            Change(path_of(pool), "autoscaler's min, initial and max", dig(record, "bounds", pool), bounds.get(pool))
            for pool in cluster.pools
            if head and dig(record, "bounds", pool) != bounds.get(pool)
        ]
        observed.changes += [
            Change(path_of(pool), "initial", marks.get(pool), wanted.get(pool))
            for pool in sorted({*marks, *wanted})
            if head and marks.get(pool) != wanted.get(pool)
        ]
        self.state.head_address = "" if network.changes() else network.address
        self.state.keys, self.state.update_vms = bodies.keys_of(metadata, cluster.ssh.user), bool(outdated)
        if cluster.network.has_firewall:
            observed.notes += cluster.network.notes(cluster.ssh)
        else:
            observed.notes.append(
                f"Your firewall rules must let VMs tagged {self.layout.node_tag} reach each other, and you reach port"
                f" 22 of the one tagged {self.layout.head_tag}. To have such rules made, set network.firewall: true."
            )
        return observed

    def _images(self) -> Iterator[str]:
        """Those of the pools. Only an image with a policy of its own needs resolving here."""
        for pool in self.cluster.pools:
            path = bodies.image_path(self.blueprints[pool].machine.image, self.api.project)
            if baked := dig(self.state.baked, path_of(pool), "id"):
                yield self.api.path(baked)
            else:
                yield self._image(pool)["path"] if grants.is_private(path, self.api) else path

    def _image(self, pool: str) -> Json:
        """The file's image, whether or not a baked one stands in for it."""
        try:
            return dict(self.state.images[self.catalogue.image(self.blueprints[pool])["asked"]])
        except InputError:
            # The running VMs outlive their image. A new one will fail, with the cloud's own message.
            asked = bodies.image_path(self.blueprints[pool].machine.image, self.api.project)
            return {"asked": asked, "path": self.state.pins.get(asked, asked), "disk_gb": 0, "architecture": None}

    def head_inputs(self) -> HeadInputs:
        pools = self.cluster.pools
        images, shapes = calls.together(
            lambda: calls.each(self._image, pools), lambda: calls.each(self.catalogue.resources, pools.values())
        )
        baked = {path: its for path, its in self.state.baked.items() if path != HEAD}
        built_in = {size: self.state.built_in[size] for sizes in shapes for size in sizes}
        return HeadInputs(
            cluster={"auth": "metadata", "project": self.api.project},
            state={"images": {image["asked"]: image for image in images}, "built_in": built_in, "baked": baked},
            shapes=dict(zip(pools, shapes)),
        )

    def _choose_sizes(self, pools: Sequence[str]) -> Capacity:
        """The other sizes are looked up only if the usual one leaves a pool short."""

        def offered() -> Capacity:
            return self.catalogue.capacity({pool: self.blueprints[pool] for pool in pools})

        capacity, free = offered(), set(pools) & set(self._free_to_choose)
        if not (free and sizes.short(self.cluster, pools, capacity)):
            return capacity
        fixed = {pool: size for pool, size in self.state.sizes.items() if pool not in free}
        self._use_sizes(fixed)
        self._use_sizes({**fixed, **sizes.choose(self.cluster, pools, offered())})
        return offered()

    def _problems_of_a_new_head(self) -> list[str]:
        head, problems = self.blueprints[HEAD], []
        if self.cluster.pools and _OLD_SYSTEMD.match(bodies.image_path(head.machine.image, self.api.project)):
            problems.append(f"The head's image is {head.machine.image}. {OLD_HEAD}.")
        if head.public_ip:
            problems += project.forbidden_public_address(self.api, head.name, head.machine.zones)
        return problems

    def capacity(self, pools: Sequence[str]) -> Capacity:
        of_head = calls.start(self._problems_of_a_new_head if HEAD in pools else list)
        capacity = self._choose_sizes(pools)
        capacity.problems += [*self.catalogue.problems, *of_head.result()]

        def most(pool: str, quota: str) -> float:
            needs = (each.get(quota, 0) for (its, _), each in capacity.needs.items() if its == pool)
            return max(needs, default=0) * self.cluster.machine(pool).bounds[1]

        self.state.head_first = any(
            most(HEAD, quota) and sum(most(pool, quota) for pool in pools) > left
            for quota, left in capacity.quota.items()
        )
        if self.cluster.network.has_nat and self.cluster.pools:
            capacity.notes.append(
                "Cloud NAT bills each GiB that a worker downloads: https://cloud.google.com/nat/pricing"
            )
        return capacity

    def images(self, place: str | None) -> families.Families:
        return families.Families(self.api, self.cluster, place)

    def billing(self, slots: Sequence[Slot], rough: bool = False) -> Billing:
        def image_gb(pool: str) -> int:
            # A rerun that makes no VM needs no right to its image.
            with suppress_status(403):
                return int(dig(self.state.baked, path_of(pool), "disk_gb") or self._image(pool)["disk_gb"])
            return 0

        pools = () if rough else self.cluster.machines
        sizes = {pool: image_gb(pool) for pool in pools if not self.cluster.machine(pool).disk_gb}
        return prices.billing(self.cluster, slots, sizes)

    def price_list(self) -> prices.GcpPrices:
        return prices.GcpPrices(self.api)

    def prepare(self) -> str:
        if self.state.to_make:
            self._prepared = time.monotonic()
        calls.together(self._make_network, self.accounts.make)
        # Begun now, so that the minutes which roles take to arrive pass while the VMs boot.
        self._granting = calls.start(self.accounts.grant)
        if self.state.attach:
            self._granting.result()
            calls.each(self.accounts.attach, self.members(HEAD))
        # Now rather than at the end, since a new key or tag may be what lets this run log in.
        if self.state.update_vms:
            updates.carry_out(self.updates(self.listing(detailed=True)))
        return self.state.head_address

    def _make_network(self) -> None:
        if not self.state.head_address:
            network = NetworkState(self.layout)
            network.apply()
            self.state.head_address = network.address

    def grant(self) -> list[str]:
        return self._granting.result() if self._granting else []

    def _too_new(self, refusal: Refusal) -> bool:
        """Whether Compute Engine has not heard yet of an account that this run made."""
        recent = time.monotonic() - self._prepared < policies.NEW_ACCOUNT_SECONDS
        return recent and any(email in str(refusal) for email in self.accounts.emails.values())

    def done(self, handle: str) -> bool:
        try:
            return super().done(handle)
        except Refusal as refusal:
            if not self._too_new(refusal):
                raise
        # The VMs are missing now, and a fill asks for them only a few times more.
        time.sleep(time.monotonic() - self._prepared)
        return True

    def grow(self, pool: str, placement: Placement, count: int) -> tuple[str, int]:
        if pool != HEAD and self.state.head_first:
            deadline = time.monotonic() + _HEAD_START
            calls.until(lambda: bool(self.members(HEAD)) or time.monotonic() > deadline, "the head")
            self.state.head_first = False
        while True:
            try:
                return super().grow(pool, placement, count)
            except Refusal as refusal:
                if not self._too_new(refusal):
                    raise
            time.sleep(calls.pause(time.monotonic() - self._prepared))

    def renew_boot_scripts(self) -> None:
        """Each request for VMs brings its own script."""

    def finish(self, full: Collection[str], again: int = 2) -> None:
        record = self._record(full)
        for head in self.listing(HEAD, detailed=True):
            if tags.STOPPED in head["labels"]:
                updates.carry_out(self.updates([head]))
            metadata = bodies.metadata_of(head["metadata"])
            if bodies.as_map(metadata.get(RECORD)) != record:
                items = bodies.as_items({**metadata, RECORD: json.dumps(record)})
                body = {"items": items, "fingerprint": head["metadata"]["fingerprint"]}
                try:
                    self.api.write(f"update the VM {head['name']}", "POST", f"{head['selfLink']}/setMetadata", body)
                except GcpError as error:
                    # Another controller wrote since the listing, most likely this very record.
                    if error.status != 412 or not again:
                        raise
                    self.finish(full, again - 1)

    def stop(self, record: Stop, check: bool) -> list[Change]:
        return stopping.stop(self, record, check)

    def still_billed(self) -> list[str]:
        return stopping.still_billed(self)

    def mark_limits(self, tag: str) -> bool:
        for head in self.listing(HEAD, detailed=True):
            if (labels := tags.with_limits(head["labels"], tag, bodies.MOST_LABELS)) != head["labels"]:
                body = {"labels": labels, "labelFingerprint": head["labelFingerprint"]}
                self.api.begin(f"label the VM {head['name']}", "POST", f"{head['selfLink']}/setLabels", body)
                return True
        return False

    def destroy(self, check: bool) -> tuple[list[str], list[str]]:
        wait([self._granting] if self._granting else [])
        records = [bodies.as_map(bodies.metadata_of(vm.get("metadata")).get(RECORD)) for vm in self.listing(HEAD, True)]
        recorded = [grant for record in records for grant in grants.on_record(record)] + self.state.grants
        # The accounts first, so that the head makes no more VMs. Their trouble must not keep the VMs billing.
        withdrawing = calls.start(self.accounts.destroy, recorded, check)
        wait([withdrawing])
        deleted, kept = teardown.destroy(self.api, self.layout.subnet, check)
        withdrawn, notes = withdrawing.result()
        return withdrawn + deleted, kept + notes

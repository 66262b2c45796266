"""One cluster on GCP, from the first check to its removal."""

from __future__ import annotations

import dataclasses
import json
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from .._cloud import calls, rights, tags
from .._cloud.data import Json, dig
from .._cloud.model import Change, Refusal, Supply, Survey, Vm
from .._cloud.spec import HEAD, Placement, path_of
from .._core.values import InputError, refuse
from . import bodies, families, grants, names, policies, teardown, upkeep
from .accounts import Accounts
from .api import Api, last
from .errors import GcpError
from .network import Layout, NetworkState
from .pools import GcpPools
from .spec import GcpCluster, region_of

# A pool may be empty, so the head's metadata holds the pinned images, and the `initial` that each pool was brought to.
# It lists the roles that we granted too, which no single call could find.
RECORD = tags.PREFIX + "record"
# How long pools wait for the head to take its share of a quota that is too small for all.
_HEAD_START = 10.0


class GcpCloud(GcpPools):
    provider = "gcp"

    def __init__(self, cluster: GcpCluster, memo: dict[str, Any] | None = None) -> None:
        api = Api(cluster.name, cluster.project, cluster.auth, cluster.region)
        super().__init__(api, cluster.region, tags.POOL, dict(memo or {}))
        self.layout = Layout(
            api, cluster.name, cluster.region, cluster.network, cluster.ssh.allowed_cidrs, self.memo.get("jupyter")
        )
        self.accounts = Accounts(api, cluster, self.layout.subnet, self.memo)
        self.cluster = self.accounts.equipped()
        self._granting: Future[list[str]] | None = None
        self._prepared = -math.inf
        self.blueprints = {pool: self._blueprint(pool) for pool in cluster.machines}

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

    def equip(self, public_keys: Sequence[str], boot_scripts: Mapping[str, str]) -> None:
        # Whoever may log in to the head may log in to new workers too, whichever controller makes them.
        keys = [*self.memo.get("keys", []), *public_keys]
        for pool, blueprint in self.blueprints.items():
            first = (RECORD, json.dumps(self._record(()))) if pool == HEAD else ("startup-script", boot_scripts[pool])
            address, account = (
                self.memo.get(key, "") if pool == HEAD else "" for key in ("head_address", "own_account")
            )
            self.blueprints[pool] = dataclasses.replace(
                blueprint,
                address=address,
                account=account,
                maker=self.memo.get("maker", ""),
                first_keys=keys,
                first_metadata=[first],
            )

    def _record(self, full: Collection[str]) -> Json:
        """Only a pool that scales has a size of its own to keep."""
        bounds = {pool: machine.bounds for pool, machine in self.cluster.pools.items() if pool in full}
        used = {bodies.image_path(each.machine.image, self.api.project) for each in self.blueprints.values()}
        scaled = bounds if rights.SCALE in self.memo.get("purposes", []) else {}
        extras = {"bounds": {pool: list(its) for pool, its in scaled.items()}, "grants": self.memo.get("grants")}
        return {
            **{key: value for key, value in extras.items() if value},
            "initial": {pool: first for pool, (low, first, high) in bounds.items() if low < high},
            "pins": {asked: path for asked, path in self.catalogue.pins.items() if asked in used},
        }

    def account(self) -> str:
        return self.api.login.account()

    def login_keys(self, vm: Vm) -> list[str]:
        lines = bodies.metadata_of(dig(self.api.get(vm.parent, fields="metadata"), "metadata")).get("ssh-keys", "")
        return [line.partition(":")[2] for line in lines.splitlines() if " " in line]

    def survey(self, await_baked: Callable[[], object]) -> Survey:
        cluster = self.cluster
        # In this order, a misspelt project or zone is reported before the errors that it causes in the other calls.
        notes, network, (found, requests), look = calls.together(
            partial(self.catalogue.check_place, self.blueprints.values()),
            partial(NetworkState, self.layout),
            self.look,
            self.accounts.look,
        )
        for zone in {last(vm["zone"]) for vm in found}:
            if region_of(zone) != cluster.region:
                fix = f"The cluster has VMs in {zone} and cannot move to another region: remove it first"
                raise refuse("zone", ", ".join(cluster.zone), fix)
        vms = [self.describe(vm) for vm in found]
        survey = Survey(vms, requests=requests, exists=bool(network.found or found or requests), cidr=network.cidr)
        head = next((vm for vm in found if vm["labels"][tags.POOL] == HEAD), None)
        metadata = bodies.metadata_of(dig(head, "metadata"))
        record = bodies.as_map(metadata.get(RECORD))
        self.catalogue.pins.update(record.get("pins", {}))
        marks, wanted = record.get("initial", {}), self._record(cluster.pools)["initial"]
        for pool in cluster.pools:
            # A fixed pool counts as started once it has VMs.
            if (marks.get(pool) == wanted[pool]) if pool in wanted else any(vm.pool == pool for vm in vms):
                survey.started.add(pool)

        updates = upkeep.changes_of(self.upkeep(found))
        survey.changes, survey.notes = [*network.changes(), *updates], notes
        self.memo["grants"] = [list(grant) for grant in grants.on_record(record)]
        await_baked()
        self.accounts.plan(look, head, self._images(), survey)
        bounds = self._record(cluster.pools).get("bounds", {})
        survey.steady = {
            pool for pool in survey.started if pool in bounds and dig(record, "bounds", pool) == bounds[pool]
        }
        survey.changes += [
            Change(path_of(pool), "autoscaler's min, initial and max", dig(record, "bounds", pool), bounds.get(pool))
            for pool in cluster.pools
            if head and dig(record, "bounds", pool) != bounds.get(pool)
        ]
        survey.changes += [
            Change(path_of(pool), "initial", marks.get(pool), wanted.get(pool))
            for pool in sorted({*marks, *wanted})
            if head and marks.get(pool) != wanted.get(pool)
        ]
        self.memo.update(
            head_address="" if network.changes() else network.address,
            keys=bodies.keys_of(metadata, cluster.ssh.user),
            upkeep=bool(updates),
        )
        if cluster.network.has_firewall:
            survey.notes += cluster.network.notes(cluster.ssh)
        else:
            survey.notes.append(
                f"Your firewall rules must let VMs tagged {self.layout.node_tag} reach each other, and you reach port"
                f" 22 of the one tagged {self.layout.head_tag}. To have such rules made, set network.firewall: true."
            )
        return survey

    def _images(self) -> Iterator[str]:
        """Those of the pools. Only an image with a policy of its own needs resolving here."""
        for pool in self.cluster.pools:
            path = bodies.image_path(self.blueprints[pool].machine.image, self.api.project)
            if baked := dig(self.memo, "baked", path_of(pool), "id"):
                yield self.api.path(baked)
            else:
                yield self._image(pool)["path"] if grants.is_private(path, self.api) else path

    def _image(self, pool: str) -> Json:
        """The file's image, whether or not a baked one stands in for it."""
        try:
            return dict(self.memo["images"][self.catalogue.image(self.blueprints[pool])["asked"]])
        except InputError:
            # The running VMs outlive their image. A new one will fail, in the cloud's own words.
            asked = bodies.image_path(self.blueprints[pool].machine.image, self.api.project)
            return {"asked": asked, "path": self.catalogue.pins.get(asked, asked), "disk_gb": 0, "architecture": None}

    def hand_over(self) -> dict[str, Any]:
        pools = self.cluster.pools
        images, shapes = calls.together(
            lambda: calls.each(self._image, pools), lambda: calls.each(self.catalogue.resources, pools.values())
        )
        baked = {path: its for path, its in self.memo["baked"].items() if path != HEAD}
        built_in = {size: self.memo["built_in"][size] for sizes in shapes for size in sizes}
        return {
            "cluster": {"auth": "metadata", "project": self.api.project},
            "memo": {"images": {image["asked"]: image for image in images}, "built_in": built_in, "baked": baked},
            "shapes": dict(zip(pools, shapes)),
        }

    def supply(self, pools: Sequence[str]) -> Supply:
        supply = self.catalogue.supply({pool: self.blueprints[pool] for pool in pools})

        def most(pool: str, quota: str) -> float:
            needs = (each.get(quota, 0) for (its, _), each in supply.needs.items() if its == pool)
            return max(needs, default=0) * self.cluster.machine(pool).bounds[1]

        self.memo["head_first"] = any(
            most(HEAD, quota) and sum(most(pool, quota) for pool in pools) > left
            for quota, left in supply.quota.items()
        )
        supply.notes.append("Prices are not shown for GCP: see https://cloud.google.com/products/calculator.")
        return supply

    def images(self, place: str | None) -> families.Families:
        return families.Families(self.api, self.cluster, place)

    def prices(self) -> dict[tuple[str, Placement], float]:
        return {}

    def prepare(self) -> str:
        if self.memo.get("to_make"):
            self._prepared = time.monotonic()
        calls.together(self._make_network, self.accounts.make)
        # Begun now, so that the minutes which roles take to arrive pass while the VMs boot.
        self._granting = calls.start(self.accounts.grant)
        if self.memo.pop("attach", False):
            self._granting.result()
            calls.each(self.accounts.attach, self.members(HEAD))
        # Now rather than at the end, since a new key or tag may be what lets this run log in.
        if self.memo.pop("upkeep", False):
            upkeep.carry_out(self.upkeep(self.listing(detailed=True)))
        return str(self.memo["head_address"])

    def _make_network(self) -> None:
        if not self.memo.get("head_address"):
            network = NetworkState(self.layout)
            network.apply()
            self.memo["head_address"] = network.address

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
        if pool != HEAD and self.memo.get("head_first"):
            deadline = time.monotonic() + _HEAD_START
            calls.until(lambda: bool(self.members(HEAD)) or time.monotonic() > deadline, "the head")
            self.memo["head_first"] = False
        while True:
            try:
                return super().grow(pool, placement, count)
            except Refusal as refusal:
                if not self._too_new(refusal):
                    raise
            time.sleep(calls.pause(time.monotonic() - self._prepared))

    def rebuilds(self, head: Vm) -> bool:
        return self.needs_rebuild(self.cluster.head, head)

    def renew_head(self, head: Vm) -> None:
        self.renew(head)

    def finish(self, full: Collection[str], again: int = 2) -> None:
        record = self._record(full)
        for head in self.listing(HEAD, detailed=True):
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

    def destroy(self, check: bool) -> tuple[list[str], list[str]]:
        wait([self._granting] if self._granting else [])
        records = [bodies.as_map(bodies.metadata_of(vm.get("metadata")).get(RECORD)) for vm in self.listing(HEAD, True)]
        recorded = [grant for record in (*records, self.memo) for grant in grants.on_record(record)]
        # The accounts first, so that the head makes no more VMs. Their trouble must not keep the VMs billing.
        withdrawing = calls.start(self.accounts.destroy, recorded, check)
        wait([withdrawing])
        deleted = teardown.destroy(self.api, self.layout.subnet, check)
        withdrawn, notes = withdrawing.result()
        return withdrawn + deleted, notes

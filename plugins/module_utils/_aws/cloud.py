"""One cluster on AWS, from the first check to its removal."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from .._cloud import calls, ownership, tags
from .._cloud.data import Json
from .._cloud.model import DELETING, NOT_OFFERED, Capacity, Change, CloudError, Observed, Refusal, Vm
from .._cloud.prerequisites import Prerequisites
from .._cloud.prices import Billing, Slot
from .._cloud.provider import HeadInputs
from .._cloud.rights import SCALE
from .._cloud.spec import HEAD, Placement, path_of
from .._cloud.stops import Stop
from .._core.boot_script import OLD_HEAD
from .._core.values import refuse
from . import bodies, choices, images, instances, prices, roles, stopping, tagging, teardown, templates, user_data
from .bodies import Blueprint
from .client import Client
from .errors import AwsError
from .layout import Layout
from .parts import TEMPLATE
from .pools import AwsPools
from .site import Site
from .spec import AwsCluster
from .state import AwsState
from .tokens import round_of
from .turn import AwsTurns

# The names of the public images whose systemd is too old for a head with workers.
_OLD_SYSTEMD = re.compile(r"(?i)ubuntu.{0,12}(16|18|20)\.04|amzn2-|amazon linux 2\b|(rocky|almalinux( os)?|rhel)[- ]8")
_SHAPE = ("cpus", "memory", "gpus", "gpu_type")


class AwsCloud(AwsPools):
    def __init__(self, cluster: AwsCluster, state: AwsState) -> None:
        super().__init__(Client(cluster.name, cluster.region, cluster.profile, cluster.auth), state)
        marks = tags.make(cluster.name, cluster.tags)
        self.layout = Layout(cluster.name, cluster.network, marks, cluster.ssh.allowed_cidrs, state.jupyter)
        self.roles = roles.Roles(self.client, cluster, state)
        self._prices = prices.AwsPrices(self.client)
        self._as_written = cluster
        self._site: Site | None = None
        self._keys: Sequence[str] = ()
        self._scripts: Mapping[str, str] = {}
        self._follow_state()

    def _follow_state(self) -> None:
        self.cluster = choices.narrowed(self._as_written, self.state)
        self.blueprints = {pool: self._blueprint(pool) for pool in self.cluster.machines}

    def _blueprint(self, pool: str) -> Blueprint:
        cluster, state, machine, is_head = self.cluster, self.state, self.cluster.machine(pool), pool == HEAD
        return Blueprint(
            pool=pool,
            subject=path_of(pool),
            single=is_head,
            machine=machine,
            tags=tags.make(cluster.name, {"Name": f"{cluster.name}-{pool}", **machine.tags}, pool),
            user=cluster.ssh.user,
            public_ip=cluster.network.has_public_ip if is_head else cluster.network.has_public_workers,
            # The head gets ours in `grant`.
            profile=machine.instance_profile or (None if is_head else state.profiles.get(pool)),
            # Whoever may log in to the head may log in to new workers too, whichever controller makes them.
            keys=[*state.keys, *self._keys, *cluster.ssh.public_keys],
            script=self._scripts.get(pool, ""),
            first_tags=[
                (tags.MAKER, state.maker),
                (tags.LIMITS, tags.NO_LIMITS) if is_head else (tagging.HEAD_ADDRESS, state.head_address),
            ],
        )

    def set_boot_inputs(self, public_keys: Sequence[str], boot_scripts: Mapping[str, str]) -> None:
        self._keys, self._scripts = public_keys, boot_scripts
        self._follow_state()

    @property
    def place(self) -> str:
        self.client.load("sts")
        account, _ = calls.together(lambda: self.client.account, partial(self.client.load, "ec2"))
        return f"{account}/{self.client.region}"

    def preload(self) -> None:
        self.client.load("ec2", "iam", "ssm", "servicequotas", "pricing")

    def turn_store(self) -> AwsTurns:
        return AwsTurns(self.client, self.layout.tags)

    def account(self) -> str:
        return self.client.caller

    def login_keys(self, vm: Vm) -> list[str]:
        return user_data.keys_of_instance(self.client, vm.identity)

    def prerequisites(self) -> Prerequisites:
        uses_spot = any(machine.spot for machine in self._as_written.machines.values())
        return roles.spot_role(self.client) if uses_spot else Prerequisites()

    def observe(self, await_baked: Callable[[], object]) -> Observed:
        written, state, catalogue = self._as_written, self.state, self.catalogue
        if state.access and state.access.max_cost and stopping.leaves_nat(written):
            fix = (
                "At that limit the NAT gateway would stay billed, since a head with no public address reaches AWS"
                " through it and cannot delete it. Remove network.public_ip, or use network.subnet, or unset it"
            )
            raise refuse("ray_max_cost", state.access.max_cost, fix)
        self.client.load("sts")
        # In this order, a wrong sign-in or region is reported before the errors that it causes in the other calls.
        _, zones, offered, site, found, named, our_roles = calls.together(
            self.account,
            catalogue.zones,
            partial(catalogue.offered, {size for machine in written.machines.values() for size in machine.size}),
            partial(Site, self.client, written, self.layout),
            self.listing,
            self.roles.named_roles,
            self.roles.read if state.access else dict,
        )
        self._site, records = site, templates.records(site.network.found[TEMPLATE])
        for marks in (*map(tagging.of, found), *records.values()):
            if tagging.PINNED in marks and marks[tags.POOL] in written.machines:
                state.pins.setdefault(marks[tagging.IMAGE], marks[tagging.PINNED])
        allowed, head = site.allowed_zones(zones), self._only_head(found)
        if not found:
            catalogue.read_ahead(placement for machine in written.machines.values() for placement in machine.placements)
        unsized = choices.keep_sizes(written, state, self.blueprints, found)
        new = [each for each in self.blueprints.values() if each.image not in state.pins or each.pool in unsized]
        state.keys, state.former_head, our_roles, *_ = calls.together(
            partial(user_data.keys_of_instance, self.client, head["InstanceId"]) if head else list,
            str if head else self._former_head,
            partial(self.roles.check_caller, our_roles),
            partial(catalogue.shapes, offered.keys()),
            partial(catalogue.resolve, new),
            partial(catalogue.resolve_pinned, [each for each in self.blueprints.values() if each not in new]),
        )
        for pool in unsized:
            architecture = catalogue.image(self.blueprints[pool])["architecture"]
            state.sizes[pool] = choices.default_size(architecture, allowed[pool], offered)
        state.zones = choices.zones(written, state, allowed, offered, list(map(bodies.describe, found)))
        state.head_zone, state.expected_address = site.home_of_head(self.blueprints[HEAD], found)
        self._follow_state()
        site.record(state, self.blueprints)

        observed = Observed([], exists=bool(found or site.network.exists), cidr=site.cidr)
        observed.changes = site.changes(self.blueprints)
        state.update_network = bool(observed.changes)
        staying = head if head and not self.rebuilds(self.describe(head)) else None
        state.head_address = staying["PrivateIpAddress"] if staying else ""
        await_baked()
        self._plan_roles(our_roles, named, staying, records, observed)
        observed.vms = [self.describe(instance) for instance in found]
        names = {pool: self.template_name(pool) for pool in written.pools}
        state.templates = templates.plan(site.network.found[TEMPLATE], names, self._marks(), observed)
        rounds = {each["LaunchTemplateName"]: round_of(each) for each in site.network.found[TEMPLATE]}
        state.rounds = {pool: rounds[name] for pool, name in state.templates.items()}
        observed.changes += [
            Change(path_of(pool), "last launch", "unfinished", "finished") for pool in self.tokens.take_up(found)
        ]
        updates = [change for changes, _ in self.updates(found) for change in changes]
        observed.changes, state.update_vms = observed.changes + updates, bool(updates)
        observed.notes += self._notes(staying)
        return observed

    def _only_head(self, found: Sequence[Json]) -> Json | None:
        heads = [each for each in found if (vm := bodies.describe(each)).pool == HEAD and vm.state != DELETING]
        if len(heads) > 1:
            ids = " and ".join(each["InstanceId"] for each in heads)
            raise CloudError(f"The cluster has more than one head: {ids}. Terminate all but one, or run down.")
        return next(iter(heads), None)

    def _former_head(self) -> str:
        """One that lives was too new for the last listing, and its own token must be sent again."""
        heads = self.client.launched({**self.client.ours, f"tag:{tags.POOL}": HEAD})
        ended = [each for each in heads if each["State"]["Name"] not in instances.LIVE]
        return str(max(ended, key=lambda each: each["LaunchTime"])["InstanceId"]) if ended else ""

    def _plan_roles(
        self,
        found: Mapping[str, roles.Found],
        named: Mapping[str, str],
        head: Json | None,
        records: Mapping[str, Mapping[str, str]],
        observed: Observed,
    ) -> None:
        pools = self.cluster.pools
        attached = {pool: its.get(f"{tagging.SETTING}instance_profile", "") for pool, its in records.items()}
        attached |= {HEAD: bodies.profile_of(head)} if head else {}
        if self.state.access:
            sources = {each for pool in pools for each in self.catalogue.sources(self.blueprints[pool])}
            self.roles.plan(found, named, attached, sources, observed)
        else:
            self.state.profiles = {pool: name for pool, name in attached.items() if name in self.roles.names.values()}
        self._follow_state()

    def _marks(self) -> dict[str, dict[str, str]]:
        scaled = SCALE in self.state.purposes
        return {pool: templates.marks_of(machine, scaled) for pool, machine in self.cluster.pools.items()}

    def _notes(self, head: Json | None) -> list[str]:
        cluster, access = self.cluster, self.state.access
        notes = cluster.network.notes(cluster.ssh) if cluster.network.firewall else []
        if not cluster.network.firewall:
            notes.append("Your security groups must let the VMs reach each other, and you reach port 22 of the head.")
        if (
            head
            and self.state.keys
            and not all(ownership.is_among(key, self.state.keys) for key in cluster.ssh.public_keys)
        ):
            notes.append(
                "A key of ssh.public_keys is new. AWS gives keys to new VMs only: add it to the running head's"
                " ~/.ssh/authorized_keys yourself."
            )
        if access and access.for_run and cluster.head.spot:
            notes.append(
                "AWS cannot stop a Spot head. While it holds results, it runs and is billed until you fetch them."
            )
        if access and access.limit:
            left = "The NAT gateway is billed until then." if stopping.leaves_nat(cluster) else "None of it is billed."
            notes.append(
                f"At the limit of {access.limit} the head deletes the workers and then itself, with their disks. Until"
                f" you run down, the network, the launch templates and the roles remain. {left}"
            )
        return notes

    def capacity(self, pools: Sequence[str]) -> Capacity:
        blueprints = {pool: self.blueprints[pool] for pool in pools}
        cut_off = calls.start(lambda: self._site.without_internet(blueprints) if self._site else [])
        capacity = self.catalogue.capacity(blueprints)
        capacity.problems += cut_off.result()
        if HEAD in pools and self.cluster.pools:
            name = self.state.images[blueprints[HEAD].image]["name"]
            capacity.problems += [f"The head's image is {name}. {OLD_HEAD}."] if _OLD_SYSTEMD.search(name) else []
        if self.cluster.network.has_nat and self.cluster.pools:
            capacity.notes.append("The NAT gateway bills each GB that a worker downloads.")
        return capacity

    def images(self, place: str | None) -> images.Images:
        return images.Images(self.client, self.cluster, place)

    def billing(self, slots: Sequence[Slot], rough: bool = False) -> Billing:
        """`observe` has looked up every image that is still there."""
        known = {
            pool: self.state.baked.get(its.subject) or self.state.images.get(its.image)
            for pool, its in self.blueprints.items()
        }
        return prices.billing(self.cluster, slots, {pool: image["disk_gb"] for pool, image in known.items() if image})

    def price_list(self) -> prices.AwsPrices:
        return self._prices

    def head_inputs(self) -> HeadInputs:
        pools, state = self.cluster.pools, self.state
        known = self.catalogue.shapes({size for machine in pools.values() for size in machine.size})
        shapes = {size: {key: shape[key] for key in _SHAPE} for size, shape in known.items()}
        by_pool: dict[str, Mapping[str, object]] = {
            "subnets": state.subnets,
            "templates": state.templates,
            "profiles": state.profiles,
        }
        own: Json = {key: {pool: its[pool] for pool in pools if pool in its} for key, its in by_pool.items()}
        own["pins"] = {self.blueprints[pool].image: state.pins[self.blueprints[pool].image] for pool in pools}
        own["baked"] = {path: image for path, image in state.baked.items() if path != HEAD}
        return HeadInputs(
            cluster={"auth": "metadata", "profile": None},
            state={**own, "head_address": state.head_address},
            shapes=dict.fromkeys(pools, shapes),
        )

    def prepare(self) -> str:
        """Reserving an address would fix the head's zone before it is known which has room. So a new head has none."""
        calls.together(self.roles.apply, self._make_network)
        return self.state.head_address

    def _make_network(self) -> None:
        def make_templates() -> None:
            calls.each(self.make_template, self.cluster.pools.keys() - self.state.templates.keys())

        if self.state.update_network:
            self._site = Site(self.client, self._as_written, self.layout)
            self._site.apply(self.state, self.blueprints, make_templates)
        else:
            make_templates()

    def launch_single(self, pool: str, placement: Placement, address: str = "") -> tuple[str, Json]:
        """The head, where its workers expect it if that can be."""
        state = self.state
        at_home, promised = placement.zone == state.head_zone, bool(state.head_address and self.cluster.pools)
        if promised and not at_home:
            raise Refusal(NOT_OFFERED, f"The workers wait for the head in {state.head_zone} already.")
        try:
            handle, head = super().launch_single(pool, placement, state.expected_address if at_home else "")
        except AwsError as error:
            if promised or error.code != "InvalidIPAddress.InUse":
                raise
            handle, head = super().launch_single(pool, placement)
        state.head_zone, state.head_address = placement.zone, head["PrivateIpAddress"]
        state.expected_address = state.head_address
        self._follow_state()
        return handle, head

    def grant(self) -> list[str]:
        """And all else that the VMs did not have to wait for."""

        def attach() -> None:
            for head in self.members(HEAD) if self.state.attach else ():
                if head.state != DELETING:
                    self.roles.attach(head.identity)

        def update() -> None:
            calls.each(lambda step: step[1](), self.updates(self.listing()) if self.state.update_vms else ())

        calls.together(attach, update, self._site.network.await_nat if self._site else dict)
        return self.roles.notices

    def renew_boot_scripts(self) -> None:
        """Each request for VMs brings its own script."""

    def finish(self, full: Collection[str]) -> None:
        """The autoscaler needs the template of a pool that has no VM yet. Otherwise the next run makes it again."""
        short = [pool for pool in self.cluster.pools if pool not in full and SCALE not in self.state.purposes]
        unused = {pool for pool, vms in zip(short, calls.each(self.members, short)) if not vms}
        kept = {name: pool for pool, name in self.state.templates.items() if pool not in unused}
        marks = {
            name: {**(self._marks()[pool] if pool in full else {}), **self.tokens.closing(pool)}
            for name, pool in kept.items()
        }
        templates.keep_only(self.client, marks)

    def start(self, head: Vm) -> None:
        instances.start(self.client, head.identity)

    def stop(self, record: Stop, check: bool) -> list[Change]:
        return stopping.stop(self, record, check)

    def still_billed(self) -> list[str]:
        return stopping.still_billed(self)

    def mark_limits(self, tag: str) -> bool:
        heads = [vm.identity for vm in self.members(HEAD) if vm.state != DELETING and vm.limits != tag]
        instances.tag(self.client, heads, {tags.LIMITS: tag})
        return bool(heads)

    def destroy(self, check: bool) -> tuple[list[str], list[str]]:
        """The roles go last, since a VM that outlives its profile cannot be given one of the same name."""
        finding, listing = calls.start(self.roles.find_to_delete), calls.start(self.listing)
        deleted, copies = teardown.destroy(self.client, check)
        withdrawn, notes = self.roles.destroy(finding.result(), set(map(bodies.profile_of, listing.result())), check)
        return deleted + withdrawn, tags.note_on_copies(copies) + notes

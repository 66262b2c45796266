"""Checks that the probed hosts make one cluster, before anything is changed on any of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ansible import context

from ..module_utils._core.settings import ClusterSettings, Settings
from ..module_utils._core.values import InputError, listed, refuse
from ..module_utils._core.versions import fingerprint
from ..module_utils._system.records import Cluster, Lock, Probe
from ..plugin_utils._access import jupyter_tls
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible import host_limit, own_turn
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._commands import serve_file
from ..plugin_utils._planning import cluster_plan, host_disruption, wheel_routes
from ..plugin_utils._settings import conda_file, usage
from ..plugin_utils._transfer import file_mounts


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            return self._plan(args)
        except InputError:
            own_turn.end(wait=True)
            raise

    def _plan(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        done, self.later = host_limit.split_at_batch(self.vars)
        results = self.registered(args["settings_var"])
        own = results[self.vars["inventory_hostname"]]
        self.head: str | None = own["head"]
        if self.changes.check and self.head in done:
            # In check mode, an earlier batch has not really set up the head.
            results = {**self.registered(args["settings_var"], [self.head]), **results}
        self.token = (args["token"] or "").strip()
        self.settings = {host: result["settings"] for host, result in results.items()}
        self.probes = self.registered(args["probe_var"], list(results))
        self.peer = args["head_probe"] if self.head and self.head not in self.probes else None
        self.others = {look["item"]: look for look in args["other_probes"] if "address" in look}
        on_a_cloud = "rayfleet_cloud" in self.vars
        # A cloud's plays hold only some of its workers, and ray_min_workers counts them all.
        hosts = {
            *self.vars["ansible_play_hosts_all"],
            *(self.vars["groups"].get("ray_workers", ()) if on_a_cloud else ()),
        }
        workers = list(hosts - {self.head})
        self._require_workers(workers, own["settings"])
        for each in self.settings.values() if "rayfleet.cluster.ray_env" in self.vars["ansible_role_names"] else ():
            file_mounts.sources(each)
        if own["probe_scope"] == "node":
            serve_file.check(self.settings.values(), self.vars["ansible_inventory_sources"])
        if self.peer and self.head in self.later and not (self.peer["node"] and self._has_lock(self.peer)):
            raise host_limit.head_comes_later(str(self.head))
        images, network = (args["pool_images"], args["network"]) if on_a_cloud else ((), None)
        plan = cluster_plan.environment(
            self.head, self.settings, self.probes, self.peer, images, args["pool_packages"] if on_a_cloud else ()
        )
        if not self.head and done[0] not in self.probes:
            # With no head to keep it, every batch takes the lock from the play's first host.
            plan.update(leader=done[0], resolve=not own["settings"]["env_path"])
        at_head = self.peer or self.probes.get(self.head or "", {})
        work = {host: cluster_plan.work(self.settings[host], probe, plan) for host, probe in self.probes.items()}
        self._require_earlier_phases(own, plan["lock"])
        if plan["resolve"] and plan["leader"] in work:
            # The leader needs its wheels for the lock, and so not again for the install.
            plan["send_wheels"], work[plan["leader"]]["send_wheels"] = work[plan["leader"]]["send_wheels"], False
        plan.update(
            head=self.head,
            has_head=self.head in done,
            token=at_head.get("token"),
            workers=len(workers),
            running=bool(at_head.get("running")),
            ids={host: result["id"] for host, result in results.items()},
            work=work,
            routes=wheel_routes.of(self.settings, {host: self.probes[host] for host in work if work[host]["install"]}),
            conda_needs_driver=plan["resolve"] and cluster_plan.solves_for_driver(own["settings"]),
        )
        if own["probe_scope"] == "node":
            plan.update(self._plan_nodes(own["settings"], at_head, network))
        for warning in (*conda_file.warnings(own["settings"]["conda_file"]), *self._slow_settings(len(self.probes))):
            self._display.warning(warning)
        return plan

    def _has_lock(self, probe: Mapping[str, Any]) -> bool:
        return bool(probe["lock"] or next(iter(self.settings.values()))["env_path"])

    def _require_workers(self, workers: Sequence[str], settings: ClusterSettings) -> None:
        # An image's builder needs none of the others.
        fewest = 0 if "rayfleet_builders" in self.vars["group_names"] else settings["min_workers"]
        if problem := cluster_plan.shortfall(self.head, len(workers), self.lost(), fewest):
            raise InputError(f"{problem} Nothing was changed.")
        count = len({*workers, *self.vars["groups"].get(settings["workers_group"], [])} - {self.head})
        if "rayfleet_cloud" not in self.vars and workers and (settings["min_workers"] or 0) > count:
            raise refuse("ray_min_workers", settings["min_workers"], f"The inventory has {count} workers; use no more")

    def _require_earlier_phases(self, own: Mapping[str, Any], lock: Lock | None) -> None:
        """A phase that runs alone needs what the phases before it have left."""
        phases = own["phases"]
        uses_env = own["probe_scope"] == "node" or ("ray_code" in phases and own["settings"]["setup_commands"])
        lacking = [
            host
            for host, probe in self.probes.items()
            if cluster_plan.lacks_environment(self.settings[host], probe, lock)
        ]
        if uses_env and "ray_env" not in phases and lacking:
            raise InputError(
                f"The environment for these settings is not installed on {listed(lacking)}, and --tags or --skip-tags "
                "leaves out the phase that installs it. Include the tag ray_env."
            )
        only_verifies = own["for_node"] and "ray_verify" in phases and "ray_start" not in phases
        if only_verifies and (stopped := [host for host, probe in self.probes.items() if not probe["node"]]):
            raise InputError(f"There is no node to verify on {listed(stopped)}. Include the tag ray_start.")

    def _plan_nodes(self, common: Settings, at_head: Probe, network: str | None) -> dict[str, Any]:
        head, running = self.head, bool(at_head.get("running"))
        for each in self.settings.values() if "rayfleet_cloud" not in self.vars else ():
            usage.require_target("hosts", each, ["up"])
        later = {host: self.others[host]["address"] for host in self.later if host in self.others}
        inventory = self.vars["groups"]["all"]
        cluster = cluster_plan.cluster(head, self.settings, self.probes, self.peer, inventory, network, later)
        self._require_token(common)
        head_settings = self.settings.get(head or "", common)
        if head:
            self._require_all_can_follow(head, head_settings, at_head, cluster)
        if head in self.settings:
            jupyter_tls.for_jupyter(head_settings)
        # A cluster that does not run has nothing to lose, so each node starts in the call that writes it.
        together = bool(head) and not running and common["batch_size"] is None
        nodes = {
            "cluster": cluster,
            "dashboard_url": cluster_plan.dashboard_url(cluster["head"][0], head_settings, at_head),
            "start_together": together,
            "new_head": head if together else None,
        }
        plan: dict[str, Any] = {"nodes": nodes}
        new_token = bool(self.token and running and at_head["token"] not in (None, fingerprint(self.token)))
        lock_id = None if common["env_path"] else (at_head.get("lock") or {}).get("id", "")
        if found := host_disruption.of_hosts(head, cluster["head"][0], self.probes, new_token, lock_id, bool(network)):
            plan.update(disruption=found[0]._asdict(), witness=found[1])
        return plan

    def _require_all_can_follow(self, head: str, settings: Settings, at_head: Probe, cluster: Cluster) -> None:
        """A change to the whole cluster needs every node in the run, and the head no later than the workers."""
        groups, selected = self.vars["groups"], self.vars["ansible_play_hosts_all"]
        nodes = {head, *groups.get(settings["workers_group"], []), *at_head["members"]} - set(selected)
        left_out = [host for host in groups["all"] if host in nodes] if self.vars.get("ansible_limit") else []
        if not left_out and head not in self.later:
            return
        address = cluster["head"]
        if head not in self.probes:
            address = [address[0], int(self.vars["hostvars"][head].get("ray_port") or address[1])]
        change = host_limit.cluster_change(
            settings,
            at_head,
            address=address,
            token=fingerprint(self.token) if self.token else None,
            members=cluster["members"],
            others=[look["node"] for host, look in self.others.items() if host in left_out],
        )
        if change:
            raise host_limit.concerns_all(change, left_out) if left_out else host_limit.head_comes_later(head)

    def _require_token(self, settings: Settings) -> None:
        joined = None if self.head else settings["head_address"]
        if joined and settings["auth_mode"] == "token" and not self.token and not Cache(settings).read("token"):
            raise InputError(
                f"ray_head_address is {joined[0]!r}, and its token is not known. Set ray_auth_token, "
                f"put it in {settings['state_dir']}/token, or set ray_auth_mode to disabled if that head has none."
            )

    def _slow_settings(self, hosts: int) -> Iterator[str]:
        forks = context.CLIARGS.get("forks", hosts)
        if forks < min(hosts, 50):
            yield f"forks is {forks}, so {hosts} hosts take turns. Set forks = 64 under [defaults] in ansible.cfg."
        if not self.is_local and not self._is_pipelining_enabled("new"):
            more = (
                f" forks is {forks}; raise it to the number of hosts as the cluster grows."
                if hosts <= forks < 50
                else ""
            )
            yield (
                "pipelining is off, so each task makes five SSH calls for one. "
                f"Set pipelining = true under [connection] in ansible.cfg.{more}"
            )

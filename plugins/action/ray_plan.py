"""Checks that the probed hosts make one cluster, before anything is changed on any of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ansible import context

from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError, refuse
from ..module_utils._core.versions import fingerprint
from ..plugin_utils._access import jupyter_tls
from ..plugin_utils._access.cache import Cache
from ..plugin_utils._ansible import host_limit
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._planning import cluster_plan, host_disruption
from ..plugin_utils._settings import usage
from ..plugin_utils._transfer import file_mounts


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        own = self.vars["__ray"]
        head, common = own["head"], own["settings"]
        workers = [host for host in self.vars["ansible_play_hosts_all"] if host != head]
        # An image's builder needs none of the others.
        fewest = 0 if "rayfleet_builders" in self.vars["group_names"] else common["min_workers"]
        if problem := cluster_plan.shortfall(head, len(workers), self.lost(), fewest):
            raise InputError(f"{problem} Nothing was changed.")
        listed = len({*workers, *self.vars["groups"].get("ray_workers", [])} - {head})
        if "rayfleet_cloud" not in self.vars and workers and (common["min_workers"] or 0) > listed:
            raise refuse("ray_min_workers", common["min_workers"], f"The inventory has {listed} workers; use no more")

        results = self.registered("__ray")
        settings = {host: result["settings"] for host, result in results.items()}
        for each in settings.values() if "rayfleet.cluster.ray_env" in self.vars["ansible_role_names"] else ():
            file_mounts.sources(each)
        probes = self.registered("__ray_probe")
        peer = None if not head or head in probes else self.vars["__ray_peer"]
        pools = self.vars["hostvars"]["localhost"].get("__ray_pools", {}) if "rayfleet_cloud" in self.vars else {}
        plan = cluster_plan.environment(head, settings, probes, peer, pools.get("containers", ()))
        at_head = peer or probes.get(head, {})
        plan.update(
            ids={host: result["id"] for host, result in results.items()},
            workers=len(workers),
            running=bool(at_head.get("running")),
        )
        if own["for_node"]:
            for each in settings.values() if "rayfleet_cloud" not in self.vars else ():
                usage.require_target("hosts", each, ["up"])
            cloud = self.vars["hostvars"]["localhost"] if "rayfleet_cloud" in self.vars else {}
            network = cloud.get("rayfleet_network_cidr")
            plan["cluster"] = cluster_plan.cluster(head, settings, probes, peer, self.vars["groups"]["all"], network)
            plan["token"] = at_head.get("token")
            self._require_token(head, common)
            if head and self.vars.get("ansible_limit"):
                self._require_limit_suffices(head, settings.get(head, common), at_head, plan["cluster"])
            given = self._given_token()
            new_token = bool(given and plan["running"] and plan["token"] not in (None, fingerprint(given)))
            if found := host_disruption.of_hosts(head, plan["cluster"]["head"][0], probes, new_token):
                plan.update(disruption=found[0]._asdict(), witness=found[1])
            if head in settings:
                jupyter_tls.for_jupyter(settings[head])
        for warning in self._slow_settings(len(probes)):
            self._display.warning(warning)
        return plan

    def _given_token(self) -> str:
        given = "ray_auth_token" in self.vars and self._templar.resolve_variable_expression("ray_auth_token")
        return str(given or "").strip()

    def _require_limit_suffices(
        self, head: str, settings: Settings, at_head: Mapping[str, Any], cluster: Mapping[str, Any]
    ) -> None:
        groups, selected = self.vars["groups"], self.vars["ansible_play_hosts_all"]
        nodes = {head, *groups.get("ray_workers", []), *at_head["members"]} - set(selected)
        if not (left_out := [host for host in groups["all"] if host in nodes]):
            return
        address = cluster["head"]
        if head in left_out:
            address = [address[0], int(self.vars["hostvars"][head].get("ray_port") or address[1])]
        token = self._given_token()
        change = host_limit.cluster_change(
            settings,
            at_head,
            address=address,
            token=fingerprint(token) if token else None,
            members=cluster["members"],
            others=[look["node"] for look in self.vars.get("__ray_left_out", {}).get("results", []) if "node" in look],
        )
        if change:
            raise host_limit.concerns_all(change, left_out)

    def _require_token(self, head: str | None, settings: Settings) -> None:
        given = self._given_token()
        joined = None if head else settings["head_address"]
        if joined and settings["auth_mode"] == "token" and not given and not Cache(settings).read("token"):
            raise InputError(
                f"ray_head_address is {joined[0]!r}, and its token is not known. Set ray_auth_token, "
                f"put it in {settings['state_dir']}/token, or set ray_auth_mode to disabled if that head has none."
            )

    def _slow_settings(self, hosts: int) -> Iterator[str]:
        forks = context.CLIARGS.get("forks", hosts)
        if forks < min(hosts, 50):
            yield f"forks is {forks}, so {hosts} hosts take turns. Set forks = 64 under [defaults] in ansible.cfg."
        if self._connection.transport != "local" and not self._is_pipelining_enabled("new"):
            more = (
                f" forks is {forks}; raise it to the number of hosts as the cluster grows."
                if hosts <= forks < 50
                else ""
            )
            yield (
                "pipelining is off, so each task makes five SSH calls for one. "
                f"Set pipelining = true under [connection] in ansible.cfg.{more}"
            )

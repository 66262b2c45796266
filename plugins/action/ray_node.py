"""Writes a node and describes it for later tasks, or removes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core import values
from ..module_utils._core.versions import fingerprint
from ..module_utils._node import node
from ..module_utils._removal.cluster import remove_from_host
from ..module_utils._system import ssh_keys
from ..plugin_utils._ansible import host_code
from ..plugin_utils._ansible.action import merged
from ..plugin_utils._ansible.no_room import WithoutRoom

_DESCRIPTION = ("address", "dashboard_url", "python", "user", "token_file")

host_code.for_call(node.__name__)


class ActionModule(WithoutRoom):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        if args["state"] == "absent":
            return self.call(remove_from_host, args["settings"], self.changes, args["heads"] or ())
        if missing := [name for name in ("probe", "nodes", "token") if args[name] is None]:
            raise values.InputError(f"state is present, which needs these options too: {', '.join(missing)}.")
        nodes, probe = args["nodes"], args["probe"]
        if self.vars["inventory_hostname"] == nodes["new_head"] and args["earlier"]:
            return {key: args["earlier"][key] for key in ("need", *_DESCRIPTION)}
        result = {"need": "", "runtime": probe["runtime"]} if self._is_current(args) else self._write(args)
        if args["refused_keys"] is not None and not result.get("failed"):
            result = merged(result, self.call(ssh_keys.refuse, args["settings"], args["refused_keys"], self.changes))
        if result.get("failed"):
            return result
        runtime = result.pop("runtime")
        address = "{}:{}".format(*nodes["cluster"]["head"])
        return {**result, **runtime, "address": address, "dashboard_url": nodes["dashboard_url"]}

    def _is_current(self, args: Mapping[str, Any]) -> bool:
        """The probe has compared the host's own settings. This compares what was decided for the cluster since."""
        probe, cluster = args["probe"], args["nodes"]["cluster"]
        return bool(
            probe["settled"]
            and not args["environment"].get("changed")
            and probe["token"] == (fingerprint(args["token"]) if args["token"] else None)
            and probe["node"]["head"] == cluster["head"]
            and probe["expiry"] == cluster.get("expiry")
            and probe["members"] in ({}, cluster["members"])
        )

    def _write(self, args: Mapping[str, Any]) -> dict[str, Any]:
        cluster = args["nodes"]["cluster"]
        return self.call(
            node.ensure,
            args["settings"],
            args["probe"]["address"],
            cluster,
            args["token"],
            values.variables("ray_env_vars", args["env_vars"]),
            self.changes,
            # Check mode has installed no environment for the host to find.
            python=args["environment"].get("python") if self.changes.check else None,
            # A cluster that is to end by itself gets the code that removes it.
            remover=host_code.closure("_removal.cluster") if cluster.get("expiry") else None,
            index_url=args["index_url"],
            start=args["nodes"]["start_together"],
        )

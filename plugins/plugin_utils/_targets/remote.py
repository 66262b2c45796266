"""What SSH hosts and Slurm have in common: Ansible logs in to a host from which the head's API can be reached."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError
from ...module_utils._ray import jobs
from .._access.transport import Transport, transport_to
from .._access.tunnel import dashboard_status
from .._ansible.action import HostFunction, P
from .._commands.target import HeadAccess, HeadFunction, SyncNode, Target
from .._transfer.rsync import Transfer


class RemoteTarget(Target):
    # The error for a tunnel through which the dashboard does not answer.
    no_forwarding: ClassVar[str]

    @property
    def host(self) -> str:
        return str(self.action.vars["inventory_hostname"])

    @cached_property
    def transport(self) -> Transport:
        return transport_to(self.action)

    def ask(self, function: HostFunction[P], *args: P.args, **kwargs: P.kwargs) -> dict[str, Any]:
        """Run a function on the host, and record what it has changed."""
        answer = self.action.ask(function, *args, **kwargs)
        if answer["changed"]:
            # The host describes its changes only under --diff.
            self.changes.diff += answer.get("diff") or [{}]
        return answer

    @cached_property
    def head_location(self) -> tuple[Settings, Sequence[str]]:
        """The settings with which the host finds the head, and the jobs that exist although Ray may not list them."""
        return self.settings, ()

    def on_head(self, function: HeadFunction[P], *args: P.args, **kwargs: P.kwargs) -> Mapping[str, Any]:
        return self.ask(jobs.call_here, *self.head_location, self.changes, function.__name__, args, kwargs)

    def upload(self, path: str) -> str:
        return self.action.send(path)

    def shell_commands(self, head: HeadAccess) -> list[str]:
        return self.transport.shell(self.cache, head.shell, head.sshd)

    def forward(self, head: HeadAccess, ports: Mapping[str, str]) -> dict[str, str]:
        for _ in range(2):
            local = self.transport.forward(self.cache, ports)
            # With the token, since Slurm's dashboard proxy admits an address only after it has sent one.
            if self.check or head.problem or dashboard_status(local["dashboard"], head.token) == 200:
                return local
            # ssh keeps a tunnel for a minute after the head has rebooted or this machine has slept.
            self.cache.tunnel.close()
        raise InputError(self.no_forwarding)

    def rsync_node(self, found: Mapping[str, Any]) -> SyncNode:
        """The host, from what a function of _diagnostics.sync has found there."""

        def copy(transfer: Transfer) -> list[str]:
            return transfer.run(self.transport.remote_shell(), found["as_user"], self.check)

        return SyncNode(self.host, found["home"], found["job_folder"], copy, found["mounts"])

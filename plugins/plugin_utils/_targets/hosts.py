"""The target of a cluster whose nodes are Ansible's hosts: this machine, SSH hosts, or a cloud's VMs."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from ansible.errors import AnsibleError

from ...module_utils._core import shares
from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError
from ...module_utils._diagnostics import access, logs, status, sync
from ...module_utils._ray import guard
from ...module_utils._ray.guard import Disruption, RunningWork
from ...module_utils._ray.job_folders import Home, JobFolders
from .._access.cache import Cache
from .._access.transport import run_there
from .._ansible.remote_action import RemoteAction
from .._commands import report, serve_report
from .._commands.masking import LineMasker
from .._commands.target import Diagnosis, HeadAccess, HeadState, Logs, Outcome, Status, SyncNode
from .._settings import resolve
from .._transfer.rsync import Transfer
from .remote import RemoteTarget

# `down` on a cloud reads only these, so that a mistake in another setting cannot keep the bill running.
_GUARD_SETTINGS = ("ray_force", "ray_outputs_dir", "ray_outputs_limit")
_ANSWER_SECONDS = 300


@contextlib.contextmanager
def _deadline() -> Iterator[None]:
    """A head whose disk hangs keeps its connection open and never answers."""

    def expire(*_: Any) -> None:
        raise InputError(f"It gave no answer within {_ANSWER_SECONDS} s.")

    before = signal.signal(signal.SIGALRM, expire)
    left = signal.alarm(_ANSWER_SECONDS)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, before)
        signal.alarm(left)


class HostsTarget(RemoteTarget):
    """It talks to the task's host. For `logs` and `doctor`, ray_node_info has already gathered from every host.

    The code of `doctor` and of the guard is imported on use, so that it does not slow down the other commands.
    """

    no_forwarding = (
        "The dashboard answers on the head, but not through a tunnel. "
        "Set AllowTcpForwarding to yes or local in the head's sshd_config."
    )

    def __init__(self, action: RemoteAction, args: Mapping[str, Any]) -> None:
        super().__init__(action, args)
        self._on_a_cloud = "rayfleet_cloud" in action.vars
        self.settings = args["settings"] or self._cloud_settings()
        self.cache = Cache(self.settings, self.check)

    def _cloud_settings(self) -> Settings:
        if not self._on_a_cloud:
            raise InputError("The option settings is unset. On SSH hosts, give it the result of ray_settings.")
        variables, templar = self.action.vars, self.action._templar
        given = resolve.read({name: variables[name] for name in _GUARD_SETTINGS if name in variables}, templar)
        given["ray_cluster_name"] = templar.resolve_variable_expression("rayfleet_cloud.cluster.name")
        return resolve.place(resolve.parse(given), is_head=True, embedded=False)

    def status(self) -> Status:
        found = self.ask(status.read, self.settings)
        expected = {}
        for name in dict.fromkeys([self.host, *self.args["workers"]]):
            host, is_head = self.action.vars["hostvars"][name], name == self.host
            address = host.get("rayfleet_address") or found["members"].get(name) or host.get("ansible_host", name)
            expected[name] = {
                "address": address,
                "role": "head" if is_head else "worker",
                "pool": host.get("rayfleet_pool") or host.get("ray_pool") or ("head" if is_head else "workers"),
                "error": found["errors"].get(address),
            }
        scaling = {key: value for key, value in found["scaling"].items() if key != "lines"}
        # A cloud gives an evicted VM's address to the next one, so there an old address names no host.
        names = {} if self._on_a_cloud else {host["address"]: name for name, host in expected.items()}
        return Status(
            report.merge(found["nodes"], expected),
            {"events": found["losses"], "scaling": scaling, "expiry": found["expiry"], "serve": found["serve"]}
            | ({"cost": found["cost"]} if self._on_a_cloud else {}),
            notes=[
                *report.cost(found["cost"]),
                *serve_report.lines(found["serve"]),
                *report.events(found["losses"], names, found["scaling"]),
                *shares.ending(found["expiry"]),
            ],
            folders=found["folders"],
        )

    def diagnose(self) -> Diagnosis:
        from .._commands import diagnosis

        checkups, ports = (self.action.gathered(self.args[name]) for name in ("checkups", "port_checks"))
        return Diagnosis(diagnosis.checks(checkups, ports))

    def head_access(self) -> HeadAccess:
        found = self.ask(access.prepare, self.settings, self.transport.login_uid(), self.changes)
        head = HeadAccess(*(found[key] for key in HeadAccess._fields))
        return head._replace(settings={**self.settings, **head.settings})

    def sync_node(self, path: str | None) -> SyncNode | None:
        found = self.ask(sync.prepare_node, self.settings, path, self.changes)
        if not found["ready"]:
            return None
        node = self.rsync_node(found)
        # Only a cloud's head ever asks whether its results are safe.
        if not (self._on_a_cloud and self.settings["role"] == "head" and self.settings["pull"]) or self.check:
            return node

        def copy_and_mark(transfer: Transfer) -> list[str]:
            before = self.ask(sync.unfetched_at, self.settings, transfer.source)["files"]
            changed = node.copy(transfer)
            if arrived := transfer.arrived(before):
                self.ask(sync.mark_fetched, self.settings, arrived)
            return changed

        return node._replace(copy=copy_and_mark)

    def logs(self) -> Logs:
        if not self.args["node_logs"]:
            raise InputError("The option node_logs is unset. On SSH hosts, gather the logs with ray_node_info first.")
        return Logs({host: Path(info["file"]) for host, info in self.action.gathered(self.args["node_logs"]).items()})

    def follow_log(self, name: str) -> Outcome:
        mask = LineMasker()
        sets_known: list[str] = []

        def poll(position: int) -> dict[str, Any]:
            found = self.ask(logs.follow, self.settings, name, position, sets_known)
            sets_known.extend(found["sets_known"])
            return {**found, "text": mask(found["text"], found["secrets"])}

        self.action.follow(self.action.say, poll)
        return Outcome()

    def head_is_gone(self) -> bool:
        if not self._on_a_cloud:
            return False
        from .cloud import billed, head_state

        return head_state.is_gone(billed.connect(self.action.variable("rayfleet_cloud")))

    def head_state(self, disruption: Disruption) -> HeadState:
        from ...module_utils._diagnostics import head_state

        if disruption.head == guard.GONE:
            return HeadState(RunningWork())
        if disruption.head == guard.STOPPED:
            stopped = "Its VM is not running. `up` with the settings that it was made with starts it."
            return HeadState(RunningWork(error=stopped))
        if self._on_a_cloud and not self.action.vars["groups"].get("ray_head"):
            return HeadState(RunningWork(error="Its VM is not in the inventory, or has no address yet."))
        try:
            with _deadline():
                found = self.ask(head_state.read, self.settings, disruption._asdict())
        except (InputError, AnsibleError) as error:
            return HeadState(RunningWork(error=str(error).strip()))
        if "foreign" in found:
            raise InputError(found["foreign"])
        # The head's clock need not agree with ours.
        cost = found["cost"] and {**found["cost"], "at": time.time()}
        state = HeadState(RunningWork(*found["running"]), addresses=found["heads"], cost=cost)
        if "root" not in found:
            return state

        def channel(words: Sequence[str], line: bytes, out: IO[bytes]) -> None:
            run_there(self.transport, [*found["as_user"], *words], line, out)

        return state._replace(
            folders=JobFolders(found["root"], channel, found["python"], ""), home=Home(*found["home"])
        )

"""Asks the head what a run would end, and fetches the jobs' results if the run deletes the head's disk."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from ansible.errors import AnsibleError

from ..module_utils._core.settings import Settings
from ..module_utils._core.values import InputError
from ..module_utils._ray import guard
from ..module_utils._ray.guard import Disruption, RunningWork
from ..module_utils._ray.job_folders import Home, JobFolders
from ..plugin_utils._access.transport import run_there, transport_to
from ..plugin_utils._ansible.action import shown
from ..plugin_utils._ansible.no_room import WithoutRoom
from ..plugin_utils._ansible.remote_action import RemoteAction
from ..plugin_utils._commands import work_guard
from ..plugin_utils._commands.work_guard import HeadState
from ..plugin_utils._settings import resolve

# `down` on a cloud reads no others, so that a mistake in one of them cannot keep the bill running.
_NEEDED = ("ray_force", "ray_outputs_dir", "ray_outputs_limit")
_ANSWER_SECONDS = 300


@contextlib.contextmanager
def _deadline() -> Iterator[None]:
    """A head whose disk hangs keeps its connection and never answers."""

    def expire(*_: Any) -> None:
        raise InputError(f"It gave no answer within {_ANSWER_SECONDS} s.")

    before = signal.signal(signal.SIGALRM, expire)
    left = signal.alarm(_ANSWER_SECONDS)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, before)
        signal.alarm(left)


class ActionModule(WithoutRoom, RemoteAction):
    _heads: Sequence[str] = ()

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        disruption = Disruption(**args["disruption"])
        settings = args.get("settings") or self._of_a_cloud()
        approval = work_guard.protect(
            disruption, self._head(disruption, settings), settings, bool(self._task.check_mode)
        )
        return {
            **(shown("\n".join(approval.lines)) if approval.lines else {}),
            "changed": approval.fetched,
            "heads": self._heads,
        }

    def _of_a_cloud(self) -> Settings:
        given = resolve.read({name: self.vars[name] for name in _NEEDED if name in self.vars}, self._templar)
        given["ray_cluster_name"] = self._templar.resolve_variable_expression("rayfleet_cloud.cluster.name")
        return resolve.place(resolve.parse(given), is_head=True, embedded=False)

    def _head(self, disruption: Disruption, settings: Settings) -> HeadState:
        if disruption.head == guard.GONE:
            return HeadState(RunningWork())
        if disruption.head == guard.STOPPED:
            return HeadState(
                RunningWork(error="Its VM is not running. `up` with the settings that it was made with starts it.")
            )
        if "rayfleet_cloud" in self.vars and not self.vars["groups"].get("ray_head"):
            return HeadState(RunningWork(error="Its VM is not in the inventory, or has no address yet."))
        try:
            with _deadline():
                answer = self.ask("ray_guard", settings=settings, disruption=disruption._asdict())
        except (InputError, AnsibleError) as error:
            return HeadState(RunningWork(error=str(error).strip()))
        if "foreign" in answer:
            raise InputError(answer["foreign"])
        running, self._heads = RunningWork(*answer["running"]), answer["heads"]
        if "root" not in answer:
            return HeadState(running)

        def channel(words: Sequence[str], line: bytes, out: IO[bytes]) -> None:
            run_there(transport_to(self), [*answer["words"], *words], line, out)

        return HeadState(running, JobFolders(answer["root"], channel, answer["python"], ""), Home(*answer["home"]))

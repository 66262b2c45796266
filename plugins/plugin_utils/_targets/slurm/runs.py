"""`run` on Slurm. The job becomes the entrypoint of an allocation of its own, which ends with it.

Only where the cluster has an allocation already does the job go to the supervisor on that one's head.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import IO, Any

from ....module_utils._core.values import InputError
from ....module_utils._jobs.run_record import Run
from ....module_utils._ray import jobs
from ....module_utils._ray.job_folders import Home, JobFolders
from ....module_utils._slurm import run_view, submission
from ..._access.transport import run_there
from ..._commands.run_site import Job, Results, Seen
from ..host_runs import SupervisedSite
from . import formatting, lifecycle
from . import settings as slurm_settings
from .target import SlurmTarget

# What describes the job of this run, and not the allocation that is there.
_OF_THE_JOB = ("entrypoint", "working_dir", "runtime_env", "job_secrets", "job_secrets_from_env", "slurm_requeues")


class SlurmSite(SupervisedSite):
    _target: SlurmTarget
    # The allocation that is there, and the id of the run that has an allocation of its own.
    _standing: Mapping[str, Any] | None = None
    _own = ""

    def look(self) -> Seen:
        target = self._target
        found = target.ask(run_view.look, target.settings, target.changes)
        job, runs = found["job"], [Run.of(each) for each in (found["own"], *found["handed"]) if each]
        self._standing = job if job and job["phase"] != "ended" and not job["is_of_a_run"] else None
        self._own = runs[0].id if found["own"] else ""
        if job:
            # The records are on the shared file system, so they can be read whatever has become of that job.
            target.head_location = (target.settings | {"node_dir": job["folder"]}, ())
        if self._standing and self._standing["has_entry"]:
            raise InputError(
                f"{formatting.summary(job)} `up` has submitted it with ray_entrypoint, and it ends with that. "
                "Wait for it, or give this cluster another name."
            )
        return Seen(found["made_by_run"], runs, is_taken=bool(self._own))

    def _await_standing(self) -> None:
        target = self._target
        wanted = slurm_settings.wanted(target.given, target.settings, None)
        wanted = {name: mark for name, mark in wanted.items() if name.removeprefix("ray_") not in _OF_THE_JOB}
        target.ask(submission.check, target.settings | {"force": False}, wanted)
        lifecycle.await_start(target, submitted=False, detach=False)

    def hand_over(self, job: Job, seen: Seen) -> Run | None:
        target = self._target
        if self._standing:
            self._await_standing()
            return super().hand_over(job, seen)
        # Slurm's requeues are the retries. Those that the cluster file gives also cover its time limit.
        requeues = int(target.given.get("ray_slurm_requeues") or 0)
        target.settings["slurm_requeues"] = max(requeues, target.settings["job_retries"])
        order = {"job": job.key, "code": job.code_id, "name": jobs.id_for(job.request)}
        with lifecycle.ending_turn():
            submitted = lifecycle.submit(target, job.request, job.code, {**order, "makes_cluster": seen.made_by_run})
            if target.check:
                return None
            state = lifecycle.await_start(target, submitted, target.settings["detach"])
        runs = self.look().unfetched
        if not self._own:
            raise InputError("\n".join(formatting.describe(state)))
        return runs[0]

    def pick_up(self, run: Run) -> None:
        lifecycle.await_start(self._target, False, self._target.settings["detach"])

    def follow(self, run: Run, position: int) -> Mapping[str, Any]:
        if run.id != self._own:
            answer = self._runs.follow(run.id, position)
            if not answer["text"] and not answer["done"]:
                # This ends the run if Slurm has killed the allocation, and its supervisor with it.
                self.look()
            return answer
        job = self._target.ask(run_view.follow, self._target.settings, run.id, position)
        if job["done"] and not (job["finished"] and job["phase"] == "ended"):
            job["run"]["message"] = f"Slurm's j{formatting.summary(job)[1:]}"
        return job

    def results(self, run: Run, removing: bool) -> Results:
        target = self._target
        found = target.ask(run_view.folders, target.settings)

        def channel(words: Sequence[str], line: bytes, out: IO[bytes]) -> None:
            run_there(target.transport, words, line, out)

        return Results(JobFolders(found["root"], channel, found["python"], ""), Home(None), [run.folder])

    def mark_fetched(self, run: Run) -> None:
        if run.id != self._own:
            super().mark_fetched(run)
        else:
            self._target.ask(run_view.mark_fetched, self._target.settings, run.id, self._target.changes)

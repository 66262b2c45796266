# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# ruff: noqa: E402

from __future__ import annotations

DOCUMENTATION = """
name: brief
type: stdout
short_description: Show only progress, messages and the cause of a failure
description:
  - This is the output of the C(rayfleet) command. It replaces Ansible's plays, tasks and recap.
  - A terminal gets one live line for the task that runs. Into a pipe, C(up) prints 25 lines at most, besides a job's
    output, errors, and what C(--check) and C(--diff) ask for.
  - It also does all that the callback C(rayfleet.cluster.progress) does.
author:
  - The rayfleet maintainers
requirements:
  - Set C(stdout_callback) to C(rayfleet.cluster.brief).
options:
  timeline:
    description: As for the callback C(rayfleet.cluster.progress).
    type: str
    env:
      - name: RAYFLEET_TIMELINE
    ini:
      - section: callback_rayfleet
        key: timeline
"""

import os
import sys
from typing import Any

from ansible import constants, context

from ..module_utils._core.values import listed
from ..plugin_utils._ansible import command_line, hints
from ..plugin_utils._progress import failures, report_file, run_log
from ..plugin_utils._progress.screens import LineBudget, LiveLine
from .progress import CallbackModule as Progress

_SSH_FIX = (
    "Make sure that each host runs, and that ssh logs in to it from this machine with no question, as the user and "
    "with the key that the cluster file names. `doctor` checks more, and -vvvv shows ssh's command line."
)


class CallbackModule(Progress):
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "rayfleet.cluster.brief"
    _REST_IS = "shown with -v"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._live = LiveLine() if sys.stdout.isatty() and os.environ.get("TERM") != "dumb" else None
        is_limited = not self._live and command_line.commands() == ["up"] and not context.CLIARGS.get("check")
        self._budget = LineBudget() if is_limited else None
        # The running task's name, and the latest count or wait.
        self._activity = self._detail = ""
        self._messages: list[str] = []
        super().__init__(*args, **kwargs)

    def _new_log(self) -> run_log.RunLog:
        return run_log.RunLog(self._show_phase, self._show_detail)

    def _say(self, text: str, color: str = "bright blue") -> None:
        super()._say(text, "" if color == "normal" else color)
        if self._live:
            self._live.resume()

    def _show_phase(self, line: str) -> None:
        if not self._budget or self._budget.admits_phase(self._now()):
            self._say(line)

    def _show_detail(self, text: str) -> None:
        self._detail = text
        if self._live:
            self._live.resume()
        elif not self._budget or self._budget.admits_wait(self._now()):
            self._say(run_log.line(self._now(), text))

    def _on_update(self, update: dict[str, Any]) -> None:
        if "waiting" not in update:
            super()._on_update(update)
        elif not self._budget or self._budget.admits_phase(self._now()):
            # A scheduler's run has no phases, so its waits take their place.
            self._say(run_log.line(self._now(), " ".join(update["waiting"].split())))
        else:
            self._show_detail(" ".join(update["waiting"].split()))

    def _tick(self) -> None:
        super()._tick()
        if self._live and self._activity:
            self._live.draw(run_log.line(self._now(), self._activity + f" ({self._detail})" * bool(self._detail)))

    def _show_message(self, lines: list[str]) -> None:
        with self._lock:
            self._messages += lines
            self._say("\n".join(self._budget.fit(lines) if self._budget else lines), "normal")

    def _show_summary(self, heading: str, color: str, details: list[str]) -> None:
        if self._budget:
            timeline = [line.replace("  ", ": ", 1) for line in details if line.startswith("Timeline")]
            self._say(". ".join([heading, *timeline]), color)
        else:
            super()._show_summary(heading, color, details)

    def _show_errors(self, lines: list[str]) -> None:
        if any("Failed to connect to the host via ssh" in line for line in lines):
            lines = [*lines, _SSH_FIX]
        sys.stdout.flush()
        self._display.display("\n".join(lines), color=constants.config.get_config_value("COLOR_ERROR"), stderr=True)

    def _show_tolerated(self, lines: list[str]) -> None:
        self._show_message(lines)

    def _cause(self, result: Any) -> str:
        """Nothing else shows a failure, so this also speaks for the user's own tasks and for one without a message."""
        text = failures.in_full(result.result).removeprefix("Task failed: ")
        return text or f"The task '{result.task.get_name()}' failed. -v shows more."

    def _finish(self, ending: str) -> None:
        with self._lock:
            self._activity = ""
            if self._live:
                self._live.pause()
            super()._finish(ending)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        with self._lock:
            self._activity, self._detail = str(task.name or task.action), ""
            if self._live:
                self._live.resume()
                self._tick()

    def v2_runner_on_ok(self, result: Any) -> None:
        super().v2_runner_on_ok(result)
        self._handle_warnings(result.result)
        if result.result.get("_ansible_verbose_always") and (text := failures.message(result.result)):
            self._show_message(hints.reworded(text).splitlines())

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        super().v2_runner_on_failed(result, ignore_errors)
        self._handle_warnings(result.result)

    def v2_on_file_diff(self, result: Any) -> None:
        for each in result.result.get("results") or [result.result]:
            if each.get("changed") and (diff := self._get_diff(each.get("diff") or [])):
                self._say(f"{result.host.get_name()}: {result.task.name}\n{diff}".rstrip(), "normal")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        changed = sorted(stats.changed)
        super().v2_playbook_on_stats(stats)
        report_file.add(messages=self._messages)
        if context.CLIARGS.get("check") and not (stats.failures or stats.dark):
            verdict = f"A run would change something on {listed(changed, 5)}; --diff shows what."
            self._say(f"Nothing was changed. {verdict if changed else 'A run would change nothing.'}", "normal")

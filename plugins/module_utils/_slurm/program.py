"""What a run's `program` does: `job` is the batch job, `agent` a node of it, and the rest are later steps in it."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .._launcher import shell
from . import agent, commands, gpus, script
from .store import Run, layout_at


def _enter(run: Run, line: str) -> None:
    """From the login node to a shell on the head."""
    commands.locate()
    job, state = run.job(), run.state()
    if not job or job.state != "RUNNING" or state.get("phase") not in ("ready", "notice"):
        sys.exit("The cluster is not running. See the playbook status.")
    head = next(name for name, node in state["nodes"].items() if node["role"] == "head")
    step = ["srun", "--quiet", "--overlap", f"--jobid={job.id}", "--nodes=1", "--ntasks=1", f"--nodelist={head}"]
    step += ["--cpu-bind=none", *(["--pty"] if os.isatty(0) and os.isatty(1) else [])]
    inside = script.with_modules(run.request()["settings"], [sys.executable, "-IS", str(run.program), "shell", line])
    os.execvp("srun", [*step, "bash", "-lc", inside])


def main() -> None:
    run, verb, words = Run(Path(sys.argv[0]).parent), sys.argv[1], sys.argv[2:]
    if verb == "job":
        from . import supervisor

        supervisor.main(run)
    elif verb == "agent":
        gpus.keep_one_vendor(os.environ)
        agent.main(run, *words)
    elif verb == "enter":
        _enter(run, *words)
    else:
        layout = layout_at(run.request()["settings"], run.state()["folder"])
        if verb == "logs":
            agent.save_logs(run, layout, int(words[0]))
        else:
            gpus.keep_one_vendor(os.environ)
            sys.argv[1:] = [str(layout.config), *words]
            shell.main()

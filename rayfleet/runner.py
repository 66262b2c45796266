"""Runs one playbook in this process, and turns what it reports into the command's last words and exit status."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from . import UsageError

# Ansible's status after Ctrl-C, and a shell's.
_ANSIBLE_INTERRUPTED, _INTERRUPTED = 99, 130


def _check_options(name: str, others: Sequence[str]) -> None:
    """Ansible would take a stray word for one more playbook to run."""
    from ansible.cli.playbook import PlaybookCLI

    program = PlaybookCLI(["ansible-playbook"])
    program.init_parser()
    program.parser.usage = f"see `rayfleet {name} --help` and `ansible-playbook --help`"
    given, unknown = program.parser.parse_known_args([name, *others])
    if stray := [*given.args[1:], *unknown]:
        raise UsageError(
            f"{name} does not take {shlex.quote(stray[0])}. A cluster file goes after -i, and a job's command after "
            f"`--`. `rayfleet {name} --help` lists the options."
        )


def _call_ansible(name: str, words: Sequence[str]) -> int:
    from ansible.cli.playbook import main

    # Ansible looks beside its own program for the one that gives ssh a password.
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0]), *os.get_exec_path()])
    sys.argv = [shutil.which("ansible-playbook", path=search) or "ansible-playbook", f"rayfleet.cluster.{name}", *words]
    try:
        main()
    except SystemExit as end:
        return int(end.code or 0)
    return 0


def exit_status(ansible_status: int, job_code: int | None) -> int:
    if ansible_status == _ANSIBLE_INTERRUPTED:
        return _INTERRUPTED
    if ansible_status and job_code:
        # Ray gives a job that a signal ended the signal's number, negated.
        return job_code if job_code > 0 else 128 - job_code
    return 1 if ansible_status else 0


def run(name: str, words: Sequence[str], others: Sequence[str], variables: Mapping[str, str], as_json: bool) -> int:
    """`others` are the arguments that our own parser did not know, and `variables` configure Ansible."""
    output = os.dup(1)
    if as_json:
        os.dup2(2, 1)
    with tempfile.NamedTemporaryFile("r", prefix="rayfleet-", encoding="utf-8") as file:
        os.environ.update(variables, RAYFLEET_REPORT=file.name)
        if others:
            _check_options(name, others)
        ansible_status = _call_ansible(name, [*others, *words])
        report: dict[str, Any] = {}
        # Ctrl-C may have cut the last line short.
        for line in (line for line in file if line.endswith("\n")):
            report.update(json.loads(line))
    status = exit_status(ansible_status, report.get("exit_code"))
    sys.stdout.flush()
    if (note := report.pop("if_interrupted", None)) and status == _INTERRUPTED:
        print(note, file=sys.stderr)
    with open(output, "w", encoding="utf-8") as stream:
        if as_json:
            print(json.dumps({"ok": not status, **report}, indent=2), file=stream)
    return status

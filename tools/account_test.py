"""`make test-account`: a small cluster's whole life on your own cloud account. It costs money, and leaves nothing."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "collections"))

from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import provider  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import RUNNING, CloudError  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.spec import HEAD  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError  # noqa: E402
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible.inventory_source import (  # noqa: E402
    ANSIBLE_KEYS,
)

JOB = ROOT / "extensions/molecule/shared/job"
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The file says where the cluster goes and how it is reached. The test has machines of its own.
NOT_TAKEN = {"name", "head", "pools", "image", *ANSIBLE_KEYS}


class Failed(Exception):
    pass


def say(text: str) -> None:
    # A terminal that has been closed must not stop the clean-up.
    with contextlib.suppress(OSError):
        print(text, flush=True)


class Trial:
    """A cluster with a name, a folder and a log of its own, so that it can touch no other."""

    def __init__(self, cloud: str, source: Path, arguments: list[str]) -> None:
        self.provider, self.arguments = provider.load(cloud), arguments
        given = yaml.safe_load(source.read_bytes())
        if not isinstance(given, dict) or given.get("plugin") != f"rayfleet.cluster.{cloud}":
            raise InputError(f"{source} has no line `plugin: rayfleet.cluster.{cloud}`. Give a file for {cloud}.")
        self.keys = {key: value for key, value in given.items() if key not in NOT_TAKEN}
        self.keys["name"] = self.name = f"trial-{secrets.token_hex(3)}"
        # What cannot work fails here, before there is anything to clean up.
        self.connect().vms()
        self.folder = Path(tempfile.mkdtemp(prefix=f"rayfleet-{self.name}-"))
        self.file, self.log = self.folder / "cluster.rayfleet.yml", self.folder / "log.txt"
        own = {"ray_state_dir": str(self.folder / "state"), "ray_outputs_dir": str(self.folder / "outputs")}
        self.keys["vars"] = {**(self.keys.get("vars") or {}), **own}
        self.set_workers(1)

    def connect(self) -> provider.Cloud:
        return self.provider.connect(self.provider.spec.parse(self.keys))

    def set_workers(self, count: int) -> None:
        self.keys["pools"] = {"cpu": {"count": count, "on_demand_fallback": True}}
        self.file.write_text(yaml.safe_dump({"plugin": f"rayfleet.cluster.{self.provider.name}", **self.keys}))

    def workers(self) -> set[str]:
        return {vm.identity for vm in self.connect().vms() if vm.pool != HEAD and vm.state == RUNNING}

    def command(self, playbook: str) -> list[str]:
        program = Path(sys.executable).with_name("ansible-playbook")
        return [str(program), str(ROOT / playbook), "-i", str(self.file), *self.arguments]

    def play(self, step: str, playbook: str, *more: str) -> str:
        """Run a playbook, out of reach of Ctrl-C, and return its output. It has ended when this has."""
        say(f"{step}...")
        began = time.monotonic()
        with self.log.open("a") as log:
            start = log.tell()
            process = subprocess.Popen(
                [*self.command(playbook), *more],
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            process.wait()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output = self.log.read_bytes()[start:].decode(errors="replace")
        if process.returncode:
            raise Failed("\n".join([*output.splitlines()[-30:], f"This step failed: {step}."]))
        say(f"  done in {time.monotonic() - began:.0f} s")
        return output

    def resize(self, count: int) -> None:
        before = self.workers()
        self.set_workers(count)
        self.play(f"Resizing the pool to {count}", "site.yml")
        after = self.workers()
        if len(after) != count or not (before <= after or after <= before):
            raise Failed(f"The pool should have {count} workers, none replaced. It had {before}, and has {after}.")

    def live(self) -> None:
        made = self.play("Making a head and one worker", "site.yml")
        say("\n".join(f"  {line}" for line in re.findall(r"(?:head|pools\.cpu|Price): [^\n\"']+", made)))
        if re.search(r"changed=[1-9]", self.play("Running again, which must change nothing", "site.yml")):
            raise Failed("The second run changed something. The log shows the task.")
        self.resize(2)
        job = json.dumps({"ray_entrypoint": "python everywhere.py 3", "ray_working_dir": str(JOB)})
        self.play("Running a job on every node", "playbooks/submit.yml", "-e", job)
        self.resize(1)

    def remove(self) -> list[str]:
        """Take the cluster down, and return what went wrong with that."""
        faults = []
        try:
            self.play("Removing the cluster", "playbooks/down.yml", "-e", "ray_force=true")
        except Failed as error:
            faults.append(str(error))
        try:
            # A request that was under way when a run was ended may have made something since.
            missed, _ = self.connect().destroy(check=False)
            left, notes = self.connect().destroy(check=True)
        except (CloudError, InputError) as error:
            missed, left, notes = [], [], [str(error)]
        if missed:
            faults.append(f"down left these, which have now been removed: {', '.join(missed)}.")
        if left or notes:
            command = shlex.join([*self.command("playbooks/down.yml"), "-e", "ray_force=true"])
            return [*faults, *left, *notes, f"SOMETHING MAY STILL BE BILLED. To remove it, run: {command}"]
        say(f"Nothing of {self.name} is left.")
        return faults


def refuse_interruptions() -> None:
    for number in SIGNALS:
        signal.signal(number, lambda *_: say("The clean-up goes on, so that nothing stays billed."))


def interrupt(*_: object) -> None:
    refuse_interruptions()
    raise Failed("Interrupted.")


def run(trial: Trial) -> list[str]:
    """Returns all that went wrong."""
    faults = []
    try:
        try:
            for number in SIGNALS:
                signal.signal(number, interrupt)
            trial.live()
        finally:
            refuse_interruptions()
    except (Failed, CloudError, InputError) as error:
        faults.append(str(error))
    finally:
        faults += trial.remove()
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make test-account", description=__doc__, epilog="Other arguments go to each playbook.", allow_abbrev=False
    )
    parser.add_argument("cloud", metavar="CLOUD", choices=list(providers.TITLES))
    parser.add_argument("--file", type=Path, help="a cluster file, for its place and network; by default the example")
    given, arguments = parser.parse_known_args()
    try:
        trial = Trial(given.cloud, given.file or ROOT / f"inventories/{given.cloud}/cluster.rayfleet.yml", arguments)
    except (OSError, yaml.YAMLError, CloudError, InputError) as error:
        sys.exit(f"{error}\nNothing was made.")
    say(f"The cluster {trial.name} gets up to three small VMs, which are billed. The log is {trial.log}.")
    if faults := run(trial):
        say("\n".join([*faults, f"FAILED. The log is {trial.log}."]))
        return 1
    shutil.rmtree(trial.folder)
    say("Passed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""On Slurm and Kubernetes, a controller is killed in `up` and `down`, or a second one wants something else."""

import json
import os
import random
import re
import time
from pathlib import Path

import contract_targets
import pytest
import slurm_cluster
from controllers import Controller
from lab import LAB_DIR
from lab.kubernetes.client import Client
from ssh_cluster import until


class Slurm(contract_targets.Slurm):
    # The changes of `contents` that `up` and `down` make at least.
    steps = 2, 1

    def contents(self):
        """`down` keeps the jobs' output."""
        folder = LAB_DIR / "shared/home/user1/.rayfleet-slurm/ray"
        kept = ("logs", "cluster.json", ".lock")
        return [*slurm_cluster.queued(), *sorted(path.name for path in folder.glob("*") if path.name not in kept)]

    def check_whole(self):
        assert len(slurm_cluster.queued()) == 1

    def check_gone(self):
        assert not self.contents()
        until(lambda: not slurm_cluster.leftovers())


class Kubernetes(contract_targets.Kubernetes):
    steps = 3, 2

    def contents(self):
        client = Client(os.environ["KUBECONFIG"])
        kinds = ("rayclusters", "secrets", "deployments", "pods")
        return sorted((kind, item["metadata"]["name"]) for kind in kinds for item in client.list(kind))

    def check_whole(self):
        assert [kind for kind, _ in self.contents()].count("rayclusters") == 1

    def check_gone(self):
        until(lambda: not self.contents())


@pytest.fixture
def target(tmp_path):
    made = (Slurm if "slurm" in Path(os.environ["LAB_INVENTORY"]).read_text() else Kubernetes)(tmp_path)
    yield made
    if made.contents():
        made.play("down", ray_force=True)


def start(target, playbook, **variables):
    command = ["ansible-playbook", f"playbooks/{playbook}.yml", "-i", target.inventory(), "-e", json.dumps(variables)]
    return Controller(command)


def after_changes(target, run, count):
    """Return once the target has changed that often, or the run has ended."""
    seen = [target.contents()]

    def has_changed():
        if (now := target.contents()) != seen[-1]:
            seen.append(now)
        return len(seen) > count or run.process.poll() is not None

    run.run_until(has_changed, f"change {count}")


def kill(target, playbook, most, chance):
    run = start(target, playbook)
    after_changes(target, run, chance.randint(1, most))
    time.sleep(chance.uniform(0, 0.3))
    run.kill(power_cut=chance.random() < 0.5)
    return run


@pytest.mark.parametrize("cycle", range(4))
def test_the_next_run_finishes_or_removes_what_a_killed_one_began(target, cycle):
    chance = random.Random(f"{os.environ.get('FAULT_SEED', 1)} {cycle}")
    killed = [kill(target, "up", target.steps[0], chance)]
    if cycle:
        target.play("up")
        target.check_whole()
        assert target.shell("echo works") == "works"
        killed.append(kill(target, "down", target.steps[1], chance))
    target.play("down", ray_force=not cycle)
    target.check_gone()
    until(lambda: not any(run.processes() for run in killed), 30)


@pytest.mark.parametrize("first", ["up", "down"])
def test_of_an_up_and_a_down_on_two_machines_one_wins_whole(target, tmp_path, first):
    """The second begins when the first has made a change."""
    if first == "down":
        target.play("up")
    runs = {}
    for playbook in (first, "down" if first == "up" else "up"):
        runs[playbook] = start(target, playbook, ray_state_dir=str(tmp_path / playbook))
        if playbook == first:
            after_changes(target, runs[first], 1)
    up, down = (runs[playbook].result(ok=None) for playbook in ("up", "down"))
    assert not (up.code and down.code), up.output + down.output
    if up.code:
        reasons = "is running `down`|`down` or an `up`|cannot be asked"
        assert re.search(reasons, up.text), up.output
    if down.code:
        assert re.search("is running `up` on this cluster|cannot be asked", down.text), down.output
    # If both have succeeded, either may have been the later one.
    if down.code or (not up.code and target.contents()):
        target.check_whole()
        assert target.shell("echo works") == "works"
        target.play("down")
    target.check_gone()


def test_on_slurm_a_down_and_another_up_are_refused_until_an_up_has_ended(target, tmp_path):
    if not isinstance(target, Slurm):
        pytest.skip("Only Slurm runs the setup commands from the controller.")
    home = LAB_DIR / "shared/home/user1"
    waiting = ["touch ~/began; until [ -e ~/go ]; do sleep 1; done"]
    first = start(target, "up", ray_setup_commands=waiting)
    try:
        first.run_until((home / "began").exists, "its setup command")
        for playbook, said in (("down", "is running `up` on this"), ("up", "is running `up` with other settings")):
            refused = start(target, playbook, ray_state_dir=str(tmp_path / "second")).result(ok=False)
            assert said in refused.text, refused.output
    finally:
        (home / "go").touch()
    first.result()
    target.check_whole()
    target.play("down")
    target.check_gone()
    assert not list(home.glob(".rayfleet-turn-*"))


def test_of_two_ups_with_different_settings_one_wins_whole(target, tmp_path):
    runs = {
        value: start(target, "up", ray_env_vars={"WINNER": value}, ray_state_dir=str(tmp_path / value))
        for value in ("first", "second")
    }
    done = {value: run.result(ok=None) for value, run in runs.items()}
    won = [value for value, run in done.items() if not run.code]
    assert won, [run.output for run in done.values()]
    target.check_whole()
    # Both succeed if one has waited for the other's end.
    assert target.shell("printenv WINNER") in won
    for value in set(done) - set(won):
        assert "with other settings" in done[value].text or "with another ray_env_vars" in done[value].text
    target.play("down")
    target.check_gone()

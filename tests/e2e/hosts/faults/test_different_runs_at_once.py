"""A second controller wants something else while an `up` is at work, on SSH hosts and on each cloud."""

import contextlib
import os
import signal

import pytest
from lab import api
from ssh_cluster import SHARED, until


@pytest.fixture
def cloud(target):
    """With no throttling, which would put the runs in an order."""
    if target.kind == "ssh":
        pytest.skip("Only a cloud's head comes and goes.")
    before = target.stand_in.configure()["rate_limits"]
    target.stand_in.configure(rate_limits=False)
    yield target
    target.stand_in.configure(rate_limits=before)


@contextlib.contextmanager
def held_back(run):
    pids = run.processes()

    def send(number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def test_another_up_and_a_down_are_refused_and_the_first_up_finishes(target):
    began, go = SHARED / "turn-began", SHARED / "turn-go"
    for path in (began, go):
        path.unlink(missing_ok=True)
    target.vars["ray_setup_commands"] = ["touch /shared/turn-began; until [ -e /shared/turn-go ]; do sleep 1; done"]
    first = target.start("up")
    try:
        first.run_until(began.exists, "its setup command")
        # On a cloud the first controller's own runs are refused there, and the others' by the cloud's turn.
        for controller in ("first", "second"):
            other = target.play("up", ok=False, controller=controller, ray_num_cpus=3)
            down = target.play("down", ok=False, controller=controller)
            assert "is running `up` with other settings on this cluster" in other.text, other.output
            assert "is running `up` on this cluster" in down.text, down.output
        for part in (
            (["--limit", "worker1"], ["--tags", "ray_env"], ["--limit=worker1", "--tags=ray_driver"])
            if target.kind == "ssh"
            else ()
        ):
            other = target.play("up", *part, ok=False, controller="second", ray_num_cpus=3)
            assert "is running `up` with other settings on this cluster" in other.text, other.output
    finally:
        go.touch()
    first.result()
    target.check_whole()
    assert target.play("up").changed == set()
    target.play("down", controller="second")
    assert target.contents() == target.empty


def test_a_workers_driver_is_installed_while_the_head_is_down(target):
    if target.kind != "ssh":
        pytest.skip("Only SSH hosts take --tags.")
    api.stop("head")
    try:
        assert "The head cannot be reached" in target.play("up", "--limit=worker1", "--tags=ray_driver").text
    finally:
        api.start("head")


@pytest.mark.usefixtures("cloud")
def test_of_two_ups_at_a_missing_or_stopped_head_one_is_refused_and_the_other_wins_whole(target):
    go = SHARED / "race-go"

    def race(command):
        go.unlink(missing_ok=True)
        target.vars["ray_setup_commands"] = [f"until [ -e /shared/race-go ]; do sleep 1; done; {command}"]
        runs = {name: target.start("up", controller=name, ray_num_cpus=cpus) for name, cpus in (("a", 1), ("b", 2))}
        try:
            until(lambda: any(run.process.poll() is not None for run in runs.values()), 200)
            loser, winner = sorted(runs, key=lambda name: runs[name].process.poll() is None)
            refused = runs[loser].result(ok=False)
            assert "is running `up` with other settings on this cluster" in refused.text, refused.output
            assert "Wait for SSH" not in refused.output
            assert "is running `up` on this cluster" in target.play("down", ok=False, controller=loser).text
        finally:
            go.touch()
        runs[winner].result()
        target.check_whole(winner)
        return winner

    target.play("stop", controller=race("echo new"))
    target.play("down", controller=race("echo resumed"))
    assert target.contents() == target.empty


@pytest.mark.usefixtures("cloud")
def test_an_up_beside_a_down_that_has_deleted_the_head_is_refused_or_comes_after_it(target):
    target.play("up")
    target.stand_in.configure(operation_delay=3)
    try:
        down = target.start("down")
        down.run_until(lambda: not target.hosts(), "the head's end")
        up = target.start("up", controller="second")
        down.result()
    finally:
        target.stand_in.configure(operation_delay=0)
    if (done := up.result(ok=None)).code:
        assert "is running `down` on this cluster" in done.text, done.output
    else:
        target.check_whole("second")
        target.play("down", controller="second")
    assert target.contents() == target.empty


@pytest.mark.usefixtures("cloud")
def test_a_run_that_sleeps_until_its_turn_has_lapsed_is_refused_and_the_other_takes_its_vms(target):
    began, go = SHARED / "late-began", SHARED / "late-go"
    target.vars["ray_setup_commands"] = ["touch /shared/late-began; until [ -e /shared/late-go ]; do sleep 1; done"]
    target.stand_in.configure(boot_delay=3)
    first = target.start("up")
    try:
        first.run_until(lambda: len(target.hosts()) == 2, "its requests for VMs")
        target.stand_in.configure(boot_delay=0)
        with held_back(first):
            target.file["pools"]["cpu"]["count"] = 2
            second = target.start("up", controller="second")
            second.run_until(began.exists, "its setup command")
        refused = first.result(ok=False)
        assert "is running `up` with other settings on this cluster" in refused.text, refused.output
    finally:
        go.touch()
    second.result()
    until(lambda: len(target.hosts()) == len(target.nodes("second")) == 3)
    target.play("down", controller="second")
    assert target.contents() == target.empty

"""A second controller wants something else while an `up` is at work, on SSH hosts and on each cloud."""

import contextlib
import json
import os
import signal

import pytest
from ssh_cluster import SHARED, until


@pytest.fixture
def cloud(target):
    """With no throttling, which could hold the run that makes a head back until the other has its turn."""
    if target.kind == "ssh":
        pytest.skip("Only a cloud's head boots during `up`.")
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
        # On a cloud the first controller's own runs are refused there, and the others' by the head.
        for controller in ("first", "second"):
            other = target.play("up", ok=False, controller=controller, ray_num_cpus=3)
            down = target.play("down", ok=False, controller=controller)
            assert "is running `up` with other settings on this cluster" in other.text, other.output
            assert "is running `up` on this cluster" in down.text, down.output
        for part in (["--limit", "worker1"], ["--tags", "ray_env"]) if target.kind == "ssh" else ():
            other = target.play("up", *part, ok=False, controller="second", ray_num_cpus=3)
            assert "is running `up` with other settings on this cluster" in other.text, other.output
    finally:
        go.touch()
    first.result()
    target.check_whole()
    assert target.play("up").changed == set()
    target.play("down", controller="second")
    assert target.contents() == target.empty


@pytest.mark.parametrize("planned", ["before the head", "while the head boots"])
@pytest.mark.usefixtures("cloud")
def test_another_up_is_refused_at_a_new_head_before_it_requests_a_vm(target, tmp_path, planned):
    go, has_plan, has_head = SHARED / "boot-go", tmp_path / "has-plan", tmp_path / "has-head"
    go.unlink(missing_ok=True)
    target.vars["ray_setup_commands"] = ["until [ -e /shared/boot-go ]; do sleep 1; done"]

    def start(controller, count, *arguments):
        target.file["pools"]["cpu"]["count"] = count
        return target.start("up", *arguments, controller=controller)

    if planned == "before the head":
        # The join key is first read between the plan and the first write.
        key = f"touch {has_plan}; until [ -e {has_head} ]; do sleep 1; done; echo {'a' * 64}"
        other = start("second", 2, "-e", json.dumps({"rayfleet_join_key": f"{{{{ lookup('pipe', '{key}') }}}}"}))
        other.run_until(has_plan.exists, "its plan")
    else:
        target.stand_in.configure(boot_delay=20)
    first = start("first", 1)
    try:
        first.run_until(lambda: len(target.hosts()) == 2, "its requests for VMs")
        target.stand_in.configure(boot_delay=0)
        has_head.touch()
        refused = (other if planned == "before the head" else start("second", 2)).result(ok=False)
        assert "is running `up` with other settings on this cluster" in refused.text, refused.output
        assert len(target.hosts()) == 2
    finally:
        go.touch()
        has_head.touch()
    first.result()
    target.check_whole()
    target.play("down")


@pytest.mark.usefixtures("cloud")
def test_a_run_that_is_late_at_its_own_new_head_is_refused_and_the_other_takes_its_vms(target):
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

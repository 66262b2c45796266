"""When the commands take the cloud's turn, and what they leave. The VMs are records, so `up` ends at its login."""

import json
import os
import sys
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure import arm
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import stop_stages, stops
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud.contention import Holder
from cloud_driver import PLACES, Ansible, impatient  # noqa: F401
from cloud_turns import at_work
from controllers import Controller
from ssh_cluster import until

pytestmark = pytest.mark.providers
on_one_cloud = pytest.mark.parametrize("provider", ["gcp"])
AT_THE_HEAD = "Cannot log in to demo-head"


class Machine:
    """A controller with a home of its own, whose every login fails at once."""

    def __init__(self, folder, provider):
        folder.mkdir()
        self.ansible, self.provider = Ansible(folder), provider
        self.ssh = self.ansible.write("ssh", "#!/bin/sh\necho 'Host key verification failed.' >&2\nexit 255\n")
        self.ssh.chmod(0o755)

    def start(self, playbook, *arguments, pools=None, **variables):
        file = {"plugin": f"rayfleet.cluster.{self.provider}", "name": "demo", **PLACES[self.provider]}
        path = self.ansible.write("demo.rayfleet.yml", {**file, "pools": pools or {}})
        given = json.dumps({"ansible_ssh_executable": str(self.ssh), **variables})
        program = Path(sys.executable).with_name("ansible-playbook")
        command = [program, Path("playbooks", f"{playbook}.yml"), "-i", path, "-e", given, *arguments]
        return Controller(command, HOME=str(self.ansible.home))

    def play(self, playbook, *arguments, ok=False, **options):
        return self.start(playbook, *arguments, **options).result(ok).text


@pytest.fixture
def machine(stand_in, provider, tmp_path):
    return Machine(tmp_path / "first", provider)


def paused_before_settle(machine):
    """A run that has created its VMs, and the file that lets it go on."""
    waits, go = (machine.ansible.folder / name for name in ("waits", "go"))
    role = {"name": "rayfleet.cluster.ray_cloud"}
    tasks = [
        {"rayfleet.cluster.ray_pools": {"turn": True}},
        {"import_role": {**role, "tasks_from": "create"}},
        {"shell": f"touch {waits}; until [ -e {go} ]; do sleep 0.1; done"},
        {"import_role": {**role, "tasks_from": "settle"}},
    ]
    playbook = machine.ansible.write("play.yml", [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
    run = machine.start(playbook.with_suffix(""), rayfleet_join_key="key")
    run.run_until(waits.exists, "its VMs")
    return run, go


def turn_writes(stand_in):
    return [call for call in stand_in.writes() if "turn" in json.dumps([call["path"], call["body"]])]


@on_one_cloud
def test_with_no_head_every_command_is_refused_beside_an_up_and_only_a_forced_down_goes_on(stand_in, fleet, machine):
    with at_work(fleet):
        before = stand_in.resources()
        assert "ann@laptop is running `up` with other settings" in machine.play("up")
        assert "ann@laptop is running `up` on this cluster" in machine.play("down")
        assert "ann@laptop is running `up` on this cluster" in machine.play("stop")
        assert stand_in.resources() == before
        machine.play("down", ok=True, ray_force=True)
        assert stand_in.resources() == []


@pytest.mark.full
@on_one_cloud
def test_at_a_stopped_head_a_run_is_refused_and_does_not_stop_what_the_other_starts(stand_in, fleet, machine):
    fleet.up(pools={})
    stop_stages.stop(fleet.connect(), stops.Stop(1_800_000_000, stops.COMMAND), False)
    with at_work(fleet):
        said = machine.play("run", ray_entrypoint="true")
    assert "ann@laptop is running `up` on this cluster" in said and "being stopped again" not in said
    assert [vm.state for vm in fleet.vms()] == ["stopped"]


def test_a_first_up_has_the_turn_from_its_first_write_and_leaves_none_when_it_fails(stand_in, fleet, machine):
    assert AT_THE_HEAD in machine.play("up")
    # On Azure, the turn needs the resource group.
    assert turn_writes(stand_in)[0] == stand_in.writes()[stand_in.name == "azure"]
    assert fleet.connect().turn_store().read() is None


@pytest.mark.full
def test_a_first_up_that_fails_before_its_head_leaves_nothing(stand_in, provider, machine):
    method, path = {"aws": ("POST", "CreateVpc"), "azure": ("PUT", "virtualNetworks"), "gcp": ("POST", "/networks")}[
        provider
    ]
    stand_in.fail(method, path, status=400, code="Refused", times=100)
    assert "Everything that this run made has been removed" in machine.play("up")
    assert turn_writes(stand_in) and stand_in.resources() == []


@pytest.mark.full
def test_a_check_and_commands_that_find_nothing_to_do_write_nothing(stand_in, fleet, machine):
    machine.play("up", "--check", ok=True)
    machine.play("down", ok=True)
    assert stand_in.writes() == []
    fleet.up(pools={})
    stop_stages.stop(fleet.connect(), stops.Stop(1_800_000_000, stops.COMMAND), False)
    stand_in.clear_requests()
    machine.play("stop", ok=True)
    assert stand_in.writes() == []


@pytest.mark.full
def test_down_has_the_turn_from_its_first_write_and_leaves_nothing(stand_in, fleet, machine):
    fleet.up(pools={})
    stand_in.clear_requests()
    assert "Nothing of it remains" in machine.play("down", ok=True, ray_force=True)
    assert turn_writes(stand_in)[0] == stand_in.writes()[0] and stand_in.resources() == []


@on_one_cloud
def test_a_run_that_may_not_keep_a_turn_says_so_and_goes_on(stand_in, machine):
    stand_in.fail("POST", "resourcePolicies", status=403, code="forbidden", times=100)
    said = machine.play("up")
    assert "is not kept from changing the cluster" in said and AT_THE_HEAD in said


@pytest.mark.full
@on_one_cloud
def test_the_stored_goal_does_not_depend_on_secrets(stand_in, machine):
    def goal(secret, **variables):
        stand_in.clear_requests()
        pools = {"cpu": {"count": 0, "vars": {"ray_env_vars": {"KEY": secret}}}}
        machine.play("up", pools=pools, ray_auth_token=secret * 32, **variables)
        return Holder.parse(turn_writes(stand_in)[0]["body"]["description"].partition("; ")[2]).goal

    assert goal("ab") == goal("cd") != goal("cd", ray_num_cpus=3)


@pytest.mark.full
@on_one_cloud
def test_an_up_plans_anew_if_another_has_made_the_cluster_before_its_turn(stand_in, fleet, machine):
    # The plan has read the VMs by the time that it asks for the turn.
    stand_in.throttle("POST", "resourcePolicies", times=10_000)
    run = machine.start("up", pools={"cpu": {"count": 1}})
    run.run_until(lambda: turn_writes(stand_in), "its turn")
    fleet.up(pools={"cpu": {"count": 1, "size": "n2-standard-4"}})
    before = fleet.vms()
    stand_in.clear_faults()
    assert "cannot be made on running VMs" in run.result(ok=False).text
    assert fleet.vms() == before


@pytest.mark.full
@on_one_cloud
def test_a_new_plan_may_not_disturb_what_the_guard_has_not_been_asked_about(stand_in, fleet, machine):
    stand_in.throttle("POST", "resourcePolicies", times=10_000)
    run = machine.start("up")
    run.run_until(lambda: turn_writes(stand_in), "its turn")
    fleet.up(pools={"theirs": {"count": 1}})
    stand_in.clear_faults()
    assert "The cluster has changed since this run made its plan" in run.result(ok=False).text
    assert len(fleet.workers()) == 1


@pytest.mark.full
@on_one_cloud
def test_a_down_that_found_no_head_does_not_delete_one_that_has_come_since(stand_in, fleet, machine):
    fleet.up(pools={})
    stand_in.call("DELETE", "zones/us-central1-a/instances/demo-head")
    stand_in.throttle("POST", "resourcePolicies", times=10_000)
    run = machine.start("down")
    run.run_until(lambda: turn_writes(stand_in), "its turn")
    fleet.up(pools={})
    stand_in.clear_faults()
    assert "Another run has started the head meanwhile" in run.result(ok=False).text
    assert len(fleet.vms()) == 1


@pytest.mark.full
@on_one_cloud
def test_a_run_that_has_lost_its_turn_does_not_act_on_its_plan(fleet, machine):
    store, (run, go) = fleet.connect().turn_store(), paused_before_settle(machine)
    store.evict(store.read())
    # As after a sleep, its last renewal is long ago.
    for held in machine.ansible.home.rglob("*.held"):
        os.utime(held, (0, 0))
    go.touch()
    assert "Another run has taken this one's turn" in run.result(ok=False).text


@pytest.mark.full
@on_one_cloud
def test_a_turn_is_renewed_while_its_playbook_runs_and_released_when_that_is_killed(fleet, machine):
    store, (run, go) = fleet.connect().turn_store(), paused_before_settle(machine)
    try:
        run.run_until(lambda: Holder.parse(store.read().text).renewals, "a renewal")
        run.kill(power_cut=False)
        until(lambda: store.read() is None)
    finally:
        go.touch()


@pytest.mark.full
@pytest.mark.parametrize("provider", ["azure"])
def test_with_no_head_down_deletes_the_workers_although_the_roles_cannot_be_read(stand_in, fleet, machine):
    pools = {"cpu": {"count": 1}}
    fleet.up(pools=pools)
    cloud = fleet.connect()
    cloud.arm.delete(arm.VM, cloud.members("head")[0].name)
    until(lambda: len(fleet.vms()) == 1)
    stand_in.fail("GET", "roleAssignments", status=400, code="Trouble", times=None)
    machine.play("down", pools=pools, ok=None, ray_force=True)
    assert not fleet.vms()


@pytest.mark.full
@on_one_cloud
def test_a_run_that_has_only_waited_for_a_dead_turn_stops_the_head_again(fleet, machine):
    fleet.up(pools={})
    stop_stages.stop(fleet.connect(), stops.Stop(1_800_000_000, stops.COMMAND), False)
    fleet.connect().turn_store().create(Holder("stop", "a", "me@laptop").text)
    assert "being stopped again" in machine.play("run", ray_entrypoint="true")
    assert [vm.state for vm in fleet.vms()] == ["stopped"]


@pytest.mark.full
@pytest.mark.parametrize("provider", ["azure"])
def test_a_conflict_of_two_writes_is_no_reason_to_go_on_without_the_turn(stand_in, machine):
    stand_in.fail("PUT", "ray-turn", status=409, code="ConflictingConcurrentWriteNotAllowed")
    said = machine.play("up")
    assert "is not kept from" not in said and AT_THE_HEAD in said


@pytest.mark.full
@on_one_cloud
def test_a_forced_down_ends_the_bill_while_the_cloud_withholds_the_turn(stand_in, fleet, machine):
    fleet.up(pools={})
    stand_in.throttle("POST", "resourcePolicies", times=10_000)
    assert "has not given the turn" in machine.play("down", ok=True, ray_force=True) and not fleet.vms()

"""Two people in one subscription or project who both leave the cluster's name at its default."""

import subprocess

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import ownership, plan
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from cloud_driver import OTHER_KEY, PUBLIC_KEY, Ansible, Driver, impatient, use  # noqa: F401
from lab.clouds.fixtures import aws, azure, gcp  # noqa: F401

pytestmark = pytest.mark.providers

CLOUDS = {
    "azure": (Driver("azure", name="ray"), "Contributor"),
    "gcp": (Driver("gcp", name="ray"), "roles/compute.admin"),
    "aws": (Driver("aws", name="ray"), "PowerUserAccess"),
}


@pytest.fixture(params=CLOUDS)
def place(request, monkeypatch):
    monkeypatch.setenv("LOGNAME", "first")
    stand_in, (fleet, role) = request.getfixturevalue(request.param), CLOUDS[request.param]
    return stand_in, fleet, stand_in.add_caller("second", [role])


def plan_as(fleet, key="", take_over=False):
    return plan.make(fleet.connect(), False, None, False, ownership.Caller(lambda: key, take_over))


def test_a_cluster_is_open_to_its_maker_to_a_listed_key_and_on_purpose(place, monkeypatch):
    _, fleet, second = place
    fleet.up()
    plan_as(fleet, OTHER_KEY)
    for other, who in (({"LOGNAME": "second"}, "first, and"), (second, "first, with other cloud credentials")):
        with monkeypatch.context() as patch:
            use(patch, other)
            for key in ("", OTHER_KEY):
                with pytest.raises(InputError, match=f"name is 'ray'.*made by {who}.*ray_take_over=true"):
                    plan_as(fleet, key)
            plan_as(fleet, PUBLIC_KEY)
            assert not plan_as(fleet, take_over=True)[0].changed

    cloud = fleet.connect()
    cloud.delete(cloud.members("head"))
    use(monkeypatch, second)
    with pytest.raises(InputError, match="not yours"):
        plan_as(fleet, OTHER_KEY)
    plan_as(fleet, PUBLIC_KEY)


def test_a_first_run_that_somebody_else_overtakes_adds_no_vm_to_their_cluster(place, monkeypatch):
    _, fleet, _ = place
    late = fleet.plan()
    monkeypatch.setenv("LOGNAME", "second")
    fleet.up(pools={})
    with pytest.raises(CloudError, match="Somebody else has just made"):
        late.finish()
    assert [vm.pool for vm in fleet.vms()] == ["head"]


def test_a_cluster_with_no_mark_stays_open_to_all(place, monkeypatch):
    _, fleet, second = place
    run = fleet.plan()
    run.plan.state["maker"] = ""
    run.finish()
    use(monkeypatch, second)
    fleet.up(pools={"more": {"count": 1}, "cpu": {}})
    monkeypatch.setenv("LOGNAME", "third")
    plan_as(fleet)


@pytest.mark.parametrize("place", ["gcp", pytest.param("azure", marks=pytest.mark.full)], indirect=True)
def test_down_neither_lists_nor_deletes_the_cluster_of_another(place, monkeypatch, tmp_path):
    stand_in, fleet, second = place
    fleet.up()
    use(monkeypatch, second)
    stand_in.clear_requests()
    ansible, provider = Ansible(tmp_path), fleet.provider.name
    (ansible.home / ".ssh").mkdir()
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", ansible.home / ".ssh/id_ed25519"], check=True)
    path = ansible.write("ray.rayfleet.yml", {"plugin": f"rayfleet.cluster.{provider}", **fleet.base})
    down = ("ansible-playbook", "playbooks/down.yml", "-i", path)
    refused = ansible.run(*down, ok=False)
    assert "not yours" in " ".join(refused.stderr.split()) and "PLAY" not in refused.stdout
    alone = {"ansible.builtin.include_role": {"name": f"rayfleet.cluster.ray_{provider}", "tasks_from": "destroy"}}
    output = ansible.play("localhost,", [alone], ok=False, vars={"rayfleet_cloud": {"cluster": fleet.base}})
    assert "not yours" in " ".join(output.split()) and stand_in.writes() == []
    ansible.run(*down, "-e", "ray_take_over=true ray_force=true")
    assert stand_in.resources() == []

"""The modules' examples that need no host. tests/contract/test_module_examples.py runs the others."""

import pytest
from cloud_driver import PUBLIC_KEY, ROOT, Ansible
from lab.clouds.fixtures import aws, azure, gcp  # noqa: F401
from module_examples import IN_THE_LAB, MODULES, WITH_A_STAND_IN, plays

RAY_UP = {"cluster_name": "lab", "provider": {"type": "local", "head_ip": "192.0.2.10", "worker_ips": []}}


def test_every_module_has_a_place_where_its_example_runs():
    lists = [*WITH_A_STAND_IN.values(), *(names for target in IN_THE_LAB.values() for names in target.values())]
    assert set(" ".join(lists).split()) == {path.stem for path in MODULES.glob("*.py")}


@pytest.mark.providers
@pytest.mark.parametrize("place", WITH_A_STAND_IN)
def test_the_examples_run(place, request, tmp_path):
    cloud, ansible = request.getfixturevalue(place.removesuffix("-plan")), Ansible(tmp_path)
    if place == "azure":
        cloud.add_aks("shared", "research", ansible.write("kubeconfig", {"apiVersion": "v1", "users": []}))
    (ansible.home / ".ssh").mkdir()
    (ansible.home / ".ssh/id_ed25519.pub").write_text(PUBLIC_KEY)
    ansible.write("cluster.yaml", {**RAY_UP, "auth": {"ssh_user": "ops"}})
    before = len(cloud.writes())
    playbook = ansible.write("examples.yml", plays(WITH_A_STAND_IN[place], "localhost"))
    done = ansible.run("ansible-playbook", "-i", ROOT / "inventories/local", playbook, cwd=tmp_path)
    assert all(f"PLAY [{name}]" in done.stdout for name in WITH_A_STAND_IN[place].split())
    assert (len(cloud.writes()) == before) == place.endswith("-plan")

"""Bakes beside a running cluster and earlier images, and bakes that fail.

tests/lab/run --cloud gcp --baked -- pytest THIS_FILE

The tests run in this order. The index has cowsay 6.0 and 6.1, so 6.0 shows that a lock was handed on.
"""

import pytest
from baked_cluster import Cluster, cloud, disks, hosts, other_than_images
from ssh_cluster import sh


def cowsay(disk):
    return [path.name for path in disk.glob("opt/rayfleet/lab/envs/*/lib/*/site-packages/cowsay-*")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    cluster = Cluster(folder, ray_env_path=None, ray_pip_packages=["cowsay"], ray_autoscaler=False)
    cluster.file["pools"] = {}
    return cluster


def test_a_bake_takes_the_versions_of_the_running_cluster(cluster):
    cluster.play("up")
    # As if the head had resolved its lock before 6.1 came out.
    sh("lab-head", "sed -i s/cowsay==6.1/cowsay==6.0/ /etc/rayfleet/lab/locks/*.json")
    cluster.play("bake")
    assert [cowsay(disk) for disk in disks()] == [["cowsay-6.0.dist-info"]]


def test_that_cluster_keeps_its_head_and_a_new_worker_boots_from_the_image(cluster):
    cluster.file["pools"]["cpu"] = {**cluster.pool, "count": 1}
    cluster.play("up")
    head, worker = hosts()
    assert [vm["name"] for vm in cloud.vms()].count(head) == 1
    assert "image.json" in sh(worker, "ls /etc/rayfleet/lab")
    assert sh(worker, "find /opt/rayfleet/lab/cache -maxdepth 1 -name uv") == ""
    cluster.play("down")


def test_a_pool_with_other_inputs_gets_an_image_of_its_own_with_the_same_versions(cluster):
    cluster.file["pools"]["more"] = {**cluster.pool, "vars": {"ray_setup_commands": ["touch /etc/more"]}}
    assert "Baked for pools.more" in cluster.play("bake").text
    _, new = disks()
    assert (new / "etc/more").exists() and cowsay(new) == ["cowsay-6.0.dist-info"]
    assert other_than_images() == []


def test_a_builder_that_holds_a_secret_and_one_that_is_lost_are_deleted_and_not_captured(tmp_path):
    cluster, before, secret = Cluster(tmp_path), disks(), "3" * 20
    cluster.role("cable", tasks=[{"command": "systemctl poweroff --force"}, {"command": "sleep 60"}])
    leak = {"ray_setup_commands": ["echo $API_KEY > /etc/app.conf"], "ray_env_vars": {"API_KEY": secret}}
    cluster.file["head"]["vars"], cluster.file["pools"]["cpu"]["vars"] = leak, {"ray_image_roles": ["cable"]}
    failed = cluster.play("bake", ok=False).text
    assert "/etc/app.conf: ray_env_vars.API_KEY" in failed and secret not in failed
    assert "No image for head" in failed and "No image for pools.cpu" in failed
    assert other_than_images() == [] and disks() == before


def test_packages_that_cannot_be_resolved_fail_with_the_tools_words_and_leave_no_builder(tmp_path):
    failed = Cluster(tmp_path, ray_env_path=None, ray_pip_packages=["cowsay==99"]).play("bake", ok=False).text
    assert "No image for head" in failed and "no version of cowsay==99" in failed and "No builder is left." in failed
    assert other_than_images() == []

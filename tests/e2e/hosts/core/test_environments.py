"""Every node gets the same Python and packages, from wherever the user keeps them."""

import os
from urllib.parse import urlsplit

import pytest
from lab import api
from ssh_cluster import BUILT, HOSTS, Cluster, node_ids, sh

pytestmark = pytest.mark.full

PYTHON = '$(sed -n \'s/^  "python": "\\(.*\\)",*$/\\1/p\' /etc/rayfleet/ray/node.json)'


def version(host, package):
    return sh(host, f"{PYTHON} -c 'import importlib.metadata as m; print(m.version(\"{package}\"))'")


def python(host):
    return sh(host, f"{PYTHON} -V").split()[1]


def test_debian_11_and_12_share_one_python_from_conda_forge(cluster, tmp_path):
    api.add("old", image="debian11", baked=False)
    mixed = Cluster(tmp_path, ["head", "old"], **BUILT)
    assert sh("old", "python3 -V").startswith("Python 3.9")
    mixed.up()
    assert python("old") == python("head") != sh("head", "python3 -V").split()[1]
    mixed.everywhere()
    del mixed.hosts["old"]
    before = node_ids()
    mixed.up()
    assert node_ids() == before


def test_a_later_worker_gets_the_exact_versions_though_newer_ones_exist(cluster, tmp_path):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    offered = [entry for entry in os.scandir(os.environ["LAB_WHEELS"]) if "cp312" not in entry.name]
    for entry in offered:
        if not entry.name.startswith("cowsay-6.1"):
            (wheels / entry.name).symlink_to(entry.path)
    sh("head", "rm /etc/pip.conf")
    cluster = Cluster(tmp_path, ["head"], **BUILT, ray_pip_packages=["cowsay"], ray_wheel_dir=str(wheels))
    assert cluster.up("--check").changed == {"head"}
    cluster.up()
    before = node_ids()

    index = os.environ["LAB_PIP_PRIVATE_INDEX"]
    cluster.vars.update(ray_wheel_dir=None, ray_pip_index_url=index)
    api.add("old", image="debian11", baked=False)
    sh("old", "rm /etc/pip.conf")
    cluster.hosts["old"] = {}
    run = cluster.up("-vvvv", "--diff")
    assert (python("old"), version("old", "cowsay")) == (python("head"), "6.0")
    assert before.items() <= node_ids().items()
    password = urlsplit(index).password
    assert password not in run.output + sh("old", "journalctl --no-pager; cat /etc/rayfleet/ray/*.json")

    run = cluster.up(ok=False, ray_pip_packages=["no-such-package"])
    assert "[head]" in run.text and "Cannot resolve" in run.text and "no-such-package" in run.text
    api.disk("head", sh("head", "df --output=used -BM / | tail -1").strip().replace("M", "") + "M")
    run = cluster.up(ok=False, ray_pip_packages=["humanize"])
    assert "[head]" in run.text and "is full" in run.text
    assert before.items() <= node_ids().items()


def test_an_existing_environment_gets_only_what_it_lacks_and_a_failed_host_alone_is_repaired(cluster):
    stamp = "stat -c %Y /opt/ray/lib/*/site-packages/ray/__init__.py"
    before = sh("head", stamp)
    cluster.vars.update(ray_pip_packages=["humanize"], ray_setup_commands=["echo once >> /root/ran", "cat /root/ready"])
    for host in ("head", "worker1"):
        sh(host, "touch /root/ready")
    run = cluster.up(ok=False)
    assert "[worker2]" in run.text
    assert "`cat /root/ready` exited with 1: cat: /root/ready: No such file" in run.text
    started = node_ids()
    assert len(started) == 2

    sh("worker2", "touch /root/ready")
    assert cluster.up().changed == {"worker2"}
    assert started.items() <= node_ids().items()
    assert [sh(host, "cat /root/ran") for host in HOSTS] == ["once"] * 3
    assert version("worker2", "humanize")
    assert sh("head", stamp) == before

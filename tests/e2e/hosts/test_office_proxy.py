"""Installs go through an office's proxy, and the cluster's own traffic never does: tests/lab/run --hosts 2 --baked"""

import os

import office
import pytest
from lab import api
from ssh_cluster import BUILT, HOSTS, STATE, Cluster, Job, close_connections, node_ids, run, sh

JOB = """
import importlib.metadata, json, ray
from ray.util.state import list_nodes
ray.init()
@ray.remote(num_cpus=0, label_selector={"rayfleet/pool": "!head"}, runtime_env={"uv": ["cowsay==6.0"]})
def version():
    return importlib.metadata.version("cowsay")
print("result:", json.dumps([len(list_nodes()), ray.get(version.remote())]))
"""


@pytest.fixture
def proxy(tmp_path):
    with office.proxy(tmp_path) as running:
        yield running


@pytest.fixture
def pair(tmp_path):
    api.reset(*HOSTS[:2])
    close_connections()
    for host in HOSTS[:2]:
        office.move_in(host)
    return Cluster(tmp_path, HOSTS[:2], ray_conda_channel=office.outside(os.environ["LAB_CONDA_CHANNEL"]))


def on_the_laptop(monkeypatch):
    for name, value in office.VARIABLES.items():
        monkeypatch.setenv(name, value)


def test_with_the_hosts_own_proxy_and_the_laptops_all_is_installed_and_a_days_commands_work(pair, proxy, monkeypatch):
    api.execute("head", "cat >> /etc/environment", input=f'http_proxy="{office.PROXY}"\n')
    script = f"export HTTP_PROXY={office.PROXY}\nexport HTTPS_PROXY=$HTTP_PROXY\n"
    api.execute("worker1", "cat > /etc/profile.d/office.sh", input=script)
    on_the_laptop(monkeypatch)
    pair.vars.update(BUILT, ray_python_version="3.12", ray_firewall=True)
    done = pair.up("-vvv", "--diff")
    assert all(map(proxy.fetched, ("/micromamba-", "/python-3.12", "/uv-", "/ray-", "/nftables_")))
    assert Job("packages", JOB).result() == [2, "6.0"]
    assert pair.up().changed == set()
    pair.play("connect")
    assert "SUCCEEDED" in run(["sh", "-c", f". {STATE}/env && ray job list"]).output
    assert "0 problems" in pair.play("doctor").text
    pair.play("down")
    assert proxy.targets() == {office.MIRROR}
    assert office.PASSWORD not in done.output


def test_a_proxy_in_ray_env_vars_serves_the_installs_too_and_its_password_stays_hidden(pair, proxy):
    pair.vars.update(ray_env_path="/opt/ray", ray_pip_packages=["humanize"], ray_firewall=True)
    pair.vars["ray_env_vars"] = office.VARIABLES
    done = pair.up("-vvv", "--diff")
    assert proxy.fetched("/humanize-") and proxy.fetched("/nftables_")
    assert Job("packages", JOB).result() == [2, "6.0"]
    assert len(node_ids()) == 2 and proxy.targets() == {office.MIRROR}
    assert office.PASSWORD not in done.output + sh("head", "journalctl --no-pager")
    places = "/etc /opt/rayfleet/ray/launcher /var/lib/rayfleet /var/log /tmp"
    modes = api.execute("head", f"grep -rlsFf - {places} | xargs stat -c %a", input=office.PASSWORD).stdout
    assert set(modes.split()) == {"600"}
    pair.play("down")


def test_a_cluster_on_the_laptop_itself_calls_no_proxy(proxy, monkeypatch):
    on_the_laptop(monkeypatch)
    assert "1 of 1 nodes ran a task" in run(["ansible-playbook", "site.yml"]).text
    try:
        run(["sh", "-c", f". {STATE}*/env && ray job submit -- python -c 'import ray; ray.init()'"])
    finally:
        run(["ansible-playbook", "playbooks/down.yml", "-eray_force=true"])
    assert proxy.targets() == set()

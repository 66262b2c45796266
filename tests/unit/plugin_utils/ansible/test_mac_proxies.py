"""urllib's own code for macOS, on a stand-in for the system's settings that ends any forked process which asks."""

import os
import subprocess
import sys

import pytest
from cloud_driver import ROOT, Ansible
from lab.clouds.fixtures import gcp  # noqa: F401

SCPROXY = """
import os
os.register_at_fork(after_in_child=lambda: globals().update(forked=True))
forked = False

def _get_proxies():
    return os._exit(11) if forked else {"https": "http://127.0.0.1:9"}

def _get_proxy_settings():
    return os._exit(11) if forked else {"exclude_simple": True, "exceptions": ("127.0.0.1", "*.example.com")}
"""
AS_ON_MACOS = """
import sys
real, sys.platform = sys.platform, "darwin"
import urllib.request
sys.platform = real
"""
IN_A_WORKER = """
import os, sys, urllib.request, kubernetes.client.configuration, requests.utils
import ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible.action
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
print(requests.utils.get_environ_proxies("https://management.azure.com")["https"])
print(urllib.request.ProxyHandler().proxies["https"])
print(requests.utils.get_environ_proxies("https://kubernetes.example.com"))
kubernetes.client.configuration.Configuration()
print([name for name in os.environ if name.lower().endswith("_proxy")])
"""


@pytest.fixture
def macos(gcp, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "_scproxy.py").write_text(SCPROXY)
    (tmp_path / "sitecustomize.py").write_text(AS_ON_MACOS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_a_clouds_task_survives_in_ansibles_worker(macos, tmp_path):
    done = Ansible(tmp_path).run("ansible-playbook", "site.yml", "-i", "inventories/gcp", "--check")
    assert "head: 0 -> 1" in done.stdout


def test_every_client_gets_the_systems_proxy_and_its_exceptions_and_no_variable_is_set(macos):
    printed = subprocess.check_output([sys.executable, "-c", IN_A_WORKER], cwd=ROOT / "collections", text=True)
    assert printed.split() == ["http://127.0.0.1:9", "http://127.0.0.1:9", "{}", "[]"]

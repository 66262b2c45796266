"""The token holds whatever replaces Ray or stands between its nodes, and jobs use the cluster's packages.

One cluster serves the tests, in this order.
"""

import http.server
import os
import threading
import zipfile
from urllib.parse import urlsplit

import pytest
import unsafe_ray
from lab import api
from ssh_cluster import BUILT, HOSTS, SHARED, Cluster, Job, address, can_connect, fresh_hosts, node_ids, sh, until

pytestmark = pytest.mark.full

OWN_CALLS = """
import json, ray, requests, sys, urllib.request
from ray.util.state import list_nodes
ray.init()
@ray.remote(num_cpus=0, label_selector={"rayfleet/pool": "!head"})
def call(url):
    return requests.get(url, timeout=5).status_code
try:
    urllib.request.urlopen("http://elsewhere.invalid/", timeout=5)
except OSError:
    pass
print("result:", json.dumps([len(list_nodes()), ray.get(call.remote(sys.argv[1]))]))
"""
CLIENT = """
import ray, sys
ray.init("ray://127.0.0.1:10001", runtime_env={"env_vars": {"WORD": "hello"}})
print(ray.get(ray.remote(lambda: __import__("os").environ["WORD"]).remote()))
"""
PACKAGES = """
import importlib.metadata, json, os, subprocess, sys, ray
ray.init()
@ray.remote(num_cpus=0, label_selector={"rayfleet/pool": "!head"})
def version(name):
    return importlib.metadata.version(name)
found = [ray.get(version.options(runtime_env={tool: [f"{name}=={wanted}"]}).remote(name))
         for tool, name, wanted in (("uv", "cowsay", "6.0"), ("pip", "cowsay", "6.1"))]
pins = subprocess.run(["uv", "pip", "compile", "--no-header", "--no-annotate", "-"], input="cowsay<6.1", text=True,
                      stdout=subprocess.PIPE, check=True).stdout
print("result:", json.dumps([found, pins.strip(), dict(os.environ)]))
"""


class Proxy(http.server.BaseHTTPRequestHandler):
    """Notes every request, and passes none on."""

    def do_GET(self):
        self.server.seen.append(self.path)
        self.send_error(503)

    do_POST = do_CONNECT = do_GET


@pytest.fixture(scope="module")
def proxy():
    with http.server.ThreadingHTTPServer(("10.77.0.1", 3128), Proxy) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.seen
        server.shutdown()


@pytest.fixture(scope="module")
def pair(tmp_path_factory, proxy):
    fresh_hosts()
    variables = {
        **dict.fromkeys(("http_proxy", "https_proxy"), "http://10.77.0.1:3128"),
        "NO_PROXY": urlsplit(os.environ["LAB_PIP_INDEX"]).hostname,
        "PYTHONPATH": unsafe_ray.switch(SHARED),
    }
    cluster = Cluster(tmp_path_factory.mktemp("pair"), HOSTS[:2], **BUILT, ray_env_vars=variables)
    cluster.up()
    return cluster


def as_a_job(host, command):
    """With the variables that the node's raylet has."""
    script = f"xargs -0 -a /proc/$(pgrep -x raylet)/environ sh -c 'exec env -i \"$@\" {command}' sh"
    return api.execute(host, script, check=False)


def test_no_call_within_the_cluster_goes_through_the_proxy_even_to_a_later_worker(pair, proxy):
    sh("worker2", "systemd-run python3 -m http.server 9000")
    until(lambda: can_connect("head", address("worker2"), 9000))
    assert Job("calls", OWN_CALLS, f"http://{address('worker2')}:9000/").result() == [2, 200]
    (SHARED / "client.py").write_text(CLIENT)
    assert as_a_job("head", "python /shared/client.py").stdout.split()[-1:] == ["hello"]
    assert set(proxy) == {"http://elsewhere.invalid/"}


def test_jobs_install_from_the_hosts_index(pair, proxy):
    proxy.clear()
    assert Job("from-host", PACKAGES).result()[:2] == [["6.0", "6.1"], "cowsay==6.0"]
    assert proxy == []


def test_jobs_install_from_the_clusters_index_alone_without_a_restart_and_its_password_stays_hidden(pair, proxy):
    index, before = os.environ["LAB_PIP_PRIVATE_INDEX"], node_ids()
    others = "index-url = http://a.invalid\nextra-index-url = http://b.invalid\nfind-links = http://c.invalid"
    for host in pair.hosts:
        api.execute(host, "cat > /etc/pip.conf", input=f"[global]\n{others}\n[install]\n{others}\n")
    pair.vars["ray_pip_index_url"] = index
    run = pair.up("-vvv", "--diff")
    assert node_ids() == before
    proxy.clear()
    found = Job("from-cluster", PACKAGES.replace('=={wanted}"]', '=={wanted}", "humanize"]')).result()
    assert found[:2] == [["6.0", "6.1"], "cowsay==6.0"]
    assert proxy == []

    password = urlsplit(index).password
    assert password not in run.output + str(found) + sh("worker1", "journalctl --no-pager")
    places = "/etc /opt/rayfleet/ray/launcher /var/lib/rayfleet /var/log /tmp"
    holders = api.execute("worker1", f"grep -rlsFf - {places} | xargs stat -c '%a %n'", input=password).stdout
    assert sorted(holders.splitlines()) == ["600 /etc/rayfleet/ray/pip.conf", "600 /etc/rayfleet/ray/uv/uv.toml"]


def test_a_setup_command_that_installs_an_older_ray_is_named_and_undone(pair):
    before, command = node_ids(), f"pip install /shared/{unsafe_ray.old_wheel(SHARED).name}"
    for _ in range(2):
        run = pair.up(ok=False, ray_setup_commands=["true", command])
        assert f"was put back. The setup command `{command}` replaced Ray" in run.text
    assert node_ids() == before
    assert "2 of 2 nodes ran a task" in pair.up().text


def test_a_dashboard_that_lost_its_token_fails_doctor_and_a_rerun_which_stops_the_head(pair):
    assert "Token ok" in pair.play("doctor", ok=None).text
    (SHARED / "switch/dashboard").touch()
    sh("head", "kill -9 $(pgrep -of '[d]ashboard/dashboard.py')")
    until(lambda: sh("head", "curl -so /dev/null -w '%{http_code}' http://127.0.0.1:8265/api/version || true") == "200")
    words = "The dashboard (port 8265) accepted a call without the token."
    assert f"Token PROBLEM head: {words}" in pair.play("doctor", ok=False).text
    assert words in pair.up("--limit", "worker1", "--check", ok=False).text
    assert words in pair.up(ok=False).text
    assert not can_connect("worker1", address("head"), 6379)


def test_a_head_that_starts_open_is_stopped_unless_our_own_setting_asks_for_that(pair):
    (SHARED / "switch/all").touch()
    run = pair.up(ok=False)
    for name in ("dashboard (port 8265)", "GCS (port 6379)", "Ray Client server (port 10001)"):
        assert f"The {name} accepted a call without the token." in run.text
    assert not can_connect("worker1", address("head"), 6379)
    assert "2 of 2 nodes ran a task" in pair.up(ray_auth_mode="disabled").text
    unsafe_ray.switch(SHARED)


def test_a_ray_without_tokens_that_is_first_on_the_path_never_starts(pair):
    with zipfile.ZipFile(unsafe_ray.old_wheel(SHARED)) as wheel:
        wheel.extractall(SHARED / "old")
    run = pair.up(ok=False, ray_env_vars={"PYTHONPATH": "/shared/old"})
    assert "/shared/old/ray is Ray 2.51.2, which has no tokens" in run.text

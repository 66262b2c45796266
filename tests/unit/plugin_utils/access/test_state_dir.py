"""The controller's folder belongs to one cluster, and its `env` keeps the token from proxies."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.spec import Ssh
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.spec import KubernetesCluster
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access import state_dirs
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access.cache import Cache
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access.state_dirs import THIS_MACHINE, Identity
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud import ssh_login
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.identity import identity_of
from cloud_driver import Ansible


def hosts(file, head, *workers):
    return Identity("hosts", head, file, {"head": head, **{f"w{n}": each for n, each in enumerate(workers)}})


SITE = hosts("/a.ini", "10.0.0.1", "10.0.0.2")
LOCAL = Identity("hosts", THIS_MACHINE, "/local.yml", {"localhost": THIS_MACHINE})
AZURE, SLURM = Identity("azure", "/subscriptions/1/resourcegroups/a"), Identity("slurm", "login", "/slurm.yml")
PODS = Identity("kubernetes", "https://a, namespace default")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".rayfleet"


def folder_of(identity, given=None):
    return state_dirs.choose("ray", given, lambda: identity, identity.inventory)


def use(identity, given=None):
    cache = Cache({"state_dir": folder_of(identity, given)}, identity=identity)
    cache.write("token", identity.place)
    return cache


def test_clusters_of_one_name_each_keep_a_folder_and_down_frees_it(home):
    clusters = [SITE, hosts("/b.ini", "10.0.0.7"), LOCAL, AZURE, AZURE._replace(place="b"), SLURM, PODS]
    caches = [use(each) for each in clusters]
    assert [cache.folder.name for cache in caches] == ["ray", *(f"ray.{number}" for number in range(2, 8))]
    caches[0].forget()
    assert [(folder_of(each) / "token").read_text() for each in clusters[1:]] == [each.place for each in clusters[1:]]
    assert not (home / "ray").exists() and use(Identity("gcp", "projects/p")).folder == home / "ray"


@pytest.mark.parametrize(
    "later",
    [
        SITE._replace(inventory="/moved.ini"),
        hosts("/a.ini", "10.0.0.9"),
        hosts("/moved.ini", "10.0.0.9", "10.0.0.2"),
        hosts("/moved.ini", "10.0.0.2"),
    ],
)
def test_a_cluster_is_itself_after_its_file_moves_or_its_head_is_swapped(later):
    use(AZURE)
    assert use(SITE).folder == folder_of(later)


def test_a_named_folder_of_another_cluster_is_refused_and_so_is_a_write_that_lost_a_race(tmp_path):
    slower = Cache({"state_dir": folder_of(AZURE)}, identity=AZURE)
    folder = use(SITE).folder
    for attempt in (lambda: folder_of(AZURE, folder), lambda: slower.write("token", "other")):
        with pytest.raises(InputError, match=r"another cluster \(hosts: 10.0.0.1\)"):
            attempt()
    assert (folder / "token").read_text() == SITE.place


def released(folder, name, address, **more):
    """What 0.2.0 left after `up`."""
    folder.mkdir(parents=True)
    (folder / "token").write_text("earlier")
    nodes = [{"name": name, "address": address, "role": "head", "pool": "head", "state": "alive", "resources": {}}]
    (folder / "status.json").write_text(json.dumps({"format": 1, "name": "ray", "nodes": nodes, **more}))


@pytest.mark.parametrize(
    ("owner", "name", "address", "more"),
    [
        (SITE, "head", "10.0.0.1", {}),
        (hosts("/a.ini", "head.example.org"), "head", "10.0.0.1", {}),
        (LOCAL, "localhost", "127.0.0.1", {}),
        (AZURE, "ray-head", "10.32.0.4", {}),
        (SLURM, "node1", "10.1.0.1", {"job": {"id": "7"}}),
        (PODS, "ray-head-x7k2p", "10.244.0.5", {}),
    ],
)
def test_a_folder_without_a_record_stays_with_the_cluster_that_wrote_it(home, owner, name, address, more):
    released(home / "ray", name, address, **more)
    if owner is AZURE:
        (home / "ray/join_key").write_text("key")
    for other in (hosts("/b.ini", "10.0.0.7"), LOCAL, AZURE, SLURM, PODS):
        assert (folder_of(other) == home / "ray") == (other is owner)
    assert use(owner).folder == home / "ray"


def test_a_cloud_finds_the_key_that_was_made_for_it_whatever_its_folder(home):
    (home / "ray").mkdir(parents=True)
    (home / "ray/id_ed25519").touch()
    assert ssh_login.private_key(Ssh.parse({}), home / "ray.2") == home / "ray/id_ed25519"


def test_kubernetes_clusters_differ_by_server_and_namespace(tmp_path):
    contexts = [{"name": name, "context": {"cluster": name[0], "namespace": "team"}} for name in ("a", "alias", "b")]
    servers = [{"name": name, "cluster": {"server": f"https://{name}"}} for name in "ab"]
    (tmp_path / "config").write_text(json.dumps({"current-context": "a", "contexts": contexts, "clusters": servers}))
    keys = [{}, {"context": "alias", "namespace": "team"}, {"context": "b"}, {"namespace": "other"}]
    found = [identity_of(KubernetesCluster.parse({"kubeconfig": str(tmp_path / "config"), **own})) for own in keys]
    assert found[0] == found[1] and len({each.place for each in found}) == 3


def test_down_without_an_inventory_leaves_the_folder_of_a_remote_cluster(tmp_path):
    ansible = Ansible(tmp_path)
    released(ansible.home / ".rayfleet/ray", "head", "10.0.0.1")
    ansible.run("ansible-playbook", "playbooks/down.yml")
    assert (ansible.home / ".rayfleet/ray/token").read_text() == "earlier"


def sourced(folder, command, **env):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "RAY_USAGE_STATS_ENABLED": "0", **env}
    script = ["sh", "-euc", f". {folder}/env; . {folder}/env; {command}"]
    return subprocess.run(script, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)


HEAD = {"auth_mode": "token", "embedded": False, "network": None, "client_port": 10001}


@pytest.mark.parametrize("given", [{}, {"NO_PROXY": ".example.org", "no_grpc_proxy": ".example.org"}])
def test_after_sourcing_env_neither_ray_nor_grpc_calls_the_proxy(tmp_path, given):
    heard = []

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["Authorization"])
            self.send_error(403)

    grpc = "import grpc, sys; grpc.insecure_channel(sys.argv[1]).unary_unary('/a/b')(b'', timeout=3)"
    with ThreadingHTTPServer(("127.0.0.1", 0), Dashboard) as server, socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, url = f"127.0.0.1:{server.server_port}", f"http://127.0.0.1:{proxy.getsockname()[1]}"
        cache = Cache({"state_dir": tmp_path})
        cache.write("token", "secret")
        cache.write_env(HEAD, "", address)
        ray = Path(sys.executable).with_name("ray")
        calls = f'timeout 60 {ray} job list || true; {sys.executable} -c "{grpc}" {address}'
        done = sourced(tmp_path, calls, http_proxy=url, https_proxy=url, **given)
        server.shutdown()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert "Bearer secret" in heard and "RpcError" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("given", "kept"), [({"NO_PROXY": ".example.org"}, ".example.org,127.0.0.1,localhost"), ({"no_proxy": "*"}, "*")]
)
def test_env_keeps_the_users_own_exceptions(tmp_path, given, kept):
    Cache({"state_dir": tmp_path}).write_env(HEAD, "", "127.0.0.1:8265")
    assert sourced(tmp_path, "printenv no_proxy NO_PROXY", **given).stdout.split() == [kept] * 2

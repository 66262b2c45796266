"""Our parts beside a Ray or a Redis that somebody else runs."""

import pytest
from lab import api
from ssh_cluster import Cluster, address, alive, ask, node_ids, run, sh, until

pytestmark = pytest.mark.full
TOKEN = "a-token-that-somebody-else-made"


def start_their_ray(host, role, more=""):
    ray = f"/opt/ray/bin/ray start --block {role} --node-ip-address {address(host)} --object-store-memory 100000000"
    variables = f"RAY_AUTH_MODE=token RAY_AUTH_TOKEN={TOKEN} RAY_USAGE_STATS_ENABLED=0 {more}"
    unit = f"[Service]\nUser=lab\nEnvironment={variables}\nExecStart={ray} --num-cpus 1\n"
    api.execute(host, "cat > /etc/systemd/system/theirs.service", input=unit)
    sh(host, "echo {} > ~lab/ray_bootstrap_config.yaml; systemctl start theirs")


@pytest.mark.parametrize("tls", [False, True])
def test_the_watcher_alone_drains_their_node_stops_their_unit_and_brings_it_back(cluster, tmp_path, tls):
    names = f"subjectAltName=DNS:localhost,IP:127.0.0.1,IP:{address('head')},IP:{address('worker1')}"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ray -keyout /shared/key -out /shared/crt -addext"
    sh("head", f"{make} {names}; chmod 644 /shared/key; mkdir -p /etc/rayfleet/ray")
    sh("head", f"printf {TOKEN} > /etc/rayfleet/ray/token")
    files = "RAY_TLS_SERVER_CERT=/shared/crt RAY_TLS_CA_CERT=/shared/crt RAY_TLS_SERVER_KEY=/shared/key"
    start_their_ray("head", "--head", f"RAY_USE_TLS={int(tls)} {files}")
    until(alive)
    start_their_ray("worker1", f"--address {address('head')}:6379", f"RAY_USE_TLS={int(tls)} {files}")
    playbook = tmp_path / "theirs.yml"
    playbook.write_text("- hosts: all\n  gather_facts: false\n  roles: [rayfleet.cluster.ray_eviction]\n")
    workers = Cluster(tmp_path, ["worker1"], ray_eviction_unit="theirs.service", ray_eviction_source="command")
    command = ["ansible-playbook", playbook, "-i", workers.inventory()]
    assert "no such unit" in run([*command, "-e", "ray_eviction_unit=typo"], ok=False).text
    assert run([*command, "--check"]).changed == run(command).changed == {"worker1"}
    assert run(command).changed == set()

    before = until(lambda: node_ids().get(address("worker1")))
    sh("worker1", "/opt/rayfleet/ray/evict --seconds 600")
    until(lambda: sh("worker1", "systemctl is-active theirs || true") in ("inactive", "failed"))
    listed = ask("/api/v0/nodes?detail=1")["data"]["result"]["result"]
    assert "rayfleet: evicted" in next(node["state_message"] for node in listed if node["node_id"] == before)
    sh("worker1", "/opt/rayfleet/ray/evict --cancel")
    until(lambda: node_ids().get(address("worker1")))
    run([*command, "-e", "ray_eviction_watch=false"])
    assert sh("worker1", "systemctl is-active rayfleet-ray-eviction theirs || true").split() == ["inactive", "active"]


def test_the_users_redis_keeps_the_job_list_and_down_deletes_only_our_keys(cluster, tmp_path):
    head = Cluster(tmp_path, ["head"], ray_redis=f"{address('worker1')}:7000")
    assert "which the head cannot reach" in head.up(ok=False).text
    sh("worker1", "apt-get update -qq; apt-get install -qy --no-install-recommends redis-server")
    sh("worker1", "systemd-run redis-server --port 7000 --protected-mode no")
    until(lambda: sh("worker1", "redis-cli -p 7000 set theirs 1 || true") == "OK")
    head.up()
    ask("/api/jobs/", {"submission_id": "first", "entrypoint": "true"})
    until(lambda: ask("/api/jobs/first")["status"] == "SUCCEEDED")
    before = node_ids()
    sh("head", "kill -KILL $(pgrep -x gcs_server)")
    until(lambda: node_ids() not in ({}, before))
    assert ask("/api/jobs/first")["status"] == "SUCCEEDED"
    assert "RAYray-" in sh("worker1", "redis-cli -p 7000 keys '*'")
    head.play("down")
    assert sh("worker1", "redis-cli -p 7000 keys '*'") == "theirs"

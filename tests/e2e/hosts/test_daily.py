"""A day's work on SSH hosts: tests/lab/run --hosts 3 --baked -- pytest tests/e2e/hosts/test_daily.py

One cluster serves every test, in this order.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tarfile

import pytest
from lab import api, stock
from ssh_cluster import ROOT, STATE, Cluster, Run, address, alive, run, sh, until

# Long enough that a socket's path in it would be refused, and with what ssh and sh would read as syntax.
FOLDER = STATE.with_name("a colleague's 100% empty cache " + "x" * 70)
SSH = ["ssh", "-F", str(FOLDER / "ssh_config")]
SECRET = "hunter2-of-the-workers"
DRIVER = "import getpass, ray; ray.init(address='auto'); print(getpass.getuser(), 'sees', len(ray.nodes()))"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("daily"), ray_eviction_watch=True)
    cluster.hosts["worker1"] = {"ray_env_vars": {"WANDB": SECRET}}
    assert "playbooks/connect.yml -i " in cluster.up().text
    shutil.rmtree(STATE)
    cluster.vars["ray_state_dir"] = str(FOLDER)
    return cluster


def with_env(command):
    return run(["sh", "-c", f". {shlex.quote(str(FOLDER / 'env'))} && {command}"]).output


def listeners():
    return sorted(row.split()[3] for row in run(["ss", "-Htlnp"]).output.splitlines() if '"ssh"' in row)


def start(cluster, playbook, **variables):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(["timeout", "90", *cluster.command(playbook, **variables)], cwd=ROOT, **options)


def test_connect_from_an_empty_cache_goes_round_a_taken_port_and_serves_the_stock_commands(cluster):
    with socket.create_server(("0.0.0.0", 8265)):
        connected = cluster.play("connect", "-vvv", ray_forward_ports="6006")
    assert "Dashboard: http://127.0.0.1:8266" in connected.output
    assert listeners() == ["127.0.0.1:10001", "127.0.0.1:6006", "127.0.0.1:8266"]
    for name in ("token", "shell_key"):
        assert (FOLDER / name).stat().st_mode & 0o777 == 0o600
        assert max((FOLDER / name).read_text().splitlines(), key=len) not in connected.output
    assert with_env("ray list nodes").count("ALIVE") == 3
    assert "<!doctype html>" in with_env('curl -s "$RAY_API_SERVER_ADDRESS"').lower()
    assert cluster.play("connect", ray_forward_ports="6006").changed == set()


def test_commands_a_terminal_and_scp_run_as_rays_user_and_find_the_cluster(cluster, tmp_path):
    assert "ray-ray sees 3" in run([*SSH, "head", shlex.join(["python", "-c", DRIVER])]).output
    typed = run([*SSH, "-tt", "head"], ok=False, stdin=None, input="echo $USER-$(tty)-$PWD; exit 7\n")
    assert typed.code == 7 and "ray-ray-/dev/pts/" in typed.output and "-/var/lib/rayfleet/ray/home" in typed.output
    assert run([FOLDER / "shell", 'echo "it\'s" $USER', "'$b'"]).output == "it's ray-ray $b\n"
    assert run([FOLDER / "shell", "cat; exit 7"], ok=False, stdin=None, input="piped") == Run(7, "piped")
    (tmp_path / "note").write_text("by scp")
    run(["scp", *SSH[1:], tmp_path / "note", "head:"])
    assert sh("head", "stat -c %U /var/lib/rayfleet/ray/home/note") == "ray-ray"
    assert run([*SSH, "worker1", "hostname"]).output == f"{stock.GREETING}\nworker1\n"


def test_a_jump_host_of_the_users_own_ssh_config_serves_the_tunnel_and_the_shell(cluster):
    through = f"-F {os.environ['LAB_SSH_CONFIG']} -J worker2"
    cluster.play("connect", ansible_ssh_common_args=through, ray_forward_ports="6006")
    assert listeners() == ["127.0.0.1:10001", "127.0.0.1:6006", "127.0.0.1:8266"]
    assert run([*SSH, "head-login", "echo $SSH_CLIENT"]).output.split()[-3] == address("worker2")
    assert run([*SSH, "head", "id -un"]).output == "ray-ray\n"


def test_submit_shows_output_while_the_job_runs_and_the_job_outlives_the_controller(cluster):
    job = "echo first-$((1+1)); until [ -e /tmp/go ]; do sleep 0.2; done; printf 'grüß {{ last }}'; exit 3"
    sh("head", f"echo {shlex.quote(job)} > /tmp/job.sh")
    with start(cluster, "submit", ray_entrypoint="sh /tmp/job.sh", ray_job_id="slow") as first:
        assert "first-2\n" in first.stdout
        first.send_signal(signal.SIGINT)
    assert "slow RUNNING" in cluster.play("submit", ray_job_action="list").text
    sh("head", "touch /tmp/go")
    followed = cluster.play("submit", ok=False, ray_job_action="follow", ray_job_id="slow")
    assert followed.output.count("first-2\n") == 1 and "\ngrüß {{ last }}\n" in followed.output
    assert "exit code 3" in followed.text


def test_sync_pushes_to_every_node_as_rays_user_and_pulls_back(cluster, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/it's $a file").write_text("data")
    (tmp_path / "src/big.bin").write_text("left out")
    push = {"ray_push": f"{tmp_path}/src/", "ray_sync_dest": "~/my work/new", "ray_sync_exclude": ["*.bin"]}
    assert cluster.play("sync", **push).changed == {"head"}
    assert cluster.play("sync", **push, ray_sync_all=True).changed == {"worker1", "worker2"}
    assert sh("worker2", "cd /var/lib/rayfleet/ray/home/my*/new; stat -c '%U %n' *") == "ray-ray it's $a file"
    cluster.play("sync", ray_pull="my work/new/", ray_sync_dest=f"{tmp_path}/back", ray_sync_all=True)
    assert (tmp_path / "back/worker1/it's $a file").read_text() == "data"


def test_doctor_explains_each_fault_and_changes_nothing(cluster):
    healthy = cluster.play("doctor")
    assert "0 problems" in healthy.text and "not checked" not in healthy.text
    with_env("ray job submit --no-wait --submission-id greedy --entrypoint-num-gpus 2 -- true")
    python = json.loads(sh("worker1", "cat /etc/rayfleet/ray/node.json"))["python"]
    site = f"{python.removesuffix('/bin/python')}/lib/python3*/site-packages"
    sh("worker1", f"sed -i 's/^Version: .*/Version: 2.60.0/' {site}/ray-*.dist-info/METADATA")
    sh("worker1", "mount -t tmpfs -o size=64M small /dev/shm; mount -t tmpfs -o size=50M small /tmp")
    # Hosts share this machine's clock, so one host's Python is told another time.
    late = "import sys, time; now = time.time; time.time = lambda: now() - 90; exec(sys.stdin.read())"
    script = f"#!/bin/sh\nexec python3 -c {shlex.quote(late)}\n"
    api.execute("worker2", "cat > /usr/local/bin/late; chmod +x /usr/local/bin/late", input=script)
    rule = f"ip rule add prohibit to {address('worker1')} ipproto 6 dport 6381"
    sh("worker2", rule)
    # A new environment is still getting its bytecode.
    compiled = " ".join(f"-name {name} -prune -o" for name in ("site-packages", "bin", "cache"))
    files = f"find /etc/rayfleet /opt/rayfleet {compiled} -printf '%p %T@\\n'"
    listing = f"{files}; systemctl show -p MainPID ray-ray"
    before = [sh(host, listing) for host in cluster.hosts]
    own = {**cluster.hosts, "worker2": {"ansible_python_interpreter": "/usr/local/bin/late"}}
    cluster.hosts, usual = own, cluster.hosts
    try:
        found = cluster.play("doctor", ok=False)
    finally:
        cluster.hosts = usual
        sh("worker1", "umount -l /dev/shm /tmp")
        sh("worker2", rule.replace(" add ", " del "))
    print(found.output)
    for words in (
        "worker1: Ray is 2.60.0, and ",
        f"worker2: A worker cannot reach the worker worker1 at {address('worker1')} on port 6381 (object_manager",
        "worker2: Its clock is at least 8",
        "worker1: /dev/shm has 64 MiB",
        "worker1: The disk of /tmp",
        "Job greedy waits, and no pool can fit it: its entrypoint needs 2 GPU",
        "6 problems",
    ):
        assert words in found.text
    assert found.changed == set()
    assert [sh(host, listing) for host in cluster.hosts] == before


def test_a_job_that_waits_for_a_node_can_be_stopped(cluster):
    assert cluster.play("submit", ray_job_action="stop", ray_job_id="greedy").changed == {"head"}


def test_logs_hold_every_hosts_files_and_no_secret_of_any(cluster, tmp_path):
    token = sh("head", "cat /etc/rayfleet/ray/token")
    leak = f"echo $JOB_WORD {SECRET} $(cat $RAY_AUTH_TOKEN_PATH) leaked; touch /tmp/leaked; sleep 999"
    runtime_env = {"env_vars": {"JOB_WORD": "only-the-job-knows"}}
    cluster.play("submit", ray_entrypoint=leak, ray_runtime_env=runtime_env, ray_detach=True, ray_job_id="leaky")
    until(lambda: sh("head", "ls /tmp/leaked || true"))
    sh("head", "ln -s /etc/shadow /var/lib/rayfleet/ray/tmp/session_latest/logs/linked.log")
    cluster.hosts["ghost"] = {"ansible_host": "10.77.0.250", "ansible_timeout": 1}
    try:
        done = cluster.play("logs", "-vvv", ray_logs_dest=f"{tmp_path}/out.tar.gz")
    finally:
        del cluster.hosts["ghost"]
    assert "3 of 4 hosts" in done.text and "Missing ghost" in done.text
    assert (tmp_path / "out.tar.gz").stat().st_mode & 0o777 == 0o600
    with tarfile.open(tmp_path / "out.tar.gz") as bundle:
        files = {entry.name: bundle.extractfile(entry).read().decode(errors="replace") for entry in bundle}
    assert sum(name.endswith("/raylet.out") for name in files) == 3
    assert "Started" in files["out/worker1/journal.log"] and "10.77.0.250" in files["out/ghost/error.txt"]
    assert not any("linked" in name for name in files)
    everything = "".join(files.values())
    assert "******** ******** ******** leaked" in everything
    for secret in (token, SECRET, "only-the-job-knows"):
        assert secret not in everything + done.output


def test_status_asks_the_head_alone_and_says_why_a_node_was_evicted(cluster):
    sh("worker2", "/opt/rayfleet/ray/evict --seconds 3 --reason 'a new fan'")
    until(lambda: address("worker2") not in alive())
    shown = cluster.play("status", "-vvv")
    assert f"<{address('head')}> SSH: EXEC" in shown.output
    assert f"<{address('worker1')}>" not in shown.output and f"<{address('worker2')}>" not in shown.output
    (event,) = json.loads((FOLDER / "status.json").read_text())["events"]
    assert (event["kind"], event["address"]) == ("eviction", address("worker2"))
    assert "worker2 (workers): evicted by" in shown.text and "a new fan" in shown.text


def test_down_ends_the_tunnel_and_open_shells_and_no_other_ssh(cluster):
    own = ["ssh", "-F", os.environ["LAB_SSH_CONFIG"], "-N", "-L", "127.0.0.1:7007:127.0.0.1:22", "head"]
    with (
        subprocess.Popen(own) as bystander,
        subprocess.Popen([*SSH, "-n", "head", "touch /tmp/in; sleep 999"]) as shell,
    ):
        try:
            until(lambda: sh("head", "ls /tmp/in || true") and len(listeners()) == 4)
            cluster.play("down", ray_force=True)
            assert listeners() == ["127.0.0.1:7007"]
            assert shell.wait(30) != 0
            assert not FOLDER.exists()
        finally:
            bystander.kill()
            shell.kill()

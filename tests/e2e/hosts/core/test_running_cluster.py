"""What a cluster is like once it is up, and that reruns and bad input leave it so."""

import json
import re
import resource
import shutil
import subprocess

import pytest
from lab import api
from ssh_cluster import HOSTS, SHARED, STATE, Cluster, Job, address, alive, can_connect, node_ids, run, sh, until


def test_up_proves_every_node_with_few_remote_executions(brought_up):
    assert "3 of 3 nodes ran a task" in brought_up.output
    assert "[0, 1, 4, 9]" in brought_up.output
    assert 0 < len(re.findall(rf"<{address('worker1')}> SSH: EXEC", brought_up.output)) <= 6


def test_ray_runs_unprivileged_with_raised_limits_and_a_small_launcher(running):
    raylet = sh("worker1", "pgrep -x raylet")
    assert sh("worker1", f"ps -o user:32= -p {raylet}") == "ray-ray"
    # A lab host cannot go above the limit of the machine that it runs on.
    limit = min(65536, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    assert re.search(rf"Max open files +{limit} ", sh("worker1", f"cat /proc/{raylet}/limits"))
    launcher = sh("worker1", "systemctl show -p MainPID --value ray-ray")
    assert int(sh("worker1", f"ps -o rss= -p {launcher}")) * 1024 < 25_000_000


@pytest.mark.parametrize("host", ["head", "worker1"])
def test_every_port_is_a_documented_one(running, host):
    rows = [row.split() for row in sh(host, "ss -Htlnp").splitlines() if "sshd" not in row]
    ports = {int(row[3].rpartition(":")[2]) for row in rows}
    assert 6380 in ports
    assert ports <= {*range(6379, 6388), 8265, 10001, *range(17000, 19000)}


def test_jobs_need_the_token_and_the_dashboard_is_on_loopback(running):
    post = "curl -s -o /dev/null -w '%{http_code}' -d '{\"entrypoint\": \"true\"}' http://127.0.0.1:8265/api/jobs/"
    assert sh("head", post) == "401"
    assert not can_connect("worker1", address("head"), 8265)


def test_secrets_reach_no_output_log_command_line_or_open_file(running, brought_up):
    token = (STATE / "token").read_text()
    assert len(token) == 64
    shutil.rmtree(STATE)
    running.hosts["worker2"] = {"ray_env_vars": {"API_KEY": "hunter2-hunter2", "ONE": 1}}
    run = running.up("-vvvv", "--diff")
    assert run.changed == {"worker2"}
    for secret in (token, "hunter2-hunter2"):
        assert secret not in brought_up.output + run.output
        for host in HOSTS:
            assert secret not in sh(host, "ps axww; journalctl --no-pager")
            places = "/etc /opt/rayfleet /var/lib/rayfleet /var/log /tmp /home"
            holders = api.execute(host, f"grep -rlsFf - {places}", input=secret, check=False).stdout.split()
            assert set(holders) <= {"/etc/rayfleet/ray/token", "/etc/rayfleet/ray/variables.json"}
    assert sh("worker2", "stat -c %a /etc/rayfleet/ray/token /etc/rayfleet/ray/variables.json").split() == ["600"] * 2
    assert STATE.stat().st_mode & 0o777 == 0o700
    running.hosts["worker2"] = {}
    assert running.up().changed == {"worker2"}


def test_a_second_controller_takes_over_and_changes_and_reloads_nothing(running):
    before, token = node_ids(), sh("head", "cat /etc/rayfleet/ray/token")
    shutil.rmtree(STATE)
    assert running.up("-e", "ray_firewall=false ray_num_cpus=1").changed == set()
    assert (STATE / "token").read_text() == token
    assert node_ids() == before
    assert "Reloading" not in sh("worker1", "journalctl --no-pager")


def test_check_mode_shows_a_change_and_makes_none(running):
    before = node_ids(), sh("worker1", "cat /etc/rayfleet/ray/node.json")
    running.hosts["worker1"] = {"ray_num_cpus": 4}
    run = running.up("--check", "--diff")
    assert run.changed == {"worker1"}
    assert '+    "--num-cpus=4",' in run.output
    assert running.play("down", "--check").changed == set(HOSTS)
    assert (node_ids(), sh("worker1", "cat /etc/rayfleet/ray/node.json")) == before


def test_systemd_overrides_are_a_drop_in_that_restarts_only_its_node(running):
    def nice():
        return sh("worker1", "systemctl show -P Nice ray-ray; ps -o ni= -C raylet").split()

    folder, before = "/etc/systemd/system/ray-ray.service.d", node_ids()
    running.hosts["worker1"] = {"ray_systemd_overrides": {"Service": {"Nicee": 5}}}
    assert "Nicee" in running.up(ok=False).text
    running.hosts["worker1"] = {"ray_systemd_overrides": {"Service": {"Nice": 5}}}
    assert "+Nice=5" in running.up("--check", "--diff").output
    assert (nice(), node_ids()) == (["0", "0"], before)
    assert running.up().changed == {"worker1"}
    assert nice() == ["5", "5"]
    assert [ip for ip, node in node_ids().items() if node != before[ip]] == [address("worker1")]
    assert running.up().changed == set()
    sh("worker1", f"printf '[Service]\\nUMask=0022\\n' > {folder}/theirs.conf")
    running.hosts["worker1"] = {}
    assert running.up().changed == {"worker1"}
    assert nice() == ["0", "0"] and sh("worker1", f"ls {folder}") == "theirs.conf"


def test_submit_sends_the_folder_and_runtime_env_and_fails_with_the_job(running, tmp_path):
    (tmp_path / "job.py").write_text("import os, sys\nprint('got', os.environ['WORD'], os.listdir())\nsys.exit(3)\n")
    runtime_env = {"env_vars": {"WORD": "grüß $ %n"}, "excludes": ["*.yml"]}
    run = running.play(
        "submit", ok=False, ray_entrypoint="python job.py", ray_working_dir=str(tmp_path), ray_runtime_env=runtime_env
    )
    assert "got grüß $ %n ['job.py']" in run.output
    assert "exit code 3" in run.text


@pytest.mark.parametrize(
    ("host", "own", "words"),
    [
        ("worker2", {"ansible_host": "10.77.0.250", "ansible_timeout": 2}, ["1 of 2 workers failed: worker2"]),
        ("worker1", {"ray_memory": "4 gigs"}, ["[worker1]", "ray_memory is '4 gigs'", "4GiB"]),
        ("worker1", {"ray_num_cpu": 4}, ["[worker1]", "Did you mean ray_num_cpus?"]),
        ("worker1", {"ray_network": "192.168.9.0/24"}, ["[worker1]", "no IPv4 address there", "10.77.0.11"]),
        ("worker1", {"ray_object_store_memory": "100TiB"}, ["[worker1]", "ray_object_store_memory is", "Lower it"]),
        ("worker1", {"ray_user": "nobody-here"}, ["[worker1]", "no such account"]),
        ("worker1", {"ray_start_params": {"num-cpu": 1}}, ["[worker1]", "ray_start_params", "--num-cpu"]),
        (
            "worker1",
            {"ray_setup_commands": ["echo broke $K >&2; exit 7"], "ray_env_vars": '{"K": "hunter2-hunter2"}'},
            ["[worker1]", "exited with 7: broke ********"],
        ),
    ],
)
@pytest.mark.full
def test_bad_input_names_host_and_cause_and_leaves_the_cluster_running(running, host, own, words):
    before = node_ids()
    running.hosts[host] = own
    running.hosts["head"] = {"ray_num_cpus": 2} if "ray_start_params" not in own else {}
    run = running.up(ok=False)
    for word in words:
        assert word in run.text
    assert run.changed == set()
    assert node_ids() == before


@pytest.mark.full
def test_a_busy_port_is_named_with_its_holder(running):
    before = node_ids()
    sh("head", "systemd-run --unit squatter python3 -m http.server 9000")
    until(lambda: can_connect("head", "127.0.0.1", 9000))
    run = running.up(ok=False, ray_dashboard_port=9000)
    assert "Port 9000, Ray's dashboard port, is in use by python3" in run.text
    assert "which this host does not have" in running.up(ok=False, ray_dashboard_host="10.77.0.99").text
    assert "-e ray_service=systemd" in running.play("down", ok=False, ray_service="detached").text
    assert node_ids() == before


def test_min_workers_accepts_a_missing_worker_and_names_it(running):
    running.hosts["ghost"] = {"ansible_host": "10.77.0.250", "ansible_timeout": 2}
    run = running.up("-e", "ray_min_workers=2")
    assert "3 of 4 nodes ran a task" in run.text
    assert "Missing ghost" in run.text
    states = {name: node["state"] for name, node in running.status().items()}
    assert states == {"head": "alive", "worker1": "alive", "worker2": "alive", "ghost": "missing"}


@pytest.mark.parametrize(
    ("limit", "variables", "words"),
    [
        ("head", {"ray_auth_token": "a" * 64}, "changes the token"),
        pytest.param("worker1", {"ray_auth_token": "a" * 64}, "changes the token", marks=pytest.mark.full),
        pytest.param("head", {"ray_port": 7000}, "ray_port", marks=pytest.mark.full),
        pytest.param("worker1", {"ray_port": 7000}, "ray_port", marks=pytest.mark.full),
    ],
)
def test_a_limited_run_refuses_a_change_to_the_whole_cluster(running, limit, variables, words):
    before, token = node_ids(), (STATE / "token").read_text()
    run = running.up("--limit", limit, ok=False, **variables)
    assert words in run.text and "without --limit" in run.text
    assert (run.changed, node_ids(), (STATE / "token").read_text()) == (set(), before, token)


@pytest.mark.full
def test_a_limited_run_refuses_to_swap_the_head_and_takes_the_head_as_it_is(running):
    before = node_ids()
    assert running.up("--limit", "head").changed == set()
    api.add("spare")
    running.hosts["head"] = {"ansible_host": address("spare")}
    try:
        assert "This run changes the head." in running.up("--limit", "head", ok=False).text
    finally:
        api.remove("spare")
    assert node_ids() == before


@pytest.mark.full
def test_another_cluster_of_the_same_name_leaves_the_token_and_the_tunnel_alone(running, tmp_path):
    running.play("connect")
    before = {name: (STATE / name).read_text() for name in ("token", "env", "ssh_config", "tunnel.json")}
    api.add("spare")
    (tmp_path / "other").mkdir()
    other = Cluster(tmp_path / "other", ["head"])
    other.hosts["head"] = {"ansible_host": address("spare")}
    try:
        assert f"{STATE}.2/env" in other.up().text
        other.play("connect")
        assert address("spare") in run(["sh", "-c", f". {STATE}.2/env && ray list nodes"]).output
        other.play("down")
    finally:
        api.remove("spare")
    assert before == {name: (STATE / name).read_text() for name in before}
    assert address("worker1") in run(["sh", "-c", f". {STATE}/env && ray list nodes"]).output
    running.play("connect", ray_disconnect=True)


@pytest.mark.full
def test_a_host_is_added_and_taken_out_without_disturbing_the_others(running):
    before = node_ids()
    api.add("worker3")
    own = {"ray_pool": "gpu", "ray_resources": {"it's 100%": 2}, "ray_labels": {"team": "vision"}, "ray_memory": "1GiB"}
    own["ray_systemd_overrides"] = {"Service": {"Nice": 5}}
    running.hosts["worker3"] = {**own, "ray_user": "lab", "ray_start_params": {"node_name": "a $b"}}
    running.up("--limit", "worker3")
    node = alive()[address("worker3")]
    assert (node["node_name"], node["labels"]["team"]) == ("a $b", "vision")
    listed = running.status()["worker3"]
    assert (listed["role"], listed["pool"], listed["state"]) == ("worker", "gpu", "alive")
    assert (listed["resources"]["it's 100%"], listed["resources"]["memory"]) == (2, 2**30)

    sh("worker3", "cd /etc/systemd/system/ray-ray.service.d && test -s 50-rayfleet.conf && touch theirs.conf")
    running.play("down", "--limit", "worker3")
    assert sh("worker3", "ls /etc/systemd/system/ray-ray.service.d") == "theirs.conf"
    assert sh("worker3", "id -un lab; pgrep -c raylet || true").split() == ["lab", "0"]
    del running.hosts["worker3"]
    assert running.up().changed <= {"head"}
    assert before.items() <= node_ids().items()
    assert (STATE / "token").exists()


@pytest.mark.full
def test_a_stopped_node_drains_and_status_says_so(running):
    pin = {f"node:{address('worker2')}": 0.01}
    wait = "import os; os.system('touch /tmp/began; until [ -e /tmp/go ]; do sleep 0.2; done')"
    code = f"import ray; ray.get(ray.remote(resources={pin!r}, max_retries=0)(lambda: exec({wait!r}, {{}})).remote())"
    command = running.command("submit", ray_entrypoint=f"python -c {json.dumps(code)}")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        until(lambda: sh("worker2", "ls /tmp/began 2>/dev/null || true"))
        sh("worker2", "systemctl stop --no-block ray-ray")
        try:
            until(lambda: running.status()["worker2"]["state"] == "draining", 20)
        finally:
            sh("worker2", "touch /tmp/go")
        assert b"SUCCEEDED" in job.communicate()[0]
    until(lambda: sh("worker2", "systemctl is-active ray-ray || true") == "inactive")
    assert running.status()["worker2"]["state"] == "dead"
    assert running.up().changed == {"worker2"}


WAITS_WITH_AN_ACTOR = """
import os, pathlib, time, ray
ray.init()
@ray.remote(num_cpus=0)
class Process:
    def id(self):
        return os.getpid()
actor = Process.remote()
first = ray.get(actor.id.remote())
pathlib.Path("/shared/waiting").touch()
while not os.path.exists("/shared/restarted"):
    time.sleep(0.2)
print("result:", int(ray.get(actor.id.remote()) == first))
"""


def test_side_processes_come_back_alone_and_the_job_goes_on(running):
    def pids():
        patterns = ("[r]ay.util.client.server", "[d]ashboard/dashboard.py", "[l]og_monitor.py", "[/]monitor.py")
        return [sh("head", f"pgrep -of '{pattern}' || true") for pattern in patterns]

    before, job = node_ids(), Job("side", WAITS_WITH_AN_ACTOR)
    until((SHARED / "waiting").exists)
    killed = pids()
    assert all(killed)
    sh("head", f"kill -9 {' '.join(killed)}")
    until(lambda: all(now := pids()) and not set(now) & set(killed))
    assert until(node_ids) == before
    until(lambda: can_connect("worker1", address("head"), 10001))
    (SHARED / "restarted").touch()
    assert job.result() == 1

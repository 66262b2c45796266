"""Two users' clusters start at once on the same two nodes, and then one is preempted. The tests run in order."""

import json
import os
import shlex
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import unsafe_ray
from lab import LAB_DIR, api
from slurm_cluster import JOB, NODES, Cluster, as_user, facts, leftovers, preempt, queued, until

SCRATCH = "/shared/a long scratch path/".ljust(120, "x")
ODD = 'it\'s "$(touch /shared/broken)" `id` 100% ü\n#SBATCH --nodes=1'
COMMENT = "a b; touch /shared/broken '$(touch /shared/broken)'"


@pytest.fixture(scope="module")
def both():
    high = Cluster(
        "high",
        variables={"ray_env_vars": {"ODD": ODD}},
        **{"partition": "urgent", "cpus": 2, "gpus": 1, "memory": "3GiB", "scratch": SCRATCH},
        **{"modules": ["greeting/1.0"], "options": [f"--comment={COMMENT}"]},
    )
    low = Cluster(
        "low",
        "user2",
        {"ray_working_dir": JOB, "ray_entrypoint": "python squares.py 0", "ray_detach": True},
        memory=None,
    )
    with ThreadPoolExecutor() as pool:
        high.output, low.output = pool.map(lambda cluster: cluster.play("up", "--diff", "-vvv"), (high, low))
    until((low.folder / "checkpoints/waiting").exists, "the entrypoint runs")
    low.play("status")
    return high, low


def state(cluster):
    return json.loads(next(cluster.folder.glob("runs/*/state.json")).read_text())


def members(cluster):
    return state(cluster)["nodes"]


def test_two_jobs_on_the_same_nodes_share_no_port_folder_or_token(both):
    high, low = both
    assert high.token != low.token
    assert state(high)["folder"] != state(low)["folder"]
    assert all(members(high)[node]["port"] != members(low)[node]["port"] for node in NODES)


def test_ray_offers_the_allocation_and_not_the_machine(both):
    for cluster, cpus, gpus, mebibytes in zip(both, (2, 1), (1, 0), (3072, 4096)):
        nodes = cluster.status()["nodes"]
        assert [(node["name"], node["role"], node["state"]) for node in nodes] == [
            ("worker1", "head", "alive"),
            ("worker2", "worker", "alive"),
        ]
        for offered in (node["resources"] for node in nodes):
            assert (offered["CPU"], offered.get("GPU", 0)) == (cpus, gpus)
            assert offered["memory"] + offered["object_store_memory"] == (mebibytes - 1024) * 2**20


def test_a_long_scratch_path_holds_rays_files(both):
    assert (
        len(api.execute("head", f"ls {shlex.quote(SCRATCH)}/*/tmp/session_2*/logs/raylet.out").stdout.splitlines()) == 2
    )


def test_a_submitted_job_sees_its_own_cluster_its_modules_and_its_text(both):
    high, low = both
    assert "looked at 2 nodes" in high.play("submit", ray_working_dir=JOB, ray_entrypoint="python look.py")
    found = json.loads((high.folder / "checkpoints/look.json").read_text())
    expected = {"GREETING": "hello", "ODD": ODD, "CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_ID": high.job}
    assert found == {node["id"]: expected for node in high.status()["nodes"]}
    waiting = low.folder / "checkpoints/waiting"
    seen = until(lambda: waiting.exists() and waiting.read_text(), "the entrypoint runs")
    assert set(json.loads(seen)) == {node["id"] for node in low.status()["nodes"]}
    assert api.execute("head", f"squeue -h -j {high.job} -o %k").stdout.strip() == COMMENT
    assert api.execute("head", "test -e /shared/broken", check=False).returncode


def test_the_token_is_in_no_output_command_line_job_record_or_readable_file(both):
    high, _ = both
    public = [
        high.output,
        high.log(),
        api.execute("head", f"scontrol show job -d; scontrol write batch_script {high.job} -").stdout,
    ]
    public += [api.execute(host, "ps -eww -o args").stdout for host in ("head", *NODES)]
    assert not [text for text in public if high.token in text]
    search = f"grep -rls {high.token} /shared /tmp/ray-* /var/lib/slurm /var/log"
    assert as_user("user1", search, check=False, host="worker1").stdout
    assert not as_user("user2", search, check=False, host="worker1").stdout


def test_the_dashboard_answers_no_other_node(both):
    head = members(both[0])["worker1"]
    for port in (head["gate"][1], head["port"] + 10):
        assert as_user(
            "user2", f"curl -s http://{head['address']}:{port}/", check=False, host="worker2"
        ).returncode in (7, 52, 56)


def test_a_low_priority_job_is_preempted_and_gets_its_notice(both):
    _, low = both
    urgent = preempt(cpus=2)
    until(lambda: facts(urgent)["JobState"] == "COMPLETED", "the urgent job has run")
    assert facts(low.job)["Restarts"] == "1"
    saved = json.loads((low.folder / "checkpoints/squares.json").read_text())
    assert (saved["step"], saved["event"]) == (50, "preemption")


def test_a_rerun_finds_the_job_and_changes_nothing(both):
    high, _ = both
    assert "changed=1" not in high.play("up")
    assert api.execute("head", "squeue -h -t all -n ray-high -o %i").stdout.split() == [high.job]


def test_the_role_runs_the_commands(both, tmp_path):
    tasks = [
        {"ansible.builtin.import_role": {"name": "rayfleet.cluster.ray_slurm", "tasks_from": name}}
        for name in ("status", "doctor", "logs")
    ]
    play = tmp_path / "own.yml"
    play.write_text(json.dumps([{"hosts": "login", "gather_facts": False, "tasks": tasks}]))
    said = " ".join(both[0].play(play, ray_logs_dest=str(tmp_path / "logs.tgz")).split())
    for words in ("is RUNNING", "Token ok", "0 problems", "2 of 2 nodes, and the job's output"):
        assert words in said


def test_connect_brings_the_dashboard_and_a_shell_through_the_login_node(both):
    high, _ = both
    high.play("connect")
    url = subprocess.check_output(f". {high.cache}/env; echo $RAY_API_SERVER_ADDRESS", shell=True, text=True).strip()
    assert b"<html" in urllib.request.urlopen(url, timeout=30).read()
    shell = subprocess.run(
        [high.cache / "shell", "hostname; echo $GREETING $RAY_ADDRESS"], capture_output=True, text=True, input=""
    )
    head = members(high)["worker1"]
    assert shell.stdout.split() == ["worker1", "hello", f"{head['address']}:{head['port']}"], shell.stderr


def test_the_requeued_job_finishes_from_its_checkpoint(both):
    _, low = both
    assert "the entrypoint exited with 0" in low.play("up", ray_detach=False)
    assert (low.result()["total"], low.result()["step"]) == (338350, 50)
    until(lambda: facts(low.job)["JobState"] == "COMPLETED", "Slurm lists the job as completed")
    assert "slice 1: ended by Slurm's preemption" in low.play("up")
    assert api.execute("head", "squeue -h -t all -n ray-low -o %i").stdout.split() == [low.job]


def test_down_cancels_only_its_own_job_and_keeps_the_checkpoints(both):
    high, _ = both
    namesake = as_user("user1", "sbatch --parsable --hold -J ray-high -o /dev/null --wrap true").stdout.strip()
    job = high.job
    assert f"Job {job} was cancelled" in high.play("down")
    assert queued() == [namesake]
    assert {path.name for path in high.folder.glob("[!.]*")} == {"cluster.json", "checkpoints", "logs"}
    assert (high.folder / "checkpoints/look.json").exists()
    assert not high.cache.exists()
    until(lambda: not leftovers(), "nothing is left on the nodes", 30)
    assert not api.execute("head", ["ls", SCRATCH]).stdout
    as_user("user1", f"scancel {namesake}")


@pytest.mark.full
def test_jobs_get_uv_and_the_index_and_a_job_without_its_token_is_ended():
    shared, index = LAB_DIR / "shared", os.environ["LAB_PIP_PRIVATE_INDEX"]
    variables = {"ray_env_vars": {"PYTHONPATH": unsafe_ray.switch(shared)}, "ray_pip_index_url": index}
    cluster = Cluster("open", variables=variables, nodes=1)
    cluster.play("up")
    entrypoint = "echo 'cowsay<6.1' | uv pip compile --no-header --emit-index-url -"
    output = cluster.play("submit", ray_entrypoint=entrypoint)
    assert "cowsay==6.0" in output and urlsplit(index).path.rstrip("/") in output
    cluster.play("doctor")

    (shared / "switch/dashboard").touch()
    (head,) = members(cluster)
    port = members(cluster)[head]["port"] + 10
    api.execute(head, f"kill -9 $(pgrep -of '[d]ashboard/dashboard.py.*--port={port}')")
    ask = f"curl -so /dev/null -w '%{{http_code}}' http://127.0.0.1:{port}/api/version"
    until(lambda: api.execute(head, ask, check=False).stdout == "200", "the dashboard is open")
    words = f"The dashboard (port {port + 2}) accepted a call without the token."
    assert words in cluster.play("doctor", ok=False)
    assert words in cluster.play("up", ok=False)
    assert cluster.job not in queued()

    assert "accepted a call without the token" in cluster.play("up", ok=False)
    cluster.play("down")

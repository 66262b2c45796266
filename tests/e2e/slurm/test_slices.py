"""Jobs that Slurm interrupts, and requests that wait or fail."""

import json
import tarfile
import time

from lab import LAB_DIR, api
from slurm_cluster import JOB, ROOT, Cluster, as_user, facts, leftovers, preempt, queued, until


def test_bad_requests_get_their_reason_and_leave_nothing():
    for keys, words in [
        ({"partition": "urgnet"}, "Invalid partition name specified partition is 'urgnet'. Did you mean urgent?"),
        ({"gpus": 5}, "Requested node configuration is not available"),
        ({"time": "3d"}, "the partition normal allows 1-00:00:00"),
        ({"dir": "/etc/rays"}, "you cannot write in /etc"),
    ]:
        cluster = Cluster("bad", **keys)
        assert words in cluster.play("up", ok=False)
    assert "A job would be submitted" in Cluster("bad").play("up", "--check", "--diff")
    assert not queued() and not cluster.folder.exists() and not cluster.cache.exists()


def test_a_job_that_slurm_would_never_start_is_cancelled():
    output = Cluster("never", time="3d", qos="any").play("up", ok=False)
    # Slurm gives the general reason until its scheduler has looked at the job.
    assert ("PartitionTimeLimit" in output or "PartitionConfig" in output) and "was cancelled" in output
    assert not queued()


def test_a_pending_job_shows_the_reason_and_is_replaced_only_by_force():
    cluster = Cluster("held", variables={"ray_detach": True}, options=["--hold"], modules=["no-such-module"])
    assert "Slurm's reason: JobHeldUser" in cluster.play("up")
    first = cluster.job
    assert "with another ray_slurm_cpus" in cluster.play("up", ok=False, ray_slurm_cpus=2)
    assert queued() == [first]
    output = cluster.play("up", ok=False, ray_slurm_options=[], ray_force=True, ray_detach=False)
    assert "no-such-module" in output.partition("The end of")[2]
    assert facts(first)["JobState"] == "CANCELLED"


def test_down_spares_a_folder_that_is_somebody_elses_work():
    as_user("user1", "mkdir -p /shared/home/user1/mine/config && touch /shared/home/user1/mine/config/precious")
    cluster = Cluster("mine", dir="~")
    assert "files that rayfleet did not write" in cluster.play("up", ok=False)
    cluster.play("down")
    api.execute("head", "test -e /shared/home/user1/mine/config/precious")


def test_the_role_alone_builds_an_environment_and_runs_in_time_slices(tmp_path):
    """The limit is cut once the entrypoint runs, so that the notice does not depend on the machine's speed."""
    api.execute("head", "install -d -g user1 -m 2770 /shared/project")
    cluster = Cluster("slices")
    cluster.folder = LAB_DIR / "shared/project/slices"
    variables = {**cluster.content["vars"], "ansible_user": "user1", "ansible_host": api.hosts()["head"]["address"]}
    cluster.file = tmp_path / "hosts.yml"
    cluster.file.write_text(json.dumps({"all": {"hosts": {"front": variables}}}))
    role = {
        **{
            "role": "rayfleet.cluster.ray_slurm",
            "ray_cluster_name": "slices",
            "ray_env_path": None,
            "ray_detach": True,
        },
        **{
            "ray_slurm_dir": "/shared/project",
            "ray_slurm_nodes": 2,
            "ray_slurm_time": "30m",
            "ray_slurm_notice_seconds": 170,
            "ray_pip_packages": ["cowsay"],
        },
        **{"ray_working_dir": JOB, "ray_entrypoint": "python -m cowsay -t moo && python squares.py 7"},
        "ray_eviction_hooks": ['touch "$RAYFLEET_STORAGE_PATH/hook-$(hostname)"'],
    }
    play = tmp_path / "play.yml"
    play.write_text(json.dumps([{"hosts": "front", "gather_facts": False, "roles": [role]}]))
    cluster.play(play)
    until((cluster.folder / "checkpoints/waiting").exists, "the entrypoint runs")
    minutes = (time.time() - int(facts(cluster.job)["StartTime"])) // 60 + 3
    as_user("user1", f"scontrol update job {cluster.job} TimeLimit={minutes:.0f}")
    until(lambda: facts(cluster.job)["Restarts"] == "1", "the job is requeued", 400)
    api.execute("head", f"scontrol update job {cluster.job} TimeLimit=30")
    until(lambda: facts(cluster.job)["JobState"] == "FAILED", "the job ends", 400)
    assert (facts(cluster.job)["ExitCode"], facts(cluster.job)["Restarts"]) == ("7:0", "1")
    assert (cluster.result()["total"], cluster.result()["event"]) == (338350, "time-limit")
    assert cluster.folder.stat().st_mode & 0o7777 == 0o2700
    assert "| moo |" in cluster.log()
    assert len(list(cluster.folder.glob("checkpoints/hook-worker?"))) == 2


def test_the_example_survives_a_preemption_without_grace_until_its_requeues_are_used(tmp_path):
    entry = {
        "ray_working_dir": str(ROOT / "examples/resume"),
        "ray_entrypoint": "python train.py --steps 99999 --every 99999",
    }
    cluster = Cluster("sudden", variables=entry, partition="scavenger", requeues=1)
    cluster.play("up", ray_detach=True)
    checkpoint = cluster.folder / "checkpoints/example.json"

    def starts():
        return [step for _, step in json.loads(checkpoint.read_text())["starts"]] if checkpoint.exists() else []

    until(starts, "the first slice works")
    cluster.play("logs", ray_logs_dest=str(tmp_path / "logs.tgz"))
    with tarfile.open(tmp_path / "logs.tgz") as bundle:
        names = bundle.getnames()
        assert not [name for name in names if cluster.token.encode() in bundle.extractfile(name).read()]
    assert "logs/slurm/job.log" in names
    assert {name.split("/")[1] for name in names if name.endswith("/raylet.out")} == {"worker1", "worker2"}
    preempt(cpus=4)
    until(lambda: len(starts()) == 2, "the second slice works")
    assert starts()[1] > 0
    preempt(cpus=4)
    until(lambda: not queued(), "the job is gone")
    assert "with all 1 requeues used" in cluster.play("doctor", ok=False)
    assert len(starts()) == 2
    until(lambda: not leftovers(), "nothing is left on the nodes", 30)


def test_a_job_that_is_cancelled_in_its_grace_time_stays_cancelled():
    cluster = Cluster("doomed", nodes=1, requeues=2)
    cluster.play("up")
    urgent = preempt(cpus=4)
    until(lambda: "ends this slice" in cluster.log(), "the notice")
    as_user("user1", f"scancel {cluster.job}")
    until(lambda: facts(urgent)["JobState"] == "COMPLETED", "the urgent job has run")
    assert (queued(), facts(cluster.job)["Restarts"]) == ([], "0")
    assert "cancelled" in cluster.play("logs", ok=False, ray_logs_follow="job")


def test_sync_copies_to_the_shared_file_system(tmp_path):
    (tmp_path / "data.txt").write_text("42")
    Cluster("files").play("sync", ray_push=str(tmp_path / "data.txt"))
    assert as_user("user1", "cat /shared/home/user1/data.txt", host="worker2").stdout == "42"

"""What a job's tasks write on a worker reaches the job's folder. The tests share one cluster."""

import pytest
from contract_targets import Ssh
from kube_driver import eventually
from lab import api

JOBS = "/var/lib/rayfleet/*/jobs"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    made = Ssh(tmp_path_factory.mktemp("files"))
    made.play("up")
    yield made
    made.play("down", ray_force=True)


def collected(job, name="parts/part.txt"):
    return api.execute("head", f"cat {JOBS}/{job}/from-workers/*/{name}; true").stdout


def processes(host, pattern):
    return api.execute(host, f"grep -ls -e '{pattern[:-1]}[{pattern[-1]}]' /proc/[0-9]*/cmdline; true").stdout.split()


def is_held():
    return bool(processes("worker1", "ray::RayfleetFileReader"))


def let_go(title):
    """Make the file `go` where the worker's process of that title works."""
    api.execute("worker1", f"touch {processes('worker1', title)[0].removesuffix('cmdline')}cwd/go")


def test_they_are_there_when_the_job_has_ended_and_the_workers_copy_goes(cluster):
    done = cluster.submit("python on_workers.py first 0", "ended")
    assert "the files that tasks wrote on workers are in" in done.text and collected("ended") == "first"
    assert len(api.execute("head", f"find {JOBS}/ended -type f").stdout.split()) == 2
    eventually(lambda: not api.execute("worker1", "find /var/lib/rayfleet -name on_workers.py; true").stdout, 30)


@pytest.mark.parametrize("entrypoint", ["true", "sleep 5", "python train.py x"])
def test_a_job_that_writes_nothing_there_hears_nothing_of_it(cluster, entrypoint):
    assert "rayfleet: " not in cluster.submit(entrypoint).text


def test_an_idle_worker_gives_them_up_while_the_job_runs(cluster):
    cluster.submit("python on_workers.py early 600", "long", ray_detach=True)
    assert eventually(lambda: collected("long"), 60) == "early"
    assert [name for name, status in cluster.jobs().items() if status == "RUNNING"] == ["long"]
    api.execute("worker1", "printf late > $(find /var/lib/rayfleet -path '*/parts/part.txt')")
    cluster.play("submit", ray_job_action="stop", ray_job_id="long")
    assert collected("long") == "late"
    eventually(lambda: not processes("head", "--collect"), 30)


@pytest.mark.parametrize("cpus", [1, 0])
def test_a_worker_that_is_restarted_in_the_middle_of_a_task_gives_up_all_that_it_wrote(cluster, cpus):
    job = f"drained{cpus}"
    cluster.submit(f"python slow_task.py {cpus} 600", job, ray_detach=True)
    eventually(is_held, 60)
    api.execute("worker1", "systemctl restart --no-block 'ray-*.service'")
    assert eventually(lambda: collected(job, "first"), 20) == "1"
    let_go("ray::write")
    assert eventually(lambda: collected(job, "last"), 20) == "2"
    eventually(lambda: not is_held(), 10)
    cluster.play("submit", ray_job_action="stop", ray_job_id=job)
    cluster.play("up")


def test_the_actor_is_no_running_work_and_a_worker_that_is_killed_has_given_up_its_earlier_files(cluster):
    cluster.submit("python slow_task.py 1 0", "killed", ray_detach=True)
    assert eventually(lambda: collected("killed", "first"), 90) == "1"
    cluster.play("up", "--check", "--limit", "worker1", ray_labels={"changed": "yes"})
    api.execute("worker1", "systemctl kill --signal=KILL 'ray-*.service'")
    done = cluster.play("submit", ray_job_action="follow", ray_job_id="killed", ok=False)
    assert "may be missing" in done.text and collected("killed", "first") == "1"
    cluster.play("up")


def test_what_a_detached_actor_writes_after_the_job_comes_too(cluster):
    cluster.submit("python late_actor.py", "late")
    assert collected("late", "first") == "1"
    eventually(is_held, 30)
    let_go("ray::Writer")
    assert eventually(lambda: collected("late", "late"), 60) == "3"
    cluster.submit("""python -c 'import ray; ray.kill(ray.get_actor("writer", namespace="contract"))'""")
    eventually(lambda: not processes("head", "--collect"), 60)

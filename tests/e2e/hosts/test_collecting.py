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


def collected(job):
    return api.execute("head", f"cat {JOBS}/{job}/from-workers/*/parts/part.txt; true").stdout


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
    eventually(lambda: not api.execute("head", "grep -ls -e '--collec[t]' /proc/[0-9]*/cmdline; true").stdout, 30)

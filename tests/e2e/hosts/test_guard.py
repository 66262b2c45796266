"""The changes that only SSH hosts have, each under a running job. The tests run in order."""

import pytest
from lab import api
from ssh_cluster import Cluster, address, ask, close_connections, fresh_hosts, node_ids, sh, until

JOB = """
import pathlib, time, ray

@ray.remote(num_cpus=0, resources={"far": 1})
class Model:
    def load(self):
        return "weights"

model = Model.remote()
pathlib.Path("started").write_text(ray.get(model.load.remote()))
time.sleep(3600)
"""
FOLDER = "/var/lib/rayfleet/ray/jobs/long"


class Swapped(Cluster):
    def inventory(self):
        super().inventory()
        text = self.path.read_text().replace("ray_head:", "ray_was_head:").replace("ray_workers:", "ray_head:")
        self.path.write_text(text.replace("ray_was_head:", "ray_workers:"))
        return str(self.path)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    fresh_hosts()
    made, code = Cluster(tmp_path_factory.mktemp("guard"), ("head", "worker1")), tmp_path_factory.mktemp("code")
    made.hosts["worker1"] = {"ray_resources": {"far": 1}}
    made.up(ray_drain_seconds=1)
    made.vars["ray_drain_seconds"] = 1
    (code / "job.py").write_text(JOB)
    made.play("submit", ray_entrypoint="python job.py", ray_working_dir=str(code), ray_job_id="long", ray_detach=True)
    until(lambda: sh("head", f"cat {FOLDER}/started || true"))
    return made


@pytest.fixture
def unharmed(cluster):
    before = node_ids()
    yield
    assert node_ids() == before and ask("/api/jobs/long")["status"] == "RUNNING"


def refusal(done):
    assert not done.changed
    return done.text


@pytest.mark.parametrize("hosts", [("head", "worker1"), ("worker1",)], ids=["old head stays", "old head leaves"])
def test_a_swap_of_the_head_is_refused(cluster, unharmed, tmp_path, hosts):
    done = Swapped(tmp_path, hosts).up(ok=False)
    assert "gives the cluster another head, which would end these jobs: long." in refusal(done)


def test_a_new_token_is_refused(cluster, unharmed):
    assert "restarts the head, which would end these jobs: long." in refusal(
        cluster.up(ok=False, ray_auth_token="a" * 64)
    )


def test_a_worker_that_holds_the_job_s_actor_is_neither_restarted_nor_removed(cluster, unharmed):
    renamed = cluster.up("--limit", "worker1", ok=False, ray_pool="renamed")
    assert "restarts workers, which would end these jobs: long." in refusal(renamed)
    removed = cluster.play("down", "--limit", "worker1", ok=False)
    assert "removes workers, which would end these jobs: long." in refusal(removed)


def test_another_owner_s_cluster_is_left_alone_even_with_force(cluster, unharmed):
    for playbook in ("up", "down"):
        text = refusal(cluster.play(playbook, ok=False, ray_owner="bob", ray_force=True))
        assert "not to bob" in text and "ray_take_over=true" in text


def test_down_of_a_namesake_that_lists_the_same_worker_leaves_it(cluster, unharmed, tmp_path):
    namesake = Cluster(tmp_path, ("head", "worker1"))
    namesake.hosts["head"] = {"ansible_host": address("worker2")}
    assert "runs in another cluster named ray" in namesake.play("down", ok=False).text


def test_a_head_that_cannot_be_reached_keeps_its_workers(cluster):
    api.execute("head", "systemctl stop ssh")
    close_connections()
    try:
        assert "the head cannot be asked" in refusal(cluster.play("down", ok=False))
    finally:
        api.execute("head", "systemctl start ssh")
    assert len(node_ids()) == 2


def test_the_job_s_folder_outlives_a_power_cut_and_down_keeps_only_its_results(cluster, tmp_path):
    api.execute("head", "sync")
    api.crash("head")
    close_connections()
    until(lambda: len(node_ids()) == 2)
    cluster.play("sync", ray_pull="started", ray_sync_dest=f"{tmp_path}/")
    assert (tmp_path / "started").read_text() == "weights"
    cluster.play("down", ray_owner="bob", ray_take_over=True)
    assert sh("head", f"ls {FOLDER}") == "started"

"""Takes over the last release's cluster: tests/lab/run --hosts 2 --baked -- pytest tests/upgrade/test_on_hosts.py"""

import released
from lab import api
from ssh_cluster import SHARED, STATE, Cluster, Job, run, sh, until

HOSTS = ("head", "worker1")
EXPIRY = "/opt/rayfleet/ray/expiry"
# Each node has an actor, which Ray would not restart.
JOB = """
import json, os, pathlib, time, ray

@ray.remote(num_cpus=0)
class Actor:
    def pid(self):
        return os.getpid()

ray.init()
actors = [Actor.options(resources={"node:" + node["NodeManagerAddress"]: 0.1}).remote() for node in ray.nodes()]
before = ray.get([actor.pid.remote() for actor in actors])
pathlib.Path("/shared/upgrade/started").touch()
while not os.path.exists("/shared/upgrade/stop"):
    time.sleep(0.2)
print("result:", json.dumps([before, ray.get([actor.pid.remote() for actor in actors])]))
"""


def must_survive():
    commands = ("pgrep -x raylet", "sha256sum /etc/rayfleet/ray/token", f"grep ends {EXPIRY}/settings.json")
    return [sh(host, command) for host in HOSTS for command in commands], (STATE / "token").read_text()


def test_a_released_cluster_is_taken_over_while_its_job_runs(tmp_path):
    cluster = Cluster(tmp_path, HOSTS, ray_max_hours=1)
    run(cluster.command("up"), cwd=released.checkout(tmp_path))
    assert "rayfleet/_host/" in sh("head", f"python3 -m zipfile -l {EXPIRY}/code.zip"), "the release did not run"
    (signals := SHARED / "upgrade").mkdir()
    signals.chmod(0o777)
    job = Job("through_the_upgrade", JOB)
    until((signals / "started").exists)
    before = must_survive()

    assert [node["state"] for node in cluster.status().values()] == ["alive"] * 2
    upgrade = cluster.up()
    assert "2 of 2 nodes ran a task" in upgrade.text and "THE CLUSTER REMOVES ITSELF" in upgrade.text
    assert cluster.up().changed == set()
    assert must_survive() == before
    (signals / "stop").touch()
    pids, pids_after = job.result()
    assert len(pids) == 2 and pids_after == pids

    # The worker's time is made to run out, and it runs the command that its unit has been waiting to run.
    waiting = sh("worker1", "cat /proc/$(systemctl show rayfleet-ray-expiry -P MainPID)/cmdline").split("\0")
    sh("worker1", f"""sed -i -E 's/"ends": [0-9]+/"ends": 1/' {EXPIRY}/settings.json""")
    assert "ray_max_hours is over" in api.execute("worker1", waiting[4:-1]).stdout
    assert sh("worker1", "pgrep -x raylet; ls /etc/rayfleet/ray; true") == ""

    assert "head" in cluster.play("down").changed
    assert sh("head", "pgrep -x raylet; ls /etc/rayfleet/ray /opt/rayfleet/ray; true") == ""

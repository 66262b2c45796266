"""Network outages that workers ride out, beside ones that never end."""

import json
import time

import pytest
from lab import api
from ssh_cluster import SHARED, Job, address, node_ids, sh, until

pytestmark = pytest.mark.full

# Throughout the outage, calls to each actor are in flight, and so is the task on each worker that is lost.
BOTH = """
import json, pathlib, sys, time, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On
ray.init()
kept, lost = sys.argv[1:3], sys.argv[3:]
ids = {node["NodeManagerAddress"]: node["NodeID"] for node in ray.nodes()}
@ray.remote(num_cpus=0)
class Counter:
    count = 0
    def add(self):
        time.sleep(0.3)
        self.count += 1
        return self.count
@ray.remote(num_cpus=0, max_retries=1)
def work(doomed):
    if ray.util.get_node_ip_address() == doomed:
        pathlib.Path("/shared/on-" + doomed).touch()
        time.sleep(3600)
    return time.time()
counters = [Counter.options(scheduling_strategy=On(ids[host], soft=False)).remote() for host in kept]
add = lambda: ray.get([counter.add.remote() for counter in counters])
counts = [add()]
tasks = [work.options(scheduling_strategy=On(ids[host], soft=True)).remote(host) for host in lost]
while ray.wait(tasks, num_returns=len(tasks), timeout=0)[1]:
    counts.append(add())
print("result:", json.dumps([[*counts, add()], ray.get(tasks)]))
"""


def drop_silently(host):
    """As on a routed network, where no failed ARP request tells either side that the other is gone."""
    for here, there in (("head", host), (host, "head")):
        (entry,) = json.loads(sh(here, f"ip -j neigh show {address(there)}"))
        sh(here, f"ip neigh replace {entry['dst']} dev {entry['dev']} lladdr {entry['lladdr']} nud permanent")


def test_workers_keep_their_actors_through_45_s_and_the_tasks_of_lost_ones_run_again_within_90_s(cluster):
    kept, lost = ("worker1", "worker3"), ("worker2", "worker4")
    for host in ("worker3", "worker4"):
        api.add(host)
        cluster.hosts[host] = {}
    cluster.up()
    before = node_ids()
    job = Job("both", BOTH, " ".join(map(address, kept + lost)))
    until(lambda: all((SHARED / f"on-{address(host)}").exists() for host in lost))
    drop_silently("worker3")
    drop_silently("worker4")
    cut = {}
    for host in kept + lost:
        api.link(host, False)
        cut[host] = time.time()
    for host in kept:
        time.sleep(max(0, cut[host] + 45 - time.time()))
        api.link(host, True)
    counts, reruns = job.result()
    waits = [round(rerun - cut[host]) for host, rerun in zip(lost, reruns, strict=True)]
    print(f"The tasks ran again after {waits} s.")
    assert counts == [[count, count] for count in range(1, len(counts) + 1)]
    assert max(waits) < 90
    assert node_ids() == {address(host): before[address(host)] for host in ("head", *kept)}
    api.link("worker2", True)
    until(lambda: address("worker2") in node_ids(), 180)

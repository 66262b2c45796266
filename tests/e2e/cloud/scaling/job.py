"""A driver: job.py NAME AT_ONCE SECONDS [RESOURCE]. It squares numbers in retryable tasks until told to stop.

Every attempt leaves its start and end on the shared mount, and a driver that is started again carries on from there.
"""

import itertools
import json
import socket
import sys
import time
from pathlib import Path

import ray

name, at_once, seconds, *resources = sys.argv[1:]
folder = Path("/shared", name)


@ray.remote(num_cpus=1, max_retries=-1, resources=dict.fromkeys(resources, 1))
def square(number):
    def note(what):
        with (folder / "attempts").open("a") as file:
            file.write(json.dumps([what, number, socket.gethostname(), time.time()]) + "\n")

    note("start")
    end = time.time() + float(seconds)
    while time.time() < end and not (folder / "stop").exists():
        time.sleep(0.2)
    note("end")
    return number, number * number


ray.init()
results = dict(map(json.loads, (folder / "results").read_text().splitlines()))
known = max(results, default=-1) + 1
numbers = itertools.count(known)
(folder / "submitted").write_text(str(time.time()))
running = [square.remote(number) for number in range(known) if number not in results]
while running or not (folder / "stop").exists():
    if not (folder / "stop").exists():
        running += [square.remote(next(numbers)) for _ in range(int(at_once) - len(running))]
    done, running = ray.wait(running, timeout=0.5)
    for number, result in ray.get(done):
        results[number] = result
        with (folder / "results").open("a") as file:
            file.write(json.dumps([number, result]) + "\n")
(folder / "answer").write_text(json.dumps([len(results), sum(results.values())]))

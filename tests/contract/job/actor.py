"""`start` leaves two detached actors that hold no resources, one of them in a method. `end` ends that one."""

import sys
import time

import ray


@ray.remote(num_cpus=0)
class Background:
    def work(self, seconds):
        time.sleep(seconds)


ray.init(namespace="contract")
if sys.argv[1] == "start":
    busy, idle = (Background.options(name=name, lifetime="detached").remote() for name in ("crawler", "bystander"))
    ray.get([busy.work.remote(0), idle.work.remote(0)])
    busy.work.remote(3600)
    time.sleep(2)
else:
    ray.kill(ray.get_actor("crawler"))

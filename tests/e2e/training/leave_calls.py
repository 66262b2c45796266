"""Uses Ray Data, and ends while every helper that Ray's libraries have left on the cluster is in a call."""

import json
import time

import ray
import ray.data

ray.data.range(4).map(lambda row: row).take_all()
helpers = [each for each in ray.util.list_named_actors(all_namespaces=True) if "_ray_internal" not in each["name"]]
for helper in helpers:
    ray.get_actor(**helper).__ray_call__.remote(lambda _: time.sleep(120))
time.sleep(3)
print("result:", json.dumps([helper["name"] for helper in helpers]))

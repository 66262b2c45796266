"""Adds 100 squares. It stops half way until a notice comes, and saves only then: no notice, no result."""

import json
import os
import sys
import time
from pathlib import Path

import ray


@ray.remote(max_retries=0, label_selector={"rayfleet/pool": "workers"})
def add():
    saved = Path(os.environ["RAYFLEET_STORAGE_PATH"], "squares.json")
    notice = Path(os.environ["RAYFLEET_EVICTION_NOTICE"])
    if saved.exists():
        state = json.loads(saved.read_text())
        return {**state, "total": state["total"] + sum(n * n for n in range(state["step"] + 1, 101))}
    saved.with_name("waiting").write_text(json.dumps([node["NodeID"] for node in ray.nodes()]))
    while not notice.exists():
        time.sleep(0.1)
    saved.write_text(json.dumps({"step": 50, "total": sum(n * n for n in range(51)), **json.loads(notice.read_text())}))
    return None


result = ray.get(add.remote())
if not result:
    sys.exit(75)
print("result:", json.dumps(result))
sys.exit(int(sys.argv[1]))

"""Stands in for `ssh`: any number of hosts answer as a real head and a real worker once did.

BENCH_ANSWERS names the folder of answers. BENCH_RECORD has the real ssh fill it.
"""

from __future__ import annotations

import base64
import json
import os
import re
import sys
import zlib
from typing import Any


def _request(script: bytes) -> dict[str, Any]:
    packed = re.search(rb'"request": "([^"]+)"', script)
    return json.loads(zlib.decompress(base64.b64decode(packed[1]))) if packed else {"function": "discovery"}


def _proof_of_all(answer: str, nodes: dict[str, Any]) -> str:
    found = json.loads(answer)
    head, worker = sorted(found["nodes"], key=lambda node: node["role"] != "head")
    others = [node["address"] for node in nodes.values() if node["address"] != head["address"]]
    return json.dumps({**found, "nodes": [head, *({**worker, "address": address} for address in others)]})


def main() -> None:
    *_, address, command = sys.argv
    become = re.search(r"BECOME-SUCCESS-\w+", command)
    if become:
        print(become[0], flush=True)
    script = sys.stdin.buffer.read() if become else b""
    request = _request(script)
    head, worker = os.environ["BENCH_HOSTS"].split()
    path = os.path.join(os.environ["BENCH_ANSWERS"], f"{request['function']}-{head if address == head else worker}")
    if os.environ.get("BENCH_RECORD"):
        import subprocess

        said = subprocess.run(["ssh", *sys.argv[1:]], input=script, stdout=subprocess.PIPE, check=True).stdout.decode()
        with open(path, "w") as file:
            file.write(re.sub(r"BECOME-SUCCESS-\w+\s*", "", said))
    with open(path) as file:
        answer = file.read()
    if request["function"].endswith(":prove"):
        answer = _proof_of_all(answer, request["arguments"]["nodes"])
    print(answer if address == head else answer.replace(worker, address))


if __name__ == "__main__":
    main()

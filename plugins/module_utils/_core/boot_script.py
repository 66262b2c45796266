"""The few lines that a cloud runs on a new worker: fetch the bundle from the head, check it, run it."""

from __future__ import annotations

import json

JOIN_PORT = 6389
# The oldest systemd that can run the head's side, and what to say of an older one.
JOIN_SYSTEMD = 247
OLD_HEAD = (
    f"A head with workers needs systemd {JOIN_SYSTEMD} or newer: set head.image to Ubuntu 22.04, Debian 11,"
    " Rocky Linux 9 or a later one"
)

# The bundle holds no secret, so it comes over HTTP. Each side signs with the key, and the nonce ties the answer to
# this request. Scale sets and instance templates store this text, so every head must go on answering it.
_SCRIPT = """\
#!/usr/bin/env python3
# rayfleet boot script, format 1
import hmac, json, os, sys, tempfile, time, urllib.request
JOIN = json.loads({join!r})
sign = lambda data: hmac.new(JOIN["key"].encode(), data, "sha256").hexdigest()
if os.path.exists("/etc/systemd/system/multi-user.target.wants/ray-%s.service" % JOIN["cluster"]):
    sys.exit()
while True:
    path = "/bundle/" + os.urandom(16).hex()
    request = urllib.request.Request(JOIN["url"] + path, headers={{"Signature": sign(path.encode())}})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(request, timeout=10) as answer:
            bundle = answer.read()
            if hmac.compare_digest(answer.headers.get("Signature", ""), sign(path.encode() + bundle)):
                break
    except Exception:
        pass
    time.sleep(0.5)
with tempfile.NamedTemporaryFile(suffix=".zip") as file:
    file.write(bundle)
    file.flush()
    sys.path.insert(0, file.name)
    __import__("rayfleet_join").main(JOIN)
"""


def boot_script(cluster: str, pool: str, head_address: str, key: str) -> str:
    """A script for cloud-init or a GCP startup script. It holds the join key, so treat it as a secret."""
    join = {"cluster": cluster, "pool": pool, "url": f"http://{head_address}:{JOIN_PORT}", "key": key}
    return _SCRIPT.format(join=json.dumps(join))

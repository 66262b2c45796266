"""Where a boot script enters the bundle. It runs on the image's `python3`, so it must work on Python 3.6."""

import hmac
import importlib
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from typing import Mapping  # noqa: UP035

_AGAIN = "import json, sys; sys.path.insert(0, sys.argv[1]); __import__('rayfleet_join').main(json.load(sys.stdin))"


def _report_failure(join: Mapping[str, str], error: str) -> None:
    """Signed and in the clear, like the request for the bundle. The head may be restarting."""
    path, body = "/report/" + os.urandom(16).hex(), json.dumps({"state": "failed", "error": error}).encode()
    signature = hmac.new(join["key"].encode(), path.encode() + body, "sha256").hexdigest()
    request = urllib.request.Request(join["url"] + path, body, {"Signature": signature})
    while True:
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=10).close()
            return
        except OSError:
            time.sleep(1)


def main(join: Mapping[str, str]) -> None:
    if sys.version_info >= (3, 9):  # noqa: UP036
        importlib.import_module("rayfleet._bootstrap.worker").main(join)
        return
    # On Rocky Linux 8 and its relatives, python3 stays 3.6 beside a newer one.
    newer = next(filter(None, (shutil.which(f"python3.{minor}") for minor in range(20, 8, -1))), None)
    if newer:
        # The boot script has put the bundle first in the path.
        sys.exit(subprocess.run([newer, "-c", _AGAIN, sys.path[0]], input=json.dumps(join).encode()).returncode)
    error = (
        f"Its image has Python {sys.version_info[0]}.{sys.version_info[1]}, and rayfleet needs 3.9 or newer."
        " Use a newer image, such as Rocky Linux 9 or Ubuntu 22.04, or one with python3.12 installed."
    )
    _report_failure(join, error)
    sys.exit(f"rayfleet: {error}")

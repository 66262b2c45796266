"""Keeps Ansible's workers from asking macOS for its proxy settings, which can crash a process that was forked.

With no proxy variable set, urllib asks at each request, and so do requests and the clients of the clouds and of
Kubernetes. Setting no_proxy would stop that too, but would hide the system's proxy from them and from every program
that we start.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import subprocess
import sys
from typing import Any

_ASK = "import _scproxy, json; print(json.dumps([_scproxy._get_proxies(), _scproxy._get_proxy_settings()]))"


@functools.cache
def _settings() -> Any:
    """The proxies by scheme, and the hosts that bypass them."""
    return json.loads(subprocess.check_output([sys.executable, "-P", "-S", "-c", _ASK], stdin=subprocess.DEVNULL))


def ask_in_a_new_process() -> None:
    """From now on, here and in every fork. Only macOS has the module `_scproxy`."""
    if importlib.util.find_spec("_scproxy"):
        import urllib.request

        vars(urllib.request).update(
            _get_proxies=lambda: dict(_settings()[0]), _get_proxy_settings=lambda: _settings()[1]
        )

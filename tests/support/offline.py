"""Runs a command with no network and none of the caller's cloud accounts. It needs neither root nor the lab."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import environment

# Nothing listens on this port, so a call is refused at once.
_CLOSED = "127.0.0.1:9"
_WITH_LOOPBACK = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]


def namespace():
    """The words that put a command in a network namespace with only loopback, or None if this system refuses one."""
    words = ["unshare", "--net", *_WITH_LOOPBACK]
    if os.geteuid() != 0:
        # The command keeps its user id, and loses the capabilities that bringing up loopback needs.
        words[1:1] = ["--map-current-user", "--keep-caps"]
        words += ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
    try:
        return None if subprocess.run([*words, "true"], capture_output=True).returncode else words
    except OSError:
        return None


def call(command, **options):
    """Return the command's exit status."""
    env = environment.without_accounts(os.environ, _CLOSED)
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env.get('PATH', os.defpath)}"
    if not (prefix := namespace()):
        print(
            "This system allows no network namespace, so HTTP to other machines is sent to a closed port.", flush=True
        )
        env.update(dict.fromkeys(("http_proxy", "https_proxy"), f"http://{_CLOSED}"), no_proxy="localhost,127.0.0.1")
    with tempfile.TemporaryDirectory(prefix="home-") as home:
        return subprocess.call([*(prefix or ()), *command], env={**env, "HOME": home}, **options)

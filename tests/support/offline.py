"""Runs a command with no network and none of the caller's cloud accounts. It needs neither root nor the lab."""

import os
import shlex
import shutil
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


def _without_namespace(env, folder):
    """Variables that stop HTTP and SSH, which the product would send to the addresses that a stand-in makes up."""
    print("This system allows no network namespace, so HTTP and SSH are kept on loopback by settings.", flush=True)
    if ssh := shutil.which("ssh", path=env["PATH"]):
        (folder / "ssh").write_text(f'#!/bin/sh\nexec {shlex.quote(ssh)} -4 -b 127.0.0.1 "$@"\n')
        (folder / "ssh").chmod(0o755)
    proxies = dict.fromkeys(("http_proxy", "https_proxy"), f"http://{_CLOSED}")
    return {**proxies, "no_proxy": "localhost,127.0.0.1", "PATH": f"{folder}{os.pathsep}{env['PATH']}"}


def call(command, **options):
    """Return the command's exit status."""
    with tempfile.TemporaryDirectory(prefix="home-") as home:
        env = {**environment.without_accounts(os.environ, _CLOSED), "HOME": home}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env.get('PATH', os.defpath)}"
        if not (prefix := namespace()):
            env.update(_without_namespace(env, Path(home)))
        return subprocess.call([*(prefix or ()), *command], env=env, **options)

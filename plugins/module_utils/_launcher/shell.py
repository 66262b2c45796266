"""Runs a command line, or else a shell, with the variables that this node's Ray has."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import sys

from . import config


def main() -> None:
    folder, line = sys.argv[1:]
    node = config.Node(folder)
    env = node.environment()
    # The shell has its own marker, so that it survives a restart of Ray but `down` can still end it.
    env[config.MARKER] = os.path.join(folder, "shell")
    env["RAY_ADDRESS"] = "{}:{}".format(*node.settings["head"])
    env["SHELL"] = shell = shutil.which("bash") or "/bin/sh"
    if node.settings["user"]:
        with contextlib.suppress(OSError):
            os.chdir(os.path.expanduser("~"))
    # Python ignores SIGPIPE, and a pipeline would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # bash takes a socket on its input for a login by rsh, and would read a .bashrc that may choose another Python.
    quiet = ["--norc"] if shell.endswith("bash") else []
    os.execve(shell, [shell, *quiet, "-c", line] if line else [shell], env)

"""A container's init process, and the entry for other commands. The image's Python runs it as Ray's account."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import sys

_PASS = "RAYFLEET_PASS_"
_TICKET = "RAYFLEET_EXEC"


def _launcher() -> str:
    return os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def _init(folder: str) -> int:
    """Run the launcher, pass signals to it, and reap the orphans that Ray leaves."""
    command = [sys.executable, "-IBS", _launcher(), folder]
    awaited = {signal.SIGTERM, signal.SIGINT, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    launcher = os.posix_spawn(command[0], command, os.environ, setsigmask=())
    while True:
        number = signal.sigwait(awaited)
        if number != signal.SIGCHLD:
            os.kill(launcher, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == launcher:
                return abs(os.waitstatus_to_exitcode(ended[1]))


def _execute(folder: str, ticket: str, command: list[str]) -> None:
    sys.path.insert(0, _launcher())
    env = importlib.import_module("node.config").Node(folder).environment()
    env.update({name[len(_PASS) :]: env.pop(name) for name in list(env) if name.startswith(_PASS)})
    env[_TICKET] = f"{ticket}:{os.getpid()}"
    with contextlib.suppress(OSError):
        os.chdir(env["HOME"])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        print(f"Cannot run {command[0]} in the container: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _signal(ticket: str, number: int) -> None:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if f"{_TICKET}={ticket}:{pid}".encode() in file.read().split(b"\0"):
                os.kill(int(pid), number)


def main() -> None:
    folder, verb, *words = sys.argv[1:]
    if verb == "init":
        sys.exit(_init(folder))
    if verb == "exec":
        _execute(folder, words[0], words[1:])
    _signal(words[0], int(words[1]))


if __name__ == "__main__":
    main()

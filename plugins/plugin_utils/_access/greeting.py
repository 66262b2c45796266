"""Keeps what a login's start-up files print, such as a line of ~/.bashrc, out of a command's output."""

from __future__ import annotations

MARK = "rayfleet-output-begins"
# Goes before the command, on the node.
ANNOUNCE = f"echo; echo {MARK};"
# sh has no pipefail, so the exit status goes round the filter on a descriptor of its own.
_FILTER = f"""skip() {{ while read -r text && [ "$text" != {MARK} ]; do :; done; cat; }}
exec 3>&1
exit "$({{ {{ (login '{ANNOUNCE}' "$@") 3>&- 4>&-; echo $? >&4; }} | skip >&3; }} 4>&1)"
"""


def without(remote_shell: str) -> str:
    """`remote_shell` is a line of sh that has a node run the words "$@". These lines do that with no greeting."""
    return f"login() {{\n{remote_shell}\n}}\n{_FILTER}"

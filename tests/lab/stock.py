"""What people's hosts have, and a minimal image lacks. It is applied at boot, so that no image depends on it."""

import subprocess

from . import USER

GREETING = "Welcome. This system is for authorized users."
BASHRC = f"echo '{GREETING}'\n"
LOGIN_FILES = {"/etc/skel/.bashrc": BASHRC, f"/home/{USER}/.bashrc": BASHRC}


def etc_hosts(name):
    """As the installers of Debian and Ubuntu write it."""
    return f"127.0.0.1 localhost\n127.0.1.1 {name}\n::1 localhost ip6-localhost\n"


def use_long_process_ids(init):
    """As on a host that has been up for a while. Before Linux 6.14, the machine's own limit may forbid it."""
    enter = ["nsenter", f"--target={init}", "--pid"]
    subprocess.run([*enter, "sh", "-c", "echo 1000000 > /proc/sys/kernel/ns_last_pid"], capture_output=True)

"""Loop devices over new sparse files, as the only disks that a test ever formats."""

import contextlib
import os
import subprocess

GIB = 2**30
WORKS = os.geteuid() == 0 and os.access("/dev/loop-control", os.W_OK)


class Loop:
    def __init__(self, path, size):
        self.path, self.size = path, size

    def erase(self):
        """As a cloud does to a local disk while its VM is stopped."""
        subprocess.run(["blkdiscard", "--force", self.path], check=True, capture_output=True)

    def signature(self, tag="TYPE"):
        found = subprocess.run(["blkid", "-p", "-o", "value", "-s", tag, self.path], capture_output=True, text=True)
        return found.stdout.strip()


@contextlib.contextmanager
def attached(file, size):
    """The kernel detaches the device when its last user has gone, also if the test is killed."""
    with open(file, "xb") as sparse:
        sparse.truncate(size)
    path = subprocess.check_output(["losetup", "--find", "--show", file], text=True).strip()
    with open(path, "rb"):
        subprocess.run(["losetup", "--detach", path], check=True)
        yield Loop(path, size)

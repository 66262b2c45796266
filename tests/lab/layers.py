"""Overlay layers: what a script adds to an image."""

import shutil

from . import call

# The start of each script. It has the image at `root`, and a folder of packages at `root/mnt`.
MOUNT = """
mount -t overlay -o "lowerdir=$1,upperdir=upper,workdir=work" overlay root
mount --bind "$2" root/mnt
mount -t proc proc root/proc
"""
INSTALL_DEBS = """\
mount --rbind /dev root/dev
printf '#!/bin/sh\\nexit 101\\n' > root/usr/sbin/policy-rc.d
chmod 755 root/usr/sbin/policy-rc.d
chroot root sh -ec 'apt-get install --yes --no-install-recommends /mnt/*.deb'
rm root/usr/sbin/policy-rc.d
"""
_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}


def build(folder, lower, packages, script, *arguments, kept=("etc", "usr", "var")):
    """Run the script on the `lower` layers with no network, and leave in `folder` what it wrote below `kept`."""
    for name in ("upper", "work", "root"):
        (folder / name).mkdir()
    words = [":".join(map(str, lower)), packages, *arguments]
    call("unshare", "--mount", "--net", "sh", "-ec", script, "sh", *words, cwd=folder, env=_ENV)
    for name in kept:
        (folder / "upper" / name).rename(folder / name)
    for name in ("upper", "work", "root"):
        shutil.rmtree(folder / name)

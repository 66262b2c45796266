"""`--firewalls`: the hosts boot with ufw or firewalld, in turn, which admits nothing but SSH."""

import itertools

from . import layers, mirrors

PACKAGES = ["ufw", "firewalld", "netbase"]
INSTALL = f"""{layers.MOUNT}{layers.INSTALL_DEBS}\
chroot root systemctl disable firewalld
chroot root ufw allow 22/tcp
"""
_UFW = {"/etc/ufw/ufw.conf": "ENABLED=yes\nLOGLEVEL=off\n"}
_FIREWALLD = {"/etc/systemd/system/multi-user.target.d/firewalld.conf": "[Unit]\nWants=firewalld.service\n"}


def layer(debian12):
    """An overlay layer that has both firewalls, switched off."""
    return mirrors.installed_debs("firewalls", debian12, PACKAGES, INSTALL)


def files(hosts):
    """What each host needs before its first boot."""
    return dict(zip(hosts, itertools.cycle((_UFW, _FIREWALLD))))

"""How a VM tells its disks apart: by the links of 65-gce-disk-naming.rules, which serve SCSI and NVMe alike."""

from __future__ import annotations

import re
from pathlib import Path

from .._storage.devices import Found


def _numbered(root: Path, pattern: str) -> dict[int, Path]:
    names = (re.fullmatch(rf"google-{pattern}-(\d+)", link.name) for link in root.glob("dev/disk/by-id/google-*"))
    return {int(name[1]): root / "dev/disk/by-id" / name[0] for name in names if name}


def find(root: Path) -> Found:
    # GCP numbers the disks of a new VM in the order of the request, in which the boot disk is the first.
    data = {number - 1: link for number, link in _numbered(root, "persistent-disk").items() if number}
    return Found(data, [link for _, link in sorted(_numbered(root, "local-(?:nvme-)?ssd").items())])

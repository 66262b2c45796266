"""How a VM tells its disks apart. The rules are those of 80-azure-disk.rules in azure-vm-utils.

Not every image has the links that those make, so this reads /sys. The resource disk is cloud-init's, and is left out.
"""

from __future__ import annotations

from pathlib import Path

from .._storage.devices import Found, attribute

# The first SCSI controller for data disks, which has LUNs 0 to 63. The OS and resource disks are on another.
_DATA_CONTROLLER = "{f8b3781b-1e82-4818-a1c3-63d806ec15bb}"
_REMOTE_NVME = "MSFT NVMe Accelerator v1.0"
_LOCAL_NVME = ("Microsoft NVMe Direct Disk", "Microsoft NVMe Direct Disk v2")
# The first namespace is the OS disk.
_NAMESPACE_OF_LUN_0 = 2


def find(root: Path) -> Found:
    data, local = {}, []
    for block in root.glob("sys/block/sd*"):
        unit = (block / "device").resolve()
        if any(attribute(above / "device_id") == _DATA_CONTROLLER for above in unit.parents):
            # The name is HOST:CHANNEL:TARGET:LUN.
            data[int(unit.name.rpartition(":")[2])] = root / "dev" / block.name
    # With multipath, each namespace is listed once more under a name that has no device.
    for block in (block for block in root.glob("sys/block/nvme*") if (root / "dev" / block.name).exists()):
        model, namespace = attribute(block / "device/model"), int(attribute(block / "nsid") or 0)
        if model == _REMOTE_NVME and namespace >= _NAMESPACE_OF_LUN_0:
            data[namespace - _NAMESPACE_OF_LUN_0] = root / "dev" / block.name
        elif model in _LOCAL_NVME:
            local.append((attribute(block / "device/serial"), root / "dev" / block.name))
    return Found(data, [device for _, device in sorted(local)])

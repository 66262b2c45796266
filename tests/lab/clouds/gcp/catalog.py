"""What Compute Engine offers: zones, machine types, GPUs and public images. Which zone has what is made up."""

import re

REGIONS = {"us-central1": "abcf", "us-west1": "abc", "us-east1": "bcd", "europe-west4": "abc", "asia-east1": "abc"}
ZONES = {f"{region}-{letter}": region for region, letters in REGIONS.items() for letter in letters}
DISK_TYPES = "pd-standard", "pd-balanced", "pd-ssd", "local-ssd"

# Type: its quota, the counts that can be attached to an N1 machine, and the last letters of the zones that have it.
GPUS = {
    "nvidia-tesla-t4": ("NVIDIA_T4_GPUS", (1, 2, 4), "abf"),
    "nvidia-tesla-v100": ("NVIDIA_V100_GPUS", (1, 2, 4, 8), "ab"),
    "nvidia-tesla-p100": ("NVIDIA_P100_GPUS", (1, 2, 4), "ab"),
    "nvidia-l4": ("NVIDIA_L4_GPUS", (), "abc"),
    "nvidia-tesla-a100": ("NVIDIA_A100_GPUS", (), "ab"),
    "nvidia-a100-80gb": ("NVIDIA_A100_80GB_GPUS", (), "a"),
    # The Compute API shows no quota for the newest GPUs.
    "nvidia-rtx-pro-6000": (None, (), "b"),
}
# Google's release notes give the dates. That a zone goes on listing a type after its end is a guess.
DEPRECATIONS = {
    "nvidia-tesla-p100": {"state": "OBSOLETE", "obsolete": "2026-09-15T00:00:00Z"},
    "nvidia-tesla-t4": {"state": "DEPRECATED", "obsolete": "2027-08-01T00:00:00Z"},
}

# Name: CPUs, MB of memory, built-in GPUs.
MACHINE_TYPES = {
    **{f"n1-standard-{n}": (n, 3840 * n, {}) for n in (1, 2, 4, 8, 16, 32)},
    **{f"n1-highmem-{n}": (n, 6656 * n, {}) for n in (2, 4, 8, 16)},
    **{f"{family}-standard-{n}": (n, 4096 * n, {}) for family in ("e2", "n2", "t2a") for n in (2, 4, 8, 16)},
    "e2-medium": (2, 4096, {}),
    **{f"g2-standard-{n}": (n, 4096 * n, {"nvidia-l4": gpus}) for n, gpus in ((4, 1), (8, 1), (24, 2))},
    **{f"a2-highgpu-{n}g": (12 * n, 87040 * n, {"nvidia-tesla-a100": n}) for n in (1, 2, 8)},
    "a2-ultragpu-1g": (12, 174080, {"nvidia-a100-80gb": 1}),
    "g4-standard-48": (48, 184320, {"nvidia-rtx-pro-6000": 1}),
    "n2d-standard-2": (2, 8192, {}),
}
# The Local SSDs that come with a machine type.
LOCAL_SSDS = {"a2-ultragpu-1g": 1}
# Not every zone has every series. Which one lacks these is made up.
ABSENT_SERIES = {"us-east1-d": ("e2", "n1")}
CPU_QUOTAS = {"n2": "N2_CPUS", "n2d": "N2D_CPUS", "t2a": "T2A_CPUS", "a2": "A2_CPUS"}
DISK_QUOTAS = {"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}
GLOBAL_QUOTAS = "CPUS_ALL_REGIONS", "GPUS_ALL_REGIONS"
REGIONAL_QUOTAS = (
    *(
        "CPUS",
        "PREEMPTIBLE_CPUS",
        *CPU_QUOTAS.values(),
        "INSTANCES",
        "IN_USE_ADDRESSES",
        "DISKS_TOTAL_GB",
        "SSD_TOTAL_GB",
    ),
    *(prefix + quota for quota, _, _ in GPUS.values() if quota for prefix in ("", "PREEMPTIBLE_")),
)
# Google publishes no first quotas, and they vary. These are the lowest that users of new projects report.
FIRST_QUOTAS = {
    **dict.fromkeys(("CPUS", "N2_CPUS", "N2D_CPUS", "T2A_CPUS", "INSTANCES"), 8),
    **dict.fromkeys(("GPUS_ALL_REGIONS", "PREEMPTIBLE_CPUS", "A2_CPUS", "NVIDIA_A100_80GB_GPUS"), 0),
    **{"CPUS_ALL_REGIONS": 12, "IN_USE_ADDRESSES": 4, "SSD_TOTAL_GB": 250, "DISKS_TOTAL_GB": 2048},
}

_RELEASES = "2204", "2404"
# Project, family, GB.
IMAGE_FAMILIES = (
    ("ubuntu-os-cloud", "ubuntu-2204-lts", 10),
    *(("ubuntu-os-cloud", f"ubuntu-{name}", 10) for name in ("2404-lts-amd64", "2404-lts-arm64", "2604-lts-amd64")),
    *(("ubuntu-os-accelerator-images", f"ubuntu-accelerator-{n}-amd64-with-nvidia-580", 10) for n in _RELEASES),
    *(
        ("deeplearning-platform-release", f"{name}-cu129-ubuntu-{n}-nvidia-580", 100)
        for name in ("common", "pytorch-2-9")
        for n in _RELEASES
    ),
    ("debian-cloud", "debian-12", 10),
    *(("rocky-linux-cloud", f"rocky-linux-{n}", 20) for n in (8, 9)),
)
IMAGE_DATES = "20260915", "20261020", "20261201"
IMAGE_PROJECTS = {project for project, _, _ in IMAGE_FAMILIES}


def has_old_python(image):
    return "2204" in image or "rocky-linux-9" in image


def has_cloud_init(image):
    return not image.startswith(("projects/debian-cloud/", "projects/rocky-linux-cloud/"))


def zone_has_gpu(zone, gpu):
    return gpu in GPUS and zone[-1] in GPUS[gpu][2]


def machine_type(name, zone):
    """The API's description of a machine type, or None if the zone lacks it."""
    custom = re.fullmatch(r"(?:(?:e2|n2)-)?custom-(\d+)-(\d+)", name)
    shape = (int(custom[1]), int(custom[2]), {}) if custom else MACHINE_TYPES.get(name)
    if not shape or not all(zone_has_gpu(zone, gpu) for gpu in shape[2]):
        return None
    if name.split("-")[0] in ABSENT_SERIES.get(zone, ()):
        return None
    built_in = [{"guestAcceleratorType": gpu, "guestAcceleratorCount": count} for gpu, count in shape[2].items()]
    return {
        "kind": "compute#machineType",
        "name": name,
        "zone": zone,
        "guestCpus": shape[0],
        "memoryMb": shape[1],
        "architecture": "ARM64" if name.startswith("t2a-") else "X86_64",
        **({"accelerators": built_in} if built_in else {}),
        **({"bundledLocalSsds": {"partitionCount": LOCAL_SSDS[name]}} if name in LOCAL_SSDS else {}),
    }


def accelerator_type(name, zone):
    if not zone_has_gpu(zone, name):
        return None
    return {
        "kind": "compute#acceleratorType",
        "name": name,
        "maximumCardsPerInstance": max(GPUS[name][1], default=8),
        **({"deprecated": DEPRECATIONS[name]} if name in DEPRECATIONS else {}),
    }


def disk_type(name, zone):
    return {"kind": "compute#diskType", "name": name} if name in DISK_TYPES else None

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
}

# Name: CPUs, MB of memory, built-in GPUs.
MACHINE_TYPES = {
    **{f"n1-standard-{n}": (n, 3840 * n, {}) for n in (1, 2, 4, 8, 16, 32)},
    **{f"n1-highmem-{n}": (n, 6656 * n, {}) for n in (2, 4, 8, 16)},
    **{f"{family}-standard-{n}": (n, 4096 * n, {}) for family in ("e2", "n2", "t2a") for n in (2, 4, 8, 16)},
    "e2-medium": (2, 4096, {}),
    **{f"g2-standard-{n}": (n, 4096 * n, {"nvidia-l4": gpus}) for n, gpus in ((4, 1), (8, 1), (24, 2))},
    **{f"a2-highgpu-{n}g": (12 * n, 87040 * n, {"nvidia-tesla-a100": n}) for n in (1, 2, 8)},
}
CPU_QUOTAS = {"n2": "N2_CPUS", "t2a": "T2A_CPUS", "a2": "A2_CPUS"}
GLOBAL_QUOTAS = "CPUS_ALL_REGIONS", "GPUS_ALL_REGIONS"
REGIONAL_QUOTAS = (
    *("CPUS", "PREEMPTIBLE_CPUS", *CPU_QUOTAS.values(), "INSTANCES", "IN_USE_ADDRESSES"),
    *(prefix + quota for quota, _, _ in GPUS.values() for prefix in ("", "PREEMPTIBLE_")),
)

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
    ("rocky-linux-cloud", "rocky-linux-9", 20),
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
    built_in = [{"guestAcceleratorType": gpu, "guestAcceleratorCount": count} for gpu, count in shape[2].items()]
    return {
        "kind": "compute#machineType",
        "name": name,
        "zone": zone,
        "guestCpus": shape[0],
        "memoryMb": shape[1],
        "architecture": "ARM64" if name.startswith("t2a-") else "X86_64",
        **({"accelerators": built_in} if built_in else {}),
    }


def accelerator_type(name, zone):
    if not zone_has_gpu(zone, name):
        return None
    return {"kind": "compute#acceleratorType", "name": name, "maximumCardsPerInstance": max(GPUS[name][1], default=8)}


def disk_type(name, zone):
    return {"kind": "compute#diskType", "name": name} if name in DISK_TYPES else None

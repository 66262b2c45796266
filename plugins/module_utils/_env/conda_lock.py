"""Solves the user's conda packages, and shows pip's resolver what they supply."""

from __future__ import annotations

import contextlib
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._core import versions
from .._system.records import Lock
from .._system.system import HostError
from .conda import Conda, Record, path_of

_METADATA = ("*.dist-info/METADATA", "*.egg-info/PKG-INFO", "*.egg-info")


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def _preferred_pins(specs: Sequence[str], earlier: Sequence[str]) -> list[list[str]]:
    """The sets of pins to try, best first: from all versions in use, down to only a Python that Ray runs on."""
    in_use = dict(path.partition("/")[2].rsplit("-", 2)[:2] for path in earlier)
    pins = [f"{name}=={version}" for name, version in in_use.items()]
    named = set(map(_name, specs))
    pythons = [f"python={version}" for version in (versions.DEFAULT_PYTHON, *reversed(versions.HOST_PYTHONS))]
    choices = [pins, [pin for pin in pins if _name(pin) not in named - {"python"}]]
    choices += [[pin for pin in pins if _name(pin) == "python"], pythons[:1]]
    # If the user has pinned Python's minor version, there is none to prefer.
    if any(re.match(r"python\s*(==?|\s)\s*3\.[0-9]+", spec) for spec in specs):
        choices.pop()
    else:
        choices += [[pin] for pin in pythons[1:]]
    return [list(choice) for choice in dict.fromkeys(map(tuple, choices)) if choice]


def _records(conda: Conda, lock: Lock, target: str, glibc: str, earlier: Sequence[str]) -> list[Record]:
    asked = lock["inputs"]["conda"]
    # Once one platform is solved, every other needs the same patch version.
    solved = any("conda" in entry for entry in lock["platforms"].values())
    python = lock["python"] if solved else lock["inputs"]["python"]
    specs = [*asked["specs"], *([f"python={python}"] if python else [])]
    if "python" not in map(_name, specs):
        specs.append("python")
    failure = (
        f"Cannot solve {', '.join(specs)} for {target} from conda-forge. Check ray_conda_packages, ray_conda_file "
        "and ray_conda_channel. For a GPU build on a head without a GPU, set ray_conda_cuda"
    )
    env = {"CONDA_OVERRIDE_CUDA": asked["cuda"]} if asked["cuda"] else {}
    choices = _preferred_pins(specs, earlier)
    for choice in choices[:1]:
        with contextlib.suppress(HostError):
            return conda.records(specs, target, glibc, failure, MAMBA_PINNED_PACKAGES=",".join(choice), **env)
    # If solving without pins fails too, no other pins can help, and this error names only the user's packages.
    free = conda.records(specs, target, glibc, failure, **env)
    for choice in choices[1:]:
        with contextlib.suppress(HostError):
            return conda.records(specs, target, glibc, failure, MAMBA_PINNED_PACKAGES=",".join(choice), **env)
    return free


def solve(
    conda: Conda, lock: Lock, target: str, glibc: str, earlier: Sequence[str]
) -> tuple[str, list[str], list[Path]]:
    """The exact Python, the packages' paths in the channel, and the folders of those that are written for Python."""
    records = _records(conda, lock, target, glibc, earlier)
    python = next(record["version"] for record in records if record["name"] == "python")
    if versions.numbers(python) < versions.numbers(versions.PYTHONS[0]):
        raise HostError(
            f"The conda environment has Python {python}, and Ray {lock['ray']} needs {versions.PYTHONS[0]} or newer. "
            f"Ask for python={versions.DEFAULT_PYTHON} in ray_conda_packages or ray_conda_file."
        )
    for_python = [record for record in records if "python" in map(_name, record["depends"])]
    return python, list(map(path_of, records)), conda.unpack(for_python)


def _as_wheel(metadata: str, folder: Path) -> tuple[str, Path] | None:
    lines = metadata.partition("\n\n")[0].splitlines()
    fields = {key: value.strip() for key, _, value in (line.partition(":") for line in reversed(lines))}
    name, version = re.sub(r"[-_.]+", "_", fields.get("Name", "")).lower(), fields.get("Version", "")
    if not re.fullmatch(r"\w+", name) or not re.fullmatch(
        r"[0-9][0-9.!]*(\.?(a|b|rc|post|dev)[0-9]+)*(\+.+)?", version
    ):
        return None
    # conda has installed the package's requirements, some under other names. pip resolves only those of its extras.
    extras = [line for line in lines if re.match(r"Provides-Extra:|Requires-Dist:.*;.*\bextra\s*==", line)]
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        text = "\n".join(["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *extras, ""])
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", text)
    return name, path


def as_wheels(packages: Sequence[Path], folder: Path) -> dict[str, Path]:
    """For each distribution in conda's packages, by name, a wheel that has only its metadata.

    Comparing names would not do: conda's pytorch is pip's torch, and its version may be in no index.
    """
    sites = [site for root in packages for site in (root / "site-packages", *root.glob("lib/python*/site-packages"))]
    files = [path for site in sites for pattern in _METADATA for path in site.glob(pattern) if path.is_file()]
    return dict(filter(None, (_as_wheel(path.read_text("utf-8", "replace"), folder) for path in files)))


def chooses_ray(lock: Lock, supplied: Mapping[str, Path]) -> bool:
    """Whether the environment itself says which Ray it has."""
    settled = lock["inputs"]["ray"] or any("pip" in entry for entry in lock["platforms"].values())
    if settled or "conda" not in lock["inputs"]:
        return False
    return "ray" in supplied or any(re.match(r"(?i)ray\s*(\[.*\])?\s*[=<>~!]", line) for line in lock["inputs"]["pip"])

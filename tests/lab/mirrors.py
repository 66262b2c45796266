"""Download what the hosts may install: wheels, conda packages and Debian packages."""

import hashlib
import html
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections import defaultdict
from contextlib import contextmanager
from email.parser import BytesHeaderParser
from pathlib import Path

from . import CHECKOUT, LabError, cache, call, images, layers, supplies

EXTRA_WHEELS = ["uv", "pip", "setuptools", "wheel", "humanize", "cowsay==6.1"]
OLDER_WHEELS = ["cowsay==6.0"]
# Debian 11 has glibc 2.31.
PLATFORMS = ["manylinux1_x86_64", "manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, 32))]
ON_INTEL_MACS = ' ; sys_platform == "darwin" and platform_machine == "x86_64"'
NOT_ON_INTEL_MACS = ' ; sys_platform != "darwin" or platform_machine != "x86_64"'
CONDA_CHANNEL = "https://conda.anaconda.org/conda-forge"
CONDA_ENVIRONMENTS = supplies.listed("conda")
CONDA_FILES = ["linux-64/micromamba-2.9.0-0.tar.bz2"]
DEBIAN_PACKAGES = sorted(set(supplies.listed("debian")))


def requirements(name="requirements.txt"):
    lines = (line.split("#")[0].strip() for line in (CHECKOUT / name).read_text().splitlines())
    return sorted(line.removesuffix(NOT_ON_INTEL_MACS) for line in lines if line and not line.endswith(ON_INTEL_MACS))


def ray_requirement():
    for line in requirements():
        if line.startswith("ray[default]=="):
            return line
    raise LabError("requirements.txt has no line `ray[default]==VERSION`")


def _tools(folder, *packages):
    """A throwaway environment, so that building needs nothing from the checkout's .venv. Returns its Python."""
    python = Path(folder) / "bin/python"
    call(sys.executable, "-m", "venv", folder)
    call(python, "-m", "pip", "install", *packages)
    return python


def _download(python, folder, version, names, first=()):
    """The wheels in `first` are fetched before the rest is resolved, since uv does not read pip's sources."""
    target = [f"--python-version={version}", "--only-binary=:all:"]
    download = [python, "-m", "pip", "download", "--no-deps", "--dest", folder, *target]
    download += [f"--platform={tag}" for tag in PLATFORMS]
    # pip alone would evaluate markers for the Python that runs it.
    resolve = [python, "-m", "uv", "pip", "compile", "--python-platform=x86_64-manylinux_2_31", "--no-python-downloads"]
    if first:
        call(*download, *first)
        resolve.append(f"--find-links={folder}")
    lock = call(*resolve, *target, "--no-header", "--no-annotate", "-", input="\n".join(names))
    call(*download, *lock.split())


def host_wheels():
    """What the index has for each Python that Ray runs on."""
    listed = [line for name in supplies.listed("requirements") for line in requirements(name)]
    return requirements() + EXTRA_WHEELS + supplies.listed("wheels") + listed


def wheels():
    """A folder with `wheels/` (flat), `metadata/` (PEP 658) and `simple/` (PEP 503)."""
    wanted = [
        ("3.9", EXTRA_WHEELS),
        # Ray has no wheel for Python 3.10 at the pinned version.
        ("3.10", EXTRA_WHEELS),
        ("3.11", host_wheels()),
        ("3.12", host_wheels()),
        ("3.11", OLDER_WHEELS),
    ]

    def build(folder):
        with tempfile.TemporaryDirectory() as scratch:
            python = _tools(scratch, "uv")
            for version, names in wanted:
                _download(python, folder / "wheels", version, names)
        write_index(folder)

    return cache.entry("wheels", [wanted, PLATFORMS], build)


def more_wheels(name, base, version, names, first=()):
    """The index in `base`, with these packages added for one Python."""

    def build(folder):
        with tempfile.TemporaryDirectory() as scratch:
            _download(_tools(scratch, "uv"), folder / "wheels", version, names, first)
        for wheel in (base / "wheels").iterdir():
            (folder / "wheels" / wheel.name).unlink(missing_ok=True)
            os.link(wheel, folder / "wheels" / wheel.name)
        write_index(folder)

    return cache.entry(f"wheels-{name}", [base.name, version, names], build)


def write_index(folder):
    links = defaultdict(list)
    (folder / "metadata").mkdir()
    for wheel in sorted((folder / "wheels").iterdir()):
        with zipfile.ZipFile(wheel) as archive:
            name = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
            metadata = archive.read(name)
        (folder / "metadata" / f"{wheel.name}.metadata").write_bytes(metadata)
        fields = BytesHeaderParser().parsebytes(metadata)
        links[re.sub(r"[-_.]+", "-", fields["Name"]).lower()].append(
            f'<a href="../../wheels/{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"'
            f' data-requires-python="{html.escape(fields.get("Requires-Python", ""))}"'
            f' data-core-metadata="sha256={hashlib.sha256(metadata).hexdigest()}">{wheel.name}</a>'
        )
    pages = {"": [f'<a href="{project}/">{project}</a>' for project in links], **links}
    for project, anchors in pages.items():
        (folder / "simple" / project).mkdir(exist_ok=True)
        body = "<br>\n".join(anchors)
        (folder / "simple" / project / "index.html").write_text(
            f"<!DOCTYPE html>\n<html><body>\n{body}\n</body></html>"
        )


def conda():
    def build(folder):
        with tempfile.TemporaryDirectory() as scratch:
            call(
                _tools(scratch, "py-rattler==0.30.0"),
                "-m",
                "lab.conda_channel",
                folder,
                scratch,
                cwd=CHECKOUT / "tests",
            )

    return cache.entry("conda", [CONDA_CHANNEL, CONDA_ENVIRONMENTS, CONDA_FILES], build)


def download_debs(image, packages, folder, suite="bookworm"):
    """The packages, and whatever the image lacks of their dependencies."""
    state = folder / "state"
    for name in ("lists/partial", "archives/partial", "none"):
        (state / name).mkdir(parents=True)
    (state / "sources.list").write_text(f"deb [signed-by={images.KEYRING}] {images.debian_mirror()} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "none",
        "Dir::Etc::PreferencesParts": state / "none",
        "Dir::State": state,
        "Dir::State::status": image / "var/lib/dpkg/status",
        "Dir::Cache": state,
        "Debug::NoLocking": "true",
    }
    apt_get = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    call(*apt_get, "update")
    call(*apt_get, "install", "--yes", "--download-only", "--no-install-recommends", *packages)
    for package in state.glob("archives/*.deb"):
        # apt spells an epoch's colon as %3a, which a URL would decode.
        package.rename(folder / package.name.replace("%3a", "_"))
    shutil.rmtree(state)


@contextmanager
def downloaded_debs(image, packages):
    with tempfile.TemporaryDirectory() as scratch:
        download_debs(image, packages, Path(scratch))
        yield scratch


def installed_debs(name, image, packages, script):
    """An overlay layer for the image, in which `script` has installed these packages."""

    def build(folder):
        with downloaded_debs(image, packages) as debs:
            layers.build(folder, [image], debs, script)

    return cache.entry(name, [image.name, packages, script], build)


def apt(image, suite="bookworm", more=()):
    """A flat repository."""
    packages = [*DEBIAN_PACKAGES, *more]

    def build(folder):
        download_debs(image, packages, folder, suite)
        (folder / "Packages").write_text(call("apt-ftparchive", "packages", ".", cwd=folder))
        (folder / "Release").write_text(call("apt-ftparchive", "release", ".", cwd=folder))

    return cache.entry("apt", [image.name, packages], build)

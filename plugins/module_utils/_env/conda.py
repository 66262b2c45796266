"""Packages from conda-forge, through micromamba."""

from __future__ import annotations

import io
import json
import os
import platform
import re
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._launcher import trees
from .._system.download import fetch, save_program
from .._system.system import HostError, run, tail, without_credentials

Record = Mapping[str, Any]
CONDA_FORGE = "https://conda.anaconda.org/conda-forge"
SUBDIRS = {"Linux-x86_64": "linux-64", "Linux-aarch64": "linux-aarch64"}
_MICROMAMBA = "micromamba-2.9.0-0.tar.bz2"
_SHA256 = {
    "linux-64": "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd",
    "linux-aarch64": "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f",
}


def this_platform() -> str:
    return f"{platform.system()}-{platform.machine()}"


def path_of(package: Record) -> str:
    """How a lock names a package: by its place in any mirror of the channel, and its checksum."""
    return f"{package['subdir']}/{package['fn']}#{package['sha256']}"


def _error_text(output: str) -> str:
    """With --json, micromamba's errors are in a log inside its answer."""
    try:
        log = json.loads(output)["log_history"]
    except (ValueError, KeyError):
        return output
    return "".join(f"{entry['message']}\n" for entry in log if entry["level"] in ("warning", "error", "critical"))


class Conda:
    def __init__(self, cache: Path, channel: str | None) -> None:
        if this_platform() not in SUBDIRS:
            raise HostError(
                f"rayfleet installs from conda-forge only on Linux, and this is {this_platform()}. "
                "Unset ray_python_version, ray_conda_packages and ray_conda_file, and name an environment of your "
                "own in ray_env_path or ray_conda_env."
            )
        self.root = cache / "conda"
        self.channel = (channel or CONDA_FORGE).rstrip("/")
        self.program = cache / "bin" / "micromamba"
        if not self.program.exists():
            subdir = SUBDIRS[this_platform()]
            archive = fetch(f"{self.channel}/{subdir}/{_MICROMAMBA}", sha256=_SHA256[subdir])
            with tarfile.open(fileobj=io.BytesIO(archive), mode="r:bz2") as tar:
                member = tar.extractfile(next(entry for entry in tar if entry.name == "bin/micromamba"))
                save_program(self.program, member.read() if member else b"")

    def _create(self, prefix: Path, arguments: Sequence[Any], failure: str, **env: str) -> str:
        # The channel may hold a password, so it is passed as a variable. HOME is set so that the real one stays clean.
        env.update(MAMBA_ROOT_PREFIX=str(self.root), HOME=str(self.root), CONDA_CHANNELS=self.channel)
        env["CONDA_PKGS_DIRS"] = str(self.root / "pkgs")
        self.root.mkdir(parents=True, exist_ok=True)
        done = run([self.program, "create", "--no-rc", "--yes", "--prefix", prefix, *arguments], env=env)
        if done.returncode:
            raise HostError(without_credentials(f"{failure}:\n{tail(_error_text(done.stdout) + done.stderr, 60)}"))
        return done.stdout

    def records(self, specs: Sequence[str], target: str, glibc: str, failure: str, **env: str) -> list[Record]:
        """The packages that `specs` need on the platform `target`."""
        arguments = ["--dry-run", "--json", "--platform", SUBDIRS[target], *specs]
        answer = self._create(self.root / "dry-run", arguments, failure, CONDA_OVERRIDE_GLIBC=glibc, **env)
        found: list[Record] = json.loads(answer)["actions"]["LINK"]
        return found

    def solve(self, version: str, target: str, glibc: str) -> tuple[str, list[str]]:
        """The exact Python for `version` on the platform `target`, and its packages as paths in the channel."""
        failure = (
            f"Python {version} for {target} is not in {self.channel}. Check ray_python_version and ray_conda_channel"
        )
        packages = self.records([f"python={version}"], target, glibc, failure)
        exact = next(package["version"] for package in packages if package["name"] == "python")
        return exact, list(map(path_of, packages))

    def install(self, prefix: Path, packages: Sequence[str], *options: str) -> None:
        listing = self.root / "explicit.txt"
        self.root.mkdir(parents=True, exist_ok=True)
        listing.touch(0o600)
        try:
            listing.write_text("\n".join(["@EXPLICIT", *(f"{self.channel}/{package}" for package in packages), ""]))
            arguments = ["--quiet", "--no-pyc", *options, "--file", listing]
            self._create(prefix, arguments, "Cannot install the locked packages of conda-forge")
        finally:
            listing.unlink()

    def unpack(self, packages: Sequence[Record]) -> list[Path]:
        """Download packages into the cache, where the install will find them, and return their folders."""
        if packages:
            self.install(self.root / "dry-run", list(map(path_of, packages)), "--download-only")
            trees.remove(self.root / "dry-run")
        wanted = {re.sub(r"\.conda$|\.tar\.bz2$", "", package["fn"]) for package in packages}
        found = {}
        for parent, folders, _ in os.walk(self.root / "pkgs"):
            found.update({name: Path(parent, name) for name in wanted.intersection(folders)})
            folders[:] = [name for name in folders if not Path(parent, name, "info/index.json").exists()]
        return list(found.values())

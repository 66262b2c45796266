"""One exact Python from conda-forge, through micromamba."""

from __future__ import annotations

import io
import json
import platform
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .download import fetch, save_program
from .system import HostError, run, tail, without_credentials

CONDA_FORGE = "https://conda.anaconda.org/conda-forge"
SUBDIRS = {"Linux-x86_64": "linux-64", "Linux-aarch64": "linux-aarch64"}
_MICROMAMBA = "micromamba-2.9.0-0.tar.bz2"
_SHA256 = {
    "linux-64": "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd",
    "linux-aarch64": "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f",
}


def this_platform() -> str:
    return f"{platform.system()}-{platform.machine()}"


class Conda:
    def __init__(self, cache: Path, channel: str | None) -> None:
        if this_platform() not in SUBDIRS:
            raise HostError(
                f"rayfleet installs Python only on Linux, and this is {this_platform()}. "
                "Unset ray_python_version, or name an environment with that Python in ray_env_path."
            )
        self.root = cache / "conda"
        self.channel = (channel or CONDA_FORGE).rstrip("/")
        self.program = cache / "bin" / "micromamba"
        if not self.program.exists():
            subdir = SUBDIRS[this_platform()]
            archive = fetch(f"{self.channel}/{subdir}/{_MICROMAMBA}", sha256=_SHA256[subdir])
            with tarfile.open(fileobj=io.BytesIO(archive), mode="r|bz2") as tar:
                member = tar.extractfile(next(entry for entry in tar if entry.name == "bin/micromamba"))
                save_program(self.program, member.read() if member else b"")

    def _create(self, prefix: Path, arguments: Sequence[Any], failure: str, **env: str) -> str:
        # The channel may hold a password, so it is no argument. With this HOME, nothing is written to the real one.
        env.update(MAMBA_ROOT_PREFIX=str(self.root), HOME=str(self.root), CONDA_CHANNELS=self.channel)
        self.root.mkdir(parents=True, exist_ok=True)
        done = run([self.program, "create", "--no-rc", "--yes", "--prefix", prefix, *arguments], env=env)
        if done.returncode:
            raise HostError(without_credentials(f"{failure}:\n{tail(done.stdout + done.stderr)}"))
        return done.stdout

    def solve(self, version: str, target: str, glibc: str) -> tuple[str, list[str]]:
        """The exact Python for `version` on the platform `target`, and its packages as paths in the channel."""
        answer = self._create(
            self.root / "dry-run",
            ["--dry-run", "--json", "--platform", SUBDIRS[target], f"python={version}"],
            f"Python {version} for {target} is not in {self.channel}. Check ray_python_version and ray_conda_channel",
            CONDA_OVERRIDE_GLIBC=glibc,
        )
        packages = json.loads(answer)["actions"]["LINK"]
        exact = next(package["version"] for package in packages if package["name"] == "python")
        return exact, [f"{package['subdir']}/{package['fn']}#{package['sha256']}" for package in packages]

    def install(self, prefix: Path, packages: Sequence[str]) -> None:
        listing = self.root / "explicit.txt"
        self.root.mkdir(parents=True, exist_ok=True)
        listing.touch(0o600)
        try:
            listing.write_text("\n".join(["@EXPLICIT", *(f"{self.channel}/{package}" for package in packages), ""]))
            self._create(prefix, ["--quiet", "--file", listing], "Cannot install Python from conda-forge")
        finally:
            listing.unlink()

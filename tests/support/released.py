"""The release that upgrades start from, taken from the git history."""

import subprocess

import pytest
from ssh_cluster import ROOT, run

COMMIT = "977798b"


def checkout(folder):
    """Unpack the release in `folder`, and return where to run its playbooks."""
    if subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT, capture_output=True).returncode:
        pytest.fail(f"This test needs the commit {COMMIT}. In a shallow clone, run: git fetch --unshallow")
    (target := folder / COMMIT).mkdir()
    run(["git", "archive", "--output", folder / "release.tar", COMMIT])
    run(["tar", "-xf", folder / "release.tar"], cwd=target)
    return target

"""The ends of the ranges that we claim. Each is installed from the package index, then runs in_the_lab.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
OLDEST_CORE = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["requires_ansible"].removeprefix(">=")
OLDEST_RAY = f"ray[default]=={versions.OLDEST_RAY}"
# The newest ansible-core does not install on an older Python.
NEW_PYTHON = versions.PYTHONS[-1]


def run(*command, **options):
    done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def controller(folder, python, *pins):
    """What `make up` installs, with the pins in place of the lines that name the same packages."""
    (folder / "pins.txt").write_text("\n".join(pins))
    wanted = [f"--requirements=requirements{part}.txt" for part in ("", "-gcp", "-kubernetes")]
    wanted += ["--override", folder / "pins.txt"]
    run(UV, "venv", "--python", python, folder / "venv")
    run(UV, "pip", "install", "--python", folder / "venv", "--compile-bytecode", *wanted)
    print(run(folder / "venv/bin/ansible", "--version"))
    return folder / "venv/bin"


def in_the_lab(lab, programs, tests, **variables):
    suite = [sys.executable, "-m", "pytest", "-q", "tests/versions/in_the_lab.py", "-k", tests]
    first_in_path = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', programs]
    print(run("tests/lab/run", *lab.split(), "--", *first_in_path, *suite, env={**os.environ, **variables}))


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newest")
    python = shutil.which(f"python{NEW_PYTHON}")
    if not python or subprocess.run([python, "--version"], capture_output=True).returncode:
        assert shutil.which("micromamba"), f"Install Python {NEW_PYTHON}, or micromamba to fetch it"
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--yes", "--prefix", folder / "python", *channel, f"python={NEW_PYTHON}")
        python = folder / "python/bin/python"
    return controller(folder, python)


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oldest")
    return controller(folder, sys.executable, f"ansible-core=={OLDEST_CORE}", OLDEST_RAY)


@pytest.fixture(scope="module")
def oldest_ray(tmp_path_factory):
    """The lab's index has only the default Ray."""
    wheels = tmp_path_factory.mktemp("wheels")
    for_hosts = ["--python-version=3.11", "--only-binary=:all:", "--dest", wheels]
    run(sys.executable, "-m", "pip", "download", *for_hosts, "uv", "pip", OLDEST_RAY, "-r", "requirements-gcp.txt")
    return {"WANTED_RAY": versions.OLDEST_RAY, "WHEELS": str(wheels)}


def test_the_oldest_ansible_core_with_the_oldest_ray(oldest, oldest_ray):
    in_the_lab("--hosts 2", oldest, "this_machine or ssh_hosts or a_stopped_node", **oldest_ray)


def test_the_oldest_ray_replaces_an_evicted_worker(oldest, oldest_ray):
    in_the_lab("--cloud gcp", oldest, "an_eviction", **oldest_ray)


def test_the_newest_ansible_core_on_the_newest_python(newest):
    in_the_lab("--hosts 2 --baked", newest, "this_machine or ssh_hosts")


def test_the_newest_ansible_core_on_a_cloud(newest):
    in_the_lab("--cloud gcp --baked", newest, "a_cloud")


@pytest.mark.parametrize("lab", ["--slurm --baked", "--kubernetes"])
def test_the_newest_ansible_core_on_a_scheduler(newest, lab):
    in_the_lab(lab, newest, "a_scheduler")

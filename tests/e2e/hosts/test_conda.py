"""Real conda packages on a local node: tests/lab/run --hosts 0 -- pytest tests/e2e/hosts/test_conda.py"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import lock
from ansible_collections.rayfleet.cluster.plugins.module_utils._env.conda import Conda
from ansible_collections.rayfleet.cluster.plugins.module_utils._env.env import this_host
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes, to_json
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from ssh_cluster import run

CHANNEL = os.environ["LAB_CONDA_CHANNEL"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("conda")


def solve(folder, *packages, **variables):
    given = {"ray_conda_packages": list(packages), "ray_state_dir": str(folder), **variables}
    settings = resolve.place(resolve.parse(given), is_head=True, embedded=True)
    found = lock.resolve(settings, [this_host()], Changes(), conda_channel=CHANNEL)
    (entry,) = found["platforms"].values()
    return found, [path.split("/")[1].rsplit("-", 2)[0] for path in entry["conda"]], entry["pip"].split()


def test_pip_adds_only_what_conda_does_not_supply(folder):
    found, conda, pip = solve(folder, "pyyaml")
    assert found["python"].startswith("3.12.") and "pyyaml" in conda
    assert f"ray=={found['ray']}" in pip and not [pin for pin in pip if pin.startswith(("pyyaml", "pip="))]


def test_a_ray_from_conda_is_the_clusters(folder):
    found, conda, pip = solve(folder, "ray-default")
    assert "ray-core" in conda and f"/ray-core-{found['ray']}-" in json.dumps(found)
    assert not [pin for pin in pip if pin.startswith("ray")]


def test_a_change_of_packages_keeps_the_python_in_use(folder):
    record = folder / "node/config/env.json"
    record.write_text(to_json({"lock": solve(folder, "python=3.11.2")[0]}))
    try:
        assert solve(folder, "python=3.11")[0]["python"] == "3.11.2"
        assert solve(folder, "python=3.12")[0]["python"].startswith("3.12.")
    finally:
        record.unlink()


@pytest.mark.parametrize(
    ("packages", "pip", "words"),
    [
        (["numpy<1"], [], "Cannot solve numpy<1.*numpy <1.* does not exist"),
        (["python=3.11", "numpy"], [], "Cannot solve .*conflict"),
        (["python=3.10"], [], r"Cannot resolve ray.* for Python 3\.10.*cp310"),
        (["pyyaml"], ["pyyaml<6"], "Cannot resolve .*pyyaml<6.*No solution"),
    ],
)
def test_what_cannot_be_solved_fails_with_the_solvers_words(folder, packages, pip, words):
    with pytest.raises(HostError, match=f"(?s){words}"):
        solve(folder, *packages, ray_pip_packages=pip)


@pytest.mark.full
def test_an_environment_that_conda_made_is_found_by_name_and_activated_as_conda_would(folder):
    root, micromamba = Path.home() / "miniforge3", Conda(folder / "node/cache", CHANNEL).program
    channel = ["--yes", "--quiet", "--override-channels", f"--channel={CHANNEL}"]
    run([micromamba, "create", "--no-rc", f"--root-prefix={folder}/mamba", f"--prefix={root}", *channel, "conda"])
    conda = root / "bin/conda"
    run([conda, "create", "--name=vision", *channel, "python=3.12", "pyyaml", "libxml2"])
    run([conda, "env", "config", "vars", "set", "--name=vision", "TEAM=a b"])
    small = {"ray_num_cpus": 1, "ray_object_store_memory": "100MB"}

    def play(name, ok=True, **variables):
        return run(["ansible-playbook", f"playbooks/{name}.yml", "-e", json.dumps({**small, **variables})], ok)

    assert "Did you mean vision?" in play("up", ok=False, ray_conda_env="vison").text
    names = "$CONDA_PREFIX/$CONDA_DEFAULT_ENV/$CONDA_EXE/$TEAM/$XML_CATALOG_FILES"
    activated = f'. {root}/bin/activate vision; echo "{names}"'
    expected = subprocess.check_output(["bash", "-c", activated], text=True).strip()
    try:
        play("up", ray_conda_env="vision")
        assert play("up", ray_conda_env="vision").changed == set()
        job = play("submit", ray_entrypoint=f'echo "{names}" | tr " " + ; python -m pip show --verbose pyyaml')
        assert expected.replace(" ", "+") in job.text and "Installer: conda" in job.text
    finally:
        play("down")
    assert (root / "envs/vision/bin/ray").exists()

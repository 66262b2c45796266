"""A project's lock and a pool's packages on nodes that have only Python: SSH hosts, or a cloud's workers.

tests/lab/run --hosts 2 -- pytest tests/e2e/hosts/test_projects.py
tests/lab/run --cloud gcp -- pytest tests/e2e/hosts/test_projects.py
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import tomllib
from contract_targets import Cloud, Ssh
from ssh_cluster import run

pytestmark = pytest.mark.full

PYPROJECT = """
[project]
name = "demo"
version = "1"
requires-python = "==3.11.*"
dependencies = ["ray", "cowsay<6.1"]
[tool.uv]
environments = ["sys_platform == 'linux' and platform_machine == 'x86_64'"]
"""
LOOK = """
import importlib.metadata, json, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On
ray.init()
@ray.remote(num_cpus=0)
def have():
    return {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
for node in (node for node in ray.nodes() if node["Alive"]):
    role = "head" if "node:__internal_head__" in node["Resources"] else "worker"
    print(role, "has", json.dumps(ray.get(have.options(scheduling_strategy=On(node["NodeID"], False)).remote())))
"""


def test_every_node_has_the_lock_and_only_the_pool_has_its_packages(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "pyproject.toml").write_text(PYPROJECT)
    (project / "look.py").write_text(LOOK)
    run(["uv", "lock", "--python", shutil.which("python")], cwd=project)
    packages = tomllib.loads((project / "uv.lock").read_text())["package"]
    locked = {each["name"]: each["version"] for each in packages if each["name"] != "demo"}
    added = {"ray_pool_pip_packages": ["humanize"]}
    if "pools:" in Path(os.environ["LAB_INVENTORY"]).read_text():
        cluster = Cloud(tmp_path)
        cluster.file["pools"]["cpu"]["vars"] = added
        cluster.extra = {"ray_autoscaler": False}
    else:
        cluster = Ssh(tmp_path)
        cluster.file["all"]["children"]["ray_workers"]["vars"] = added

    (tmp_path / "old.txt").write_text("ray==2.9.3\n", "utf-16")
    refused = cluster.play("up", ok=False, ray_requirements_file=str(tmp_path / "old.txt"))
    assert "It asks for ray==2.9.3" in refused.text and not refused.changed

    cluster.extra["ray_requirements_file"] = str(project / "uv.lock")
    cluster.play("up")
    output = cluster.submit("python look.py", folder=project).output
    nodes = {role: json.loads(found) for role, found in re.findall(r"(head|worker) has (\{.*\})", output)}
    assert locked["cowsay"] == "6.0" and locked.items() <= nodes["head"].items()
    assert nodes["worker"] == {**nodes["head"], "humanize": nodes["worker"]["humanize"]}
    assert "humanize" not in nodes["head"]
    again = cluster.play("up", "--diff")
    assert not again.changed, again.output
    (project / "uv.lock").unlink()
    cluster.play("down")

"""Rules that the whole tree keeps."""

import ast
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = ROOT / "plugins"
UTILS = PLUGINS / "module_utils"
FEATURES = {"_code", "_daily", "_driver", "_join", "_jupyter", "_monitoring", "_scaling", "_slurm"}
# Each package of module_utils, and what it may import besides the standard library of Python 3.9.
MAY_IMPORT = {
    "_core": set(),
    "_launcher": {"ray", "click"},
    "_eviction": {"_launcher"},
    "_jobs": {"_launcher"},
    "_host": {"_core", "_launcher", "_eviction", "_jobs"},
    "_jupyter": {"_core", "_host", "_launcher"},
    "_monitoring": {"_host", "_launcher"},
    "_daily": {"_core", "_host", "_launcher", "_scaling"},
    "_code": {"_core", "_host", "_launcher"},
    "_driver": {"_host", "_launcher"},
    "_join": {"_code", "_driver", "_core", "_host"},
    "_scaling": {"_cloud", "_core", "_host", "_launcher", "ray"},
    "_calls": {"_core", "_launcher", "_host", *FEATURES},
    "_slurm": {"_cloud", "_core", "_daily", "_eviction", "_host", "_launcher"},
    "_cloud": {"_core", "_host", "_launcher", "ansible"},
    "_azure": {"_cloud", "_core", "azure", "requests"},
    "_gcp": {"_cloud", "_core", "_eviction", "google", "requests"},
    "_aks": {"_azure", "_cloud", "_core", "_host", "yaml"},
    "_kubernetes": {"_aks", "_cloud", "_core", "_host", "kubernetes", "urllib3", "websocket", "yaml"},
}
# The plugins leave each cloud's libraries to its own package, so that no user needs another cloud's.
ON_THE_CONTROLLER = {"module_utils", "plugin_utils", "ansible", "jinja2", "yaml"}
KINDS = {
    **dict.fromkeys(("action", "callback", "inventory", "plugin_utils"), ON_THE_CONTROLLER),
    "modules": {"module_utils", "ansible"},
    "doc_fragments": set(),
}


def imports(folder, python):
    """The libraries and the neighbouring folders that the code in this one imports."""
    found = set()
    for path in folder.rglob("*.py"):
        depth = len(path.relative_to(folder).parts)
        for node in ast.walk(ast.parse(path.read_text(), path, feature_version=python)):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and (node.level == 0 or node.level > depth):
                found |= {node.module} if node.module else {alias.name for alias in node.names}
    return {name.partition(".")[0] for name in found} - sys.stdlib_module_names


def folders(parent):
    return sorted({path.relative_to(parent).parts[0] for path in parent.rglob("*.py")})


@pytest.mark.parametrize("package", folders(UTILS))
def test_a_package_of_module_utils_keeps_to_its_imports(package):
    assert package in MAY_IMPORT, "give the new package a rule"
    assert imports(UTILS / package, (3, 9)) <= MAY_IMPORT[package]


@pytest.mark.parametrize("kind", [kind for kind in folders(PLUGINS) if kind != UTILS.name])
def test_a_kind_of_plugin_keeps_to_its_imports(kind):
    assert imports(PLUGINS / kind, (3, 11)) <= KINDS[kind]


@pytest.mark.parametrize("kind", ["action", "callback", "inventory", "modules"])
def test_every_plugin_can_be_imported(kind):
    for path in PLUGINS.glob(f"{kind}/*.py"):
        assert import_module(f"ansible_collections.rayfleet.cluster.plugins.{kind}.{path.stem}")


def test_only_one_file_deletes_trees_or_changes_their_owner():
    """The usual tools go into whatever is mounted below a folder. Use _launcher/trees.py."""
    tools = r"""\b(rm|chown|chmod|chgrp)["', ]+(-\w+["', ]+)*(-[a-zA-Z]*[rR]|--recursive)|\bfind\b.* -delete\b"""
    in_python = rf"rmtree|TemporaryDirectory|remove_tree|userdel.*(-r|--remove)|{tools}"
    in_tasks = rf"builtin\.file:(\n    .*)*(state: absent|recurse: true)|{tools}"
    files = {path: in_python for path in PLUGINS.rglob("*.py")}
    files |= {path: in_tasks for folder in ("roles", "playbooks") for path in (ROOT / folder).rglob("*.yml")}
    assert [str(path) for path, pattern in files.items() if re.search(pattern, path.read_text())] == []


def test_generated_files_are_current():
    files = runpy.run_path(str(ROOT / "tools/generate.py"))["files"]()
    assert [path for path, text in files.items() if path.read_text() != text] == [], "run make generate"


def test_the_controller_installs_the_tested_ray():
    assert f"ray[default]=={versions.RAY}" in (ROOT / "requirements.txt").read_text().split()


def test_every_target_runs_the_contract_suite():
    plugins = {path.stem for path in (PLUGINS / "inventory").glob("*.py")} - {"imported"}
    suites = runpy.run_path(str(ROOT / "tests/run.py"))["SUITES"]
    assert {f"{name}-contract" for name in (*plugins, "local", "ssh")} <= set(suites)

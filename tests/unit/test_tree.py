"""Rules that the whole tree keeps."""

import ast
import re
import runpy
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest
import tomllib
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = ROOT / "plugins"
UTILS = PLUGINS / "module_utils"
# The packages of module_utils, from the bottom up. Each may import those before it, so there is no circle.
LAYERS = [
    *("_core", "_launcher", "_eviction", "_jobs"),
    *("_system", "_env", "_ray", "_runs", "_sharing", "_storage", "_node"),
    *("_code", "_image", "_driver", "_jupyter", "_monitoring", "_bootstrap", "_removal"),
    *("_cloud", "_autoscaler", "_diagnostics", "_slurm"),
    *("_azure", "_gcp", "_aws", "_aks", "_kubernetes"),
]
# What a package may import besides the standard library of Python 3.9.
LIBRARIES = {
    "_launcher": {"ray", "click"},
    "_jobs": {"ray"},
    "_cloud": {"ansible"},
    "_autoscaler": {"ray"},
    "_azure": {"azure", "requests"},
    "_gcp": {"google", "requests"},
    "_aws": {"boto3", "botocore"},
    "_aks": {"yaml"},
    "_kubernetes": {"kubernetes", "urllib3", "websocket", "yaml"},
}
# The launcher is copied to a node by itself, and no cloud uses another's code.
NEVER = {"_launcher": {"_core"}, "_eviction": {"_core"}, "_jobs": {"_core"}}
NEVER |= {"_gcp": {"_azure"}, "_aws": {"_azure", "_gcp"}}
# The plugins leave each cloud's libraries to its own package, so that no user needs another cloud's.
ON_THE_CONTROLLER = {"module_utils", "plugin_utils", "ansible", "jinja2", "packaging", "yaml"}
KINDS = {
    **dict.fromkeys(("action", "callback", "filter", "inventory", "plugin_utils"), ON_THE_CONTROLLER),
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


def relative_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            names = [base / alias.name for alias in node.names] if base.is_dir() else [base]
            yield from (name.with_suffix(".py") for name in names)


def folders(parent):
    return sorted({path.relative_to(parent).parts[0] for path in parent.rglob("*.py")})


@pytest.mark.parametrize("package", folders(UTILS))
def test_a_package_of_module_utils_keeps_to_its_imports(package):
    assert package in LAYERS, "give the new package its place"
    allowed = {*LAYERS[: LAYERS.index(package)], *LIBRARIES.get(package, ())} - NEVER.get(package, set())
    assert imports(UTILS / package, (3, 9)) <= allowed


def test_no_files_or_folders_import_each_other_in_a_circle():
    files, packages = defaultdict(set), defaultdict(set)
    for path in PLUGINS.rglob("*.py"):
        for target in relative_imports(path):
            files[path].add(target)
            if not (target.is_relative_to(path.parent) or path.is_relative_to(target.parent)):
                packages[path.parent].add(target.parent)
    assert len(files) > 200
    TopologicalSorter(files).prepare()
    TopologicalSorter(packages).prepare()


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


def test_the_unit_tests_are_laid_out_as_the_plugins_are():
    """The tests of plugins/module_utils/_env are in tests/unit/module_utils/env, for example."""
    unit = ROOT / "tests/unit"
    sources = {str(path.parent.relative_to(PLUGINS)).replace("/_", "/") for path in PLUGINS.rglob("*.py")}
    sources |= {str(Path(folder).parent) for folder in sources if folder.count("/") > 1}
    tests = {str(path.parent.relative_to(unit)) for path in unit.rglob("test_*.py") if path != Path(__file__)}
    assert tests - sources == set()


def test_generated_files_are_current():
    files = runpy.run_path(str(ROOT / "tools/generate.py"))["files"]()
    assert [path for path, text in files.items() if path.read_text() != text] == [], "run make generate"


def test_the_controller_installs_the_tested_ray():
    assert f"ray[default]=={versions.RAY}" in (ROOT / "requirements.txt").read_text().split()


def test_every_target_runs_the_contract_suite():
    plugins = {path.stem for path in (PLUGINS / "inventory").glob("*.py")} - {"imported"}
    suites = runpy.run_path(str(ROOT / "tests/run.py"))
    assert {f"{name}-contract" for name in (*plugins, "local", "ssh")} <= {*suites["SUITES"], *suites["MORE"]}


def test_every_test_file_belongs_to_a_suite():
    suites = runpy.run_path(str(ROOT / "tests/run.py"))
    named = [word for tier in ("SUITES", "MORE") for command in suites[tier].values() for word in command]
    named += tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["pytest"]["ini_options"]["testpaths"]
    for scenario in (ROOT / "extensions/molecule").rglob("*.yml"):
        named += re.findall(r"tests/\S+\.py", scenario.read_text())
    files = [path.relative_to(ROOT) for path in (ROOT / "tests").rglob("test_*.py")]
    assert [str(path) for path in files if not any(map(path.is_relative_to, named))] == []

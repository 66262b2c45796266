"""The search for imports by a regular expression finds what Python's own parser finds."""

import ast
from pathlib import Path

from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible import host_code

UTILS = Path(__file__).resolve().parents[4] / "plugins/module_utils"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield from [base / alias.name for alias in node.names] if base.is_dir() else [base]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "providers.each":
            yield from (UTILS / f"_{name}" / node.args[0].value for name in providers.TITLES)


def name_of(path):
    return ".".join(path.relative_to(UTILS).with_suffix("").parts)


def test_a_call_sends_exactly_the_modules_that_it_imports():
    imports = {name_of(path): set(map(name_of, imported(path))) for path in UTILS.glob("*/*.py")}
    assert len(imports) > 100
    for module in imports:
        needed = {module}
        while more := {each for name in needed for each in imports[name]} - needed:
            needed |= more
        sent = {name.removeprefix("rayfleet.") for name in host_code.closure(module) if name.count(".") == 2}
        assert sent == needed, module


def test_the_typed_records_cost_a_host_next_to_nothing():
    assert len(host_code.closure("_core.settings")["rayfleet._core.settings"]) < 1000

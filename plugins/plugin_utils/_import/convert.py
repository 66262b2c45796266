"""Converts another tool's file to an inventory and a report on every setting. Nothing here calls a cloud."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._cloud import provider
from ...module_utils._core import providers
from ...module_utils._core.values import InputError
from ...module_utils._kubernetes.spec import KubernetesCluster
from .._settings import resolve, yaml_file
from .draft import Format
from .report import Item, Report

_FILES = sorted(Path(__file__).with_name("formats").glob("[a-z]*.py"))
FORMATS: list[Format] = [
    each for path in _FILES for each in import_module(f".formats.{path.stem}", __package__).FORMATS
]


class Converted(NamedTuple):
    title: str
    content: dict[str, Any]
    report: Report


def is_inventory(content: Any) -> bool:
    """Whether Ansible can read it unconverted."""
    if not isinstance(content, dict):
        return False
    groups = (group for key, group in content.items() if isinstance(group, dict) and key != "metadata")
    return "plugin" in content or any({"hosts", "children", "vars"} & set(group) for group in groups)


def format_of(content: Any) -> Format | None:
    if not isinstance(content, dict) or is_inventory(content):
        return None
    return next((each for each in FORMATS if each.recognises(content)), None)


def _variables(content: dict[str, Any]) -> list[dict[str, Any]]:
    """The variables of the head and of each pool."""
    if "plugin" in content:
        shared, groups = content, [content["head"], *content["pools"].values()]
    else:
        shared, groups = content["all"], [content["ray_head"], content["ray_workers"] or {}]
    return [{**shared.get("vars", {}), **group.get("vars", {})} for group in groups]


def _check(content: dict[str, Any], report: Report) -> None:
    if target := content.get("plugin", "").rpartition(".")[2]:
        spec = provider.load(target).spec if target in providers.TITLES else KubernetesCluster
        try:
            spec.parse(content, also_known=["plugin"])
        except InputError as error:
            raise InputError(f"It converts to a cluster that cannot be made: {error}") from None
    # A variable is easiest to fix in the converted file, or with -e, so a bad one does not stop the conversion.
    for variables in _variables(content):
        try:
            resolve.parse(variables)
        except InputError as error:
            report.warn(f"`up` will refuse this until it is fixed: {error}")


def convert(text: str) -> Converted:
    documents, repeated = yaml_file.load(text)
    found = next(filter(None, map(format_of, documents)), None)
    if not found:
        if not documents:
            raise InputError("It is empty.")
        if is_inventory(documents[0]):
            raise InputError("It is an inventory or a cluster file already. Give it to -i.")
        raise InputError(
            "It is neither a `ray up` file (with cluster_name and provider), nor ARM parameters, nor a Polyaxon spec."
        )
    report = Report()
    document = next(filter(format_of, documents))
    content = found.convert(Item(report, document))
    if len(documents) > 1:
        raise InputError(f"It holds {len(documents)} YAML documents. Keep one cluster in a file.")
    report.drop_unread(document)
    for key in repeated:
        report.warn(f"{key} is given twice. The first value is dropped.")
    _check(content, report)
    return Converted(found.title, content, report)

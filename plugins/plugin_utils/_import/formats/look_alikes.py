"""Files of neighbouring tools, which get a plain refusal. When an importer learns one, remove it here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....module_utils._core.values import InputError
from ..draft import Format
from ..report import Item


def _refused(title: str, markers: tuple[str, ...], recognises: Callable[[dict[str, Any]], Any], fix: str) -> Format:
    def convert(file: Item) -> dict[str, Any]:
        raise InputError(f"This is {title}, which rayfleet does not import. {fix}.")

    return Format(title, markers, lambda content: bool(recognises(content)), convert)


_START = "Start from an example in inventories/"
FORMATS = (
    _refused(
        "a Kubernetes or KubeRay manifest",
        ("apiVersion",),
        lambda content: "apiVersion" in content and "kind" in content,
        "Apply it with kubectl",
    ),
    _refused(
        "an ARM template",
        ("contentVersion",),
        lambda content: "contentVersion" in content and "resources" in content,
        "Give its parameters file",
    ),
    _refused(
        "a SkyPilot or dstack task",
        ("num_nodes", "run", "commands"),
        lambda content: (
            "num_nodes" in content or isinstance(content.get("run"), str) or {"type", "commands"} <= set(content)
        ),
        _START,
    ),
    _refused(
        "an Anyscale compute config",
        ("head_node", "head_node_type"),
        lambda content: (
            "provider" not in content
            and any(
                isinstance(head := content.get(key), dict) and "instance_type" in head
                for key in ("head_node", "head_node_type")
            )
        ),
        _START,
    ),
    _refused(
        "a Ray Serve config",
        ("applications",),
        lambda content: isinstance(content.get("applications"), list),
        "Name it in ray_serve_config",
    ),
)

"""The inventory plugin of any cluster file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, ClassVar

from ansible.plugins.inventory import BaseInventoryPlugin

from ...module_utils._core.values import mapping, refuse
from .._settings import yaml_file
from .host_limit import GATEWAY_GROUP
from .inventory_source import fatal


class ClusterFile(BaseInventoryPlugin):
    """A subclass sets NAME and implements `fill`."""

    NAME: ClassVar[str]
    inventory: Any

    def verify_file(self, path: str) -> bool:
        if not super().verify_file(path) or not path.endswith((".yml", ".yaml")):
            return False
        line = rf"""(?m)^plugin: *["']?{re.escape(self.NAME)}\b"""
        named = path.endswith(("rayfleet.yml", "rayfleet.yaml"))
        return named or bool(re.search(line, Path(path).read_text("utf-8-sig", "replace")))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        with fatal(path):
            yaml_file.check_limits(text := yaml_file.read(Path(path)))
            content = loader.load_from_file(path, cache="none", trusted_as_template=True)
            content = yaml_file.with_text_as_typed(text, content)
        self.use(inventory, loader, path, content, cache)

    def use(self, inventory: Any, loader: Any, path: str, content: Any, cache: bool) -> None:
        """Fill the inventory from the content of a cluster file."""
        super().parse(inventory, loader, path, cache)
        with fatal(path):
            raw = mapping(path, content)
            if raw.get("plugin") != self.NAME:
                raise refuse("plugin", raw.get("plugin"), f"Use {self.NAME}")
            self.fill(raw, path, cache)

    def fill(self, raw: dict[str, Any], path: str, cache: bool) -> None:
        raise NotImplementedError


class SchedulerFile(ClusterFile):
    """It asks nobody for hosts, and so has no cache."""

    def add_gateway(self, host: str) -> None:
        """Add the one host on which the playbooks run the scheduler's role."""
        for group in ("ray_head", "ray_workers", GATEWAY_GROUP):
            self.inventory.add_group(group)
        self.inventory.add_host(host, GATEWAY_GROUP)

    def get_option(self, option: str, hostvars: Any = None) -> Any:
        return False if option == "cache" else super().get_option(option, hostvars)

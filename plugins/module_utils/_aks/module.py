"""What the AKS modules have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._azure.spec import AUTH
from .._cloud.module import OPTIONS, BaseTask
from .client import Client
from .spec import Aks

COMMON: dict[str, Any] = {
    "resource_group": {"type": "str", "required": True},
    "cluster": {"type": "str", "required": True},
    "subscription": {"type": "str"},
    "auth": {"type": "str", "choices": list(AUTH), "default": "auto"},
    "state": OPTIONS["state"],
}


class Task(BaseTask):
    def __init__(self, params: Mapping[str, Any], check: bool) -> None:
        super().__init__(params, check)
        self.aks = Aks.parse({key: params.get(key) for key in (*COMMON, "tags") if key != "state"})

    def connect(self) -> Client:
        return Client(self.aks, "cluster")

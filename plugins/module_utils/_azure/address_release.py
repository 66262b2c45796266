"""Has Azure delete a head's public address once the head, which calls Azure through that address, has asked to stop.

Azure deletes no address that is attached, and a head that detached its own could make no further call. A deployment
stack does both steps on one request: it deploys its new template, and then deletes what the template before had.
"""

from __future__ import annotations

from collections.abc import Mapping

from .._cloud import calls, tags
from .._cloud.data import dig
from .arm import IP, NIC, PLAIN_API, STACK, Json, Kind
from .errors import unless_denied
from .network import Layout, claim

_SCHEMA = "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#"
_WRITABLE = ("name", "location", "sku", "zones", "tags", "properties")
_ENDED = ("succeeded", "failed", "canceled")
_PATIENCE = 600


def _literal(value: object) -> object:
    """A template takes a text in brackets for an expression, unless the first one is doubled."""
    if isinstance(value, Mapping):
        return {_literal(key): _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return f"[{value}" if isinstance(value, str) and value.startswith("[") and value.endswith("]") else value


class AddressRelease:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.arm = layout, layout.arm
        self.name = f"{layout.ip_name}-release"

    def _read(self) -> Json | None:
        return unless_denied(lambda: self.arm.get_plain(STACK, self.name))

    def _body(self, kind: Kind, resource: Json, on_the_rest: str) -> Json:
        declared = {key: resource[key] for key in _WRITABLE if key in resource}
        declared.update(type=kind.type, apiVersion=PLAIN_API[kind.client]["api-version"])
        properties = {
            "template": {"$schema": _SCHEMA, "contentVersion": "1.0.0.0", "resources": [_literal(declared)]},
            "actionOnUnmanage": {"resources": on_the_rest},
            "denySettings": {"mode": "none"},
        }
        return {"tags": self.layout.common["tags"], "properties": properties}

    def wait(self) -> None:
        """Wait for a release that is under way."""

        def has_ended() -> bool:
            return str(dig(self._read(), "properties", "provisioningState") or "succeeded").lower() in _ENDED

        calls.until(has_ended, "Azure to release the head's public address", _PATIENCE)

    def prepare(self, address: Json) -> None:
        """Put the address under the stack, unchanged."""
        claim(STACK, self._read(), self.layout.owner)
        self.wait()
        path, body = self.arm.id(STACK, self.name), self._body(IP, address, "detach")
        self.arm.write_plain(f"write the {STACK.noun} {self.name}", "PUT", STACK, path, body)

    def begin(self, nic: Json) -> None:
        """`nic` is the head's interface as it is to be, without the address. Returns once Azure has accepted."""
        path, body = self.arm.id(STACK, self.name), self._body(NIC, nic, "delete")
        self.arm.rest(f"release the {IP.noun} {self.layout.ip_name}", "PUT", path, PLAIN_API[STACK.client], body)

    def remove(self, check: bool) -> list[str]:
        """Delete the stack, which by default leaves its resources. Returns what was deleted."""
        if not tags.owned(dig(self._read(), "tags"), self.layout.owner):
            return []
        if not check:
            self.wait()
            self.arm.write_plain(f"delete the {STACK.noun} {self.name}", "DELETE", STACK, self.arm.id(STACK, self.name))
        return [f"{STACK.noun} {self.name}"]

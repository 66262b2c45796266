"""Request ids that say whose call it was.

GCP drops a repeated call by its id, and echoes the id on the operation. The operation of a bulk insert has no labels
and names no VM, so the id is also how a later run knows one that an interrupted run left under way.
"""

from __future__ import annotations

import hashlib
import secrets


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def prefix(owner: str, purpose: str | None = None) -> str:
    """How the ids of an owner's calls start, or of those with one purpose."""
    return _digest(f"rayfleet {owner}", 8) + "-" + ("" if purpose is None else _digest(purpose, 4))


def make(owner: str, purpose: str = "", count: int = 0) -> str:
    """A new UUID, for a call that asks for `count` VMs."""
    return f"{prefix(owner, purpose)}-4{count:03x}-8{secrets.token_hex(2)[1:]}-{secrets.token_hex(6)}"


def count(request_id: str) -> int:
    return int(request_id[15:18] or "0", 16)


def batch(request_id: str) -> str:
    """The part of a VM's name that tells which call made it."""
    return request_id[-6:]

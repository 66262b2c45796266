"""How a head and a new worker trust each other by the join key alone. The boot script signs in the same way."""

from __future__ import annotations

import hashlib
import hmac
import os


def sign(key: str, path: str, body: bytes = b"") -> str:
    """The path ends in the worker's nonce, which ties an answer to its request."""
    return hmac.new(key.encode(), path.encode() + body, "sha256").hexdigest()


def is_signed(key: str, path: str, body: bytes, signature: str) -> bool:
    return hmac.compare_digest(sign(key, path, body).encode(), signature.encode(errors="replace"))


def _mask(key: str, salt: bytes, data: bytes) -> bytes:
    stream = hashlib.shake_256(b"rayfleet seal\0" + key.encode() + b"\0" + salt).digest(len(data))
    return (int.from_bytes(data, "big") ^ int.from_bytes(stream, "big")).to_bytes(len(data), "big")


def seal(key: str, data: bytes) -> bytes:
    """Encrypt with SHAKE-256 as a stream cipher, since a stock image has only the standard library. Then sign."""
    salt = os.urandom(32)
    return salt + _mask(key, salt, data)


def unseal(key: str, sealed: bytes) -> bytes:
    return _mask(key, sealed[:32], sealed[32:])

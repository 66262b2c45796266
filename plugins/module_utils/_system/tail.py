"""Reads a log piece by piece. The controller keeps the position, so nothing runs on a host between two calls."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

# How long one call waits for new output.
WAIT_SECONDS = 20
_PIECE = 2**20


def decode(data: bytes, position: int) -> tuple[str, int]:
    """The text at the start of `data`, and the position after it. A character that is cut off is left for later."""
    decoder, piece = codecs.getincrementaldecoder("utf-8")("replace"), data[:_PIECE]
    text = decoder.decode(piece)
    return text, position + len(piece) - len(decoder.getstate()[0])


def read(path: Path, position: int) -> tuple[str, int]:
    """What follows `position`. A file that has shrunk was rotated, and is read from its start."""
    with open(path, "rb") as file:
        position = 0 if position > os.fstat(file.fileno()).st_size else position
        file.seek(position)
        return decode(file.read(_PIECE), position)


def last(path: Path, size: int) -> bytes:
    """The whole lines among a file's last `size` bytes."""
    with open(path, "rb") as file:
        start = max(0, os.fstat(file.fileno()).st_size - size)
        file.seek(start)
        data = file.read(size)
    return data.partition(b"\n")[2] if start else data

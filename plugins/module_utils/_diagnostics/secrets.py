"""Finds the secrets in stored or given settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

# The names at the end say where a secret is kept, or whether one is used.
_NAME = re.compile(r"(token|key|secret|passw(or)?d|credential)(?!.*_(path|mode|file)$)", re.IGNORECASE)
_ALL_SECRET = ("variables", "env_vars", "ray_env_vars")


def within(content: Any, name: str = "", secret: bool = False) -> list[str]:
    """Environment variables, and what stands under a name such as `token`.

    A short value counts only under such a name: masking "1" would garble every line.
    """
    secret = secret or name in _ALL_SECRET or bool(_NAME.search(name))
    if isinstance(content, Mapping):
        return [found for key, item in content.items() for found in within(item, str(key), secret)]
    if isinstance(content, (list, tuple)):
        return [found for item in content for found in within(item, name, secret)]
    text = str(content).strip() if isinstance(content, (str, int)) and not isinstance(content, bool) else ""
    return [text] if secret and len(text) >= (4 if _NAME.search(name) else 8) else []

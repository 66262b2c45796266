"""The URLs of Azure's blob containers."""

from __future__ import annotations

import re

from .._cloud.model import Bucket

EXAMPLE = "abfss://CONTAINER@ACCOUNT.blob.core.windows.net/PATH"
_CONTAINER = r"(?P<name>[a-z0-9][a-z0-9-]{1,61}[a-z0-9])"
_HOST = r"(?P<host>(?P<account>[a-z0-9]{3,24})\.(blob|dfs)\.core\.[a-z.]+)"
_FORMS = (rf"(abfss?|wasbs?|az)://{_CONTAINER}@{_HOST}", rf"https://{_HOST}/{_CONTAINER}")


def find(path: str) -> Bucket | None:
    for form in _FORMS:
        if found := re.fullmatch(form + r"(?P<rest>/.*)?", path):
            url = f"abfss://{found['name']}@{found['host']}{found['rest'] or ''}"
            return Bucket(url, found["name"], found["account"])
    return None

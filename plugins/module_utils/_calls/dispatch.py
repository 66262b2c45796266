"""The type of a call's plain data."""

from collections.abc import Mapping
from typing import Any

Data = Mapping[str, Any]

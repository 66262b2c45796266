"""Reads the manual, and checks what it shows against the product. The tests are in tests/docs."""

import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
PREFIX = "rayfleet.cluster."
sys.path.append(str(ROOT / "tools"))
pytest.register_assert_rewrite("manual.commands", "manual.data")

"""Run `main()` of a module of the lab, without a PYTHONPATH that its children would inherit."""

import importlib
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[2])
lab = importlib.import_module("lab")
try:
    sys.exit(importlib.import_module(f"lab.{sys.argv[1]}").main(sys.argv[2:]))
except lab.LabError as error:
    sys.exit(f"lab: {error}")
except KeyboardInterrupt:
    sys.exit(130)

import json
import runpy
import sys
from pathlib import Path

import pytest

MODULE = Path(__file__).resolve().parents[3] / "plugins/modules/ray_call.py"


def test_a_python_that_is_too_old_is_refused_with_the_fix(monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(sys, "version_info", (3, 8, 10))
        runpy.run_path(str(MODULE), run_name="__main__")
    result = json.loads(capsys.readouterr().out)
    assert result["failed"] and "ansible_python_interpreter" in result["msg"]

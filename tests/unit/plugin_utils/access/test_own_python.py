"""What `connect` says of the user's own Python."""

import os
import platform
import sys
import venv
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access import own_python
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access.own_python import OwnPython, Versions

CLUSTER = Versions("3.12.4", "2.61.0")
SAME = OwnPython("/p/python", "3.12.9", "2.61.0", has_extra=True, has_pip=True, is_environment=True)
PIP = "/p/python -m pip install 'ray[default]==2.61.0'"
UV_RUN = "uv run --no-project --python 3.12 --with 'ray[default]==2.61.0' python"


def test_another_patch_release_of_python_matches():
    assert own_python.differences(SAME, CLUSTER) == []


@pytest.mark.parametrize(
    ("own", "problem", "fix"),
    [
        (SAME._replace(ray="2.55.1"), "has Ray 2.55.1.", PIP),
        (SAME._replace(has_extra=False), "has Ray 2.61.0 without its extra `default`.", PIP),
        (SAME._replace(ray=None, has_pip=False), "no Ray.", "uv pip install --python /p/python 'ray[default]==2.61.0'"),
        (SAME._replace(ray=None, is_environment=False), "has no Ray.", UV_RUN),
        (SAME._replace(python="3.11.2"), "is Python 3.11, with Ray 2.61.0.", UV_RUN),
        (None, "No `python` on PATH runs.", UV_RUN),
    ],
)
def test_a_difference_is_named_with_its_command(own, problem, fix):
    first, second = own_python.differences(own, CLUSTER)
    assert problem in first and "Python 3.12 and Ray 2.61.0" in first and second.endswith(f": {fix}")


def test_the_python_on_path_is_asked_and_under_uvx_the_one_behind_the_commands_own(tmp_path, monkeypatch):
    venv.create(tmp_path / "own", symlinks=True)
    (tmp_path / "json.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), str(tmp_path / "own/bin")]))
    for name in ("UV", "VIRTUAL_ENV", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    assert own_python.find()[1:4] == (platform.python_version(), versions.RAY, True)
    monkeypatch.setenv("UV", "uv")
    assert own_python.find() == (str(tmp_path / "own/bin/python"), platform.python_version(), None, False, False, True)

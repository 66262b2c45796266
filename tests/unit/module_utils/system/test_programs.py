"""A program's zip file with bytecode, run by a real Python."""

import subprocess
import sys
import zipfile

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import programs
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes


def install(path, word="one", check=False):
    text = f"def main():\n    print({word!r}, __file__.rpartition('/')[2])\n"
    sources = {"rayfleet": "", "rayfleet.tool": "", "rayfleet.tool.main": text}
    return programs.install_compiled(path, sources, "rayfleet.tool.main", Changes(check))


def output(path):
    return subprocess.check_output([sys.executable, "-IBS", path], text=True).split()


@pytest.fixture
def path(tmp_path):
    assert install(tmp_path / "code.zip")
    return tmp_path / "code.zip"


def test_it_runs_from_bytecode_and_is_written_again_only_for_other_code(path):
    assert output(path) == ["one", "main.pyc"]
    assert not install(path)
    assert install(path, "two", check=True) and output(path) == ["one", "main.pyc"]
    assert install(path, "two") and output(path) == ["two", "main.pyc"]


def test_another_release_of_python_runs_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "MAGIC_NUMBER", b"\x01\x01\r\n")
    install(tmp_path / "code.zip")
    assert output(tmp_path / "code.zip") == ["one", "main.py"]


def test_damaged_bytecode_and_a_cut_file_are_written_again(path):
    with zipfile.ZipFile(path) as packed:
        entry = packed.getinfo("rayfleet/tool/main.pyc")
    whole = path.read_bytes()
    middle = entry.header_offset + 30 + len(entry.filename) + entry.compress_size // 2
    for damaged in (whole[:middle] + b"\0\0\0\0" + whole[middle + 4 :], whole[:middle], b""):
        path.write_bytes(damaged)
        assert install(path) and output(path) == ["one", "main.pyc"]


def test_a_wrong_mode_is_put_right(path):
    path.chmod(0o600)
    assert install(path) and path.stat().st_mode & 0o777 == 0o644

"""Root reads state files that Ray's account may have replaced."""

import os

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher.config import read_json


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("/dev/zero")], ids=["pipe", "device"])
def test_a_pipe_or_a_device_reads_as_nothing_and_holds_nobody_up(tmp_path, make):
    make(tmp_path / "state.json")
    assert read_json(str(tmp_path / "state.json")) == {}

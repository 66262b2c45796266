"""The results of a RayJob that has ended."""

from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import ending
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands.outputs import OutputFetch
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import guard


def test_the_head_stays_for_a_file_that_cannot_be_read(monkeypatch, tmp_path):
    folder = SimpleNamespace(name="home", files=1, size=1, unreadable=["/home/ray/model"], _replace=lambda used: folder)
    folders = SimpleNamespace(measure=lambda home: [folder], save_home=guard.Saved, claim=None)
    monkeypatch.setattr(guard, "EndingFolders", lambda *_: folders)
    for name in ("PodDashboard", "_home"):
        monkeypatch.setattr(guard, name, lambda *_: None)
    monkeypatch.setattr(OutputFetch, "fetch", lambda self, check: [])
    monkeypatch.setattr(ending, "keeps_head", lambda job: True)
    session = SimpleNamespace(settings={"outputs_limit": 10, "outputs_dir": str(tmp_path)}, lines=[])
    with pytest.raises(InputError, match=r"cannot be fetched: /home/ray/model\.\nThe head's pod stays"):
        guard.fetch_results(session, {}, {}, {})
    folder.unreadable = []
    assert guard.fetch_results(session, {}, {}, {}) is None

"""The bytecode that one call leaves on a host for the next."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import bytecode
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Runs one module as a call does, and returns its value and whether it was compiled."""
    settings = {"cluster_name": "lab", "service": "detached", "node_dir": str(tmp_path)}

    def call(text, changed=True, check=False):
        monkeypatch.setattr(bytecode, "_stored", {})
        monkeypatch.setattr(bytecode, "_new", {})
        bytecode.load(settings)
        exec(bytecode.code("module", text), names := {})
        changes = Changes(check)
        if changed:
            changes.note("something")
        bytecode.keep(Layout(settings), changes)
        return names["x"], bool(bytecode._new)

    return call


def test_a_module_is_compiled_again_only_when_its_text_changes(call):
    assert [call(text) for text in ("x = 1", "x = 1", "x = 2", "x = 2")] == [
        (1, True),
        (1, False),
        (2, True),
        (2, False),
    ]


@pytest.mark.parametrize("how", [{"changed": False}, {"check": True}])
def test_a_call_that_changes_nothing_writes_nothing(call, tmp_path, how):
    call("x = 1", **how)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "spoil", [lambda path: path.chmod(0o666), lambda path: path.write_bytes(path.read_bytes()[:20])]
)
def test_a_file_that_is_torn_or_that_others_may_write_is_not_used(call, tmp_path, spoil):
    call("x = 1")
    spoil(*tmp_path.glob("cache/*"))
    assert call("x = 1") == (1, True)

"""The head's bytecode on a worker, and the tree in which workers get their wheels."""

import os
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._bootstrap import packages, tree
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError


def environment(folder, **modules):
    (folder / "lib").mkdir(parents=True)
    for name, text in modules.items():
        (folder / "lib" / f"{name}.py").write_text(text)
    return folder


def values(folder, *names):
    """What the modules hold, and which of them Python had to compile."""
    program = f"import sys; sys.path.insert(0, '{folder}/lib'); print(*(__import__(name).x for name in {names}))"
    done = subprocess.run([sys.executable, "-ISvc", program], capture_output=True, text=True, check=True)
    return done.stdout.split(), [name for name in names if f"code object from {folder}/lib/{name}.py\n" in done.stderr]


def test_a_worker_uses_the_heads_bytecode_only_for_the_same_source(tmp_path):
    head = environment(tmp_path / "head", same="x = 1", other="x = 2", older="x = 3", only_here="x = 4")
    values(head, "same", "other", "older", "only_here")
    os.utime(next(head.glob("lib/__pycache__/older*")), (0, 500))
    packages.pack_bytecode(head, 1000, tmp_path / "archive")

    worker = environment(tmp_path / "worker", same="x = 1", other="x = 9", older="x = 3")
    os.utime(worker / "lib/same.py", (0, 12345))
    assert packages.add_bytecode(SimpleNamespace(archive=lambda *_: tmp_path / "archive"), worker)
    assert values(worker, "same", "other", "older") == (["1", "9", "3"], ["other", "older"])
    assert not list(worker.glob("lib/__pycache__/only_here*"))


def test_a_worker_is_told_when_the_head_has_no_bytecode(tmp_path):
    def refuse(*_):
        raise HostError("The head has no such artifact.")

    assert packages.add_bytecode(SimpleNamespace(archive=refuse), tmp_path) is False


def test_one_worker_of_a_thousand_asks_the_index_and_none_serves_more_than_four():
    wheels, depths, served = tree.Tree(roots=1), {None: 0}, Counter()
    for worker in map(str, range(1000)):
        source = wheels.source("the lock", worker)
        depths[worker] = depths[source] + 1
        served[source] += 1
    assert served.pop(None) == 1 and max(served.values()) == 4 and max(depths.values()) == 6
    assert wheels.source("another lock", "1000") is None


@pytest.mark.parametrize(("later", "source"), [(tree.FRESH_SECONDS - 1, "first"), (tree.FRESH_SECONDS + 1, None)])
def test_a_worker_is_named_only_while_it_still_serves(monkeypatch, later, source):
    wheels = tree.Tree(roots=1)
    monkeypatch.setattr(tree.time, "monotonic", lambda: 1000)
    wheels.source("the lock", "first")
    monkeypatch.setattr(tree.time, "monotonic", lambda: 1000 + later)
    assert wheels.has_members() == bool(source)
    assert wheels.source("the lock", "second") == source

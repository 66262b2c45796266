"""No deletion crosses a mount or follows a link. The mounts are real ones, in a namespace of the test's own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import logs
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes

COLLECTIONS = Path(__file__).resolve().parents[4] / "collections"
UNSHARE = ["unshare", "--map-root-user", "--mount"]
START = """
import json, subprocess, sys
from pathlib import Path
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import logs
def bind(source, target):
    subprocess.run(["mount", "--bind", source, target], check=True)
"""


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).write_text(name)


def names_in(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


@pytest.fixture
def with_mounts(tmp_path):
    if subprocess.run(["sh", "-c", f"{' '.join(UNSHARE)} true"], capture_output=True).returncode:
        pytest.skip("this machine lets no user make a mount namespace")

    def run(code):
        env = {**os.environ, "PYTHONPATH": str(COLLECTIONS)}
        done = subprocess.run(
            [*UNSHARE, sys.executable, "-c", START + code], cwd=tmp_path, env=env, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout or "null")

    make(tmp_path, "theirs/deep/data.csv", "theirs/one.csv")
    yield run
    assert names_in(tmp_path / "theirs") == ["deep", "deep/data.csv", "one.csv"]


def test_bound_folders_and_files_stay_and_are_named(tmp_path, with_mounts):
    make(tmp_path, "ours/a/my data/", "ours/a/junk", "ours/b/c/junk", "ours/file")
    rounds = with_mounts("""
bind("theirs", "ours/a/my data")
bind("theirs/one.csv", "ours/file")
rounds = []
for check in (True, False, True, False):
    changes = Changes(check)
    rounds.append([changes.remove(Path("ours")), Path("ours/b").exists(), changes.left])
print(json.dumps(rounds))
""")
    left = [[f"{tmp_path}/ours/a/my data", "a mount"], [f"{tmp_path}/ours/file", "a mount"]]
    assert rounds == [[True, True, left], [True, False, left], [False, False, left], [False, False, left]]
    assert names_in(tmp_path / "ours") == ["a", "a/my data", "file"]


def test_a_folder_that_is_itself_a_mount_is_not_emptied_also_by_way_of_a_link(tmp_path, with_mounts):
    make(tmp_path, "disk/ours/")
    (tmp_path / "link").symlink_to("disk")
    left = with_mounts("""
bind("theirs", "disk/ours")
changes = Changes()
changes.remove(Path("link/ours"))
print(json.dumps(changes.left))
""")
    assert left == [[f"{tmp_path}/link/ours", "a mount"]]


def test_a_mount_is_safe_where_the_kernel_lists_none(tmp_path, with_mounts):
    make(tmp_path, "ours/data/", "ours/junk", "empty/")
    with_mounts("""
import contextlib
bind("theirs", "ours/data")
bind("empty", "/proc")
with contextlib.suppress(OSError):
    Changes().remove(Path("ours"))
""")
    assert names_in(tmp_path / "ours") == ["data"]


def test_pruning_logs_leaves_what_is_mounted(tmp_path, with_mounts):
    mounted = ["session_1/data/", "session_2/", "session_4/other/", "session_4/logs/data/", "session_5/logs/"]
    make(tmp_path / "tmp", *mounted, "session_3/logs/old.log", "session_4/logs/new.log")
    with_mounts(f"""
for path in {mounted}:
    bind("theirs", "tmp/" + path)
logs.prune("tmp", 0, set)
""")
    assert not list(tmp_path.rglob("*.log"))


@pytest.mark.parametrize("way", ["push", "pull"])
@pytest.mark.parametrize(("source", "folder"), [("source/", "dest"), ("source", "dest/source")])
def test_sync_deletes_nothing_in_a_mount(tmp_path, with_mounts, way, source, folder):
    make(tmp_path, "source/shared/", f"{folder}/old/data [1]/", f"{folder}/shared/", f"{folder}/one", f"{folder}/junk")
    with_mounts(f"""
from ansible_collections.rayfleet.cluster.plugins.module_utils._diagnostics import sync
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access import transport
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import registry, resolve
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer import rsync
bind("theirs", "{folder}/old/data [1]")
bind("theirs", "{folder}/shared")
bind("theirs/one.csv", "{folder}/one")
settings = resolve.parse(dict(ray_{way}="{source}", ray_sync_dest="dest", ray_sync_delete=True))
home = str(Path.cwd())
transfer = rsync.Transfer.of(settings, home, "node", sync._paths(settings, home, "")["mounts"])
transfer.run(transport.Local().remote_shell(), [], False)
""")
    assert names_in(tmp_path / folder) == ["old", "old/data [1]", "one", "shared"]


def test_a_link_goes_and_what_it_leads_to_stays(tmp_path):
    make(tmp_path, "theirs/data.csv", "ours/deep/", "tmp/session_1/")
    for link in ("ours/deep/link", "link", "tmp/session_1/logs"):
        (tmp_path / link).symlink_to(tmp_path / "theirs")
    logs.prune(str(tmp_path / "tmp"), 0, set)
    for path in ("ours", "link", "tmp"):
        assert Changes().remove(tmp_path / path)
    assert names_in(tmp_path) == ["theirs", "theirs/data.csv"]


def test_kept_paths_stay_with_the_folders_above_them(tmp_path):
    make(tmp_path, "ours/jobs/1/model.pt", "ours/jobs/2/junk", "ours/junk")
    changes = Changes()
    changes.remove(tmp_path / "ours", keep=[tmp_path / "ours/jobs/1", tmp_path / "ours/absent"])
    assert names_in(tmp_path / "ours") == ["jobs", "jobs/1", "jobs/1/model.pt"]
    assert changes.left == [(f"{tmp_path}/ours/jobs/1", "kept")]


def test_what_cannot_be_removed_is_an_error(tmp_path, with_mounts):
    make(tmp_path, "ours/a/junk")
    said = with_mounts("""
subprocess.run(["mount", "--bind", "-o", "ro", "ours/a", "ours/a"], check=True)
try:
    Changes().remove(Path("ours/a/junk"))
except OSError as error:
    print(json.dumps(str(error)))
""")
    assert said == f"Cannot remove {tmp_path}/ours/a/junk: Read-only file system"

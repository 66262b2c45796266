"""Real git and real files, in the folders of a detached node."""

import os
import signal
import time
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._bootstrap import artifacts
from ansible_collections.rayfleet.cluster.plugins.module_utils._code import owners, place
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.versions import fingerprint
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import setup
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs import on_worker
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import prepare
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import code_paths, layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes, to_json
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer import file_mounts, user_code
from git_server import TOKEN, Repository, git


class Node:
    def __init__(self, folder):
        self.folder, self.home, self.source = folder, folder / "home", folder / "source"
        self.home.mkdir(exist_ok=True), self.source.mkdir(exist_ok=True)
        self.node_dir = folder / "node"
        self.given, self.logins = {}, {}

    @property
    def settings(self):
        parsed = resolve.parse({f"ray_{name}": value for name, value in self.given.items()})
        return {**parsed, "service": "detached", "node_dir": str(self.node_dir)}

    def up(self, check=False):
        """What has changed, in words."""
        file_mounts._hash.cache_clear()
        settings, changes = self.settings, Changes(check)
        pins = place.pin_commits(settings, settings["git_repos"], self.logins, [], changes)["pins"]
        wanted = user_code.wanted(settings, pins)
        sources = file_mounts.sources(settings)
        archives = {
            m["id"]: file_mounts.pack(sources[m["dest"]], self.folder / f"{m['id']}.zip") for m in wanted["mounts"]
        }
        source = place.FromController(Layout(settings), archives, self.logins)
        self.kept = place.apply(settings, wanted, source, changes)
        return [change["prepared"].strip() for change in changes.diff]

    def down(self):
        """What it has left, and why."""
        changes = Changes()
        place.remove(Layout(self.settings), changes)
        return changes.left


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SUDO_UID", raising=False)
    for name in ("CONFIG", "PUBLIC"):
        monkeypatch.setattr(layout, name, tmp_path / name)
        (tmp_path / name).mkdir()
    node = Node(tmp_path)
    node.given["file_mounts"] = {"~/app": str(node.source)}
    return node


@pytest.fixture
def origin(node):
    with Repository(node.folder) as origin:
        origin.first = origin.commit(model="one", notes="none")
        node.given, node.logins = {"git_repos": [origin.url]}, {"tokens": {origin.host: TOKEN}}
        yield origin


def test_a_folder_arrives_with_its_modes_links_and_odd_names(node):
    write(node.source, {"bin/run": "#!/bin/sh", "a b/$(c) ü": "odd"})
    (node.source / "bin/run").chmod(0o750)
    (node.source / "link").symlink_to("bin/run")
    (node.source / "empty").mkdir(0o700)
    assert node.up(check=True) and not os.listdir(node.home) and not (node.folder / "node").exists()
    node.up()
    app = node.home / "app"
    assert read(app) == read(node.source)
    assert [(app / name).stat().st_mode & 0o777 for name in ("bin/run", "empty")] == [0o750, 0o700]
    assert os.readlink(app / "link") == "bin/run"
    assert node.up() == []


def test_a_renewed_mount_is_not_among_the_files_that_are_collected_from_a_worker(node, monkeypatch):
    monkeypatch.setattr(on_worker, "_raylet_started", lambda: 0)
    monkeypatch.setenv("RAYFLEET_NODE", str(Layout(node.settings).config))
    monkeypatch.chdir(node.home)
    for key in ("first", "renewed"):
        write(node.source, {"key": key})
        node.up()
    write(node.home / "app", {"result": "mine"})
    assert [file.name for file in on_worker.written(on_worker.Scope())] == ["app/result"]


def test_a_change_touches_only_its_files_and_never_what_jobs_wrote(node):
    write(node.source, {"same": "1", "edited": "1", "old/gone": "1", "turns": "1"})
    node.up()
    write(node.home / "app", {"result": "mine"})
    (node.source / "old/gone").unlink(), (node.source / "old").rmdir(), (node.source / "turns").unlink()
    write(node.source, {"edited": "2", "turns/folder": "2"})
    assert not [change for change in node.up() if "same" in change]
    assert read(node.home / "app") == {"same": "1", "edited": "2", "turns/folder": "2", "result": "mine"}
    assert not (node.home / "app/old").exists() and not node.kept
    node.given = {}
    assert code_paths.current(node.settings)["stale"]
    node.up()
    assert read(node.home) == {"app/result": "mine"}


def test_a_file_that_we_did_not_write_is_kept_when_it_is_replaced(node):
    write(node.source, {"config": "new", "other": "new"})
    write(node.home / "app", {"config": "was here"})
    node.up()
    write(node.home / "app", {"other": "edited here"})
    node.up()
    node.down()
    assert sorted(read(node.home).values()) == ["edited here", "new", "was here"]


def test_of_two_mounts_the_inner_one_wins(node):
    write(node.folder, {"source/config": "default", "gpu.conf": "special"})
    node.given["file_mounts"]["~/app/config"] = str(node.folder / "gpu.conf")
    node.up()
    assert node.up() == []
    write(node.source, {"new": "file"})
    node.up()
    assert read(node.home) == {"app/config": "special", "app/new": "file"}
    del node.given["file_mounts"]["~/app/config"]
    node.up()
    assert read(node.home / "app") == read(node.source)


def test_a_folder_that_is_mounted_on_itself_survives(node):
    write(node.source, {"train.py": "code"})
    node.given["file_mounts"] = {str(node.source): str(node.source)}
    assert node.up() == []
    node.down()
    assert read(node.source) == {"train.py": "code"}


def test_a_file_goes_to_its_path_or_into_a_folder(node):
    write(node.source, {"key": "k"})
    node.given["file_mounts"] = dict.fromkeys(("a/renamed", "~/b/", "~"), str(node.source / "key"))
    node.up()
    assert read(node.home) == {"a/renamed": "k", "b/key": "k", "key": "k"}
    node.down()
    assert not os.listdir(node.home)


def test_a_folder_that_has_become_a_link_is_not_emptied(node):
    write(node.source, {"data/rows": "1", "main.py": "2"})
    node.up()
    (node.home / "app/data").rename(node.folder / "big-disk")
    (node.home / "app/data").symlink_to(node.folder / "big-disk")
    left = node.down()
    assert read(node.folder / "big-disk") == {"rows": "1"} and os.listdir(node.home / "app") == ["data"]
    assert left == [(str(node.home / "app/data"), "it has become a mount or a link")]


def beside(node, *names):
    """Clusters of the same login with the node's settings, each up and with its claim."""
    clusters = []
    for name in names:
        other = Node(node.folder)
        other.node_dir, other.given, other.logins = node.folder / name, dict(node.given), node.logins
        claim = {"name": name, "folder": str(other.node_dir), "service": "user", "owner": "", "role": "", "asked": ""}
        (layout.PUBLIC / f"rayfleet-{name}.json").write_text(to_json({**claim, "block": 0, "spans": [], "gpus": []}))
        other.up()
        clusters.append(other)
    return clusters


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (2, 1, 0)])
def test_files_that_clusters_share_go_with_the_last_of_them(node, order):
    write(node.source, {"deep/main.py": "code"})
    (node.source / "empty").mkdir()
    clusters = beside(node, "red", "green", "blue")
    for turn in order[:-1]:
        left = clusters[turn].down()
        assert read(node.home / "app") == read(node.source) and (node.home / "app/empty").is_dir()
        assert [path for path, why in left if why.endswith("uses it")] == [str(node.home / "app")]
    assert clusters[order[-1]].down() == [] and not os.listdir(node.home)


def test_a_dropped_mount_or_file_stays_for_another_cluster_and_the_rest_goes(node):
    write(node.folder, {"source/both": "1", "source/dropped": "2", "source/own": "3"})
    write(node.folder, {"theirs/both": "1", "theirs/dropped": "2"})
    (red,) = beside(node, "red")
    node.given["file_mounts"] = {"~/app": str(node.folder / "theirs")}
    (blue,) = beside(node, "blue")
    (node.source / "dropped").unlink()
    red.up()
    assert sorted(read(node.home / "app")) == ["both", "dropped", "own"]
    red.given = {}
    red.up()
    assert read(node.home / "app") == read(node.folder / "theirs") and blue.up() == []
    blue.down()
    assert not os.listdir(node.home)


def test_a_clone_that_clusters_share_goes_with_the_last_of_them(node, origin):
    red, blue = beside(node, "red", "blue")
    before = sorted(node.home.rglob("*"))
    red.down()
    assert sorted(node.home.rglob("*")) == before != []
    blue.down()
    assert not os.listdir(node.home)


def test_patterns_leave_out_what_git_would(node):
    patterns = ["*.log", "!keep.log", "/top", "build/", "docs/*.md", "**/deep/x", "out/**", "v[0-9]", "\\#hash"]
    names = ["a.log", "s/b.log", "keep.log", "top", "s/top", "s/build/a", "t/build", "docs/a.md", "docs/s/a.md"]
    names += ["s/deep/x", "deep/x", "out/a/b", "v1", "vx", "#hash", "s/local", "local"]
    write(node.source, {**dict.fromkeys(names, ""), ".gitignore": "\n".join(patterns), "s/.gitignore": "/local\n"})
    git(node.source, "init")
    node.given |= {"file_mounts_exclude": ["**/.git", "**/.git/**"], "file_mounts_filter": [".gitignore"]}
    node.up()
    assert sorted(read(node.home / "app")) == git(node.source, "ls-files", "--others", "--exclude-standard").split()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root acts for other accounts")
def test_root_acts_as_the_account_whose_folder_or_link_it_is(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/link").symlink_to("/etc")
    os.chown(tmp_path / "theirs", 4321, 4321)
    assert [owners.of_folder(tmp_path / name) for name in ("new", "theirs/new", "theirs/link/ssh")] == [0, 4321, 4321]


def test_a_checkout_follows_its_branch_forwards_and_backwards(node, origin):
    assert node.up(check=True) and not os.listdir(node.home)
    node.up()
    assert node.up() == []
    second = origin.commit(model="two")
    git(origin.folder, "tag", "-am", "release", "v2")
    origin.commit(model="three")
    for version, commit in (("v2", second), (origin.first, origin.first), ("main", origin.commit(model="four"))):
        node.given["git_repos"] = [{"repo": origin.url, "version": version}]
        node.up()
        assert git(node.home / "project", "rev-parse", "HEAD") == commit
    assert git(node.home / "project", "describe").startswith("v2-2-")
    assert not [path for path in node.folder.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    write(node.home / "project", {"__pycache__/model.pyc": ""})
    node.down()
    assert not os.listdir(node.home)


def test_a_rewritten_branch_is_followed(node, origin):
    origin.commit(model="two")
    node.up()
    git(origin.folder, "reset", "--hard", origin.first)
    origin.commit(model="rewritten")
    node.up()
    assert (node.home / "project/model").read_text() == "rewritten"


def test_a_later_worker_gets_the_heads_commit_and_files_without_the_origin(node, origin, monkeypatch):
    monkeypatch.setattr(artifacts, "PRIVATE", node.folder / "private")
    monkeypatch.setattr(artifacts, "_BLOCK", 100)
    write(node.source, {"table": "rows"})
    node.given["file_mounts"] = {"~/data": str(node.source)}
    layout, wanted = Layout(node.settings), user_code.wanted(node.settings, {f"{origin.url} HEAD": origin.first})
    archives = {
        wanted["mounts"][0]["id"]: file_mounts.pack(file_mounts.sources(node.settings)["~/data"], node.folder / "a.zip")
    }
    origin.commit(model="newer")
    artifacts.store(node.settings, wanted["repos"], archives, [origin.first, *archives], node.logins, Changes())
    origin.callers.clear()
    head = artifacts.FromHead(lambda request: artifacts.read(artifacts.PRIVATE / layout.join_unit, request))
    place.apply(node.settings, wanted, head, Changes())
    assert [(node.home / name).read_text() for name in ("project/model", "data/table")] == ["one", "rows"]
    assert not origin.callers
    artifacts.store(node.settings, [], {}, [], {}, Changes())
    with pytest.raises(HostError, match="no longer has"):
        head.archive(origin.first, node.folder)


def test_a_submodule_comes_along(node, origin):
    write(node.source, {"part": "of a library"})
    for command in (["init"], ["add", "."], ["commit", "-m", "library"]):
        git(node.source, *command)
    git(node.folder, "clone", "--bare", node.source, "library")
    git(origin.folder, "-c", "protocol.file.allow=always", "submodule", "add", "../library")
    origin.commit()
    node.up()
    assert (node.home / "project/library/part").read_text() == "of a library"


def test_edits_and_commits_on_the_host_are_never_lost(node, origin):
    node.up()
    project = node.home / "project"
    write(project, {"notes": "mine"})
    origin.commit(model="two")
    node.up()
    origin.commit(notes="theirs")
    with pytest.raises(HostError, match=r"would be overwritten by checkout:\s+notes"):
        node.up()
    git(project, "commit", "-am", "mine")
    with pytest.raises(HostError, match="commits that are on no branch"):
        node.up()
    node.down()
    assert [(project / name).read_text() for name in ("model", "notes")] == ["two", "mine"]


def test_a_dest_with_other_content_is_refused(node, origin):
    write(node.home / "project", {"thesis": "mine"})
    with pytest.raises(HostError, match="holds other files"):
        node.up()
    git(node.home / "project", "init")
    with pytest.raises(HostError, match="a clone of another repository"):
        node.up()


@pytest.mark.parametrize(
    ("version", "token", "words"),
    [
        ("mian", TOKEN, "'mian' .* no such branch or tag"),
        ("f" * 40, TOKEN, "does not have it"),
        ("main", "a-wrong-token", r"set ray_git_tokens or ray_git_ssh_key:\nfatal: Authentication failed"),
    ],
)
def test_what_the_origin_refuses_is_said(node, origin, version, token, words):
    node.given["git_repos"], node.logins = [{"url": origin.url, "ref": version}], {"tokens": {origin.host: token}}
    with pytest.raises(HostError, match=words):
        node.up()
    node.down()
    assert not os.listdir(node.home)


def test_a_deploy_key_reaches_ssh_in_a_private_file_that_does_not_stay(node, origin, monkeypatch):
    log = node.folder / "ssh.log"
    script = f'while [ "$1" != -i ]; do shift; done; (echo $2; stat -c %a $2; cat $2) > {log}; exit 255'
    write(node.folder, {"bin/ssh": f"#!/bin/sh\n{script}\n"})
    (node.folder / "bin/ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{node.folder / 'bin'}:{os.environ['PATH']}")
    node.given["git_repos"], node.logins = ["git@git.invalid:team/project.git"], {"ssh_key": "the-key"}
    with pytest.raises(HostError, match="Cannot read git@"):
        node.up()
    path, *rest = log.read_text().split()
    assert rest == ["600", "the-key"] and not os.path.exists(path)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"git_repos": ["https://me:secret@example.org/a.git"]}, "^[^@]*Put it in ray_git_tokens"),
        ({"git_repos": ["--upload-pack=touch x"]}, "Give a URL"),
        ({"git_repos": ["ext::sh -c true"]}, "Give a URL"),
        ({"git_repos": [{"repo": "/a", "verison": "main"}]}, "Did you mean version"),
        ({"git_repos": [{"repo": "/a", "version": 1.10}]}, "in quotes"),
        ({"git_repos": ["/one/a.git", "/two/a"]}, "a dest of its own"),
        ({"git_repos": [{"repo": "/a", "dest": "~"}]}, "a folder of its own"),
        ({"git_tokens": "secret"}, "^ray_git_tokens is not a map"),
        ({"git_ssh_key": "~/.ssh/id_ed25519"}, "the key's text"),
        ({"file_mounts": ["a"]}, "Give a map"),
        ({"file_mounts": {"/": "."}}, "other than /"),
        ({"file_mounts": {"~/../a": "."}}, "Give an absolute path"),
        ({"file_mounts": {"/a": "/no/such"}}, "there is none at /no/such"),
    ],
)
def test_bad_settings_are_refused(node, given, words):
    node.given = given
    with pytest.raises(InputError, match=words):
        file_mounts.sources(node.settings)


def test_setup_commands_that_the_last_release_ran_do_not_run_again(node):
    node.given = {"setup_commands": ["echo 1 >> log", "echo 2 >> log"]}
    done = to_json({"done": [fingerprint(["/bin/python", ["echo 1 >> log"]])]})
    write(node.folder, {"node/config/setup.json": done})
    for _ in range(2):
        setup.run_pending(node.settings, {}, Changes(), "/bin/python")
    assert read(node.home) == {"log": "2\n"}
    node.given["setup_user"] = "no-such-account"
    with pytest.raises(HostError, match="ray_setup_user is 'no-such-account'"):
        setup.run_pending(node.settings, {}, Changes(), "/bin/python")


def set_up(node):
    """A whole run. What has changed, in words."""
    placed_now, changes = node.up(), Changes()
    setup.run_pending(node.settings, {}, changes, "/bin/python")
    return placed_now + [change["prepared"].strip() for change in changes.diff]


@pytest.fixture
def edited(node, monkeypatch):
    monkeypatch.setattr(setup, "python_of", lambda *_: "/bin/python")
    write(node.source, {"run": "one", "conf": "host=X", "junk": "", "other": "1"})
    node.given["setup_commands"] = ["true", "chmod +x app/run", "sed -i s/X/here/ app/conf; rm -f app/junk"]
    set_up(node)
    return node.home / "app"


def test_what_setup_commands_make_of_mounted_files_stays(node, edited):
    assert not setup.pending(Layout(node.settings), node.settings) and set_up(node) == []
    write(node.source, {"other": "2"})
    assert set_up(node) == [f"write {edited}/other"]
    assert read(edited) == {"run": "one", "conf": "host=here", "other": "2"} and os.access(edited / "run", os.X_OK)
    node.down()
    assert not os.listdir(node.home)


def test_a_command_runs_again_when_the_file_that_it_edited_is_replaced(node, edited):
    write(node.source, {"conf": "server=X"})
    assert set_up(node) == [f"write {edited}/conf", f"run {node.given['setup_commands'][2]}"]
    write(node.source, {"run": "two"})
    node.up()
    assert setup.pending(Layout(node.settings), node.settings)
    assert set_up(node) == [f"run {command}" for command in node.given["setup_commands"][1:]]
    assert read(edited) == {"run": "two", "conf": "server=here", "other": "1"} and os.access(edited / "run", os.X_OK)
    assert set_up(node) == []


def test_an_edit_by_hand_is_not_taken_for_a_setup_commands(node, edited):
    write(edited, {"conf": "mine", "other": "mine too"})
    setup.run_pending(node.settings, {}, Changes(), "/bin/python")
    set_up(node)
    assert sorted(read(edited).values()) == ["1", "host=here", "mine", "mine too", "one"]
    assert set_up(node) == []


def test_what_commands_in_an_image_make_of_mounted_files_stays(node, monkeypatch):
    write(node.source, {"run": "one"})
    node.given |= {"container_image": "example/ray:1", "setup_commands": ["chmod +x app/run"]}
    monkeypatch.setattr(setup.layers, "run_setup", lambda *_: (node.home / "app/run").chmod(0o755))
    set_up(node)
    assert node.up() == [] and os.access(node.home / "app/run", os.X_OK)


def launcher(folder, *commands):
    settings = {"arguments": [], "head": ["10.0.0.1", 6379], "data": str(folder), "pre_start": commands}
    variables = {"KEY": "a-secret-value"}
    node = SimpleNamespace(settings=settings, token="", variables=variables, folder=str(folder))
    node.environment = lambda: {**os.environ, **variables}
    return SimpleNamespace(node=node, error="", stop_signal=0, report=lambda _: None, pause=time.sleep)


def test_pre_start_commands_stop_at_a_failure_and_hide_secrets(tmp_path):
    failure = prepare.run(launcher(tmp_path, "true", "echo $RAY_HEAD_IP $KEY; false; true", f"touch {tmp_path}/third"))
    assert failure == "ray_pre_start_commands[1] exited with 1\n10.0.0.1 ********"
    assert not (tmp_path / "third").exists()


def test_a_stop_ends_a_pre_start_command_that_hangs(tmp_path):
    own = launcher(tmp_path, "sleep 1000")
    own.pause = lambda _: setattr(own, "stop_signal", signal.SIGTERM)
    assert "exited with -9" in prepare.run(own)

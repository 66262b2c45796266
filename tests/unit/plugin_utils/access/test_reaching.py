"""The ssh_config, the tunnel's ports, the controller's folder, and rsync against a shell on this machine."""

import random
import shlex
import socket
import subprocess

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access import transport, tunnel
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access.cache import Cache
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access.ssh import SshLogin
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer import rsync


def resolved(*arguments):
    lines = subprocess.run(["ssh", "-G", *arguments], capture_output=True, text=True, check=True).stdout.splitlines()
    return {line for line in lines if not line.startswith(("host ", "control"))}


@pytest.mark.parametrize(
    "more",
    [
        "",
        "-p 2200 -A -i '/keys/a b'",
        """-o 'UserKnownHostsFile="/a b/100%% known"' -o ProxyCommand='nc -x "p" %h %p'""",
    ],
)
def test_ssh_reads_from_the_config_what_it_gets_from_ansibles_arguments(tmp_path, more):
    (tmp_path / "own").write_text("Host alias\n  HostName 10.1.2.3\n  Port 2222\n  User someone\n")
    options = {
        "ssh_args": "-C -o ControlMaster=auto -o ControlPersist=60s",
        "ssh_common_args": f"-F {tmp_path}/own {more}",
        "remote_user": "ops@example.com",
        "private_key_file": "/my keys/id",
    }
    login = SshLogin.of(options.get, "alias")
    (tmp_path / "ours").write_text("\n".join(["Host head", *login.config(), ""]))
    ours = resolved("-F", tmp_path / "ours", "head")
    assert ours == resolved(*login.arguments, "alias")
    assert {"hostname 10.1.2.3", "user ops@example.com"} <= ours
    assert "control" not in "".join(login.config())


def test_relative_paths_hold_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = SshLogin.of({"ssh_common_args": "-o IdentityFile=keys/id -o UserKnownHostsFile=known"}.get, "near").config()
    assert {f'identityfile "{tmp_path}/keys/id"', f'userknownhostsfile "{tmp_path}/known"'} <= set(lines)


def test_a_taken_port_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        assert tunnel.free_port(taken, [taken + 1]) not in (taken, taken + 1)
    assert tunnel.free_port(taken) == taken


def test_the_users_own_files_in_the_folder_are_neither_overwritten_nor_removed(tmp_path):
    for name in ("ssh_config", "shell", "timeline-notes.html"):
        (tmp_path / name).write_text("mine")
    cache = Cache({"state_dir": tmp_path})
    with pytest.raises(InputError, match="did not write it"):
        transport.Local().shell(cache, "/bin/true", None)
    cache.forget()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"] * 3


@pytest.fixture
def sync(tmp_path, monkeypatch):
    for folder in ("home", "here/src"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "here/src/a: $b").write_text("data")
    monkeypatch.chdir(tmp_path / "here")

    def run(check=False, greeting="", **given):
        settings = resolve.parse({f"ray_{name}": value for name, value in given.items()})
        rsync.check(settings)
        transfer = rsync.Transfer.of(settings, str(tmp_path / "home"), "node")
        return transfer.run(f"printf {shlex.quote(greeting)}; {transport.Local().remote_shell()}", [], check)

    return run


def test_a_push_makes_its_folders_but_not_in_check_mode_and_a_second_changes_nothing(sync, tmp_path):
    assert sync(check=True, push="src", sync_dest="x/y/z/")
    assert list((tmp_path / "home").iterdir()) == []
    assert sync(push="src", sync_dest="x/y/z/")
    assert (tmp_path / "home/x/y/z/src/a: $b").read_text() == "data"
    assert sync(push="src", sync_dest="~/x/y/z/") == []
    assert sync(pull="x/y/z/src/a*")
    assert (tmp_path / "here/a: $b").read_text() == "data"


@pytest.mark.parametrize("greeting", ["Welcome\\n", "two lines,\\nthe last one open"])
def test_files_travel_both_ways_through_a_login_that_prints(sync, tmp_path, greeting):
    data = random.Random(0).randbytes(4 * 2**20)
    (tmp_path / "here/weights").write_bytes(data)
    sync(greeting=greeting, push="weights")
    sync(greeting=greeting, pull="weights", sync_dest="back/")
    assert (tmp_path / "here/back/weights").read_bytes() == data


def test_files_are_deleted_only_on_request_and_a_folder_keeps_its_mode(sync, tmp_path):
    (tmp_path / "home/work").mkdir(0o700)
    (tmp_path / "home/work/result").touch()
    (tmp_path / "here/src").chmod(0o777)
    sync(push="src/", sync_dest="work")
    assert (tmp_path / "home/work/result").exists() and (tmp_path / "home/work").stat().st_mode & 0o777 == 0o700
    sync(push="src/", sync_dest="work", sync_delete=True)
    assert not (tmp_path / "home/work/result").exists()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"push": "nowhere"}, "ray_push is 'nowhere'"),
        ({"pull": "nowhere"}, "No such file"),
        ({"pull": "nowhere", "check": True}, "No such file"),
        ({"push": "src", "pull": "src"}, "both set"),
        ({"push": "src/", "sync_delete": True}, "ray_sync_dest is unset"),
        ({"push": ".", "sync_dest": "~", "sync_delete": True}, "would empty"),
        ({"push": "src/", "sync_dest": "..", "sync_delete": True}, "would empty"),
    ],
)
def test_a_sync_that_cannot_be_meant_is_refused(sync, given, words):
    with pytest.raises(InputError, match=words):
        sync(**given)

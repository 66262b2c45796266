"""SSH keys that leave a cloud's cluster file. The files are real, and systemd is recorded."""

import subprocess

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._bootstrap import publish
from ansible_collections.rayfleet.cluster.plugins.module_utils._node import join_reports, probe
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import ssh_keys, system
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError

OWN, ALICE, BOB = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{letter * 43}" for letter in "ABC")
RELOAD = ["systemctl", "try-reload-or-restart", "ssh.service"]


class Head:
    def __init__(self, top):
        self.settings = {"cluster_name": "lab", "service": "detached", "node_dir": str(top / "head")}
        self.commands, self.list = [], ssh_keys.SSH / "rayfleet-lab-revoked"

    def run(self, words, failure=None):
        if words[0] != "systemctl":
            return system.run(words, failure)
        self.commands.append(words)
        return subprocess.CompletedProcess(words, 0, "")

    def up(self, *listed, earlier=(), check=False):
        offer = {"pools": {"cpu": {}}, "common": {"lock": None, "cluster": {"head": ["10.32.0.2", 6379]}}}
        logins, changes = {"listed": [*earlier, *listed], "allowed": [OWN, *listed]}, Changes(check)
        self.result = publish.publish(self.settings, offer, "join key", {}, logins, changes)
        self.offer = Layout(self.settings).read("join.json")
        return bool(changes.diff)

    def refused(self):
        return self.list.read_text().splitlines()[1:]


@pytest.fixture
def head(tmp_path, monkeypatch):
    monkeypatch.setattr(ssh_keys, "SSH", tmp_path / "ssh")
    Changes().write(ssh_keys.SSH / "sshd_config", "Include /etc/ssh/sshd_config.d/*.conf\nUsePAM yes\n")
    made = Head(tmp_path)
    for module in (ssh_keys, publish):
        monkeypatch.setattr(module, "run", made.run)
    for name in ("_install_units", "_require_openssl", "_to_repair"):
        monkeypatch.setattr(publish, name, lambda *_: [])
    monkeypatch.setattr(publish.bundle, "install", lambda *_: False)
    monkeypatch.setattr(join_reports, "folder", lambda _: tmp_path / "reports")
    return made


def test_a_removed_key_is_refused_by_the_head_and_the_workers_until_it_is_listed_again(head):
    head.up(f"{ALICE} alice@laptop", BOB)
    plan = head.offer["pools"]["cpu"]["id"]
    assert head.up(BOB, check=True) and [path.name for path in ssh_keys.SSH.iterdir()] == ["sshd_config"]
    assert head.up(f"{BOB} a new comment") and not head.up(BOB)
    assert head.refused() == head.offer["common"]["refused_keys"] == head.result["refused_keys"] == [ALICE]
    assert f"RevokedKeys {head.list}\n" in (ssh_keys.SSH / "sshd_config.d/rayfleet-lab-revoked.conf").read_text()
    assert head.commands.count(RELOAD) == 1 and head.offer["pools"]["cpu"]["id"] != plan
    head.up(ALICE, BOB)
    assert head.refused() == head.result["refused_keys"] == []


def test_a_cluster_that_lists_no_key_has_nothing_new(head):
    head.up()
    assert head.result["refused_keys"] is None and "refused_keys" not in head.offer["common"]
    assert not head.list.exists() and not (Layout(head.settings).config / "ssh_keys.json").exists()


def test_neither_the_caller_s_key_nor_a_broken_one_gets_into_the_list(head):
    head.up(OWN, ALICE[:-9], BOB)
    head.up()
    assert head.refused() == [BOB]


def test_a_head_that_replaces_another_refuses_what_that_one_did(head, tmp_path):
    head.up(ALICE)
    head.up()
    earlier = probe.refuse_busy_restart(head.settings, {})["listed_keys"]
    head.list.unlink()
    head.settings["node_dir"] = str(tmp_path / "new head")
    head.up(earlier=earlier)
    assert head.refused() == [ALICE]


def test_an_sshd_without_drop_ins_gets_the_line_once_and_before_any_match_block(head):
    (config := ssh_keys.SSH / "sshd_config").write_text("Match User git\n")
    for keys in ([ALICE], [ALICE, BOB]):
        ssh_keys.refuse(head.settings, keys, Changes())
    assert config.read_text() == f"RevokedKeys {head.list}\nMatch User git\n"


def test_an_image_s_own_list_is_not_overridden(head):
    Changes().write(ssh_keys.SSH / "sshd_config.d/site.conf", "RevokedKeys /etc/ssh/site.krl\n")
    with pytest.raises(HostError, match=r"site\.conf has a RevokedKeys line"):
        ssh_keys.refuse(head.settings, [ALICE], Changes())
    assert RELOAD not in head.commands


def test_the_last_key_that_opens_the_head_is_not_refused(head, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SUDO_USER", raising=False)
    Changes().write(tmp_path / ".ssh/authorized_keys", f"# Added by the cloud\n{ALICE} alice@laptop\n\n{BOB}\n")
    head.up(ALICE, BOB)
    head.up(ALICE)
    with pytest.raises(HostError, match="nobody could log in"):
        head.up()
    assert head.refused() == [BOB]

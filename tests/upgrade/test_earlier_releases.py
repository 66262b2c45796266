"""A cluster that an earlier release made, on the lab's hosts or its cloud. This needs the git history."""

import os

import pytest
from lab import api
from ssh_cluster import ROOT, run, sh

RELEASES = {"0.1.0": "ba0120e"}


@pytest.mark.parametrize("release", RELEASES)
def test_it_is_read_brought_up_to_date_and_removed(release, tmp_path):
    def play(playbook, folder=ROOT):
        return run(["ansible-playbook", playbook, "-i", os.environ["LAB_INVENTORY"]], cwd=folder)

    run(["git", "archive", "--output", tmp_path / "old.tar", RELEASES[release]])
    run(["tar", "-xf", "old.tar"], cwd=tmp_path)
    play("site.yml", tmp_path)
    assert "missing" not in play("playbooks/status.yml").text
    upgraded = play("site.yml")
    assert upgraded.changed and "3 of 3 nodes ran a task" in upgraded.text
    assert play("site.yml").changed == set()
    assert play("playbooks/down.yml").changed


def test_nodes_that_stored_their_timeouts_run_on_through_the_upgrade(tmp_path):
    def play(playbook, folder=ROOT):
        return run(["ansible-playbook", playbook, "-i", os.environ["LAB_INVENTORY"]], cwd=folder)

    def raylets():
        return {host: sh(host, "pgrep -x raylet") for host in api.hosts()}

    run(["git", "archive", "--output", tmp_path / "old.tar", "977798b"])
    run(["tar", "-xf", "old.tar"], cwd=tmp_path)
    play("site.yml", tmp_path)
    before = raylets()
    play("site.yml")
    assert raylets() == before
    play("playbooks/down.yml")

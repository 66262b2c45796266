"""A bad inventory fails before any host is contacted."""

import pytest
from cloud_driver import Ansible


@pytest.mark.parametrize(
    ("playbook", "text", "words"),
    [
        ("site.yml", "# nothing\n", "has no hosts"),
        ("playbooks/down.yml", "[servers]\na.invalid\n", "No head"),
        ("playbooks/status.yml", "[ray_workers]\na.invalid\n", "No head"),
        ("site.yml", "[ray_workers]\na.invalid\n", "No head"),
        ("site.yml", "[ray_head]\na.invalid\nb.invalid\n", "holds 2 hosts: a.invalid, b.invalid"),
        ("site.yml", "[ray_head]\na.invalid\n[ray_worker]\nb.invalid\n", "group ray_worker and no ray_workers"),
        ("site.yml", "[ray_head\na.invalid\n", "parse"),
    ],
)
def test_an_inventory_without_exactly_one_head_exits_non_zero(tmp_path, playbook, text, words):
    ansible = Ansible(tmp_path)
    done = ansible.run("ansible-playbook", playbook, "-i", ansible.write("hosts.ini", text), ok=False)
    assert words in done.stdout + done.stderr
    assert "UNREACHABLE" not in done.stdout


def test_an_entrypoint_that_ansible_cut_at_a_space_is_refused(tmp_path):
    done = Ansible(tmp_path).run(
        "ansible-playbook", "playbooks/submit.yml", "-e", "ray_entrypoint=python job.py", ok=False
    )
    assert "cut at a space" in done.stdout


def test_down_spares_a_folder_named_like_a_cached_file(tmp_path):
    (tmp_path / "project/env").mkdir(parents=True)
    Ansible(tmp_path).run("ansible-playbook", "playbooks/down.yml", "-e", f"ray_state_dir={tmp_path}/project")
    assert (tmp_path / "project/env").is_dir()

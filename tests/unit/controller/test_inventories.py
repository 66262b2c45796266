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
        ("site.yml", "[ray_head\na.invalid\n", "parse"),
    ],
)
def test_an_inventory_without_exactly_one_head_exits_non_zero(tmp_path, playbook, text, words):
    ansible = Ansible(tmp_path)
    done = ansible.run("ansible-playbook", playbook, "-i", ansible.write("hosts.ini", text), ok=False)
    assert words in done.stdout + done.stderr
    assert "UNREACHABLE" not in done.stdout

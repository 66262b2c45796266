"""`-i FILE` and the playbook convert. No test here contacts a host."""

import base64
import json
import os
import stat
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.action import ray_convert
from ansible_collections.rayfleet.cluster.plugins.inventory import imported as plugin
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from cloud_driver import ROOT, Ansible
from imported import FILES, LOCAL
from lab.clouds.fixtures import gcp  # noqa: F401

BRACES = ["echo {{ 6 * 7 }} ${#a} {% if", "echo {{ lookup('env', 'HOME') }}\necho s3cret"]


def test_braces_stay_text_both_directly_and_through_the_converted_file(tmp_path):
    ansible = Ansible(tmp_path)
    source = ansible.write("cluster.yaml", {**LOCAL, "setup_commands": BRACES, "upscaling_speed": 2})
    dest = tmp_path / "new/hosts.yml"
    arguments = ("-e", f"ray_convert_src={source} ray_convert_dest={dest}", "--diff", "-v")
    said = ansible.run("ansible-playbook", "playbooks/convert.yml", *arguments).stdout
    assert "upscaling_speed -> " in said and "+    ray_user: u" in said and "s3cret" not in said
    assert stat.S_IMODE(dest.stat().st_mode) == 0o600
    for inventory in (source, dest):
        out = ansible.play(inventory, [{"debug": {"msg": "{{ hostvars.w.ray_setup_commands | to_json | b64encode }}"}}])
        assert base64.b64encode(json.dumps(BRACES).encode()).decode() in out
        assert ("upscaling_speed" in out) == (inventory == source)


def test_a_cloud_file_is_an_inventory_and_a_bad_project_stops_up(gcp, tmp_path):  # noqa: F811
    ansible = Ansible(tmp_path)
    listing = ansible.inventory(FILES / "gcp-2019.yaml", "--export")
    assert listing["ray_workers"]["children"] == ["workers"]
    assert listing["all"]["vars"]["rayfleet_cloud"]["cluster"]["pools"]["workers"]["max"] == 12
    done = ansible.run("ansible-playbook", "site.yml", "-i", FILES / "gcp-gpus.yaml", ok=False)
    assert "project is 'my_project'" in done.stderr and "Failed to parse" not in done.stderr


def test_our_own_file_may_be_utf_16_and_is_held_to_the_limits(gcp, tmp_path):  # noqa: F811
    ansible, path = Ansible(tmp_path), tmp_path / "a.rayfleet.yml"
    text = "plugin: rayfleet.cluster.gcp\nzone: us-west1-a\npools: {big: }\n"
    path.write_text(text, "utf-16")
    assert ansible.inventory(path)["ray_workers"]["children"] == ["big"]
    aliases = "".join(f"  a{level}: &a{level} [{f'*a{level - 1}, ' * 9}]\n" for level in range(1, 12))
    for variables, words in (
        ("[" * 100 + "]" * 100, "limit of 32 levels"),
        (f"\n  a0: &a0 x\n{aliases}", "limit of 20,000 values"),
        ("[" * 100_000, "nesting depth"),
    ):
        path.write_text(f"{text}vars: {variables}")
        assert words in ansible.run("ansible-inventory", "-i", path, "--list", ok=False).stderr


@pytest.mark.parametrize(
    ("text", "claimed"),
    [
        *((path.read_text(), False) for path in sorted(ROOT.glob("inventories/*/*.yml"))),
        *((path.read_text(), True) for path in sorted(FILES.iterdir())),
        ("provider:\n  hosts:\n    a:\n      cluster_name: x\n", False),
        ("provider:\n  vars:\n    a: !vault |\n      $ANSIBLE_VAULT;1.1;AES256\n", False),
        ("cluster_name: stray\nweb:\n  hosts: a\n", False),
        ('{"web": {"hosts": {"a": {"provider": {"type": "local"}}}}}', False),
        ("plugin: amazon.aws.aws_ec2\nprovider: {type: gcp}\n", False),
        ("[web]\nprovider:2222\n", False),
        ("$ANSIBLE_VAULT;1.1;AES256\n3132\n", False),
        ("cluster_name: a\nprovider:\n\ttype: gcp\n", True),
        ("version: 1.1\nkind: component\n", True),
    ],
    ids=lambda value: "",
)
def test_ordinary_inventories_are_left_to_ansible(tmp_path, text, claimed):
    (tmp_path / "a.yml").write_text(text)
    assert plugin.InventoryModule().verify_file(str(tmp_path / "a.yml")) == claimed


def test_a_ray_up_file_in_an_inventory_folder_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "old.yaml").write_text(yaml.safe_dump(LOCAL))
    monkeypatch.setattr(plugin.context, "CLIARGS", {"inventory": [str(tmp_path)]})
    assert not plugin.InventoryModule().verify_file(str(tmp_path / "old.yaml"))


def convert(check=False, **args):
    action = SimpleNamespace(vars={}, _task=SimpleNamespace(check_mode=check, diff=False))
    return ray_convert.ActionModule.work(action, {name: str(value) for name, value in args.items()})


def test_convert_replaces_a_different_file_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(ray_convert, "shown", lambda text: {"msg": text})
    src, dest = FILES / "azure-bare.yaml", tmp_path / "cluster.rayfleet.yml"
    assert "Inherited" in convert(src=src)["msg"]
    assert convert(src=src, dest=dest, check=True)["changed"] and not os.listdir(tmp_path)
    assert convert(src=src, dest=tmp_path)["changed"] and not convert(src=src, dest=dest)["changed"]
    dest.write_text("mine")
    with pytest.raises(InputError, match="ray_convert_overwrite"):
        convert(src=src, dest=dest)
    assert dest.read_text() == "mine"
    assert convert(src=src, dest=dest, overwrite=True)["changed"] and "westeurope" in dest.read_text()
    assert os.listdir(tmp_path) == [dest.name]


def test_convert_never_replaces_its_source(tmp_path):
    (src := tmp_path / "cluster.yaml").write_text(yaml.safe_dump(LOCAL))
    (link := tmp_path / "link.yml").symlink_to(src)
    with pytest.raises(InputError, match="the file being read"):
        convert(src=src, dest=link, overwrite=True)

"""Which file the command takes for the cluster's, and what `init` writes."""

import os

import pytest
import yaml
from manual import data, pages

from rayfleet import UsageError, cluster_files, playbooks
from rayfleet.ansible_config import Config

CLUSTER = "plugin: rayfleet.cluster.gcp\nname: ray\n"
RAY_UP = "cluster_name: old\nprovider:\n  type: local\n"
OTHERS = {
    "site.yml": "- hosts: ray_head\n  tasks: []\n",
    "compose.yaml": "services:\n  ray_head:\n    extra_hosts: []\n",
    "config.json": '{"lr": 0.1}',
    "README.md": CLUSTER,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANSIBLE_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    for name, text in {**OTHERS, "ansible.cfg": ""}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def chosen(command="up"):
    return [
        os.path.basename(path) for path in cluster_files.default_inventory(playbooks.load()[command], Config.find())
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gpu.yaml", CLUSTER),
        ("broken.rayfleet.yml", "plugn: ["),
        ("hosts", "[ray_head]\r\na\r\n"),
        ("hosts.yml", "all:\n  children:\n    ray_head:\n      hosts:\n        a:\n"),
        ("hosts.json", '{"ray_head": {"hosts": {"a": null}}}'),
        ("cluster.yaml", RAY_UP),
    ],
)
def test_the_only_cluster_file_is_found_however_it_was_saved(folder, name, text, encoding):
    (folder / name).write_text(text, encoding)
    assert chosen() == [name]


def test_a_converted_file_outranks_its_ray_up_file(folder):
    (folder / "cluster.yaml").write_text(RAY_UP)
    (folder / "new.yml").write_text(CLUSTER)
    assert chosen() == ["new.yml"]


def test_none_or_several_are_refused_unless_the_playbook_needs_none(folder):
    with pytest.raises(UsageError, match=r"no cluster file.*rayfleet init TARGET"):
        chosen()
    for name in ("dev.yml", "prod.yml"):
        (folder / name).write_text(CLUSTER)
    with pytest.raises(UsageError, match=r"dev\.yml, prod\.yml\. Choose one with -i"):
        chosen("down")
    assert chosen("convert") == ["local"]


def test_ansibles_own_inventory_is_used_unless_the_folder_has_another(folder, monkeypatch):
    (folder / "ansible.cfg").write_text("[defaults]\ninventory = inventory/\n")
    assert chosen() == []
    (folder / "dev.yml").write_text(CLUSTER)
    with pytest.raises(UsageError, match=r"dev\.yml, and its ansible\.cfg names inventory/"):
        chosen()
    monkeypatch.setenv("ANSIBLE_INVENTORY", "prod.yml")
    assert chosen() == []


@pytest.mark.parametrize("target", cluster_files.templates())
def test_init_writes_a_short_valid_file_and_never_a_second(folder, target):
    cluster_files.write(target, "rayfleet")
    (name,) = chosen()
    text = (folder / name).read_text()
    assert len(text.splitlines()) <= 30 and "rayfleet up" in text and "ansible-playbook" not in text
    data.in_yaml(pages.Example(name, 1, "yaml", text))
    assert not any("gpu" in pool for pool in yaml.safe_load(text).get("pools", {}).values())
    with pytest.raises(UsageError, match=f"already has {name}"):
        cluster_files.write("local", "rayfleet")

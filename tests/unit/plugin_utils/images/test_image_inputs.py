"""What names an image, and what keeps a host or a secret out of one."""

import zipfile
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import builders, images
from ansible_collections.rayfleet.cluster.plugins.module_utils._code.mounts import Mount
from ansible_collections.rayfleet.cluster.plugins.module_utils._code.neighbours import Neighbours
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._image import identity, leaks
from ansible_collections.rayfleet.cluster.plugins.module_utils._image.image import withdraw_mounts
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError, this_machine
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._images import image_secrets, recipe, user_roles
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer import file_mounts
from cloud_driver import Driver

T4 = {"size": "Standard_NC4as_T4_v3"}


def image(provider="azure", pool=None, file=None, **variables):
    driver = Driver(provider, name="ray", pools={"p": pool or {}})
    return recipe.name_of(driver.provider, driver.cluster(**file or {}), "p", resolve.parse(variables), None)


@pytest.mark.parametrize(
    "change",
    [
        {"ray_pip_packages": ["torch"]},
        {"ray_python_version": "3.12"},
        {"ray_version": "2.60.0"},
        {"ray_conda_packages": ["numpy"]},
        {"ray_conda_env": "base"},
        {"ray_env_path": "/opt/ray"},
        {"ray_container_image": "rayproject/ray"},
        {"ray_setup_commands": ["true"]},
        {"ray_driver": "install"},
        {"pool": T4},
        {"pool": {"image": "hpc"}},
        {"file": {"name": "other"}},
        {"file": {"ssh": {"user": "me"}}},
    ],
    ids=str,
)
def test_what_shapes_the_disk_changes_the_name(change):
    assert image(**change) != image()


@pytest.mark.parametrize(
    "change",
    [
        {"ray_num_cpus": 2, "ray_labels": {"a": "b"}, "ray_pre_start_commands": ["true"]},
        {"ray_env_vars": {"HF_TOKEN": "rotated"}, "ray_pip_index_url": "https://me:word@example.org/simple"},
        {"ray_driver_version": 570},
        {"ray_version": "2.61.0"},
        {"pool": {"size": "Standard_D8s_v3", "count": 9, "spot": False, "disk_gb": 200}},
        {"pool": {"image": "Canonical:ubuntu-24_04-lts:server:latest"}},
        {"pool": T4, "ray_driver": "ignore"},
    ],
    ids=str,
)
def test_nothing_else_does(change):
    assert image(**change) == image()


def test_gpus_count_by_their_kind_and_driver():
    assert image(pool=T4) == image(pool={"size": "Standard_NC16as_T4_v3"})
    assert image(pool=T4) not in (image(pool={"size": "Standard_NC6s_v3"}), image(pool=T4, ray_driver_version=570))
    n1 = {"size": "n1-standard-4"}
    pools = (n1, {**n1, "gpu": "nvidia-tesla-t4"}, {**n1, "gpu": "nvidia-tesla-p100"}, {"size": "g2-standard-4"})
    assert len({image("gcp", pool) for pool in pools}) == 4


def test_a_mounted_file_counts_only_if_a_setup_command_names_it(tmp_path):
    def names():
        mounts = {"ray_file_mounts": {"~/needs.txt": str(tmp_path / "file")}}
        return [image(**mounts, ray_setup_commands=[command]) for command in ("true", "pip install -r needs.txt")]

    (tmp_path / "file").write_text("one")
    before = names()
    (tmp_path / "file").write_text("two")
    file_mounts._hash.cache_clear()
    assert [old == new for old, new in zip(before, names())] == [True, False]


def test_an_image_that_this_format_has_named_is_still_found():
    assert image(ray_version="2.61.0") == "ray-0e6bec-ba7b8407f69a1ec1"


def test_the_longest_name_fits_gcp():
    assert len(images.name_of("a" * 28, "base", {}) + "-v9999") <= 63


def test_a_role_counts_by_its_files_those_of_the_roles_that_it_calls_and_its_variables(tmp_path):
    def write(path, text):
        (tmp_path / "roles" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "roles" / path).write_text(text)

    def described(**variables):
        variables["ansible_inventory_sources"] = [str(tmp_path)]
        return user_roles.describe(["top"], variables, SimpleNamespace(resolve_variable_expression=variables.get))

    write("top/meta/main.yml", "dependencies: [{role: needed}]")
    write("top/tasks/main.yml", "- block: [{ansible.builtin.include_role: {name: called}}]\n- debug: var=colour")
    write("needed/tasks/main.yml", "- import_role: name=top\n- debug: var=inventory_hostname")
    write("called/tasks/main.yml", "[]")
    seen = [described(colour="red")]
    write("top/README.md", "Words")
    assert described(colour="red", unused=1, inventory_hostname="any") == seen[0] != described(colour="blue")
    for path in ("top/files/data", "needed/templates/a.j2", "called/defaults/main.yml"):
        write(path, "new: 1")
        assert described(colour="red") not in seen
        seen.append(described(colour="red"))
    both = ["top", "rayfleet.cluster.ray_driver"]
    assert user_roles.to_include(both, {"playbook_dir": tmp_path}) == [str(tmp_path / "roles/top"), both[1]]
    with pytest.raises(InputError, match=r"ray_image_roles\[0\] is 'absent'"):
        user_roles.locate(["absent"], {})


def test_pools_with_the_same_inputs_share_a_builder_and_an_image_that_exists_supplies_its_lock():
    names = {"head": "a", "cpu": "b", "more": "b"}
    assert builders.jobs(names, {"a": {"id": "A"}}, locked=True) == [("b", ["cpu", "more"], ""), ("a", ["head"], "A")]
    assert builders.jobs(names, {"a": {"id": "A"}}, locked=False) == [("b", ["cpu", "more"], "")]
    assert builders.jobs(names, {"a": {"id": "A"}, "b": {"id": "B"}}, locked=True) == []


def test_secrets_are_told_from_plain_variables():
    variables = {"HF_TOKEN": "hf_0123456789", "HF_HOME": "/mnt/huggingface", "DB": "postgres://me:pass%40word1@db/x"}
    given = {
        "ray_env_vars": {**variables, "TOKENIZERS_PARALLELISM": "sometimes", "SSH_KEY": "/etc/some/file"},
        "ray_pip_index_url": "https://reader:index-word@example.org/simple",
        "ray_conda_channel": "https://example.org/conda-forge",
        "ray_container_login": {"username": "somebody-else", "password": "registry-word"},
    }
    assert image_secrets.find(given) == {
        "hf_0123456789": "ray_env_vars.HF_TOKEN",
        "pass%40word1": "ray_env_vars.DB",
        "pass@word1": "ray_env_vars.DB",
        "index-word": "ray_pip_index_url",
        "registry-word": "ray_container_login",
    }


def test_a_name_in_a_url_is_no_secret_but_a_long_token_is():
    urls = ["abfss://datasets-of-the-team@acct.dfs.core.windows.net", "postgresql://postgres@db", "https://somebody@x"]
    variables = {f"URL{at}": url for at, url in enumerate([*urls, "https://ghp_0123456789abcdef@x"])}
    assert image_secrets.find({"ray_env_vars": variables}) == {"ghp_0123456789abcdef": "ray_env_vars.URL3"}


def test_mounted_files_go_even_if_changed_and_what_they_replaced_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(leaks, "other_mounts", set)
    folder, record = tmp_path / "etc", {}
    folder.mkdir()
    (folder / "old").write_text("original")
    (folder / "same").write_text("same")
    with zipfile.ZipFile(tmp_path / "mount.zip", "w") as archive:
        for name, text in {"new": "secret", "old": "secret", "same": "same"}.items():
            archive.writestr(f"tree/{name}", text)
    others = Neighbours(Layout({"cluster_name": "image", "service": "systemd"}))
    Mount(str(folder), record, None, Changes(), others).unpack(str(tmp_path / "mount.zip"), folder, False)
    (folder / "new").write_text("secret, edited")
    withdraw_mounts(SimpleNamespace(read=lambda _: {"mounts": record}), Changes())
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"old": "original", "same": "same"}


def test_a_host_with_a_detached_node_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(identity.pwd, "getpwall", lambda: [SimpleNamespace(pw_dir=str(tmp_path))])
    (tmp_path / ".rayfleet/mine/node/config").mkdir(parents=True)
    (tmp_path / ".rayfleet/mine/node/config/node.json").touch()
    with pytest.raises(HostError, match="is a node of a cluster"):
        identity.require_a_builder("another machine")


def test_the_search_finds_a_secret_across_two_reads_and_skips_what_it_is_told_to(tmp_path, monkeypatch):
    monkeypatch.setattr(leaks, "_CHUNK", 16)
    for path in ("etc/app", "log/app"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_bytes(b"\xff" * 12 + b"the secret")
    (tmp_path / "etc/clean").write_text("the secre")
    found = leaks.search({"the secret": "NAME"}, 0, [str(tmp_path / "log")], str(tmp_path))
    assert found == {str(tmp_path / "etc/app"): "NAME"}


def test_nothing_on_a_mounted_share_or_around_one_is_offered_for_deletion(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "homes/nfs")
    paths = [tmp_path / name for name in ("homes/nfs/.ssh/id_rsa", "link/.netrc", "homes", "homes/local/.netrc")]
    assert list(identity.on_own_disks(paths, [str(tmp_path / "homes/nfs")])) == paths[-1:]


def test_the_controller_is_refused_also_when_it_is_reached_over_ssh():
    with pytest.raises(HostError, match="the machine that Ansible runs on"):
        identity.require_a_builder(this_machine())


def test_a_secret_is_looked_for_without_the_line_break_that_yaml_gave_it():
    found = image_secrets.find({"ray_env_vars": {"HF_TOKEN": "hf_0123456789\n"}})
    assert found == {"hf_0123456789": "ray_env_vars.HF_TOKEN"}


@pytest.mark.parametrize(
    ("mounts", "skipped"),
    [
        ({"/": "ext4", "/boot": "ext4"}, set()),
        ({"/": "ext4", "/mnt": "ext4"}, {"/mnt"}),
        ({"/": "xfs", "/mnt/data": "xfs", "/mntx": "xfs", "/home": "nfs"}, {"/mnt/data", "/home"}),
    ],
)
def test_mnt_is_searched_as_far_as_it_is_on_the_boot_disk(monkeypatch, mounts, skipped):
    monkeypatch.setattr(leaks.trees, "mount_table", mounts.items)
    assert leaks.not_captured() == {"/proc", "/sys", "/dev", "/run", *skipped}

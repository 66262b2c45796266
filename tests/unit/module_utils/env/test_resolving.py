"""From a project's file to installed packages, with real uv and pip, and indexes of tiny wheels."""

import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import env, existing_env, index, lock
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import packages as in_pods
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from package_site import contents

LOGIN = "me:p%40ss"


LOCKED = {"ray": "2.55.0", "msgpack": "2", "numpy": "2", "torch": "1 other"}


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "pylock.compiled.toml"])
def test_a_lock_is_installed_exactly_with_what_ray_lacks(site, name):
    site.pyproject()
    site.uv("lock")
    site.uv("export", "--no-dev", "--output-file=pylock.toml")
    site.uv("pip", "compile", "pyproject.toml", "--output-file=pylock.compiled.toml")
    site.main.add("numpy", "3")
    site.other.add("torch", "2")
    assert site.install(ray_requirements_file=str(site.folder / name)) == {**LOCKED, "aiohttp": "1"}


def test_a_lock_from_pypi_installs_from_the_cluster_s_index_or_its_wheel_folder(site):
    site.pyproject()
    site.uv("lock")
    path = site.write(
        "uv.lock", (site.folder / "uv.lock").read_text().replace(f'"{site.main.url}/"', f'"{index.PYPI}"')
    )
    assert index.PYPI in Path(path).read_text()
    assert site.install(ray_requirements_file=path) == {**LOCKED, "aiohttp": "1"}
    (site.folder / "wheels").mkdir()
    for wheel in (*site.main.folder.rglob("*.whl"), *site.other.folder.rglob("torch*.whl")):
        wheel.replace(site.folder / "wheels" / wheel.name)
    site.index_url, given = None, {"ray_requirements_file": path, "ray_wheel_dir": str(site.folder / "wheels")}
    settings = site.settings("offline", **given)
    pinned = lock.resolve(settings, [env.this_host()], Changes())
    assert site.install(pinned, "offline", **given) == {**LOCKED, "aiohttp": "1"}


def test_a_lock_for_another_platform_is_refused(site):
    text = Path(site.pyproject()).read_text()
    site.write("pyproject.toml", text.replace("[tool.uv]", "[tool.uv]\nenvironments = [\"sys_platform == 'win32'\"]"))
    site.uv("lock")
    with pytest.raises(HostError, match="locked for another platform"):
        site.resolve(ray_requirements_file=str(site.folder / "uv.lock"))


@pytest.mark.parametrize(
    ("allowed", "chosen"),
    [
        ({"3.11": [0, 99], "3.12": [0, 99]}, ("3.11.2", "system")),
        ({"3.11": [4, 99]}, ("3.11", "conda")),
        ({"3.11": [7, 7]}, ("3.11.7", "conda")),
        ({"3.13": [0, 99], "3.14": [0, 99]}, ("3.13", "conda")),
    ],
)
def test_the_hosts_python_is_used_only_if_the_project_allows_it(allowed, chosen):
    assert lock.choose_python(None, ["3.11.2"], allowed) == chosen


def test_a_package_that_was_changed_after_locking_is_not_installed(site):
    site.pyproject()
    site.uv("lock")
    site.other.add("torch", "1", "numpy", origin="somebody else")
    with pytest.raises(HostError, match=r"(?s)Hash mismatch for `torch"):
        site.install(ray_requirements_file=str(site.folder / "uv.lock"))


def test_nothing_moves_a_locked_version(site):
    site.pyproject()
    site.uv("lock")
    with pytest.raises(HostError, match=r"Cannot resolve .*numpy<2"):
        site.resolve(ray_requirements_file=str(site.folder / "uv.lock"), ray_pip_packages=["numpy<2"])


def test_an_explicit_index_gives_only_its_own_package(site):
    assert site.install(ray_requirements_file=site.pyproject()) == {**LOCKED, "aiohttp": "1"}


def test_constraints_and_indexes_of_a_requirements_file_apply(site):
    site.write("pins.txt", "numpy<2\nmsgpack==1\nunused==1")
    path = site.write("requirements.txt", f"--extra-index-url {site.other.url}\n-c pins.txt\ntorch\nray>=2.53")
    found = site.install(ray_requirements_file=path)
    assert found == {"ray": versions.RAY, "aiohttp": "1", "msgpack": "1", "numpy": "1", "torch": "1 other"}


def test_a_wrong_hash_in_a_requirements_file_stops_the_install(site):
    with pytest.raises(HostError, match="Hash mismatch for `numpy"):
        site.install(ray_requirements_file=site.write("r.txt", f"numpy==1 --hash={site.hashes['numpy==2']}"))


@pytest.mark.parametrize("name", ["uv.lock", "pyproject.toml", "pylock.toml"])
def test_the_login_of_the_cluster_s_index_opens_the_project_s_on_that_server(site, name):
    site.pyproject()
    site.uv("lock")
    site.uv("pip", "compile", "pyproject.toml", "--output-file=pylock.toml")
    site.other._server.login, site.index_url = "me:p@ss", site.other.url.replace("//", f"//{LOGIN}@")
    site.other.add("aiohttp", "1")
    assert site.install(ray_requirements_file=str(site.folder / name))["torch"] == "1 other"
    assert not [path for path in (site.folder / "head/config").rglob("*.json") if "p%40ss" in path.read_text()]


def test_only_a_pool_gets_its_packages_and_shared_ones_have_one_version(site):
    common = {"ray_pip_packages": ["numpy"]}
    pinned = site.resolve(["torch"], ["jax"], **common)
    head = site.install(pinned, **common)
    assert head == {"ray": versions.RAY, "aiohttp": "1", "msgpack": "2", "numpy": "1"}
    for name in ("torch", "jax"):
        assert site.install(pinned, name, ray_pool_pip_packages=[name], **common) == {**head, name: "1", "cuda": "1"}
    layout = Layout(site.settings("jax"))
    asked = (site.settings("jax", ray_pool_pip_packages=added) for added in (["jax"], ["torch"], []))
    assert [env.installed(layout, settings) for settings in asked] == [pinned["id"], None, None]


def test_a_new_pool_changes_the_running_nodes_only_with_force(site, monkeypatch):
    common = {"ray_pip_packages": ["numpy"]}
    before = site.resolve(**common)
    assert site.install(before, **common)["numpy"] == "2"
    monkeypatch.setattr(Layout, "node", lambda _: {"role": "head"})
    assert site.resolve(["jax"], **common)["id"] == before["id"]
    with pytest.raises(HostError, match="ray_force=true"):
        site.resolve(["jax"], ["torch"], **common)
    after = site.resolve(["jax"], ["torch"], ray_force=True, **common)
    assert after["id"] != before["id"] and site.install(after, **common)["numpy"] == "1"


def test_pools_that_need_two_versions_of_a_package_are_refused(site):
    with pytest.raises(HostError, match=r"Cannot resolve .*ray_pool_pip_packages"):
        site.resolve(["jax"], ["cuda==2"])


def test_an_existing_environment_gets_what_it_lacks_of_the_file(site):
    python = site.environment("ray==2.55.0", "msgpack==1")
    given = {"ray_env_path": str(python.parent.parent), "ray_pool_pip_packages": ["jax"]}
    settings = site.settings(ray_requirements_file=site.pyproject(), **given)
    existing_env.complete(settings, "2.55.0", Changes(), site.index_url)
    assert contents(python) == {**LOCKED, "msgpack": "1", "aiohttp": "1", "jax": "1", "cuda": "1"}


def test_a_pod_installs_a_lock_exactly_and_its_pool_s_packages_on_top(site, monkeypatch):
    site.pyproject()
    site.uv("lock")
    site.main.add("numpy", "3")
    python = site.environment("ray==2.55.0", "msgpack==1")
    (site.folder / "tools").mkdir()
    (site.folder / "tools/pip").symlink_to(Path(pytest.importorskip("pip").__file__).parent)
    settings = site.settings(ray_requirements_file=str(site.folder / "uv.lock"), ray_pool_pip_packages=["jax"])
    monkeypatch.setenv("PATH", f"{python.parent}:{os.environ['PATH']}")
    variables = {"PIP_INDEX_URL": site.main.url, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONPATH": "tools"}
    script = "\n".join(in_pods.script(settings))
    subprocess.run(["bash", "-ec", script], cwd=site.folder, env={**os.environ, **variables}, check=True)
    assert contents(python) == {**LOCKED, "jax": "1", "cuda": "1"}


def test_a_new_environment_must_import_unless_it_has_another_nodes_bytecode(site, monkeypatch):
    monkeypatch.setattr(env, "_WARM_UP", "import absent")
    arguments = site.settings(), site.resolve(), Changes(), site.index_url, None
    with pytest.raises(HostError, match="Ray does not import"):
        env.install(*arguments, precompile=lambda _: False)
    assert contents(env.install(*arguments, precompile=lambda _: True))["ray"] == versions.RAY

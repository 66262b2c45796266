import os

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import index
from ansible_collections.rayfleet.cluster.plugins.module_utils._env.lock import choose_python
from ansible_collections.rayfleet.cluster.plugins.module_utils._env.uv import choose_wheel


@pytest.mark.parametrize(
    ("asked", "found", "chosen"),
    [
        (None, ["3.11.2", "3.11.2"], ("3.11.2", "system")),
        (None, ["3.11.2", "3.11.9"], ("3.11", "conda")),
        (None, ["3.9.2", "3.13.1"], ("3.13", "conda")),
        (None, ["3.10.12"], ("3.12", "conda")),
        ("3.12", ["3.12.3"], ("3.12", "conda")),
    ],
)
def test_the_hosts_python_is_used_only_if_they_agree_and_ray_runs_on_it(asked, found, chosen):
    assert choose_python(asked, found) == chosen


def test_uv_is_the_tested_release_for_this_machine_or_else_the_newest():
    def link(version, tag="manylinux_2_28_aarch64"):
        return f"https://host/uv-{version}-py3-none-{tag}.whl#sha256=0"

    links = [
        link("0.9.0"),
        link("0.10.0"),
        link("99.0.0", "manylinux_2_17_x86_64"),
        link("99.0.0", "macosx_11_0_arm64"),
    ]
    assert choose_wheel(links, "Linux", "aarch64") == link("0.10.0")
    assert choose_wheel([*links, link("98.0.0"), link(versions.UV)], "Linux", "aarch64") == link(versions.UV)
    assert choose_wheel(links, "Linux", "riscv64") is None


@pytest.fixture
def pip_conf(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(index, "_PIP_FILES", (str(tmp_path / "pip.conf"),))
    monkeypatch.setattr(index, "_UV_FILES", ())
    return tmp_path / "pip.conf"


def test_pips_settings_reach_uv_and_a_password_no_argument(pip_conf):
    pip_conf.write_text(
        "[global]\nindex_url = https://me:p%40ss@a/simple\nextra-index-url =\n  https://b\n  file:///absent\n"
    )
    found = index.host_sources()
    assert (found.env["UV_DEFAULT_INDEX"], found.env["UV_INDEX"]) == ("https://me:p%40ss@a/simple", "https://b")
    assert found.flags == []


def test_uvs_own_settings_win_over_pips(pip_conf, monkeypatch):
    pip_conf.write_text("[global]\nindex-url = https://a/simple\n")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://b/simple")
    found = index.host_sources()
    assert found.indexes[0] == "https://b/simple"
    assert "UV_DEFAULT_INDEX" not in found.env

"""The real pip and uv read the settings that jobs get."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import unsafe_ray
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import index, job_packages, ray_version
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout


@pytest.fixture
def layout(tmp_path, monkeypatch):
    """Of a host that has no settings for pip or uv."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(index, "_PIP_FILES", ())
    monkeypatch.setattr(index, "_UV_FILES", (str(tmp_path / "uv.toml"),))
    return Layout({"cluster_name": "ray", "service": "detached", "node_dir": str(tmp_path / "node")})


def test_a_wheel_folder_is_the_only_source_of_both(layout, tmp_path):
    wheels = tmp_path / "my wheels, #1 ü"
    wheels.mkdir()
    unsafe_ray.old_wheel(wheels)
    files = job_packages.texts(layout, {"wheel_dir": str(wheels)}, None)
    Changes().write_private(layout.config, files)
    env = {"HOME": str(tmp_path), "PIP_CONFIG_FILE": layout.config / "pip.conf", "XDG_CONFIG_DIRS": layout.config}
    uv = [Path(sys.executable).with_name("uv"), "pip", "install", "--offline", "--python", sys.executable]
    for name, command in (("pip", [sys.executable, "-m", "pip", "install"]), ("uv", uv)):
        done = subprocess.run([*command, f"--target={name}", "ray"], env=env, cwd=tmp_path, capture_output=True)
        assert (tmp_path / name / "ray-2.51.2.dist-info").is_dir(), done.stderr
        assert b"Looking in indexes" not in done.stdout


def test_a_host_that_uses_the_public_index_gets_no_settings(layout):
    assert not any(job_packages.texts(layout, {"wheel_dir": None}, None).values())


def test_pip_gets_the_indexes_of_a_host_that_has_settings_for_uv_alone(layout, tmp_path):
    tables = (("more", ""), ("torch", "explicit = true"), ("main", "default = true"))
    text = "".join(f'[[index]]\nname = "{name}"\nurl = "http://{name}.invalid"\n{flag}\n' for name, flag in tables)
    (tmp_path / "uv.toml").write_text(text)
    files = job_packages.texts(layout, {"wheel_dir": None}, None)
    assert files["uv/uv.toml"] == text
    assert "\nindex-url = http://main.invalid\nextra-index-url = http://more.invalid\n" in files["pip.conf"]


@pytest.mark.parametrize(
    ("before", "after", "refused"),
    [("2.61.0", "2.55.0", True), ("", "2.9.3", True), ("2.55.0", "2.61.0", False), ("2.61.0", "", False)],
)
def test_only_a_command_that_installs_an_older_ray_is_refused(before, after, refused):
    problem = ray_version.downgrade("pip install -i https://me:secret@index.invalid ray", before, after)
    assert bool(problem) == refused
    assert "secret" not in problem

"""Two indexes of tiny wheels, and hosts that resolve and install from them with real uv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import env, index, lock
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from packages import Index

UV = Path(sys.executable).with_name("uv")


def contents(python):
    """By name, the version and the origin of each package in an environment."""
    found = {}
    for path in Path(python).parent.parent.glob("lib/*/site-packages/[a-z]*.py"):
        exec(path.read_text(), {}, module := {})
        found[path.stem] = f"{module['version']} {module['origin']}".strip()
    return found


class Site:
    """The cluster's own index, and a private one that has another `torch` of the same version."""

    def __init__(self, folder):
        self.folder, self.main, self.other = folder, Index(folder / "main"), Index(folder / "other")
        self.index_url = self.main.url
        for version in ("2.55.0", versions.RAY):
            self.main.add("ray", version, "msgpack<3", "aiohttp; extra == 'default'", extras=["default"])
        plain = {"msgpack": "123", "aiohttp": "1", "numpy": "12", "cuda": "12"}
        self.hashes = {f"{name}=={each}": self.main.add(name, each) for name, known in plain.items() for each in known}
        self.main.add("torch", "1", "numpy<2", "cuda")
        self.main.add("jax", "1", "cuda<2")
        self.other.add("torch", "1", "numpy", origin="other")
        self.other.add("msgpack", "2", origin="other")

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def pyproject(self):
        return self.write(
            "pyproject.toml",
            f"""[project]
            name = "demo"
            version = "1"
            requires-python = ">=3.11"
            dependencies = ["torch", "ray==2.55.0", "cuda; sys_platform == 'win32'"]
            [dependency-groups]
            dev = ["jax"]
            [tool.uv]
            sources.torch = {{index = "other"}}
            index = [
                {{name = "other", url = "{self.other.url}", explicit = true}},
                {{url = "{self.main.url}", default = true}},
            ]
            """,
        )

    def uv(self, *words):
        subprocess.run([UV, "--quiet", *words, "--python", sys.executable], cwd=self.folder, check=True)

    def settings(self, node="head", **variables):
        given = resolve.parse({"ray_pip_index_url": self.index_url, **variables})
        assert "error" not in (given["requirements_file"] or {})
        placed = resolve.place({**given, "service": "detached"}, is_head=True, embedded=False)
        return {**placed, "node_dir": str(self.folder / node)}

    def resolve(self, *pools, **variables):
        kinds = [lock.kind_of(env.this_host(), added) for added in ((), *pools)]
        return lock.resolve(self.settings(**variables), kinds, Changes(), self.index_url)

    def install(self, pinned=None, node="head", **variables):
        pinned = pinned or self.resolve(**variables)
        return contents(env.install(self.settings(node, **variables), pinned, Changes(), self.index_url, None))

    def environment(self, *packages):
        self.uv("venv", "--no-project", "own")
        self.uv("pip", "install", "--no-config", "--prefix=own", f"--index-url={self.main.url}", *packages)
        return self.folder / "own/bin/python"


@pytest.fixture
def site(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(index, "_UV_FILES", ())
    monkeypatch.setattr(env, "_WARM_UP", "")
    monkeypatch.setattr(env, "_compile_in_background", lambda *_: None)
    made = Site(tmp_path)
    yield made
    made.main.close()
    made.other.close()

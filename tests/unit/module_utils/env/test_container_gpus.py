"""The engine and its options on a host with GPUs. Podman, nvidia-ctk and the package manager are stand-ins."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import engine
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import gpus, outside
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from lab.nvidia import NVIDIA_CTK


@pytest.fixture
def put(tmp_path, monkeypatch):
    def put(path, text):
        Changes().write(tmp_path / path, text, 0o755)

    monkeypatch.setattr(gpus, "ROOT", str(tmp_path))
    monkeypatch.setitem(outside._OWN, "PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(engine, "which", lambda name: (tmp_path / "bin" / name).exists())
    return put


def podman(version):
    return f"#!/bin/sh\necho podman version {version}\n"


def test_gpus_are_passed_so_that_a_reload_of_systemd_cannot_take_them_away(tmp_path):
    assert outside.gpu_options("docker", str(tmp_path)) == []
    (tmp_path / "nvidia-caps").mkdir()
    nodes = [tmp_path / name for name in ("nvidia-caps/nvidia-cap1", "nvidia-uvm", "nvidia0", "nvidiactl")]
    for node in nodes:
        node.touch()
    assert outside.gpu_options("docker", str(tmp_path)) == ["--gpus=all", *(f"--device={node}" for node in nodes)]
    assert outside.gpu_options("podman", str(tmp_path)) == ["--device=nvidia.com/gpu=all"]


@pytest.mark.parametrize("version", ["4.3.1", "4.9.4-rhel", "5.0.3", "5.1.0"])
@pytest.mark.parametrize("present", [None, "kind: nvidia.com/gpu\n", "kind: nvidia.com/gpu\nadditionalGids:\n"])
def test_podman_is_given_a_device_from_a_spec_that_it_can_read(put, tmp_path, monkeypatch, version, present):
    put("bin/nvidia-ctk", NVIDIA_CTK), put("bin/podman", podman(version)), put("dev/nvidia0", "")
    monkeypatch.setattr(outside, "_CDI_FOLDERS", (str(tmp_path / "cdi"),))
    if present:
        put("cdi/nvidia.yaml", present)
    outside.describe_gpus({"gpus": True, "engine": "podman"}, str(tmp_path / "dev"))
    specs = [path.read_text() for path in (tmp_path / "cdi").iterdir()]
    readable = [text.split()[1] for text in specs if version == "5.1.0" or "additionalGids" not in text]
    assert outside.gpu_options("podman", str(tmp_path / "dev")) == [f"--device={kind}=all" for kind in readable]
    assert not present or (tmp_path / "cdi/nvidia.yaml").read_text() == present


@pytest.fixture
def prepare(put, monkeypatch):
    """On a host with apt and a T4. Returns the engine, and the packages that were installed for it."""
    put("bin/apt-get", "")
    for name, value in {"vendor": "0x10de", "device": "0x1eb8", "class": "0x030200"}.items():
        put(f"sys/bus/pci/devices/0000:00:04.0/{name}", value)

    def prepare(system, release, **variables):
        def install(package):
            installed.append(package)
            # Debian 13's docker.io has the daemon, and only recommends docker-cli.
            docker = ["dockerd"] if release == "13" else ["dockerd", "docker"]
            for program in {"docker.io": docker, "docker-cli": ["docker"], "podman": ["podman"]}[package]:
                put(f"bin/{program}", podman({"22.04": "3.4.4", "11": "3.0.1"}.get(release, "4.9.3")))

        installed = []
        put("etc/os-release", f'ID={system}\nVERSION_ID="{release}"\n')
        monkeypatch.setattr(engine, "install_package", install)
        given = resolve.parse({"ray_container_image": "a", "ray_cluster_name": "unit-test", **variables})
        settings = resolve.place(given, is_head=True, embedded=False)
        return engine.prepare(Layout(settings), settings, None, Changes()).name, installed

    return prepare


@pytest.mark.parametrize(
    ("system", "release", "variables", "expected"),
    [
        ("ubuntu", "24.04", {}, ("podman", ["podman"])),
        ("ubuntu", "22.04", {}, ("docker", ["docker.io"])),
        ("debian", "11", {}, ("docker", ["docker.io"])),
        ("ubuntu", "22.04", {"ray_num_gpus": 0}, ("podman", ["podman"])),
        ("debian", "12", {"ray_container_engine": "docker"}, ("docker", ["docker.io"])),
        ("debian", "13", {"ray_container_engine": "docker"}, ("docker", ["docker.io", "docker-cli"])),
    ],
)
def test_a_host_gets_an_engine_that_can_run_its_gpus(prepare, system, release, variables, expected):
    assert prepare(system, release, **variables) == expected


def test_a_podman_without_cdi_is_refused_for_gpus_before_it_is_installed(prepare, tmp_path):
    with pytest.raises(HostError, match="Set ray_container_engine to docker"):
        prepare("ubuntu", "22.04", ray_container_engine="podman")
    assert not (tmp_path / "bin/podman").exists()


def test_a_newer_podman_than_the_distributions_is_used(prepare, put):
    put("bin/podman", podman("4.6.2"))
    assert prepare("ubuntu", "22.04") == ("podman", [])

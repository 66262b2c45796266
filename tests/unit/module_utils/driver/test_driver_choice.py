import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._driver import choice
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve

M60, P100, V100, T4, A10, H100, B200, RTX_PRO_6000 = 0x13F2, 0x15F8, 0x1DB1, 0x1EB8, 0x2236, 0x2330, 0x2901, 0x2BB5
UBUNTU = choice.Host("ubuntu", "24.04", "x86_64", "6.8.0-1021-azure", (T4,), ("azure",))
DEBIAN = choice.Host("debian", "12", "x86_64", "6.1.0-18-cloud-amd64", (T4,), ("cloud-amd64",))
ROCKY = choice.Host("rocky", "9.6", "x86_64", "5.14.0-570.el9_6.x86_64", (T4,))


def choose(host, **given):
    return choice.choose(host, resolve.parse({f"ray_driver_{name}": value for name, value in given.items()}))


def packages(host, **given):
    return [" ".join(names) for names in choice.packages(host, choose(host, **given))]


@pytest.mark.parametrize(
    ("gpus", "modules"),
    [
        *(((gpu,), "proprietary") for gpu in (M60, P100, V100)),
        *(((gpu,), "open") for gpu in (T4, A10, H100, B200)),
        ((V100, H100), "proprietary"),
        ((), "open"),
    ],
)
def test_the_modules_follow_the_generation(gpus, modules):
    assert choose(UBUNTU._replace(gpus=gpus)) == ("ubuntu", modules, 580)


def test_ubuntu_prefers_signed_modules_then_a_newer_kernel_and_builds_only_without_secure_boot():
    signed = "nvidia-utils-580-server nvidia-headless-no-dkms-580-server-open linux-modules-nvidia-580-server-open"
    found = packages(UBUNTU)
    assert found[:3] == [
        f"{signed}-6.8.0-1021-azure linux-modules-nvidia-580-server-open-azure linux-image-azure",
        f"{signed}-azure linux-image-azure",
        "nvidia-utils-580-server nvidia-headless-580-server-open linux-headers-6.8.0-1021-azure linux-headers-azure",
    ]
    assert packages(UBUNTU._replace(signed_only=True)) == found[:2]


def test_debian_takes_the_newest_kernel_if_the_running_one_has_no_headers():
    names = "nvidia-driver-cuda nvidia-kernel-dkms nvidia-persistenced"
    assert packages(DEBIAN._replace(gpus=(P100,))) == [
        f"{names} linux-headers-6.1.0-18-cloud-amd64 linux-headers-cloud-amd64",
        f"{names} linux-headers-cloud-amd64 linux-image-cloud-amd64",
    ]
    assert choose(DEBIAN._replace(release="13")).branch == 595


def test_rocky_has_streams_until_release_10():
    assert packages(ROCKY)[0].startswith("nvidia-driver-cuda kmod-nvidia-open-dkms kernel-devel-5.14.0-570.el9_6.x86")
    assert choice.stream(choose(ROCKY)) == "nvidia-driver:580-open"
    assert choice.stream(choose(ROCKY, modules="proprietary", version=570)) == "nvidia-driver:570-dkms"
    assert packages(ROCKY._replace(release="10.0"))[0].startswith(
        "nvidia-driver-cuda-580.* kmod-nvidia-open-dkms-580.*"
    )


def test_a_kernel_with_64k_pages_gets_its_own_headers():
    grace = ROCKY._replace(machine="aarch64", kernel="5.14.0-570.el9_6.aarch64+64k")
    assert [names.split()[2:-2] for names in packages(grace)] == [
        ["kernel-64k-devel-5.14.0-570.el9_6.aarch64"],
        ["kernel-64k", "kernel-64k-devel"],
    ]


def test_rhel_is_treated_as_rocky():
    assert packages(ROCKY._replace(system="rhel")) == packages(ROCKY)


@pytest.mark.parametrize(
    ("host", "path"),
    [(UBUNTU, "ubuntu2404/x86_64"), (DEBIAN, "debian12/x86_64"), (ROCKY._replace(machine="aarch64"), "rhel9/sbsa")],
)
def test_each_distribution_has_its_repository(host, path):
    assert choice.repository(host, "base") == f"base/{path}"


def test_only_azures_virtual_gpus_get_grid():
    azure = UBUNTU._replace(azure=True)
    assert choose(azure).source == choose(UBUNTU._replace(gpus=(A10,))).source == "ubuntu"
    assert choose(azure, modules="grid").source == "grid"
    assert choose(azure._replace(gpus=(A10,))) == ("grid", "proprietary", 580)
    newest = choose(azure._replace(gpus=(RTX_PRO_6000,)))
    assert newest == ("grid", "open", 595)
    assert choice.grid_url(azure, newest, None).endswith("-595.91.07-grid-azure.run")
    with pytest.raises(HostError, match="set ray_driver_grid_url"):
        choice.grid_url(azure, choose(azure, modules="grid", version=570), None)


def test_the_fabric_manager_has_the_drivers_exact_version():
    assert choice.fabric_manager(UBUNTU, choose(UBUNTU), "580.178.04") == [
        ["nvidia-fabricmanager-580=580.178.04-*"],
        ["nvidia-fabricmanager=580.178.04-*"],
    ]
    b200 = UBUNTU._replace(gpus=(B200,), switches="infiniband")
    assert choose(b200).source == "nvidia"
    assert "nvlsm" in choice.fabric_manager(b200, choose(b200), "580.178.04")[0]


@pytest.mark.parametrize(
    ("host", "given", "words"),
    [
        (UBUNTU._replace(gpus=(P100,)), {"modules": "open"}, "needs Turing or newer"),
        (UBUNTU._replace(gpus=(P100,)), {"version": 595}, "is 595, and 580 is the last branch"),
        (UBUNTU._replace(gpus=(B200,)), {"modules": "proprietary"}, "need open modules"),
        (UBUNTU._replace(gpus=(B200,)), {"version": 550}, "Blackwell needs 570"),
        (UBUNTU._replace(gpus=(V100, B200)), {}, "no driver runs both"),
        (DEBIAN._replace(gpus=(V100,), release="13"), {}, "Use Debian 12 or Ubuntu"),
        (DEBIAN, {"source": "ubuntu"}, "this host runs debian"),
        (DEBIAN._replace(system="arch", release=""), {}, "set ray_num_gpus to 0"),
        (DEBIAN._replace(signed_only=True), {}, "Secure Boot is on"),
        (UBUNTU._replace(signed_only=True, azure=True, gpus=(A10,)), {}, "trusted_launch: false"),
    ],
)
def test_what_cannot_work_is_explained(host, given, words):
    with pytest.raises(HostError, match=words):
        choose(host, **given)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"ray_driver": "yes please"}, "auto, install, wait, ignore"),
        ({"ray_driver_version": "580.178.04"}, "a driver branch, such as 580"),
        ({"ray_driver_version": 470, "ray_driver_modules": "open"}, "515 or newer"),
        ({"ray_driver_repo_url": "https://me:secret@mirror/"}, "^ray_driver_repo_url holds a login"),
        ({"ray_driver_repo_url": "https://mirror/#[trusted=yes]"}, "a plain URL"),
    ],
)
def test_bad_settings_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        resolve.parse(given)

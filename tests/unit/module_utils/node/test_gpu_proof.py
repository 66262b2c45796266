"""The proof's GPU tasks and their verdict, without Ray. The driver's libraries are the lab's stand-ins."""

import json
import re
import shutil
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import config, cuda, gpu_tasks
from ansible_collections.rayfleet.cluster.plugins.module_utils._node import gpu_proof
from lab import nvidia

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="the stand-in for libcuda needs gcc")
HEADERS = sorted(Path("/usr/local").glob("cuda*/include/cuda.h"))


class Node:
    def __init__(self, root):
        self.root, self.state = root, root / "sys/bus/pci"
        self.file, self.is_nvidia, self.visible = {"user": "ray", "arguments": []}, True, None
        (self.state / "devices").mkdir(parents=True)

    def plug(self, count, vendor="0x10de", driver="nvidia"):
        for slot in range(4, 4 + count):
            card = self.state / f"devices/0000:00:0{slot}.0"
            card.mkdir()
            (card / "vendor").write_text(f"{vendor}\n"), (card / "class").write_text("0x030200\n")
            if driver:
                (card / "driver").symlink_to(f"../../drivers/{driver}")

    def set(self, *faults):
        for name, _, value in (fault.partition("=") for fault in faults):
            (self.state / name).write_text(value)

    def contexts(self):
        log = self.state / "contexts"
        return sorted(log.read_text().split()) if log.exists() else []

    def prove(self, offered, may_use=True):
        """The error, and the notes."""
        (self.root / "node.json").write_text(json.dumps(self.file))
        if not (survey := gpu_tasks.survey(offered)):
            return "", []
        outcomes = gpu_tasks.open_all(Path(cuda.__file__).read_text(), survey["ids"], may_use)
        verdict = gpu_proof.judge({"worker": {"survey": survey, "outcomes": outcomes}})
        return verdict.errors.get("worker", ""), verdict.notes


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return nvidia.build_libraries(tmp_path_factory.mktemp("lib"))[0].parent


@pytest.fixture
def node(tmp_path, libraries, monkeypatch):
    node = Node(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    monkeypatch.setenv("STAND_IN_GPU", str(node.state))
    monkeypatch.setenv(config.MARKER, str(tmp_path))
    # Ray hides every GPU from a task that asked for none, in releases such as 2.52.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(gpu_tasks, "ROOT", str(tmp_path))
    monkeypatch.setattr(gpu_tasks, "FABRIC_SECONDS", 0)
    monkeypatch.setattr(gpu_tasks, "_rays_view", lambda: (node.is_nvidia, node.visible))
    return node


@pytest.mark.skipif(not HEADERS, reason="the CUDA toolkit is not installed")
def test_the_stand_in_and_our_error_codes_agree_with_nvidias_header(tmp_path):
    nvidia.build_libraries(tmp_path, "-Werror", "-include", HEADERS[-1])
    theirs = dict(re.findall(r"CUDA_ERROR_(\w+) *= *(\d+)", HEADERS[-1].read_text()))
    ours = {name: str(code) for name, code in vars(cuda).items() if name.isupper() and name[0] != "_"}
    assert ours and ours.items() <= theirs.items()


def test_each_gpu_is_used_once(node):
    node.plug(2)
    assert node.prove(2) == ("", ["CUDA opened 2 GPUs."])
    assert node.contexts() == ["0", "1"]


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        (["init-error=803"], r"GPU 0, 1: cuInit gives CUDA_ERROR_SYSTEM_DRIVER_MISMATCH \(803\)\. .* Reboot the node"),
        (["init-error=802"], r"SYSTEM_NOT_READY \(802\).*systemctl enable --now nvidia-fabricmanager.service"),
        (["init-error=34"], r"an error \(34\).*`stubs` out of LD_LIBRARY_PATH"),
        (["init-error=2"], "cuInit gives CUDA_ERROR_OUT_OF_MEMORY"),
        (["gpu1.absent"], "use GPU 1: cuInit gives CUDA_ERROR_NO_DEVICE.*may open /dev/nvidia"),
        (["gpu1.mode=2"], "use GPU 1: its compute mode is Prohibited. .*--compute-mode=DEFAULT"),
        (["gpu0.mig=0"], "use GPU 0: .*With MIG, create the instances"),
        (["crashes"], "the check ends with status -6.*dmesg"),
    ],
)
@pytest.mark.parametrize("may_use", [True, False], ids=["idle", "beside a job"])
def test_a_fault_is_named_with_its_fix(node, faults, words, may_use):
    node.plug(2), node.set(*faults)
    assert re.search(words, node.prove(2, may_use)[0])


def test_a_gpu_that_fails_only_at_work_is_found(node):
    node.plug(2), node.set("gpu1.ecc")
    assert "use GPU 1: cuMemcpyDtoH_v2 gives CUDA_ERROR_ECC_UNCORRECTABLE" in node.prove(2)[0]


def test_a_driver_that_hangs_is_given_up(node, monkeypatch):
    monkeypatch.setattr(gpu_tasks, "SECONDS", 0.2)
    node.plug(5), node.set("hangs")
    assert "GPU 0, 1, 2, 3, 4: the driver gives no answer" in node.prove(5)[0]


def test_a_fabric_manager_that_is_starting_is_waited_for(node, monkeypatch):
    monkeypatch.setattr(gpu_tasks, "FABRIC_SECONDS", 60)
    node.plug(1), node.set("starting")
    assert node.prove(1) == ("", ["CUDA opened 1 GPU."])


def test_a_library_that_does_not_load_is_named(node, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    (tmp_path / "libcuda.so.1").touch()
    node.plug(1)
    assert re.search("libcuda.so.1: .*Install the driver's compute libraries", node.prove(1)[0])


@pytest.mark.parametrize(
    ("faults", "may_use", "tried"),
    [
        ([], False, []),
        (["gpu0.held"], True, []),
        (["gpu0.held", "gpu0.mode=3"], True, []),
        (["gpu0.held", "gpu0.unlisted", "gpu0.mode=3"], True, ["0"]),
        (["gpu0.held", "gpu0.unlisted", "gpu0.full"], True, ["0"]),
        (["init-error=808"], True, []),
    ],
    ids=["given to a task", "in use", "exclusive", "exclusive and unlisted", "full and unlisted", "MPS is full"],
)
def test_a_gpu_at_work_passes_and_gets_no_context_if_that_is_known(node, faults, may_use, tried):
    node.plug(1), node.set(*faults)
    assert node.prove(1, may_use) == ("", ["CUDA found 1 GPU, and left it to the work that runs there."])
    assert node.contexts() == tried


def test_only_the_gpus_of_this_cluster_are_touched(node):
    node.plug(3), node.set("gpu0.ecc")
    node.visible = ["GPU-00000002-0000-0000-0000-000000000000", "0"]
    assert node.prove(1) == ("", ["CUDA opened 1 GPU."])
    node.visible = []
    assert node.prove(0) == ("", [])
    assert node.contexts() == ["2"]


def test_each_mig_instance_is_opened_by_itself(node):
    node.plug(1), node.set("gpu0.mig=3")
    node.visible = [f"MIG-0{instance}000000-0000-0000-0000-000000000000" for instance in range(4)]
    assert node.prove(3) == ("", ["CUDA opened 3 GPUs."])
    assert node.prove(4)[0].startswith("CUDA cannot use GPU MIG-03000000-")


@pytest.mark.parametrize(("cards", "driver"), [(0, None), (1, "vfio-pci"), (1, "nvidia")])
def test_gpus_that_are_only_declared_pass_and_are_named(node, cards, driver):
    node.plug(cards, driver=driver)
    real = int(driver == "nvidia")
    declared = f"worker offers {4 - real} GPUs that it does not have, as far as CUDA can tell."
    assert node.prove(4) == ("", ["CUDA opened 1 GPU."] * real + [declared])


def test_an_offered_card_without_a_driver_fails_unless_the_driver_is_ignored(node):
    node.plug(1, driver=None)
    assert "Check that the driver is loaded" in node.prove(1)[0]
    node.file["gpus"] = {"mode": "ignore"}
    assert node.prove(1) == ("", [])


def test_another_vendors_gpus_are_not_given_to_cuda(node):
    node.plug(2, "0x1002", "amdgpu"), node.set("crashes")
    node.is_nvidia = False
    assert node.prove(2) == ("", [])


def test_a_container_that_lacks_a_gpu_fails_though_ray_does_not_offer_it(node):
    node.plug(2), node.set("gpu1.absent")
    (node.root / ".dockerenv").touch()
    # The host is itself a container, and has only what it was given.
    assert node.prove(1) == ("", ["CUDA opened 1 GPU."])
    node.file["container"] = "digest"
    assert re.match("It has 2 NVIDIA GPUs, and Ray found 1. .*Container Toolkit.*set ray_num_gpus", node.prove(1)[0])
    node.set("gpu0.absent")
    assert "Ray found 0. CUDA cannot use GPU 0, 1" in node.prove(0)[0]
    node.file["arguments"] = ["--num-gpus=0"]
    assert node.prove(0) == ("", [])


def test_gpus_that_work_and_that_ray_missed_fail_except_on_a_laptop(node):
    node.plug(1)
    assert "Ray found 0. Ray counts them at its start" in node.prove(0)[0]
    node.file["user"] = None
    assert node.prove(0) == ("", [])

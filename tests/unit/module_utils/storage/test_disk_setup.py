"""Real mkfs, wipefs and mount, in a mount namespace. The only devices that the code is given are the test's loops."""

import contextlib
import itertools
import json
import os
import pwd
import subprocess
import sys
from pathlib import Path

import loop_devices
import pytest
from loop_devices import GIB

pytestmark = pytest.mark.skipif(not loop_devices.WORKS, reason="needs root and loop devices")

COLLECTIONS = Path(__file__).resolve().parents[4] / "collections"
LABEL = "ray-0123456789ab"
START = f"""
import json, sys, types
from pathlib import Path
sys.path.insert(0, "{COLLECTIONS}")
from ansible_collections.rayfleet.cluster.plugins.module_utils._storage import disk_setup as setup
plan, data, local, free = json.load(sys.stdin)
setup.shutil.disk_usage = lambda _: types.SimpleNamespace(free=free)
found = setup.Found(dict(enumerate(map(Path, data))), list(map(Path, local)))
"""
LAYOUT = """
from ansible_collections.rayfleet.cluster.plugins.module_utils._storage import disks
disks.FOLDER = Path(plan["folder"]).parent
layout = disks.Layout({"cluster_name": "ray", "service": "systemd"})
layout.data, layout.software = Path(plan["temp"]).parent, Path(plan["state"]).with_name("opt")
"""
INSTALL = """
layout.config = Path(plan["state"]).parent
settings = {"use_disks": True, "cloud_disks": {"cloud": "gcp", "sizes": plan["sizes"]}}
disks.install(layout, settings, "nobody", disks.Changes())
import shlex, subprocess
subprocess.run(shlex.split(disks.command(layout).removeprefix("-+")), check=True)
(layout.config / "disks-state.json").rename(plan["state"])
"""
REMOVE = LAYOUT + "disks.remove(layout, disks.Changes(%s))"


class Vm:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.numbers = folder, stack, itertools.count()
        self.data, self.local, self.sizes = [], [], []
        self.user, self.free = "nobody", 0
        self.temp, self.disks = folder / "var/tmp", folder / "disks/ray"
        self.temp.parent.mkdir()
        self.boot()

    def boot(self):
        holder = ["unshare", "--mount", "--propagation=private", "sh", "-c", "echo; exec cat"]
        self.namespace = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.namespace.stdout.readline()

    def stop(self):
        self.namespace.communicate()

    def attach(self, kind, gib=1):
        file = self.folder / f"disk{next(self.numbers)}"
        kind.append(self.stack.enter_context(loop_devices.attached(file, gib * GIB)))
        self.sizes += [gib] * (kind is self.data)
        return kind[-1]

    def run(self, *command, text=""):
        inside = ["nsenter", "--mount", f"--target={self.namespace.pid}"]
        done = subprocess.run([*inside, *command], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, code="setup.Setup(plan).run(found)"):
        """Return the problems."""
        state = self.folder / "state.json"
        plan = {"sizes": self.sizes, "label": LABEL, "user": self.user, "folder": str(self.disks)}
        plan.update(temp=str(self.temp), state=str(state))
        paths = [[loop.path for loop in kind] for kind in (self.data, self.local)]
        self.run(sys.executable, "-ISc", START + code, text=json.dumps([plan, *paths, self.free]))
        return json.loads(state.read_text())["problems"]

    def path(self, path):
        return Path(f"/proc/{self.namespace.pid}/root{path}")

    def mounts(self):
        rows = [line.split() for line in self.run("findmnt", "-rnvo", "TARGET,SOURCE").splitlines()]
        return [(Path(row[0]).name, row[1]) for row in rows if row[0].startswith(f"{self.folder}/")]


@pytest.fixture
def vm(tmp_path):
    with contextlib.ExitStack() as stack:
        vm = Vm(tmp_path, stack)
        yield vm
        vm.stop()


def ends(loop):
    with open(loop.path, "rb") as disk:
        return os.pread(disk.fileno(), 2**21, 0), os.pread(disk.fileno(), 2**21, loop.size - 2**21)


def put(loop, offset, data):
    with open(loop.path, "r+b") as disk:
        os.pwrite(disk.fileno(), data, offset % loop.size)
        os.fsync(disk)


def test_blank_disks_are_mounted_once_and_ray_gets_the_largest(vm):
    small, large, local = vm.attach(vm.data), vm.attach(vm.data, 3), vm.attach(vm.local, 2)
    expected = [("data0", small.path), ("data1", large.path), ("local0", local.path), ("tmp", large.path)]
    for _ in range(2):
        assert vm.start() == [] and vm.mounts() == expected
    nobody = pwd.getpwnam("nobody").pw_uid
    for path, owner in ((vm.temp, nobody), (vm.disks / "data0/scratch", nobody), (vm.disks / "data1/ray", 0)):
        assert (vm.path(path).stat().st_uid, vm.path(path).stat().st_mode & 0o777) == (owner, 0o700)
    vm.start(REMOVE % True)
    assert vm.mounts() == expected
    vm.start(REMOVE % False)
    assert vm.mounts() == [] and not vm.disks.parent.exists() and large.signature() == "ext4"


def test_after_a_stop_the_data_disk_has_its_files_and_the_local_one_is_formatted_anew(vm):
    data, local = vm.attach(vm.data), vm.attach(vm.local)
    vm.start()
    for name in ("data0", "local0"):
        vm.path(vm.disks / name / "scratch/file").write_text(name)
    vm.stop()
    put(local, 0, b"what a new key decrypts to" * 100_000)
    vm.boot()
    vm.user = "daemon"
    assert vm.start() == [] and vm.mounts() == [("data0", data.path), ("local0", local.path), ("tmp", local.path)]
    kept = vm.path(vm.disks / "data0/scratch/file")
    assert (kept.read_text(), kept.owner()) == ("data0", "daemon")
    assert list(vm.path(vm.disks / "local0/scratch").iterdir()) == []


CONTENTS = {
    "ext4": lambda loop: subprocess.run(["mkfs.ext4", "-q", loop.path], check=True),
    "another node's": lambda loop: subprocess.run(["mkfs.ext4", "-q", "-L", "ray-ffffffffffff", loop.path], check=True),
    "swap": lambda loop: subprocess.run(["mkswap", "-q", loop.path], check=True),
    "an empty partition table": lambda loop: put(loop, 510, b"\x55\xaa"),
}


@pytest.mark.parametrize("content", CONTENTS)
def test_a_disk_with_a_signature_is_left_as_it_is(vm, content):
    loops = [vm.attach(vm.data), vm.attach(vm.local)]
    for loop in loops:
        CONTENTS[content](loop)
    before = list(map(ends, loops))
    assert vm.start() == [] and vm.mounts() == []
    assert list(map(ends, loops)) == before


def test_a_data_disk_with_raw_data_or_of_another_size_is_left_as_it_is(vm):
    loops = [vm.attach(vm.data, 2) for _ in range(4)]
    put(loops[0], 4096, b"rows")
    put(loops[1], -4096, b"rows")
    vm.sizes[2:] = [1, 3]
    loops.append(vm.attach(vm.data))
    del vm.sizes[-1]
    before = list(map(ends, loops))
    assert vm.start() == [] and vm.mounts() == []
    assert list(map(ends, loops)) == before


def test_a_disk_that_something_holds_is_left_as_it_is(vm):
    loops = [vm.attach(vm.data), vm.attach(vm.local)]
    held = [os.open(loop.path, os.O_RDONLY | os.O_EXCL) for loop in loops]
    assert vm.start() == [] and vm.mounts() == []
    for descriptor in held:
        os.close(descriptor)
    assert vm.start() == [] and [loop.signature() for loop in loops] == ["", ""]


def test_a_blank_disk_in_the_place_of_ours_is_not_formatted(vm):
    vm.attach(vm.data)
    vm.start()
    vm.stop()
    vm.data[0] = theirs = vm.attach([])
    vm.boot()
    assert vm.start() == [] and vm.mounts() == [] and not theirs.signature()


def test_local_disks_that_the_user_has_taken_stay_theirs_when_they_come_back_blank(vm):
    loops = [vm.attach(vm.local), vm.attach(vm.local)]
    CONTENTS["ext4"](loops[1])
    vm.start()
    loops[1].erase()
    assert vm.start() == [] and [loop.signature() for loop in loops] == ["", ""]


def test_a_local_disk_with_less_room_than_the_boot_disk_does_not_get_rays_files(vm):
    local, vm.free = vm.attach(vm.local), 2 * GIB
    assert vm.start() == [] and vm.mounts() == [("local0", local.path)]


def test_a_disk_that_is_missing_or_broken_is_reported_and_the_others_are_used(vm):
    broken, good = vm.attach(vm.data, 2), vm.attach(vm.data)
    vm.start()
    vm.stop()
    # The group descriptors follow the superblock.
    put(broken, 4096, b"\xff" * 4096)
    vm.sizes.append(1)
    vm.boot()
    missing, unmountable = vm.start()
    assert "data2 is not used: the VM does not show it" in missing and "data0 is not used: Cannot mount" in unmountable
    assert vm.mounts() == [("data1", good.path), ("tmp", good.path)]


def test_a_link_in_the_temp_dirs_place_is_not_followed(vm, tmp_path):
    data = vm.attach(vm.data)
    (tmp_path / "elsewhere").mkdir()
    vm.temp.symlink_to(tmp_path / "elsewhere")
    assert len(vm.start()) == 1 and vm.mounts() == [("data0", data.path)]
    assert (tmp_path / "elsewhere").owner() == "root"


def test_the_units_command_runs_the_installed_program_which_takes_no_disk_that_was_attached_later(vm):
    ours, later = vm.attach(vm.data), vm.attach([])
    # The program looks for disks by itself, so it gets a /dev that holds no others.
    vm.run("sh", "-ec", "mount -t tmpfs tmpfs /dev; mknod /dev/null c 1 3; mkdir -p /dev/disk/by-id")
    for index, loop in enumerate((ours, later), 1):
        number = os.stat(loop.path).st_rdev
        vm.run("mknod", loop.path, "b", str(os.major(number)), str(os.minor(number)))
        vm.run("ln", "-s", loop.path, f"/dev/disk/by-id/google-persistent-disk-{index}")
    assert vm.start(LAYOUT + INSTALL) == []
    assert vm.mounts() == [("data0", ours.path), ("tmp", ours.path)] and not later.signature()

"""The lab's own promises. Run with `tests/lab/run -- pytest tests/lab/test_hosts.py`."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lab import LabError, api, stock

pytestmark = pytest.mark.skipif("LAB_DIR" not in os.environ, reason="needs tests/lab/run")


@pytest.fixture
def host():
    yield api.add("probe")
    api.remove("probe")


def ssh(name, command):
    return subprocess.run(["ssh", "-F", os.environ["LAB_SSH_CONFIG"], name, command], capture_output=True, text=True)


def test_the_lab_has_no_route_out():
    assert subprocess.check_output(["ip", "route", "show", "table", "all", "exact", "0.0.0.0/0"]) == b""
    links = subprocess.check_output(["ip", "-oneline", "-details", "link"], text=True).splitlines()
    assert all("LOOPBACK" in link or "master" in link or "bridge" in link or "state DOWN" in link for link in links)


def test_a_host_is_as_awkward_as_a_stock_one(host):
    greeting, own_address, open_files = ssh("probe", "hostname -i; ulimit -Sn").stdout.splitlines()
    assert (greeting, own_address, open_files) == (stock.GREETING, "127.0.1.1", "1024")


def test_exec_passes_input_and_status(host):
    done = subprocess.run(["labctl", "exec", "probe", "--", "sh", "-c", "cat; exit 7"], input=b"x", capture_output=True)
    assert (done.stdout, done.returncode) == (b"x", 7)


def test_only_a_reset_discards_the_disk(host):
    api.execute("probe", "touch /mark")
    for operation in (api.reboot, api.crash):
        before = api.hosts()["probe"]["pid"]
        operation("probe")
        assert api.hosts()["probe"]["pid"] != before
        assert ssh("probe", "sudo ls /mark").stdout.endswith("\n/mark\n")
    api.reset("probe")
    assert ssh("probe", "test -e /mark").returncode == 1


def test_a_host_can_reboot_itself(host):
    api.execute("probe", "systemctl reboot", check=False)
    deadline = time.monotonic() + 60
    while api.hosts()["probe"]["pid"] in (host["pid"], None):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    api.start("probe")
    assert ssh("probe", "hostname").stdout.endswith("\nprobe\n")


def test_a_crash_tells_no_peer(host):
    with socket.create_connection((host["address"], 22)) as connection:
        assert connection.recv(100).startswith(b"SSH-")
        api.crash("probe")
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):
            connection.recv(100)


def test_a_small_disk_fills(host):
    api.disk("probe", "50M")
    assert "No space left" in api.execute("probe", "head -c 60M /dev/zero > /big", check=False).stderr


def test_the_private_index_wants_its_login(tmp_path):
    index = os.environ["LAB_PIP_PRIVATE_INDEX"]
    download = [sys.executable, "-m", "pip", "download", "--no-input", "--dest", tmp_path, "cowsay==6.0", "--index-url"]
    assert subprocess.run([*download, f"http://{index.split('@')[1]}"], capture_output=True).returncode
    subprocess.run([*download, index], check=True)
    assert [path.name for path in tmp_path.iterdir()] == [
        path.name for path in Path(os.environ["LAB_WHEELS"]).glob("cowsay-6.0-*")
    ]


def test_a_vm_runs_its_seed_and_is_reached_only_at_its_public_address():
    seed = {"meta-data": "instance-id: vm\n", "user-data": "#!/bin/sh\necho ran > /mark\n"}
    files = {f"/var/lib/cloud/seed/nocloud/{name}": text for name, text in seed.items()}
    vm = api.add("vm", "debian12-cloud", cloud_address="172.20.0.4/24", public_address="203.0.113.250", files=files)
    try:
        assert api.execute("vm", "cloud-init status --wait > /dev/null; cat /mark").stdout == "ran\n"
        assert vm["host_key"] in subprocess.check_output(["ssh-keyscan", "203.0.113.250"], text=True)
        with pytest.raises(OSError, match="unreachable"):
            socket.create_connection(("172.20.0.4", 22), timeout=5)
    finally:
        api.remove("vm")


def test_a_refused_host_is_not_kept():
    with pytest.raises(LabError, match="leads out of the disk"):
        api.add("probe", files={"/../escaped": ""})
    assert "probe" not in api.hosts()

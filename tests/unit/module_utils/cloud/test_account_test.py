"""`make test-account` removes what it made when it fails or is interrupted."""

import os
import signal
import subprocess
import sys
import time

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers
from cloud_driver import ROOT


@pytest.fixture
def start(tmp_path):
    def start(*arguments):
        env = {**os.environ, "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
        command = [sys.executable, ROOT / "tools/account_test.py", *arguments]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return start


def interrupt_while_vms_boot(stand_in, trial):
    stand_in.configure(boot_delay=10)
    while len(stand_in.vms()) < 2:
        assert trial.poll() is None, trial.stdout.read()
        time.sleep(0.05)
    trial.send_signal(signal.SIGINT)


@pytest.mark.full
@pytest.mark.parametrize("cloud", providers.TITLES)
def test_ctrl_c_removes_everything_and_a_second_one_does_not_stop_that(request, start, cloud):
    stand_in = request.getfixturevalue(cloud)
    before, trial = stand_in.resources(), start(cloud)
    interrupt_while_vms_boot(stand_in, trial)
    next(line for line in trial.stdout if line.startswith("Removing"))
    trial.send_signal(signal.SIGINT)
    said = trial.stdout.read()
    assert trial.wait() == 1 and "is left" in said and "Interrupted" in said, said
    assert stand_in.resources() == before


@pytest.mark.full
def test_after_a_failure_what_cannot_be_removed_is_named_with_the_command(azure, start):
    azure.fail("PUT", "virtualMachines/", code="InternalExecutionError", times=None)
    azure.fail("DELETE", "natGateways", 409, "ScopeLocked", times=None)
    trial = start("azure")
    said = trial.stdout.read()
    assert trial.wait() == 1 and "This step failed: Making a head" in said and "is left" not in said, said
    assert "MAY STILL BE BILLED" in said and "playbooks/down.yml" in said
    assert all(vm["state"] == "gone" for vm in azure.vms())


def test_a_file_for_another_cloud_is_refused(start):
    trial = start("azure", "--file", ROOT / "inventories/gcp/cluster.rayfleet.yml")
    assert "Give a file for azure.\nNothing was made." in trial.stdout.read() and trial.wait() == 1

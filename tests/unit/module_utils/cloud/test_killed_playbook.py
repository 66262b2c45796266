"""A SIGKILL for the playbook's process group misses the worker that runs its task."""

import sys
from pathlib import Path

import pytest
import yaml
from controllers import Controller
from ssh_cluster import until


@pytest.mark.full
def test_the_task_that_makes_vms_ends_with_its_playbook(gcp, tmp_path):
    gcp.configure(operation_delay=600)
    path = tmp_path / "demo.rayfleet.yml"
    path.write_text(yaml.safe_dump({"plugin": "rayfleet.cluster.gcp", "name": "demo", "zone": "us-central1-a"}))
    run = Controller([Path(sys.executable).with_name("ansible-playbook"), "site.yml", "-i", path], HOME=str(tmp_path))
    try:
        run.run_until(gcp.writes, "its first write")
        assert len(run.processes()) > 1
        run.kill(power_cut=False)
        until(lambda: not run.processes(), 30)
    finally:
        run.kill(power_cut=True)

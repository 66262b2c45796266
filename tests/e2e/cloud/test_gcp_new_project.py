"""The shipped example in a new project: tests/lab/run --cloud gcp --new-account --baked -- pytest THIS_FILE"""

import json
import os
from pathlib import Path

import yaml
from lab.clouds.control import connect
from ssh_cluster import run

cloud = connect()


def play(playbook):
    """The file is as shipped. The lab's variables fit Ray into hosts that share one machine."""
    variables = yaml.safe_load(Path(os.environ["LAB_INVENTORY"]).read_text())["vars"]
    output = run(["ansible-playbook", playbook, "-i", "inventories/gcp", "-e", json.dumps(variables)]).output
    print(output[-3000:])
    return " ".join(output.split())


def test_the_example_comes_up_goes_down_and_comes_up_again():
    for first in (True, False):
        output = play("site.yml")
        assert ("rayfleet had to enable compute.googleapis.com" in output) == first
        assert [vm["state"] for vm in cloud.vms() if vm["state"] != "gone"] == ["running"] * 3
        assert "without the autoscaler" not in output
        assert cloud.may("ray-head", "compute.instances.list", "projects/lab-project")
        play("playbooks/down.yml")
        assert cloud.resources() == []

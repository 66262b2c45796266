"""What tasks write on workers is among a job's results."""

import re
import shlex

import pytest
from contract_targets import ROOT


@pytest.mark.full
def test_the_file_of_every_node_can_be_pulled(cluster):
    nodes = int(re.search(r"wrote on (\d+) nodes", cluster.submit("python on_workers.py part 0").text)[1])
    assert [path.read_text() for path in cluster.pull(".")[1].rglob("part.txt")] == ["part"] * nodes


@pytest.mark.full
def test_a_job_in_the_home_brings_the_files_of_workers_whose_disks_are_deleted(cluster):
    script = (ROOT / "tests/contract/job/on_workers.py").read_text().replace("parts", "in-home")
    done = cluster.submit(shlex.join(["python", "-c", script, "home", "0"]), folder=None)
    nodes = int(re.search(r"wrote on (\d+) nodes", done.text)[1])
    if cluster.erases:
        pulled = [path for path in cluster.pull("from-workers")[1].rglob("*") if path.is_file()]
        assert [path.read_text() for path in pulled] == ["home"] * (nodes - 1) and nodes > 1
    else:
        assert "rayfleet: " not in done.text
    cluster.shell("rm -r in-home")

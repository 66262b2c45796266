"""What tasks write on workers is among a job's results."""

import re

import pytest


@pytest.mark.full
def test_the_file_of_every_node_can_be_pulled(cluster):
    nodes = int(re.search(r"wrote on (\d+) nodes", cluster.submit("python on_workers.py part 0").text)[1])
    assert [path.read_text() for path in cluster.pull(".")[1].rglob("part.txt")] == ["part"] * nodes

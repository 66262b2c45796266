"""These tests run inside `tests/lab/run --hosts 3 --baked`."""

import pytest
from ssh_cluster import Cluster, fresh_hosts


@pytest.fixture
def cluster(tmp_path):
    """Fresh hosts, with nothing of ours on them."""
    fresh_hosts()
    return Cluster(tmp_path)


@pytest.fixture(scope="module")
def brought_up(tmp_path_factory):
    fresh_hosts()
    return Cluster(tmp_path_factory.mktemp("first")).up("-vvv")


@pytest.fixture
def running(brought_up, tmp_path):
    """A cluster that the tests of one file share. Each leaves all of its nodes alive."""
    return Cluster(tmp_path)

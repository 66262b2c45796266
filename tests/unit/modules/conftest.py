import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp.cloud import GcpCloud
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp.spec import GcpCluster
from cloud_driver import Driver, impatient  # noqa: F401
from lab.clouds.fixtures import azure, gcp  # noqa: F401


@pytest.fixture
def fleet(gcp):  # noqa: F811
    return Driver(GcpCluster, GcpCloud, name="demo", zone="us-central1-a")

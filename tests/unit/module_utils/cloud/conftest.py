import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.cloud import AzureCloud
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.spec import AzureCluster
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp.cloud import GcpCloud
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp.spec import GcpCluster
from cloud_driver import Driver
from lab.clouds.fixtures import azure, gcp  # noqa: F401


@pytest.fixture(params=["azure", "gcp"])
def stand_in(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def fleet(stand_in):
    if stand_in.name == "azure":
        return Driver(AzureCluster, AzureCloud, name="demo", location="westus2")
    return Driver(GcpCluster, GcpCloud, name="demo", zone="us-central1-a")

from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.cloud import AzureCloud
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.spec import AzureCluster
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp.cloud import GcpCloud
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp.spec import GcpCluster
from lab.clouds.fixtures import azure, gcp  # noqa: F401

_CLOUDS = {
    "azure": (AzureCluster, AzureCloud, {"location": "westus2"}),
    "gcp": (GcpCluster, GcpCloud, {"zone": "us-central1-a"}),
}


@pytest.fixture(params=_CLOUDS)
def on(request):
    """One cloud: its `name`, its `stand_in`, our classes for it, and the keys that every file has."""
    spec, cloud, keys = _CLOUDS[request.param]
    stand_in = request.getfixturevalue(request.param)
    return SimpleNamespace(name=request.param, stand_in=stand_in, spec=spec, cloud=cloud, keys={"name": "demo", **keys})

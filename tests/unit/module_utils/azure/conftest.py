import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.cloud import AzureCloud
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.spec import AzureCluster
from cloud_driver import Ansible, Driver, impatient  # noqa: F401
from lab.clouds.fixtures import azure  # noqa: F401


@pytest.fixture
def fleet(azure):  # noqa: F811
    return Driver(AzureCluster, AzureCloud, name="demo", location="westus2")


@pytest.fixture
def ansible(azure, tmp_path):  # noqa: F811
    return Ansible(tmp_path)

import pytest
from cloud_driver import Ansible, Driver, impatient  # noqa: F401
from lab.clouds.fixtures import gcp  # noqa: F401


@pytest.fixture
def fleet(gcp):  # noqa: F811
    return Driver("gcp")


@pytest.fixture
def ansible(gcp, tmp_path):  # noqa: F811
    return Ansible(tmp_path)

import pytest
from cloud_driver import Ansible, Driver, impatient  # noqa: F401
from lab.clouds.fixtures import azure  # noqa: F401


@pytest.fixture
def fleet(azure):  # noqa: F811
    return Driver("azure")


@pytest.fixture
def ansible(azure, tmp_path):  # noqa: F811
    return Ansible(tmp_path)

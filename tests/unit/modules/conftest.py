import pytest
from cloud_driver import Driver, impatient  # noqa: F401
from lab.clouds.fixtures import azure, gcp  # noqa: F401


@pytest.fixture
def fleet(gcp):  # noqa: F811
    return Driver("gcp")

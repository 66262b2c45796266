"""A test that asks for any of these runs once for each cloud in the registry."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers
from cloud_driver import Driver
from lab.clouds.fixtures import *  # noqa: F403


@pytest.fixture(params=providers.TITLES)
def provider(request):
    return request.param


@pytest.fixture
def stand_in(request, provider):
    return request.getfixturevalue(provider)


@pytest.fixture
def fleet(stand_in):
    return Driver(stand_in.name)

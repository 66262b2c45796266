from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers
from cloud_driver import Driver
from lab.clouds.fixtures import *  # noqa: F403


@pytest.fixture(params=providers.TITLES)
def on(request):
    """One cloud: its `name`, its `stand_in`, and a `driver` of the default cluster."""
    name = request.param
    return SimpleNamespace(name=name, stand_in=request.getfixturevalue(name), driver=Driver(name))

import gc

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._aws import login
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import providers

# The clouds' libraries keep millions of objects, which the collector would walk again and again.
gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A cloud's own tests that bring up a whole cluster on its stand-in are slow, and run with the contract suite."""
    for item in items:
        if item.path.parent.name in providers.TITLES and "fleet" in item.fixturenames:
            item.add_marker("providers")


@pytest.fixture(autouse=True)
def close_aws_connections():
    """Each stand-in has keys of its own, so their sign-ins would add up to more files than a process may open."""
    yield
    while login._LOGINS:
        for client in login._LOGINS.popitem()[1]._clients.values():
            client.close()

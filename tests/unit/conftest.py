import gc

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._aws import login

# The clouds' libraries keep millions of objects, which the collector would walk again and again.
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def close_aws_connections():
    """Each stand-in has keys of its own, so their sign-ins would add up to more files than a process may open."""
    yield
    while login._LOGINS:
        for client in login._LOGINS.popitem()[1]._clients.values():
            client.close()

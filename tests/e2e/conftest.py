import pytest
from lab.registry import Registry


@pytest.fixture(scope="session")
def registry():
    started = Registry()
    yield started
    started.stop()

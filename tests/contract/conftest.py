"""What every target promises. CONTRACT_TARGET names the one that the lab offers; no test may be skipped for it."""

import os

import pytest
from contract_targets import TARGETS


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", "No target may skip a test of the contract."
    return report


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    made = TARGETS[os.environ["CONTRACT_TARGET"]](tmp_path_factory.mktemp("contract"))
    yield made
    if made.is_up:
        made.play("down", ray_force=True)


@pytest.fixture
def cluster(target):
    """The target with a running cluster, which the tests share."""
    if not target.is_up:
        assert target.play("up").output.count("no hosts matched") <= 3
    return target

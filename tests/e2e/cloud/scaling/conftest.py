import pytest
import scaling_cluster
from lab.host import SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        times = ("requested", "running", "ended")
        vms = [[vm[key] for key in ("name", "state", "address", *times)] for vm in scaling_cluster.cloud.vms()]
        report.sections += [("the head's journal", scaling_cluster.journal()), ("VMs", "\n".join(map(str, vms)))]
    return report


@pytest.fixture(autouse=True)
def no_job_outlives_its_test():
    yield
    for job in SHARED.glob("*/job.py"):
        job.with_name("stop").touch()

"""A controller that dies after any writing call, and two at once, against the records-only stand-ins."""

import contextlib
import itertools
import re
import threading
import time
from collections import Counter
from urllib.parse import urlsplit

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import calls
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from botocore.httpsession import URLLib3Session
from cloud_driver import OTHER_KEY, PUBLIC_KEY, impatient  # noqa: F401
from requests.adapters import HTTPAdapter

pytestmark = pytest.mark.providers

# With these the head gets an identity and roles, and the run makes the most calls.
SETTINGS = {"autoscaler": True, "max_hours": 5}
FILE = {"pools": {"cpu": {"count": 2}, "later": {"min": 0, "initial": 0, "max": 2}}}


class Dead(BaseException):
    pass


def dies(stand_in, command, writes):
    """Run `command` in a controller that sends nothing after that many writing calls. False if it needed no more."""
    sent, lock = [], threading.Lock()
    earlier = set(threading.enumerate())

    def limit(send, is_write):
        def limited(adapter, request, **options):
            with lock:
                if len(sent) == writes:
                    raise Dead
                if is_write(request):
                    sent.append(request.url)
            return send(adapter, request, **options)

        return limited

    def by_method(request):
        path = urlsplit(request.url).path
        return stand_in._is_write(request.method, path) and not path.endswith("/token")

    def by_action(request):
        """Every call to AWS is a POST."""
        return bool(re.match("Action=(?!Describe|Get|List)", str(request.body)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HTTPAdapter, "send", limit(HTTPAdapter.send, by_method))
        patch.setattr(URLLib3Session, "send", limit(URLLib3Session.send, by_action))
        with contextlib.suppress(Dead):
            command()
        while any("process_request_thread" not in thread.name for thread in set(threading.enumerate()) - earlier):
            time.sleep(0.02)
    return len(sent) == writes


def kinds(stand_in):
    return Counter(item["type"] for item in stand_in.resources())


def present(stand_in):
    return sorted((vm["name"], vm["state"]) for vm in stand_in.vms() if vm["state"] != "gone")


@pytest.mark.full
@pytest.mark.parametrize(("killed", "then"), list(itertools.product(["up", "down"], repeat=2)))
def test_after_a_death_at_any_writing_call_the_next_run_finishes_and_leaves_no_orphan(stand_in, fleet, killed, then):
    commands = {"up": lambda: fleet.up(settings=SETTINGS, **FILE), "down": lambda: fleet.down(**FILE)}
    commands["up"]()
    whole = kinds(stand_in)
    commands["down"]()
    stand_in.configure(operation_delay=0.05, boot_delay=0.1)
    for writes in itertools.count(1):
        if killed == "down":
            commands["up"]()
        if not dies(stand_in, commands[killed], writes):
            break
        if then == "up":
            commands["up"]()
            assert [state for _, state in present(stand_in)] == ["running"] * 3, writes
            assert kinds(stand_in) == whole, writes
            assert not commands["up"]().changed, writes
        commands["down"]()
        assert stand_in.resources() == [], writes
    print(f"{writes - 1} points")
    assert writes > 5


@pytest.mark.parametrize("provider", ["azure"])
def test_up_waits_for_an_interface_that_a_dead_down_is_still_deleting(stand_in, fleet):
    fleet.up(**FILE)
    stand_in.clear_requests()
    fleet.down(**FILE)
    writes = next(count for count, call in enumerate(stand_in.writes(), 1) if "head-nic" in call["path"])
    fleet.up(**FILE)
    stand_in.configure(operation_delay=1)
    assert dies(stand_in, lambda: fleet.down(**FILE), writes)
    fleet.up(**FILE)
    assert [state for _, state in present(stand_in)] == ["running"] * 3


def controllers(fleet):
    """Two that have both found no cluster, and keep no turn. Each has a join key of its own."""
    file = {**FILE, "ssh": {"public_keys": [PUBLIC_KEY, OTHER_KEY]}}
    keys = [([PUBLIC_KEY, OTHER_KEY], "first"), ([OTHER_KEY, PUBLIC_KEY], "second")]
    return [fleet.plan(settings=SETTINGS, keys=own, **file) for own in keys]


def check_one_cluster(stand_in, fleet):
    assert [vm["state"] for vm in stand_in.vms() if vm["name"] == "demo-head"] == ["running"]
    assert [state for _, state in present(stand_in)] == ["running"] * 3
    fleet.down(**FILE)
    assert stand_in.resources() == []


@pytest.mark.full
def test_two_first_runs_at_once_make_one_cluster(stand_in, fleet):
    runs = controllers(fleet)
    stand_in.configure(operation_delay=0.02, boot_delay=0.5)
    calls.each(lambda run: run.finish(), runs)
    check_one_cluster(stand_in, fleet)


def test_a_first_run_that_was_overtaken_leaves_the_others_vms_alone(stand_in, fleet):
    first, second = controllers(fleet)
    first.finish()
    before = present(stand_in)
    second.finish()
    assert present(stand_in) == before
    assert len(stand_in.vms()) == 3
    check_one_cluster(stand_in, fleet)


def test_a_first_run_that_was_overtaken_does_not_resize_the_others_head(stand_in, provider, fleet):
    size = {"azure": "Standard_D8s_v5", "gcp": "n2-standard-8", "aws": "m6i.2xlarge"}[provider]
    first, second = fleet.plan(**FILE), fleet.plan(**FILE, head={"size": size})
    first.finish()
    before = stand_in.resources(), fleet.vms()
    with pytest.raises(CloudError, match=f"has just made the head with other settings .*{size}"):
        second.stage("create")
    assert (stand_in.resources(), fleet.vms()) == before


def test_a_first_run_that_was_overtaken_and_fails_takes_nothing_back(stand_in, fleet):
    first, second = controllers(fleet)
    first.finish()
    before = stand_in.resources()
    stand_in.fail("GET", "(?i)virtualNetworks/|global/networks/|DescribeVpcs", times=1)
    with pytest.raises(CloudError, match="Injected"):
        second.finish()
    assert stand_in.resources() == before


@pytest.mark.full
def test_two_downs_at_once_both_succeed(stand_in, fleet):
    fleet.up(settings=SETTINGS, **FILE)
    stand_in.configure(operation_delay=0.05)
    calls.each(lambda _: fleet.down(**FILE), range(2))
    assert stand_in.resources() == []


@pytest.mark.parametrize("stand_in", ["azure"], indirect=True)
def test_down_succeeds_when_another_has_just_deleted_the_resource_group(stand_in, fleet):
    fleet.up(pools={})
    stand_in.fail("DELETE", "resourcegroups/[^/]+$", status=404, code="ResourceGroupNotFound", after=True)
    fleet.down()
    assert stand_in.resources() == []

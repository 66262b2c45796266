"""A subscription as Azure first hands it out, and the sizes that a file leaves open."""

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure import arm
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from cloud_driver import ROOT, use

SHIPPED = yaml.safe_load((ROOT / "inventories/azure/cluster.rayfleet.yml").read_text())
del SHIPPED["plugin"]
ONE = {"cpu": {"count": 1}}
SCALING = {"autoscaler": None}


@pytest.fixture
def new(azure):
    azure.new_account()
    return azure


def registered(azure):
    calls = [call for call in azure.writes() if call["path"].endswith("/register") and call["status"] == 200]
    return [call["path"].split("/")[-2] for call in calls]


def made(azure):
    return [call for call in azure.writes() if not call["path"].endswith("/register")]


def test_the_shipped_example_comes_up_goes_down_and_comes_up_again(new, fleet):
    new.realistic()
    new.configure(boot_delay=0, operation_delay=0.02)
    for _ in range(2):
        first = fleet.up(settings=SCALING, **SHIPPED)
        assert sorted(vm.placement.spot for vm in fleet.workers(**SHIPPED)) == [False, True]
        again = fleet.up(settings=SCALING, **SHIPPED)
        assert not again.changed and again.results["handover"] == first.results["handover"]
        fleet.down(**SHIPPED)
        assert new.resources() == []
    assert registered(new) == ["Microsoft.Compute", "Microsoft.Network"]
    assert any(call["status"] == 409 and call["path"].endswith("/rayfleet-ray") for call in new.writes())


def test_check_mode_names_the_providers_and_says_that_the_quota_is_unchecked(new, fleet):
    text = fleet.plan(check=True).text
    assert "az provider register --namespace Microsoft.Network" in text and "quota could not be checked" in text
    assert new.writes() == []


def test_only_the_providers_that_the_file_needs_are_registered(new, fleet):
    fleet.up(pools={"cpu": {"spot": False, "min": 1, "max": 2, "autoscale_rules": [{"above": 80, "change": 1}]}})
    assert registered(new) == ["Microsoft.Compute", "Microsoft.Network", "Microsoft.Insights"]


def test_a_registration_that_stalls_ends_with_the_command(new, fleet, monkeypatch):
    new.configure(registration_delay=3600)
    monkeypatch.setattr(arm, "_REGISTER_SECONDS", 0.1)
    monkeypatch.setattr(arm, "_BUSY_SECONDS", 0)
    with pytest.raises(CloudError, match=r"(?s)Gave up waiting.*az provider register --namespace Microsoft.Compute"):
        fleet.plan(pools=ONE)
    assert made(new) == []


def test_a_caller_who_may_not_register_gets_every_command_at_once(new, fleet, monkeypatch):
    use(monkeypatch, new.add_caller("reader", ["Reader"]))
    with pytest.raises(CloudError, match=r"(?s)--namespace Microsoft.Compute.*--namespace Microsoft.Network"):
        fleet.plan(pools=ONE)


def test_all_that_only_the_user_can_fix_comes_at_once_with_its_command_or_link(new, fleet):
    new.set_quota("PublicIPAddresses", 1)
    pools = {
        "spot": {"count": 2},
        "old": {"size": "Standard_D4s_v3", "count": 1},
        "gpu": {"size": "Standard_NC4as_T4_v3", "spot": False, "count": 1},
        "rocky": {"image": "resf:rockylinux-x86_64:9-base:latest", "spot": False, "count": 1},
    }
    with pytest.raises(CloudError) as caught:
        fleet.plan(pools=pools)
    for words in (
        "5 problems",
        "needs 2 of the quota PublicIPAddresses, and 1 is left",
        "needs 4 of the quota lowPriorityCores, and 3 is left",
        "set on_demand_fallback: true or spot: false",
        "new subscriptions cannot have this series",
        "has quota for Standard_D4as_v7, Standard_D4s_v6",
        "quota Standard NCASv3_T4 Family, and 0 is left",
        "https://portal.azure.com/",
        "az vm image terms accept --urn resf:rockylinux-x86_64:9-base:",
    ):
        assert words in str(caught.value)
    assert made(new) == []


def test_a_disabled_subscription_is_named(azure, fleet):
    azure.configure(subscription_state="Disabled")
    with pytest.raises(CloudError, match=r"subscription .* is Disabled.*https://"):
        fleet.plan()


def test_an_unnamed_size_is_one_with_room_and_stays_when_a_better_one_opens(new, fleet):
    new.set_quota("StandardDsv6Family", 4)
    pools = {"cpu": {"spot": False, "count": 2}, "idle": {"spot": False, "max": 1}}
    fleet.up(pools=pools)
    before = {(vm.pool, vm.placement.size) for vm in fleet.vms()}
    assert before == {("head", "Standard_D2s_v6"), ("cpu", "Standard_D2as_v7")}
    new.set_quota("standardDSv5Family", 100)
    assert not fleet.up(pools=pools).changed
    fleet.up(pools={**pools, "cpu": {"spot": False, "count": 3}})
    assert {(vm.pool, vm.placement.size) for vm in fleet.vms()} == before


def test_where_the_quota_cannot_be_read_the_default_sizes_are_tried_in_turn(new, fleet):
    new.fail("GET", "Compute/locations/.*/usages", 403, "AuthorizationFailed", times=None)
    fleet.up(pools={"cpu": {"spot": False, "count": 1}})
    assert [vm.placement.size for vm in fleet.vms()] == ["Standard_D2s_v6"] * 2


def test_a_cluster_of_the_earlier_default_size_keeps_it(fleet):
    old = {"size": "Standard_D2s_v3"}
    fleet.up(head=old, pools={"cpu": {**old, "count": 1}})
    assert not fleet.up(pools=ONE).changed
    fleet.up(pools={"cpu": {"count": 2}})
    assert [vm.placement.size for vm in fleet.vms()] == ["Standard_D2s_v3"] * 3


def test_an_image_without_nvme_gets_no_size_that_needs_it(new, fleet):
    new.set_quota("standardDASv5Family", 2)
    assert "1 x Standard_D2as_v5" in fleet.plan(image="dsvm", pools={}).text
    with pytest.raises(InputError, match="It takes NVMe disks, and the image takes SCSI"):
        fleet.plan(image="dsvm", head={"size": "Standard_D2s_v6"}, pools={})


def test_a_head_is_resized_only_to_a_size_that_takes_its_disk(azure, fleet):
    fleet.up(pools={})
    azure.clear_requests()
    with pytest.raises(InputError, match="the head's disk takes SCSI"):
        fleet.plan(head={"size": "Standard_D4s_v6"}, pools={}, allow_replace=True)
    assert azure.writes() == []
    (before,) = fleet.vms()
    fleet.up(head={"size": ["Standard_D4s_v6", "Standard_D4s_v5"]}, pools={}, allow_replace=True)
    (after,) = fleet.vms()
    assert (after.identity, after.placement.size) == (before.identity, "Standard_D4s_v5")

"""Up, rerun, resize, replace and down, with the real SDKs against the stand-in."""

import base64

from cloud_driver import OTHER_KEY, PUBLIC_KEY, as_head, fill

GROUP = "/resourceGroups/rayfleet-demo"
HEAD = f"{GROUP}/providers/Microsoft.Compute/virtualMachines/demo-head"
SETS = f"{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets"
NETWORK = f"{GROUP}/providers/Microsoft.Network"


def puts(azure, kind):
    return [call for call in azure.writes() if call["method"] == "PUT" and f"/{kind}/".lower() in call["path"].lower()]


def names(azure, kind):
    return sorted(item["name"] for item in azure.resources() if item["type"].lower().endswith(kind.lower()))


def cpu(**keys):
    return {"cpu": keys}


def test_only_the_head_is_public_and_only_ssh_with_keys_reaches_it(azure, fleet):
    fleet.up(ssh={"allowed_cidrs": ["203.0.113.0/24"]})
    assert [vm["name"] for vm in azure.vms() if vm["public_address"]] == ["demo-head"]
    (rule,) = azure.call("GET", f"{NETWORK}/networkSecurityGroups/demo-nsg")["properties"]["securityRules"]
    assert rule["properties"]["destinationPortRange"] == "22"
    assert rule["properties"]["sourceAddressPrefixes"] == ["203.0.113.0/24"]
    (subnet,) = azure.call("GET", f"{NETWORK}/virtualNetworks/demo-vnet")["properties"]["subnets"]
    assert subnet["properties"]["networkSecurityGroup"]["id"].endswith("demo-nsg")
    assert subnet["properties"]["natGateway"]["id"].endswith("demo-nat")
    assert azure.call("GET", HEAD)["properties"]["osProfile"]["linuxConfiguration"]["disablePasswordAuthentication"]


def test_head_and_all_pools_are_requested_before_any_vm_runs(azure, fleet):
    azure.configure(boot_delay=3600)
    run = fleet.plan(pools={"a": {"count": 3}, "b": {"count": 12, "size": "Standard_NC4as_T4_v3"}})
    run.create_until(lambda: len(azure.vms()) == 16)
    vms = azure.vms()
    assert not any(vm["running"] for vm in vms)
    assert len(puts(azure, "virtualMachineScaleSets")) == 2
    for vm in vms:
        if vm["name"] == "demo-head":
            assert vm["address"] == run.plan.head_address and not vm["user_data"]
        else:
            assert f"http://{run.plan.head_address}:6389" in vm["user_data"]


def test_create_returns_with_the_head_while_pools_still_boot_and_down_needs_no_wait(azure, fleet):
    fleet.up(pools={})
    azure.configure(boot_delay=3600)
    fleet.plan().stage("create")
    assert [vm.state for vm in fleet.workers()] == ["pending"] * 2
    azure.clear_requests()
    assert not fleet.plan().stage("create").changed
    assert azure.writes() == []
    fleet.down()
    assert azure.resources() == []


def test_a_second_controllers_new_pool_admits_both(azure, fleet):
    fleet.up()
    azure.clear_requests()
    second = ([OTHER_KEY], "another-join-key")
    fleet.up(keys=second, pools={"cpu": {}, "more": {"count": 1}})
    (made,) = puts(azure, "virtualMachineScaleSets")
    profile = made["body"]["properties"]["virtualMachineProfile"]["osProfile"]
    assert [key["keyData"] for key in profile["linuxConfiguration"]["ssh"]["publicKeys"]] == [PUBLIC_KEY, OTHER_KEY]
    assert b"another-join-key" in base64.b64decode(profile["customData"])


def test_a_run_that_another_controller_goes_on_with_gives_new_workers_a_key_that_the_head_knows(azure, fleet):
    run = {"settings": {"autoscaler": True}, "for_run": True, "pools": cpu(count=1)}
    fleet.plan(**run).stage("create").stage("settle")
    second = fleet.up(keys=([PUBLIC_KEY], "another-join-key"), **run)
    fill(as_head(azure, second), "cpu", 2)
    assert "another-join-key" in azure.vms()[-1]["user_data"]


def test_a_new_head_from_another_controller_gets_workers_with_a_key_that_it_knows(azure, fleet):
    fleet.up(pools=cpu(count=1))
    azure.call("DELETE", HEAD)
    fleet.up(keys=([PUBLIC_KEY], "another-join-key"), pools=cpu(count=2))
    *_, newest = (vm for vm in azure.vms() if vm["spot"])
    assert "another-join-key" in newest["user_data"]


def test_an_up_that_another_controller_goes_on_with_gives_new_workers_a_key_that_the_head_knows(azure, fleet):
    file = {"settings": {"autoscaler": True}, "pools": cpu(count=1)}
    fleet.plan(**file).stage("create")
    second = fleet.up(keys=([PUBLIC_KEY], "another-join-key", True), **{**file, "pools": cpu(count=2)})
    fill(as_head(azure, second), "cpu", 3)
    assert ["another-join-key" in vm["user_data"] for vm in azure.vms() if vm["spot"]] == [False, True, True]


def test_a_rerun_keeps_the_size_that_a_scaler_chose_until_initial_is_edited(azure, fleet):
    fleet.up(pools=cpu(min=1, initial=2, max=6))
    overtaken = fleet.plan(pools=cpu(min=1, initial=2, max=6)).stage("create")
    azure.call("PATCH", f"{SETS}/{names(azure, 'ScaleSets')[0]}", {"sku": {"capacity": 5}})
    assert overtaken.stage("settle").results["surplus"] == []
    assert not fleet.up(pools=cpu(min=1, initial=2, max=6)).changed
    for pool, count in ((cpu(min=1, initial=2, max=4), 4), (cpu(min=1, initial=3, max=4), 3)):
        fleet.up(pools=pool)
        assert len(fleet.workers()) == count
        assert not fleet.plan(pools=pool).plan.changed


def test_a_pool_that_starts_empty_has_a_scale_set_ready(azure, fleet):
    fleet.up(pools=cpu(max=4))
    assert len(names(azure, "ScaleSets")) == 1 and fleet.workers() == []
    assert not fleet.plan(pools=cpu(max=4)).plan.changed


def test_a_pool_that_leaves_the_file_is_drained_and_removed(azure, fleet):
    fleet.up(pools={"a": {"count": 1}, "b": {"count": 2}})
    run = fleet.up(pools={"a": {"count": 1}})
    assert len(run.results["surplus"]) == 2
    assert [vm.pool for vm in fleet.workers()] == ["a"] and len(names(azure, "ScaleSets")) == 1


def test_latest_is_pinned_for_later_pools_too(azure, fleet):
    fleet.up()
    pinned = azure.call("GET", HEAD)["properties"]["storageProfile"]["imageReference"]["version"]
    assert pinned != "latest"
    azure.publish_image("Canonical:ubuntu-24_04-lts:server:99.0.0")
    assert not fleet.plan().plan.changed
    fleet.up(pools={"cpu": {}, "late": {"count": 1}})
    profiles = [call["body"]["properties"]["virtualMachineProfile"] for call in puts(azure, "virtualMachineScaleSets")]
    assert [profile["storageProfile"]["imageReference"]["version"] for profile in profiles] == [pinned, pinned]


def test_every_pool_setting_reaches_azure_and_reads_back_unchanged(azure, fleet):
    file = {
        "tags": {"team": "vision"},
        "head": {"spot": True, "zones": 1, "image": "dsvm", "data_disks": [{"size_gb": 64}], "trusted_launch": True},
        "pools": cpu(
            size="standard_nc4as_t4_v3",
            zones=[2],
            count=1,
            image="hpc",
            max_price=0.9,
            disk_gb=256,
            disk_type="Premium_LRS",
            data_disks=[{"size_gb": 512, "type": "Premium_LRS"}],
            tags={"use": "training"},
        ),
    }
    fleet.up(**file)
    (found,) = azure.call("GET", SETS)["value"]
    profile = found["properties"]["virtualMachineProfile"]
    assert found["zones"] == ["2"] and found["tags"].items() >= {"team": "vision", "use": "training"}.items()
    assert (profile["evictionPolicy"], profile["billingProfile"]) == ("Delete", {"maxPrice": 0.9})
    assert profile["storageProfile"]["imageReference"]["offer"] == "ubuntu-hpc"
    assert profile["storageProfile"]["osDisk"]["diskSizeGB"] == 256
    assert profile["storageProfile"]["dataDisks"][0]["diskSizeGB"] == 512
    assert not fleet.plan(**file).plan.changed
    fleet.down()
    assert azure.resources() == []


def test_tags_and_network_switches_change_in_place_and_keep_what_others_added(azure, fleet):
    fleet.up()
    vnet = azure.call("GET", f"{NETWORK}/virtualNetworks/demo-vnet")
    vnet["properties"]["subnets"][0]["properties"].pop("ipConfigurations", None)
    vnet["tags"]["policy"] = "added"
    azure.call("PUT", f"{NETWORK}/virtualNetworks/demo-vnet", vnet)
    before = {(vm.identity, vm.address) for vm in fleet.vms()}
    file = {
        "tags": {"team": "a"},
        "ssh": {"allowed_cidrs": "10.0.0.0/8"},
        "network": {"nat": False, "public_ip": False},
    }
    assert fleet.up(**file).changed
    assert {(vm.identity, vm.address) for vm in fleet.vms()} == before
    assert names(azure, "publicIPAddresses") == names(azure, "natGateways") == []
    assert azure.call("GET", HEAD)["tags"]["team"] == "a"
    assert azure.call("GET", f"{NETWORK}/virtualNetworks/demo-vnet")["tags"]["policy"] == "added"
    assert not fleet.plan(**file).plan.changed


def test_a_rebuilt_head_keeps_its_public_address(fleet):
    fleet.up(pools={})
    (first,) = fleet.vms()
    fleet.up(pools={}, head={"image": "ubuntu-22.04"}, allow_replace=True)
    (rebuilt,) = fleet.vms()
    assert rebuilt.identity != first.identity and rebuilt.public_address == first.public_address


def test_autoscale_rules_come_change_and_go(azure, fleet):
    rules = [{"above": 80, "change": 1}, {"metric": "free_memory", "above": 70, "minutes": 90, "change": -2}]
    for high in (4, 6):
        assert fleet.up(pools=cpu(min=1, max=high, autoscale_rules=rules)).changed
        (name,) = names(azure, "autoscalesettings")
        setting = azure.call("GET", f"{GROUP}/providers/Microsoft.Insights/autoscalesettings/{name}")["properties"]
        assert setting["enabled"] and setting["profiles"][0]["capacity"]["maximum"] == str(high)
        assert not fleet.plan(pools=cpu(min=1, max=high, autoscale_rules=rules)).plan.changed
    assert setting["profiles"][0]["rules"][1]["scaleAction"]["direction"] == "Decrease"
    fleet.up(pools=cpu(min=1, max=6))
    assert names(azure, "autoscalesettings") == []
    fleet.up(pools=cpu(min=1, max=6, autoscale_rules=rules))
    fleet.down()
    assert azure.resources() == []


def test_calls_grow_with_pools_and_pages_and_not_with_vms(azure, fleet):
    def measure(name, count):
        file = {"name": name, "pools": cpu(count=count)}
        azure.clear_requests()
        fleet.up(**file)
        writes = len(azure.writes())
        azure.clear_requests()
        assert len(fleet.workers(**file)) == count
        reads = len(azure.requests())
        fleet.down(**file)
        return writes, reads, len(azure.writes())

    azure.configure(page_size=1000)
    assert measure("few", 2) == measure("many", 40)
    azure.configure(page_size=2)
    fleet.up(pools=cpu(count=7))
    assert len({vm.address for vm in fleet.workers()}) == 7


def test_ranges_that_overlap_are_merged(azure, fleet):
    file = {"pools": {}, "ssh": {"allowed_cidrs": ["203.0.113.7/32", "203.0.113.0/24", "10.0.0.0/8"]}}
    fleet.up(**file)
    (rule,) = azure.call("GET", f"{NETWORK}/networkSecurityGroups/demo-nsg")["properties"]["securityRules"]
    assert rule["properties"]["sourceAddressPrefixes"] == ["10.0.0.0/8", "203.0.113.0/24"]
    assert not fleet.plan(**file).plan.changed

"""Up, rerun, resize, replace and down, with real google-auth against the stand-in."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp import api
from cloud_driver import JOIN_KEY, OTHER_KEY, PUBLIC_KEY

ZONE = "zones/us-central1-a"
HEAD = f"{ZONE}/instances/demo-head"
T4 = {"size": "n1-standard-4", "gpu": "nvidia-tesla-t4"}


def cpu(**keys):
    return {"cpu": keys}


def bulk_inserts(gcp):
    return [call["body"] for call in gcp.writes() if call["path"].endswith("bulkInsert")]


def metadata(vm):
    return {item["key"]: item["value"] for item in vm["metadata"]["items"]}


def instances(gcp):
    return gcp.call("GET", f"{ZONE}/instances")["items"]


def test_only_the_head_is_public_and_only_ssh_reaches_it(gcp, fleet):
    fleet.up(ssh={"allowed_cidrs": ["203.0.113.0/24"]})
    assert [vm["name"] for vm in gcp.vms() if vm["public_address"]] == ["demo-head"]
    rules = [rule for rule in gcp.call("GET", "global/firewalls")["items"] if rule["network"].endswith("demo-ray-net")]
    assert [
        (rule.get("sourceRanges") or rule["sourceTags"], rule["targetTags"], rule["allowed"]) for rule in rules
    ] == [
        (["demo-ray-node"], ["demo-ray-node"], [{"IPProtocol": "all"}]),
        (["203.0.113.0/24"], ["demo-ray-head"], [{"IPProtocol": "tcp", "ports": ["22"]}]),
    ]
    assert gcp.call("GET", "regions/us-central1/routers/demo-ray-nat")["nats"]
    for vm in instances(gcp):
        assert ("demo-ray-head" in vm["tags"]["items"]) == (vm["name"] == "demo-head")
        assert "serviceAccounts" not in vm
        assert (metadata(vm)["ssh-keys"], metadata(vm)["block-project-ssh-keys"]) == (f"ubuntu:{PUBLIC_KEY}", "TRUE")


def test_all_sixteen_vms_are_requested_before_any_has_booted(gcp, fleet):
    gcp.configure(boot_delay=3600)
    run = fleet.plan(head=T4, pools={"gpu": {**T4, "count": 15}})
    run.plan.fresh = False  # or giving up would take the VMs back
    run.create_until(lambda: len(gcp.vms()) == 16)
    assert not any(vm["running"] for vm in gcp.vms())
    assert [body["count"] for body in bulk_inserts(gcp)] == ["15"]
    for vm in instances(gcp):
        script = metadata(vm).get("startup-script", "")
        if vm["name"] == "demo-head":
            assert vm["networkInterfaces"][0]["networkIP"] == run.plan.head_address and not script
        else:
            assert f"http://{run.plan.head_address}:6389" in script and JOIN_KEY in script


def test_a_thousand_workers_take_no_more_writing_calls_than_ten(gcp, fleet):
    calls = {}
    for name, count in (("few", 10), ("many", 1000)):
        gcp.clear_requests()
        fleet.up(name=name, pools=cpu(count=count))
        writes = len(gcp.writes())
        gcp.clear_requests()
        assert len({vm.address for vm in fleet.workers(name=name)}) == count
        calls[name] = writes, len(gcp.requests())
    assert calls == {"few": (8, 1), "many": (8, 3)}


def test_spot_preemptible_and_on_demand_vms_with_attached_and_built_in_gpus(gcp, fleet):
    pools = {
        "spot": {**T4, "gpu_count": 2, "count": 1},
        "old": {**T4, "preemptible": True, "count": 1},
        "built_in": {"size": "g2-standard-4", "spot": False, "count": 1},
        "plain": {"spot": False, "count": 1, "data_disks": [{"size_gb": 200, "type": "pd-ssd"}], "secure_boot": True},
    }
    fleet.up(pools=pools)
    made = {vm["labels"]["rayfleet-pool"]: vm for vm in instances(gcp)}
    assert {pool: [gpu["acceleratorCount"] for gpu in made[pool].get("guestAccelerators", [])] for pool in pools} == {
        "spot": [2],
        "old": [1],
        "built_in": [1],
        "plain": [],
    }
    keys = "provisioningModel", "preemptible", "instanceTerminationAction", "preemptionNoticeDuration"
    assert {pool: [made[pool]["scheduling"].get(key) for key in keys] for pool in pools} == {
        "spot": ["SPOT", True, "DELETE", {"seconds": "120"}],
        "old": ["STANDARD", True, None, None],
        "built_in": ["STANDARD", False, None, None],
        "plain": ["STANDARD", False, None, None],
    }
    assert [disk["diskSizeGb"] for disk in made["plain"]["disks"]] == ["30", "200"]
    assert made["plain"]["shieldedInstanceConfig"]["enableSecureBoot"]
    assert not fleet.up(pools=pools).changed
    fleet.down()
    assert gcp.resources() == []


def test_the_longest_names_fit(gcp, fleet):
    keys = {"name": "n" * 28, "pools": {"p" * 21 + "_" + "q" * 6: {"count": 1}}}
    fleet.up(**keys)
    assert [len(vm.name) for vm in fleet.workers(**keys)] == [62]


def test_a_family_is_pinned_also_for_a_pool_that_starts_empty(gcp, fleet):
    def images():
        return {disk["sourceImage"].rpartition("/")[2] for disk in gcp.call("GET", f"{ZONE}/disks")["items"]}

    later = {"image": "ubuntu-22.04", "min": 0, "max": 2}
    fleet.up(pools={"cpu": {"count": 1}, "later": later})
    for family in ("ubuntu-2404-lts-amd64", "ubuntu-2204-lts"):
        gcp.publish_image("ubuntu-os-cloud", family, f"{family}-new")
    pools = {"cpu": {"count": 2}, "new": {"count": 1}, "later": {**later, "min": 1}}
    fleet.up(pools=pools)
    assert images() == {"ubuntu-2404-lts-amd64-v20261201", "ubuntu-2204-lts-v20261201"}
    same = "projects/ubuntu-os-cloud/global/images/ubuntu-2404-lts-amd64-v20261201"
    assert not fleet.up(pools=pools, image=same).changed


def test_a_custom_image_and_a_service_account_reach_the_vms(gcp, fleet):
    gcp.call("POST", "global/images", {"name": "baked", "diskSizeGb": "80"})
    gcp.add_caller("nodes", [])
    email = "nodes@lab-project.iam.gserviceaccount.com"
    fleet.up(image="global/images/baked", pools=cpu(count=1, service_account=email))
    disks = gcp.call("GET", f"{ZONE}/disks")["items"]
    assert {(disk["sourceImage"].rpartition("/")[2], disk["sizeGb"]) for disk in disks} == {("baked", "80")}
    assert [[account["email"] for account in vm.get("serviceAccounts", [])] for vm in instances(gcp)] == [[email], []]


def test_a_pool_grows_with_one_call_and_shrinks_by_the_workers_that_were_named_for_draining(gcp, fleet):
    fleet.up(pools=cpu(count=2))
    first = {vm.name for vm in fleet.workers()}
    gcp.clear_requests()
    fleet.up(pools=cpu(count=50))
    assert len(gcp.writes()) == 1 and first < {vm.name for vm in fleet.workers()}
    before = {vm.address for vm in fleet.workers()}
    run = fleet.plan(pools=cpu(count=3)).stage("create").stage("settle")
    assert len(fleet.workers()) == 50
    run.stage("shrink")
    assert {vm.address for vm in fleet.workers()} == before - set(run.results["surplus"])
    assert len(fleet.workers()) == 3
    fleet.up(pools={})
    assert [item["name"] for item in gcp.resources() if item["type"] == "compute#disk"] == ["demo-head"]


def test_a_pool_that_scales_keeps_its_size_until_initial_changes(gcp, fleet):
    fleet.up(pools=cpu(initial=2, max=4))
    gcp.evict(fleet.workers()[0].name, notice=0)
    assert not fleet.up(pools=cpu(initial=2, max=4)).changed
    assert len(fleet.workers()) == 1
    fleet.up(pools=cpu(initial=3, max=4))
    assert len(fleet.workers()) == 3
    assert not fleet.up(pools=cpu(initial=3, max=4)).changed


def test_labels_tags_metadata_keys_and_rules_change_in_place(gcp, fleet):
    fleet.up()
    head = gcp.call("GET", HEAD)
    theirs = {"labels": {**head["labels"], "theirs": "stays"}, "labelFingerprint": head["labelFingerprint"]}
    gcp.call("POST", f"{HEAD}/setLabels", theirs)
    keys = {
        "labels": {"team": "vision"},
        "ssh": {"public_keys": [OTHER_KEY], "allowed_cidrs": "203.0.113.0/24"},
        "network": {"nat": False},
        "pools": cpu(network_tags="nfs", metadata={"note": "a secret"}),
    }
    run = fleet.up(**keys)
    assert "pools.cpu: labels.team from none to vision" in run.text and "a secret" not in run.text
    assert len(gcp.vms()) == 3
    for vm in instances(gcp):
        is_worker = vm["name"] != "demo-head"
        assert vm["labels"]["team"] == "vision" and ("theirs" in vm["labels"]) != is_worker
        assert metadata(vm)["ssh-keys"] == f"ubuntu:{PUBLIC_KEY}\nubuntu:{OTHER_KEY}"
        assert ("nfs" in vm["tags"]["items"], "note" in metadata(vm), "startup-script" in metadata(vm)) == (
            is_worker,
        ) * 3
    assert gcp.call("GET", "global/firewalls/demo-ray-ssh")["sourceRanges"] == ["203.0.113.0/24"]
    assert "items" not in gcp.call("GET", "regions/us-central1/routers")
    assert not fleet.up(**keys).changed


def test_another_controllers_keys_change_nothing_and_new_workers_take_both(gcp, fleet):
    fleet.up(pools=cpu(count=1))
    keys = [OTHER_KEY], "another-join-key"
    assert not fleet.up(pools=cpu(count=1), keys=keys).changed
    fleet.up(pools=cpu(count=2), keys=keys)
    assert metadata(bulk_inserts(gcp)[-1]["instanceProperties"])["ssh-keys"].count("ubuntu:") == 2


def test_short_pages_and_slow_operations_change_nothing(gcp, fleet):
    gcp.configure(page_size=2, operation_delay=0.1, wait_limit=0.03)
    fleet.up(pools=cpu(count=5))
    assert len(fleet.workers()) == 5
    fleet.down()
    assert gcp.resources() == []


def test_a_worker_that_cannot_be_deleted_fails_the_shrink(gcp, fleet):
    fleet.up(pools=cpu(count=3))
    gcp.fail("DELETE", "instances", code="INTERNAL_ERROR", message="It broke.", late=True)
    with pytest.raises(CloudError, match=r"delete the VM demo-cpu-.*INTERNAL_ERROR: It broke"):
        fleet.up(pools=cpu(count=1))
    fleet.up(pools=cpu(count=1))
    assert len(fleet.workers()) == 1


def test_a_vm_with_local_ssd_can_be_stopped_to_be_baked_or_given_its_account(gcp, fleet):
    keys = {"head": {"size": "a2-ultragpu-1g"}}
    fleet.up(**keys)
    assert fleet.up(**keys, settings={"autoscaler": True}, allow_replace=True).results["handover"]["scale"]
    cloud = fleet.connect(**keys)
    assert cloud.images(None).capture("baked", cloud).endswith("/baked-v1")


def test_an_outage_matters_only_in_the_clusters_own_region(gcp, fleet):
    gcp.configure(zones_down=["us-west1-a", "us-central10-a"])
    fleet.up()
    assert len(fleet.vms()) == 3
    gcp.configure(zones_down=["us-central1-a"])
    with pytest.raises(CloudError, match="could not list the instances of us-central1-a"):
        fleet.vms()
    gcp.configure(zones_down=["us-west1-a"])
    fleet.down()
    assert gcp.resources() == []


def test_a_busy_project_keeps_its_quota_for_filtered_lists(gcp, fleet, monkeypatch):
    monkeypatch.setattr(api, "_RETRY_SECONDS", 0)
    gcp.configure(older_operations=100_000, operation_delay=0.1)
    gcp.set_stock("e2-standard-2", 90, spot=True)
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in fleet.up(pools=cpu(count=100), min_workers=1).text
    fleet.down()
    assert gcp.resources() == [] and 403 not in {call["status"] for call in gcp.requests()}


def test_operations_that_newer_ones_have_buried_are_still_read(gcp, fleet):
    fleet.up(pools=cpu(count=30))
    cloud = fleet.connect()
    paths = [cloud.api.begin_delete(vm.parent) for vm in cloud.members("cpu")]
    gcp.configure(page_size=1)
    found = cloud.api.operations([*paths, f"{paths[0]}-forgotten"])
    assert sorted(api.short(operation["selfLink"]) for operation in found) == sorted(paths)

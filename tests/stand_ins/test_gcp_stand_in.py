"""The GCP stand-in, driven by google-auth."""

import os
import threading
import uuid

import pytest
from google.auth.exceptions import RefreshError
from google.auth.transport.requests import AuthorizedSession
from google.oauth2 import service_account
from lab.clouds.fixtures import gcp  # noqa: F401
from lab.clouds.web import ApiError, Request

# ruff: noqa: F811
ZONE = "zones/us-central1-a"
REGION = "regions/us-central1"
SIZE = "n1-standard-2"
IMAGE = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64"
SPOT = {"provisioningModel": "SPOT", "instanceTerminationAction": "DELETE"}


class Api:
    def __init__(self, scope="cloud-platform", **overrides):
        path = {**os.environ, **overrides}["GOOGLE_APPLICATION_CREDENTIALS"]
        scopes = scope and [f"https://www.googleapis.com/auth/{scope}"]
        self.session = AuthorizedSession(service_account.Credentials.from_service_account_file(path, scopes=scopes))

    def send(self, method, path, body=None, **query):
        path = path if path.startswith("projects/") else f"projects/lab-project/{path}"
        answer = self.session.request(
            method, f"{os.environ['RAYFLEET_GCP_ENDPOINT']}/compute/v1/{path}", json=body, params=query
        )
        if not answer.ok:
            (error,) = answer.json()["error"]["errors"]
            raise ApiError(answer.status_code, error["reason"], error["message"])
        return answer.json()

    def wait(self, operation):
        return self.send("POST", f"{operation['selfLink'].split('/compute/v1/')[1]}/wait")

    def do(self, method, path, body=None, **query):
        return self.wait(self.send(method, path, body, **query))

    def names(self, **query):
        return [item["name"] for item in self.send("GET", f"{ZONE}/instances", **query).get("items", [])]


def properties(**more):
    disk = {"boot": True, "autoDelete": True, "initializeParams": {"sourceImage": IMAGE}}
    return {"machineType": SIZE, "disks": [disk], "networkInterfaces": [{}], **more}


def instance(name="head", **more):
    return {**properties(name=name, machineType=f"{ZONE}/machineTypes/{SIZE}"), **more}


def bulk(count, least=None, **more):
    return {"count": count, "minCount": least, "namePattern": "w-####", "instanceProperties": properties(**more)}


def codes(operation):
    return [error["code"] for error in operation.get("error", {}).get("errors", [])]


@pytest.fixture
def api(gcp):
    return Api()


def test_a_token_needs_a_compute_scope(gcp):
    with pytest.raises(RefreshError, match="invalid_scope"):
        Api(None).names()
    with pytest.raises(ApiError, match="insufficient authentication scopes"):
        Api("devstorage.read_only").names()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"machine_type": SIZE}, 'Unknown name "machine_type"'),
        ({"name": "Head"}, "Must be a match of regex"),
        ({"scheduling": [SPOT]}, "must be of type object"),
        ({"scheduling": {"provisioningModel": "CHEAP"}}, "Must be one of"),
        ({"scheduling": {**SPOT, "automaticRestart": True}}, "AutomaticRestart"),
        ({"labels": {"ray.io": "x"}}, "violates format constraints"),
        ({"machineType": SIZE}, "URL is malformed"),
        (
            {"guestAccelerators": [{"acceleratorType": f"{ZONE}/acceleratorTypes/k80", "acceleratorCount": 1}]},
            "not exist",
        ),
        ({"machineType": f"{ZONE}/machineTypes/g2-standard-4"}, "live migration"),
    ],
)
def test_bad_bodies_are_refused(gcp, api, change, message):
    with pytest.raises(ApiError, match=message):
        api.send("POST", f"{ZONE}/instances", instance(**change))
    assert gcp.resources() == []


def test_unknown_paths_and_parameters_are_refused(api):
    with pytest.raises(ApiError, match="has no method"):
        api.send("GET", f"{ZONE}/instance")
    with pytest.raises(ApiError, match='Unknown name "max_results"'):
        api.names(max_results=1)


def test_a_wait_returns_early_or_when_the_instance_runs(gcp, api):
    gcp.configure(boot_delay=3600, wait_limit=0)
    assert api.do("POST", f"{ZONE}/instances", instance("slow"))["status"] == "RUNNING"
    gcp.configure(boot_delay=0.1, wait_limit=120)
    assert api.do("POST", f"{ZONE}/instances", instance())["status"] == "DONE"
    assert (api.names(filter="status = RUNNING"), api.names(filter="status = STAGING")) == (["head"], ["slow"])


def test_a_request_id_makes_a_retry_harmless(gcp, api):
    gcp.fail("POST", "bulkInsert", 503, "backendError", after=True)
    request_id = str(uuid.uuid4())
    with pytest.raises(ApiError, match="backendError"):
        api.send("POST", f"{ZONE}/instances/bulkInsert", bulk(2), requestId=request_id)
    api.do("POST", f"{ZONE}/instances/bulkInsert", bulk(2), requestId=request_id)
    api.do("POST", f"{ZONE}/instances/bulkInsert", bulk(1), requestId=str(uuid.uuid4()))
    assert api.names() == ["w-0001", "w-0002", "w-0003"]


def test_lists_page_filter_and_select_fields(api):
    api.do("POST", f"{ZONE}/instances/bulkInsert", bulk(1000, labels={"pool": "cpu"}))
    api.do("POST", f"{ZONE}/instances", instance(labels={"role": "head"}))
    query = {"filter": '(labels.pool = "cpu") (status = RUNNING)', "fields": "items/*/instances(name),nextPageToken"}
    first = api.send("GET", "aggregated/instances", **query)
    second = api.send("GET", "aggregated/instances", **query, pageToken=first["nextPageToken"])
    assert second["items"][ZONE]["instances"][0] == {"name": "w-0501"} and "nextPageToken" not in second
    assert api.names(filter="labels.role:* OR name = w-0002") == ["head", "w-0002"]
    assert api.names(filter="name eq 'w-.00[12]'") == ["w-0001", "w-0002"]
    with pytest.raises(ApiError, match="Invalid list filter"):
        api.names(filter="(name eq h.*) (status = RUNNING)")
    with pytest.raises(ApiError, match="Invalid field selection users"):
        api.names(fields="items(name,users)")


def test_a_stock_out_refuses_or_fills_partly_by_min_count(gcp, api):
    gcp.set_stock(SIZE, 3, zone="us-central1-a")
    with pytest.raises(ApiError, match="503 insufficientCapacity"):
        api.send("POST", f"{ZONE}/instances/bulkInsert", bulk(8))
    gcp.configure(late_refusals=True)
    failed = api.do("POST", f"{ZONE}/instances/bulkInsert", bulk(8))
    assert codes(failed) == ["VM_MIN_COUNT_NOT_REACHED", "ZONE_RESOURCE_POOL_EXHAUSTED"] and gcp.resources() == []
    done = api.do("POST", f"{ZONE}/instances/bulkInsert", bulk(8, 1))
    status = done["instancesBulkInsertOperationMetadata"]["perLocationStatus"][ZONE]
    assert (codes(done), status["createdVmCount"], status["failedToCreateVmCount"]) == ([], 3, 5)
    children = api.send("GET", f"{ZONE}/operations", filter=f"operationGroupId = {done['operationGroupId']}")["items"]
    assert [code for child in children for code in codes(child)] == ["ZONE_RESOURCE_POOL_EXHAUSTED"] * 5
    assert codes(api.do("POST", f"{ZONE}/instances", instance())) == ["ZONE_RESOURCE_POOL_EXHAUSTED"]


def test_a_regional_bulk_insert_spills_into_other_zones(gcp, api):
    gcp.set_stock(SIZE, 1, zone="us-central1-a")
    api.do("POST", f"{REGION}/instances/bulkInsert", {**bulk(3), "locationPolicy": {"targetShape": "ANY"}})
    assert [vm["zone"][-1] for vm in gcp.vms()] == list("abb")


def test_spot_uses_preemptible_quota_where_there_is_any(gcp, api):
    gpus = [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}]
    body = bulk(2, scheduling=SPOT, guestAccelerators=gpus)
    gcp.set_quota("PREEMPTIBLE_NVIDIA_T4_GPUS", 1)
    with pytest.raises(ApiError, match="403 quotaExceeded: Quota 'PREEMPTIBLE_NVIDIA_T4_GPUS'"):
        api.send("POST", f"{ZONE}/instances/bulkInsert", body)
    gcp.set_quota("PREEMPTIBLE_NVIDIA_T4_GPUS", 0)
    api.do("POST", f"{ZONE}/instances/bulkInsert", body)
    used = {quota["metric"]: quota["usage"] for quota in api.send("GET", REGION)["quotas"] if quota["usage"]}
    assert used == {"PREEMPTIBLE_CPUS": 4, "NVIDIA_T4_GPUS": 2, "DISKS_TOTAL_GB": 20, "INSTANCES": 2}


def test_vms_vanish_while_they_are_created(gcp, api):
    gcp.vanish(2)
    assert codes(api.do("POST", f"{ZONE}/instances", instance())) == ["UNSUPPORTED_OPERATION"]
    assert codes(api.do("POST", f"{ZONE}/instances/bulkInsert", bulk(2))) == ["VM_MIN_COUNT_NOT_REACHED"]
    assert gcp.resources() == []


def test_a_reserved_address_is_kept_for_its_instance_and_blocks_deletion(gcp, api):
    api.do("POST", "global/networks", {"name": "net", "autoCreateSubnetworks": False})
    api.do(
        "POST", f"{REGION}/subnetworks", {"name": "sub", "network": "global/networks/net", "ipCidrRange": "10.0.0.0/24"}
    )
    nic = {"subnetwork": f"{REGION}/subnetworks/sub"}
    api.do("POST", f"{REGION}/addresses", {"name": "head", "addressType": "INTERNAL", **nic})
    api.do("POST", f"{ZONE}/instances", instance("worker", networkInterfaces=[nic]))
    api.do("POST", f"{ZONE}/instances", instance(networkInterfaces=[{**nic, "networkIP": "10.0.0.2"}]))
    assert [vm["address"] for vm in gcp.vms()] == ["10.0.0.3", "10.0.0.2"]
    paths = [f"{REGION}/addresses/head", nic["subnetwork"], "global/networks/net"]
    for path in paths:
        with pytest.raises(ApiError, match="resourceInUseByAnotherResource"):
            api.send("DELETE", path)
    for path in [f"{ZONE}/instances/head", f"{ZONE}/instances/worker", *paths]:
        api.do("DELETE", path)
    assert gcp.resources() == []


def test_a_shared_network_needs_rights_in_its_host_project(gcp):
    gcp.call("POST", "projects/lab-host/global/networks", {"name": "corp", "autoCreateSubnetworks": True})
    body = instance(networkInterfaces=[{"subnetwork": f"projects/lab-host/{REGION}/subnetworks/corp"}])
    own = {"lab-project": ["roles/compute.instanceAdmin.v1"]}
    with pytest.raises(ApiError, match=r"Required 'compute\.subnetworks\.use' permission for 'projects/lab-host"):
        Api(**gcp.add_caller("local", own)).send("POST", f"{ZONE}/instances", body)
    guest = Api(**gcp.add_caller("guest", {**own, "lab-host": ["roles/compute.networkUser"]}))
    assert codes(guest.do("POST", f"{ZONE}/instances", body)) == []
    with pytest.raises(ApiError, match=r"compute\.firewalls\.create"):
        guest.send("POST", "global/firewalls", {"name": "open", "allowed": [{"IPProtocol": "all"}]})


def test_a_family_names_its_newest_image(gcp, api):
    assert api.send("GET", IMAGE)["name"].endswith("v20261201")
    gcp.publish_image("ubuntu-os-cloud", "ubuntu-2404-lts-amd64", "newer")
    assert api.send("GET", IMAGE)["name"] == "newer"


def test_os_login_turns_metadata_keys_off(gcp, api):
    api.do("POST", f"{ZONE}/instances", instance(metadata={"items": [{"key": "ssh-keys", "value": "ray:KEY"}]}))
    assert gcp.guest(gcp.machine("head")).keys == {"ray": ["KEY"]}
    gcp.set_project_metadata("enable-oslogin", "TRUE")
    assert gcp.guest(gcp.machine("head")).keys == {}


def test_a_preemption_ends_a_long_poll_and_then_stops_the_instance(gcp, api):
    api.do("POST", f"{ZONE}/instances", instance(scheduling={"preemptible": True}))

    def ask(query=""):
        request = Request.parse(
            "GET", f"/computeMetadata/v1/instance/preempted?{query}", headers={"metadata-flavor": "Google"}
        )
        return gcp.metadata(gcp.machine("head"), request)

    before = ask()
    threading.Timer(0.05, gcp.evict, ["head"]).start()
    assert (before.body, ask(f"wait_for_change=true&last_etag={before.headers['ETag']}").body) == (b"FALSE", b"TRUE")
    gcp.evict("head", notice=0)
    assert api.names(filter="status = TERMINATED") == ["head"]


def test_a_stopped_instance_gives_up_its_address_and_can_become_an_image(gcp, api):
    metadata = {"items": [{"key": "enable-guest-attributes", "value": "TRUE"}]}
    api.do("POST", f"{ZONE}/instances", instance(metadata=metadata, networkInterfaces=[{"accessConfigs": [{}]}]))
    head, image = f"{ZONE}/instances/head", {"name": "baked", "family": "ray", "sourceDisk": f"{ZONE}/disks/head"}
    (key,) = api.send("GET", f"{head}/getGuestAttributes", queryPath="hostkeys/")["queryValue"]["items"]
    assert key["value"] in api.send("GET", f"{head}/serialPort")["contents"]
    with pytest.raises(ApiError, match="already being used"):
        api.send("POST", "global/images", image)
    api.do("POST", f"{head}/stop")
    assert gcp.vms()[0]["public_address"] is None
    api.do("POST", "global/images", image)
    api.do("POST", f"{head}/start")
    assert gcp.vms()[0]["public_address"] and api.send("GET", "global/images/family/ray")["name"] == "baked"


def test_labels_change_only_with_the_current_fingerprint(api):
    api.do("POST", f"{ZONE}/instances", instance())
    change = {"labels": {"a": "b"}, "labelFingerprint": api.send("GET", f"{ZONE}/instances/head")["labelFingerprint"]}
    api.do("POST", f"{ZONE}/instances/head/setLabels", change)
    assert api.names(filter="labels.a = b") == ["head"]
    with pytest.raises(ApiError, match="412"):
        api.send("POST", f"{ZONE}/instances/head/setLabels", change)


def test_zones_differ_in_their_gpus_and_machine_types(api):
    found = api.send("GET", "aggregated/acceleratorTypes", filter="name = nvidia-tesla-t4")["items"]
    assert "acceleratorTypes" in found[ZONE] and "warning" in found["zones/us-central1-c"]
    assert api.send("GET", f"{ZONE}/machineTypes/a2-highgpu-2g")["accelerators"][0]["guestAcceleratorCount"] == 2
    with pytest.raises(ApiError, match="404"):
        api.send("GET", "zones/us-central1-c/machineTypes/a2-highgpu-2g")
    assert api.send("GET", "projects/lab-project")["quotas"][1]["metric"] == "GPUS_ALL_REGIONS"


def test_only_a_stopped_instance_changes_its_machine_type(gcp, api):
    api.do("POST", f"{ZONE}/instances", instance())
    change = "POST", f"{ZONE}/instances/head/setMachineType", {"machineType": f"{ZONE}/machineTypes/n2-standard-4"}
    with pytest.raises(ApiError, match="resourceNotReady"):
        api.send(*change)
    api.do("POST", f"{ZONE}/instances/head/stop")
    request_id = str(uuid.uuid4())
    name = api.do(*change, requestId=request_id)["name"]
    assert gcp.vms()[0]["size"] == "n2-standard-4"
    found = api.send("GET", "aggregated/operations", filter=f'(name = "{name}") OR (status != DONE)')["items"]
    assert [operation["clientOperationId"] for operation in found[ZONE]["operations"]] == [request_id]

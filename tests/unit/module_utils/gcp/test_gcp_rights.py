"""The head's service account, and what the head can do with it."""

import json

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError, NoRights
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp import names
from cloud_driver import JOIN_KEY, PUBLIC_KEY, as_head, fill, use

PROJECT = "projects/lab-project"
INSTANCES = f"{PROJECT}/zones/us-central1-a/instances"
DEFAULTS, LIMIT = {"autoscaler": None}, {"autoscaler": None, "idle_minutes": 30}


def account(gcp, name, role=None):
    email = gcp.call("POST", f"/v1/{PROJECT}/serviceAccounts", {"accountId": name})["email"]
    if role:
        bindings = [{"role": role, "members": [f"serviceAccount:{email}"]}]
        gcp.call("POST", f"/v1/{PROJECT}:setIamPolicy", {"policy": {"bindings": bindings}})
    return email


@pytest.fixture
def connect(gcp):
    return lambda run: as_head(gcp, run)


def test_a_head_scales_its_own_vms_only_and_a_rerun_changes_nothing(gcp, fleet, connect):
    account(gcp, "colleague", "roles/viewer")
    before = gcp.resources()
    gpu = {"size": ["n1-standard-4", "n1-standard-8"], "gpu": "nvidia-tesla-t4", "gpu_count": 2, "max": 2}
    file = {"pools": {"cpu": {"max": 3}, "gpu": gpu, "big": {"size": "a2-highgpu-1g", "max": 1}}}
    run = fleet.up(settings=DEFAULTS, **file)
    handover = run.results["handover"]
    shapes = {name: (pool["cpus"], pool["gpus"], pool["gpu_type"]) for name, pool in handover["pools"].items()}
    assert shapes == {"cpu": (2, 0, None), "gpu": (4, 2, "T4"), "big": (12, 1, "A100")}
    assert JOIN_KEY not in json.dumps(handover)

    gcp.publish_image("ubuntu-os-cloud", "ubuntu-2404-lts-amd64", "newer")
    head = connect(run)
    fill(head, "cpu", 3)
    made = json.dumps(gcp.writes()[-1]["body"])
    assert "v20261201" in made and PUBLIC_KEY in made and JOIN_KEY in made
    head.delete(head.members("cpu")[:1])
    assert head.lacking() == [] and len(fleet.workers(**file)) == 2
    assert not gcp.may("demo-head", "compute.instances.setMetadata", f"{PROJECT}/zones/us-central1-a/instances/db")
    assert not gcp.may("demo-head", "compute.projects.setCommonInstanceMetadata", PROJECT)

    gcp.clear_requests()
    again = fleet.up(settings=DEFAULTS, **file)
    assert (again.changed, gcp.writes(), again.results["handover"]) == (False, [], handover)
    fleet.down(**file)
    assert gcp.resources() == before


def test_a_head_has_no_right_on_a_cluster_whose_name_starts_like_its_own_vms(gcp, fleet):
    fleet.up(settings=DEFAULTS)
    for name in ("demo-2", "demo-cpu", "demo-head"):
        fleet.up(name=name, pools={"cpu": {"count": 1}})
    allowed = {
        vm["name"] for vm in gcp.vms() if gcp.may("demo-head", "compute.instances.delete", f"{INSTANCES}/{vm['name']}")
    }
    assert len(gcp.vms()) == 9 and allowed == {vm.name for vm in fleet.vms()}


def test_a_worker_whose_name_the_heads_rights_do_not_cover_is_replaced(fleet, connect, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(names, "workers", lambda cluster, pool: f"{cluster}-{pool}")
        fleet.up()
    with pytest.raises(InputError, match=r"(?s)pools.cpu: name prefix.*ray_allow_replace"):
        fleet.up()
    connect(fleet.up(settings=LIMIT, allow_replace=True)).remove()
    assert fleet.vms() == []


def test_a_new_account_is_waited_for_and_late_rights_are_no_refusal(gcp, fleet, connect):
    gcp.configure(rights_delay=600)
    unknown = "Service account demo-ray-head@lab-project.iam.gserviceaccount.com does not exist."
    gcp.fail("POST", "lab-project:setIamPolicy", message=unknown)
    gcp.fail("POST", "lab-project:setIamPolicy", status=409, code="ABORTED")
    gcp.fail("POST", "/instances$", message=unknown)
    run = fleet.up(settings=LIMIT)
    assert run.results["handover"]["scale"] and len(fleet.vms()) == 3
    head = connect(run)
    placement = head.cluster.pools["cpu"].placements[0]
    for call in (head.vms, lambda: head.grow("cpu", placement, 1), head.remove):
        with pytest.raises(NoRights, match="forbidden"):
            call()
    assert head.lacking() == ["compute.instances.list"]


def test_a_head_uses_a_shared_subnet_a_private_image_and_a_pools_account(gcp, fleet, connect):
    host = "projects/lab-host"
    gcp.call("POST", f"{host}/global/networks", {"name": "shared", "autoCreateSubnetworks": True})
    gcp.call("POST", f"{host}/global/images", {"name": "golden-1", "family": "golden"})
    pool = {"image": f"{host}/global/images/family/golden", "service_account": account(gcp, "trainer"), "max": 2}
    file = {"network": {"subnet": f"{host}/regions/us-central1/subnetworks/shared"}, "pools": {"cpu": pool}}
    before = gcp.resources()
    head = connect(fleet.up(settings=LIMIT, **file))
    fill(head, "cpu", 2)
    assert len(fleet.workers(**file)) == 2
    head.remove()
    fleet.down(**file)
    assert gcp.resources() == before


@pytest.mark.parametrize("role", ["roles/editor", "roles/compute.admin"])
def test_who_may_not_grant_roles_gets_a_notice_unless_a_setting_needs_them(gcp, fleet, monkeypatch, role):
    use(monkeypatch, gcp.add_caller("dev", [role]))
    with pytest.raises(InputError, match=r"ray_idle_minutes needs rights.*name an account that has roles/compute\."):
        fleet.up(settings=LIMIT)
    assert gcp.writes() == []
    run = fleet.up(settings=DEFAULTS)
    assert "runs without the autoscaler" in run.text and not run.results["handover"]["scale"]
    assert not fleet.up(settings=DEFAULTS).changed
    assert fleet.down()[1] == [] and gcp.resources() == []


def test_a_project_that_allows_no_new_account_still_gets_its_cluster(gcp, fleet):
    gcp.fail("POST", "serviceAccounts$", code="FAILED_PRECONDITION", message="Creation is not allowed.")
    run = fleet.up(settings=DEFAULTS)
    assert "Creation is not allowed" in run.text and not run.results["handover"]["scale"] and len(fleet.vms()) == 3


def test_a_network_that_reaches_only_compute_engine_is_enough_for_a_cluster(gcp, fleet):
    gcp.fail("*", "^/v1/", status=503, code="UNAVAILABLE", times=None)
    run = fleet.up(settings=DEFAULTS)
    assert "without the autoscaler" in run.text and "UNAVAILABLE" in run.text and len(fleet.vms()) == 3
    assert "until you run this again" in fleet.down()[1][0] and gcp.resources() == []


def test_an_editor_can_name_an_account_that_has_the_rights(gcp, fleet, connect, monkeypatch):
    weak, strong = account(gcp, "weak-one"), account(gcp, "strong-one", "roles/compute.instanceAdmin.v1")
    use(monkeypatch, gcp.add_caller("dev", ["roles/editor"]))
    with pytest.raises(InputError, match=r"weak-one.* lacks roles/compute.instanceAdmin.v1"):
        fleet.up(settings=LIMIT, head={"service_account": weak})
    fill(connect(fleet.up(settings=LIMIT, head={"service_account": strong})), "cpu", 3)
    assert len(fleet.workers()) == 3 and not any("setIamPolicy" in request["path"] for request in gcp.writes())


def test_a_running_head_is_restarted_for_its_account_only_with_consent(gcp, fleet, connect, monkeypatch):
    fleet.up()
    vms = [vm.identity for vm in fleet.vms()]
    run = fleet.up(settings=DEFAULTS, allow_replace=True)
    assert "-e ray_allow_replace=true -e ray_autoscaler=true" in run.text and not run.changed
    with pytest.raises(InputError, match="only to a stopped VM"):
        fleet.up(settings=LIMIT)
    run = fleet.up(settings=LIMIT, allow_replace=True)
    assert [vm.identity for vm in fleet.vms() if vm.state == "running"] == vms and connect(run).lacking() == []

    with monkeypatch.context() as patch:
        use(patch, gcp.add_caller("colleague", ["roles/compute.admin"]))
        run = fleet.up(settings=LIMIT)
        assert run.results["handover"]["scale"] and not run.changed
    fleet.up(settings={"autoscaler": False})
    assert "iam#binding" not in {item["type"] for item in gcp.resources()}


def test_a_head_removes_the_workers_and_then_itself_and_up_works_again(gcp, fleet, connect):
    run = fleet.up(settings=LIMIT)
    assert "deletes the workers and then itself" in run.text
    connect(run).remove()
    assert gcp.writes()[-1]["path"].endswith("/demo-head")
    assert not {"compute#instance", "compute#disk"} & {item["type"] for item in gcp.resources()}
    assert connect(fleet.up(settings=LIMIT)).lacking() == [] and len(fleet.workers()) == 2


def test_a_rerun_keeps_a_replacement_until_the_file_changes(fleet, connect):
    fill(connect(fleet.up(settings=DEFAULTS, pools={"cpu": {"count": 2}})), "cpu", 3)
    assert not fleet.up(settings=DEFAULTS, pools={"cpu": {"count": 2}}).changed and len(fleet.workers()) == 3
    fleet.up(settings=DEFAULTS, pools={"cpu": {"count": 1}})
    assert len(fleet.workers()) == 1


def test_a_rerun_leaves_alone_what_the_autoscaler_does_meanwhile(fleet, connect):
    file = {"pools": {"cpu": {"initial": 2, "max": 4}}}
    head = connect(fleet.up(settings=DEFAULTS, **file))
    run = fleet.plan(settings=DEFAULTS, **file).stage("create")
    head.delete(head.members("cpu"))
    run.stage("settle")
    assert head.members("cpu") == []
    fill(head, "cpu", 4)
    assert not run.stage("shrink").changed and len(head.members("cpu")) == 4


def test_nodes_may_use_the_bucket_and_nothing_else(gcp, fleet, connect):
    buckets = gcp.add_bucket("other"), gcp.add_bucket("runs")
    with pytest.raises(InputError, match="no such bucket"):
        fleet.up(settings={"storage_path": "gs://absent"})
    settings = {**LIMIT, "storage_path": "gs://runs/a"}
    head = connect(fleet.up(settings=settings))
    fill(head, "cpu", 3)
    for vm in fleet.vms():
        assert [gcp.may(vm.name, "storage.objects.create", bucket) for bucket in buckets] == [False, True]
        assert gcp.may(vm.name, "compute.instances.list", PROJECT) == (vm.pool == "head")
    assert not fleet.up(settings=settings).changed
    head.remove()
    fleet.down()
    assert gcp.resources() == []


def test_up_after_down_has_its_accounts_again_although_their_names_read_as_forbidden(gcp, fleet, connect):
    settings = {**LIMIT, "storage_path": gcp.add_bucket("runs")}
    fleet.up(settings=settings)
    fleet.down()
    gcp.configure(account_delay=0.3)
    run = fleet.up(settings=settings)
    fill(connect(run), "cpu", 3)
    assert run.results["handover"]["scale"] and len(fleet.workers()) == 3


def test_down_finishes_quietly_after_one_that_got_as_far_as_the_accounts(gcp, fleet):
    fleet.up(settings=DEFAULTS)
    fleet.connect().accounts.destroy([], check=False)
    assert fleet.down()[1] == [] and gcp.resources() == []


def test_a_first_run_that_fails_takes_back_an_account_that_is_too_new_to_be_read(gcp, fleet):
    gcp.configure(account_delay=0.5)
    gcp.fail("POST", "global/networks$")
    with pytest.raises(CloudError, match="Everything that this run made has been removed"):
        fleet.up(settings=DEFAULTS)
    assert gcp.resources() == []


@pytest.fixture
def log_in(gcp, monkeypatch):
    monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", f"{gcp.url}/token")
    return lambda roles, quota_project: use(monkeypatch, gcp.add_person("ada", roles, quota_project))


@pytest.mark.parametrize("quota_project", [None, "an-earlier-project"])
def test_a_login_with_gcloud_works_whatever_its_quota_project(gcp, fleet, log_in, recwarn, quota_project):
    log_in({"lab-project": ["roles/owner"], "an-earlier-project": ["roles/owner"]}, quota_project)
    assert fleet.up(settings=LIMIT).results["handover"]["scale"]
    assert fleet.down()[1] == [] and gcp.resources() == []
    assert not [warning for warning in recwarn if "quota project" in str(warning.message)]


def test_who_may_not_use_the_projects_quota_learns_which_project_lacks_the_api(fleet, log_in):
    log_in({"lab-project": ["roles/compute.admin"], "an-earlier-project": ["roles/owner"]}, "an-earlier-project")
    text = fleet.up(settings=DEFAULTS).text
    assert "not been used in project an-earlier-project" in text and "set-quota-project" in text


def test_nodes_may_use_each_mounted_bucket(gcp, fleet):
    buckets = [gcp.add_bucket(name) for name in ("one", "other", "two")]
    with pytest.raises(InputError, match=r"ray_bucket_mounts.*no such bucket"):
        fleet.up(settings={"bucket_mounts": {"/mnt/a": "gs://absent"}})
    settings = {"bucket_mounts": {"/mnt/a": "gs://one", "/mnt/b": "gs://two/set", "/mnt/c": "s3://other"}}
    fleet.up(settings=settings)
    assert {tuple(gcp.may(vm.name, "storage.objects.create", each) for each in buckets) for vm in fleet.vms()} == {
        (True, False, True)
    }
    assert not fleet.up(settings=settings).changed
    fleet.down()
    assert gcp.resources() == []

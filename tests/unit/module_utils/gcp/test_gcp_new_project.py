"""A project as Google first hands it out, and the sizes that are chosen for a file that names none."""

import re

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.quota_check import check_quota
from cloud_driver import ROOT, as_head, fill, use

EXAMPLE = (ROOT / "inventories/gcp/cluster.rayfleet.yml").read_text()
DEFAULTS = {"autoscaler": None}
ENABLE = "gcloud services enable " + " ".join(
    f"{name}.googleapis.com" for name in ("compute", "iam", "cloudresourcemanager", "cloudbilling")
)


def keys(text):
    return {key: value for key, value in yaml.safe_load(text).items() if key != "plugin"}


def sizes(fleet):
    return {vm.pool: vm.placement.size for vm in fleet.vms()}


@pytest.fixture
def new(gcp):
    gcp.new_account()
    gcp.configure(service_delay=0.1, account_delay=0.1)


def test_the_example_comes_up_goes_down_and_comes_up_again(new, gcp, fleet):
    file = keys(EXAMPLE)
    assert fleet.vms(**file) == [] and fleet.down(**file) == ([], []) and gcp.writes() == []
    for first in (True, False):
        run = fleet.up(settings=DEFAULTS, **file)
        assert ("rayfleet had to enable compute.googleapis.com" in run.text) == first
        assert run.results["handover"]["scale"] and len(fleet.vms(**file)) == 3
        assert not fleet.up(settings=DEFAULTS, **file).changed
        assert fleet.down(**file)[1] == [] and gcp.resources() == []


def test_check_enables_nothing_and_gives_the_command(new, gcp, ansible):
    output = ansible.run("ansible-playbook", "site.yml", "-i", "inventories/gcp", "--check").stdout
    assert f"{ENABLE} --project lab-project" in " ".join(output.split()) and gcp.writes() == []


def test_a_bake_finds_no_image_and_so_gets_as_far_as_its_builder(new, fleet):
    assert fleet.connect().images(None).find("baked") is None
    with pytest.raises(CloudError, match="has not been used"):
        fleet.connect().images("lab-host").find("baked")


def test_only_the_apis_that_the_cluster_needs_are_enabled(new, gcp, fleet):
    fleet.up(settings={"autoscaler": False})
    assert gcp.settings.disabled_services == ["cloudresourcemanager", "iam"]


def test_an_api_that_is_enabled_but_has_not_heard_so_is_waited_for_and_hides_no_vm(gcp, fleet):
    fleet.up()
    gcp.configure(disabled_services=["compute"], service_delay=0.3)
    fleet.connect().prerequisites().setups[0].apply()
    assert len(fleet.vms()) == 3


def test_an_api_that_this_run_has_enabled_is_waited_for_though_service_usage_throttles(gcp, fleet):
    fleet.up()
    gcp.configure(disabled_services=["compute"], service_delay=0.3)
    cloud = fleet.connect()
    cloud.prerequisites().setups[0].apply()
    gcp.throttle("GET", "/services/compute", times=None)
    assert len(cloud.vms()) == 3


def test_a_throttled_question_about_an_api_is_asked_again(new, gcp, fleet):
    gcp.throttle("GET", "/services/compute", times=2)
    (setup,) = fleet.connect().prerequisites().setups
    assert setup.required and "compute.googleapis.com" in setup.action


def test_all_that_only_the_user_can_fix_comes_at_once(new, gcp, fleet):
    gcp.configure(public_addresses=False)
    gcp.set_project_metadata("enable-oslogin", "TRUE")
    with pytest.raises(CloudError) as caught:
        fleet.up(settings=DEFAULTS, **keys(re.sub(r"# (gpu:|  )", r"\1", EXAMPLE)))
    text = str(caught.value)
    assert "3 problems stop this cluster" in text and "gcloud compute os-login ssh-keys add" in text
    assert "orgpolicies/compute-vmExternalIpAccess?project=lab-project" in text
    for quota in ("GPUS_ALL_REGIONS", "NVIDIA_L4_GPUS", "SSD_TOTAL_GB"):
        assert f"Ask for more {quota}: https://console.cloud.google.com/iam-admin/quotas?project=lab-project" in text
    assert gcp.resources() == [] and [call["path"].rpartition(":")[2] for call in gcp.writes()] == ["batchEnable"]


def test_the_examples_gpu_pool_comes_up_where_there_is_quota(fleet):
    file = keys(re.sub(r"# (gpu:|  )", r"\1", EXAMPLE))
    run = fleet.up(settings=DEFAULTS, **file)
    assert run.results["handover"]["pools"]["gpu"]["gpu_type"] == "L4" and "deprecated" not in run.text


def test_a_project_without_billing_gets_the_link(new, gcp, fleet):
    gcp.configure(billing=False)
    with pytest.raises(CloudError, match=r"billing/linkedaccount\?project=lab-project"):
        fleet.up()


def test_who_may_not_enable_compute_engine_gets_the_role_and_the_command(new, gcp, fleet, monkeypatch):
    use(monkeypatch, gcp.add_caller("admin", ["roles/compute.admin"]))
    with pytest.raises(CloudError, match=f"(?s)serviceUsageAdmin.*{ENABLE}"):
        fleet.up(settings=DEFAULTS)


def test_who_may_not_enable_iam_gets_a_cluster_without_the_autoscaler(gcp, fleet, monkeypatch):
    gcp.configure(disabled_services=["iam"])
    use(monkeypatch, gcp.add_caller("admin", ["roles/compute.admin"]))
    text = fleet.up(settings=DEFAULTS).text
    assert "runs without the autoscaler" in text and "gcloud services enable iam" in text and "had to" not in text


@pytest.mark.parametrize(
    ("file", "quotas", "head", "pool"),
    [
        ({}, {}, "e2", "e2"),
        ({"zone": "us-east1-d"}, {}, "n2d", "n2d"),
        ({}, {"CPUS": 0, "N2D_CPUS": 0}, "n2", "n2"),
        ({}, {"CPUS": 4}, "e2", "n2d"),
        ({"image": "ubuntu-arm64"}, {}, "t2a", "t2a"),
        ({"pools": {"cpu": {"size": "e2-standard-2", "count": 4}}}, {}, "n2d", "e2"),
    ],
)
def test_a_size_that_the_file_leaves_open_is_one_that_the_project_can_have(new, gcp, fleet, file, quotas, head, pool):
    for name, limit in quotas.items():
        gcp.set_quota(name, limit)
    assert "not offered" not in fleet.up(**file).text
    assert sizes(fleet) == {"head": f"{head}-standard-2", "cpu": f"{pool}-standard-2"}
    assert check_quota(fleet.connect(**file))["problems"] == []


def test_a_running_cluster_keeps_its_sizes_even_in_an_empty_pool(new, gcp, fleet):
    gcp.set_quota("CPUS", 0)
    file = {"settings": DEFAULTS, "pools": {"cpu": {"max": 2}}}
    first = fleet.up(**file).results["handover"]
    gcp.set_quota("CPUS", 8)
    rerun = fleet.up(**file)
    assert not rerun.changed and rerun.results["handover"] == first
    fill(as_head(gcp, rerun), "cpu", 1)
    assert sizes(fleet) == {"head": "n2d-standard-2", "cpu": "n2d-standard-2"}
    fleet.up(settings=DEFAULTS, pools={"cpu": {"count": 2}})
    assert [vm.placement.size for vm in fleet.workers()] == ["n2d-standard-2"] * 2


def test_a_size_that_the_file_names_is_never_exchanged(new, gcp, fleet):
    gcp.set_quota("CPUS", 0)
    with pytest.raises(CloudError, match="needs 2 of the quota CPUS, and 0 is left"):
        fleet.up(head={"size": "e2-standard-2"})

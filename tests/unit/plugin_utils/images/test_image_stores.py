"""Capture and look-up against the stand-ins, whose VMs are only records here."""

import json
import subprocess
import time

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud import builders, cleanup_watchdog, images
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.builders import Job
from ansible_collections.rayfleet.cluster.plugins.module_utils._cloud.model import CloudError
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from cloud_driver import PUBLIC_KEY, Driver, as_head, fill

pytestmark = pytest.mark.providers

BASES = {
    "azure": "Canonical:ubuntu-24_04-lts:server:latest",
    "gcp": "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
    "aws": "ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id",
}


def name(on, inputs="first"):
    return images.name_of("demo", BASES[on.name], {"inputs": inputs})


def start(on, store=None, **keys):
    provider, place = on.driver.provider, on.driver.connect(**keys).images(store)
    builder = provider.connect(builders.cluster_of(on.driver.cluster(**keys), ["head"]))
    builders.start(provider, place, [(Job(name(on), ["head"]), builder)], [PUBLIC_KEY])
    return place, builder


def bake(on, store=None, **keys):
    place, builder = start(on, store, **keys)
    made = place.capture(name(on), builder)
    builder.destroy(False)
    return made


class Baked(Driver):
    """Its runs look for one image for the head and every pool."""

    def __init__(self, on, inputs="first", required=(), store=None):
        self._image = name(on, inputs)
        self._recipes = {"store": store, "required": dict.fromkeys(required, "ray_image_roles is set")}
        super().__init__(on.name, self._recipes, pools={"cpu": {"count": 1}})

    def cluster(self, **keys):
        cluster = super().cluster(**keys)
        self._recipes["names"] = dict.fromkeys(cluster.machines, self._image)
        return cluster


def creates(on, image):
    """How many requests for VMs have named this image."""
    return sum(f'"{image}"' in json.dumps(call["body"]) for call in on.stand_in.writes())


def test_the_head_and_the_pool_boot_from_the_newest_version_which_outlives_them(on):
    older, newest = bake(on), bake(on)
    on.stand_in.clear_requests()
    assert f"Baked image: {newest} (for head, pools.cpu)." in Baked(on).up().lines
    assert (creates(on, newest), creates(on, older)) == (2, 0)
    Baked(on).down()
    assert on.driver.connect().images(None).find(name(on))["id"] == newest


def test_the_head_starts_workers_from_the_baked_image_with_its_own_rights(on):
    made, file = bake(on), {"settings": {"autoscaler": True}, "pools": {"cpu": {"max": 1, "spot": False}}}
    run = Baked(on).up(**file)
    fill(as_head(on.stand_in, run), "cpu", 1)
    assert creates(on, made) == 2 and len(Baked(on).workers()) == 1
    assert not Baked(on).up(**file).changed
    Baked(on).down()
    assert not any("role" in item["type"] or "iam#" in item["type"] for item in on.stand_in.resources())


def test_an_image_that_appears_or_stops_matching_replaces_no_vm(on):
    Baked(on).up()
    made = bake(on)
    assert not Baked(on).up().changed
    pools = {"cpu": {"count": 1}, "late": {"count": 1}}
    on.stand_in.clear_requests()
    Baked(on).up(pools=pools)
    assert creates(on, made) == 1
    assert not Baked(on, "other").up(pools=pools).changed


def test_a_pool_that_no_longer_matches_boots_from_the_base_image(on):
    made = bake(on)
    Baked(on).up()
    on.stand_in.clear_requests()
    Baked(on, "other").up(pools={"cpu": {"count": 1}, "late": {"count": 1}})
    assert creates(on, made) == 0 and len(Baked(on).vms()) == 3


def test_another_base_image_still_needs_consent_on_baked_vms(on):
    bake(on)
    Baked(on).up()
    with pytest.raises(InputError, match="ray_allow_replace"):
        Baked(on, "other").plan(image="ubuntu-22.04")


def test_a_caller_who_may_not_read_images_goes_on_without_unless_one_is_required(on):
    made, code = bake(on), "UnauthorizedOperation" if on.name == "aws" else "AuthorizationFailed"
    # On AWS one call reads all images, so the fault spares the one that names the base.
    path, body = "/galleries/|lab-project/global/images$|DescribeImages", "Owners" * (on.name == "aws")
    on.stand_in.fail("GET", path, 403, code, times=None, body=body)
    with pytest.raises(InputError, match=rf"pools\.cpu needs a baked image.*{code}"):
        Baked(on, required=["cpu"]).plan()
    on.stand_in.clear_requests()
    assert "Going on without" in Baked(on).up().text
    assert creates(on, made) == 0


def test_a_required_image_that_is_missing_is_refused_before_anything_is_made(on):
    with pytest.raises(InputError, match=f"ray_image_roles is set.*no image {name(on)}.*Run the bake playbook"):
        Baked(on, required=["cpu"]).plan()
    assert on.stand_in.writes() == []


def test_a_missing_base_image_is_refused_before_anything_is_made(on):
    missing = {"azure": "Canonical:nothing:server:latest", "gcp": "global/images/nothing", "aws": "ssm:/nothing"}[
        on.name
    ]
    with pytest.raises(InputError, match=f"The builder for head cannot be made.*{missing}"):
        start(on, image=missing)
    assert on.stand_in.writes() == []


def test_an_image_of_another_format_is_passed_over(on, monkeypatch):
    wanted = name(on)
    bake(on)
    monkeypatch.setattr(images, "FORMAT", 2)
    assert on.driver.connect().images(None).find(wanted) is None


def test_an_image_that_is_larger_than_a_pools_disk_is_not_used_for_it(on):
    made = bake(on, head={"disk_gb": 100})
    run = Baked(on).up(pools={"cpu": {"count": 1, "disk_gb": 50}})
    assert f"Baked image: {made} (for head)." in run.lines and "needs a disk_gb of 100" in run.text


@pytest.mark.parametrize("on", ["azure"], indirect=True)
def test_an_image_claims_only_its_bases_disk_controllers_and_its_managed_image_goes_with_the_builder(on):
    keys = {"image": "dsvm", "resource_group": "shared"}
    on.stand_in.fail("DELETE", "Microsoft.Compute/images/", 409, "Conflict")
    bake(on, **keys)
    assert on.driver.connect(**keys).images(None).find(name(on))["controllers"] == ["SCSI"]
    assert "Microsoft.Compute/images" not in [item["type"] for item in on.stand_in.resources()]


def test_a_failed_capture_leaves_nothing(on):
    place, builder = start(on)
    on.stand_in.fail("*", r"/versions/\d|global/images$|CreateImage", 400, "InternalError", late=True, times=None)
    with pytest.raises(CloudError, match=r"Injected\."):
        place.capture(name(on), builder)
    on.stand_in.clear_faults()
    builder.destroy(False)
    place.clean_up([name(on)])
    assert on.stand_in.resources() == []


@pytest.mark.parametrize("on", ["azure"], indirect=True)
def test_images_stay_in_the_files_own_resource_group_or_the_gallery_named(on):
    assert "/resourceGroups/mine/" in bake(on, resource_group="mine")
    made = bake(on, "shared/team.images")
    assert "/resourceGroups/shared/providers/Microsoft.Compute/galleries/team.images/" in made
    assert made in Baked(on, store="shared/team.images").plan().text
    with pytest.raises(InputError, match="ray_image_store is 'a/b-c'"):
        Baked(on, store="a/b-c").plan()


def test_builders_are_deleted_when_their_bake_dies_and_a_second_bake_is_kept_away(on, tmp_path):
    cluster, folder = on.driver.cluster(), tmp_path / "state/bake"
    folder.mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as run:
        cleanup_watchdog.start(folder, run.pid, on.name, cluster)
        start(on)
        with pytest.raises(InputError, match="Another bake of demo is running"):
            cleanup_watchdog.start(folder, run.pid, on.name, cluster)
    deadline = time.monotonic() + 120
    while folder.exists():
        assert time.monotonic() < deadline, (folder / "cleanup.log").read_text()
        time.sleep(0.05)
    assert [vm["state"] for vm in on.stand_in.vms()] == ["gone"]

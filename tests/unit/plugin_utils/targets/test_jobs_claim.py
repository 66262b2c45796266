"""Which head gets the claim for its jobs' folders, and when `down` may delete that."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import manifests
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.api import ApiError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.jobs_claim import JobsClaim
from kube_driver import pod_specs, session

LABELS = {"app.kubernetes.io/managed-by": "rayfleet", "rayfleet/cluster": "ray"}
DATA = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}


def stored(phase="Bound", labels=LABELS, **annotations):
    metadata = {"name": "ray-jobs", "labels": labels, "annotations": annotations}
    return {"kind": "PersistentVolumeClaim", "metadata": metadata, "status": {"phase": phase}}


class Api:
    namespace = "default"

    def __init__(self, claim=None, refusal=None, openshift=False):
        self.claim, self.refusal, self.openshift = claim, refusal, openshift

    def get(self, *_):
        return self.claim

    def may(self, *_):
        return True

    def user(self):
        return "me"

    def read(self, _):
        return self.openshift

    def apply(self, _, dry_run):
        assert dry_run
        if self.refusal:
            raise self.refusal
        return {"spec": {"storageClassName": "standard"}}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def claim_of(api, **file):
    made = session(**file)
    made.api = api
    return JobsClaim(made), made


def attached(api, live=None, **file):
    claim, made = claim_of(api, **file)
    ray = claim.attach(manifests.ray(made.desired("default")), live)
    pod = pod_specs(ray)["head"]
    [volume] = [each for each in pod["volumes"] if each["name"] == "rayfleet-jobs"]
    return ray, volume.get("persistentVolumeClaim", {}).get("claimName"), pod.get("securityContext"), claim.due


@pytest.mark.parametrize(
    ("api", "pod", "context"),
    [
        (Api(), {}, {"fsGroup": 100, "fsGroupChangePolicy": "OnRootMismatch"}),
        (Api(), {"volumes": [DATA], "securityContext": {"fsGroup": 7}}, {"fsGroup": 7}),
        (Api(openshift=True), {"volumes": [DATA]}, None),
    ],
)
def test_a_new_head_gets_a_claim_in_which_rays_user_can_write(api, pod, context):
    _, name, found, due = attached(api, head={"pod": pod})
    assert (name, found, len(due)) == ("ray-jobs", context, 1)


@pytest.mark.parametrize(
    ("api", "file"),
    [
        (Api(refusal=ApiError("exceeded quota", 403)), {}),
        (Api(), {"team": {"name": "vision", "quota": {"requests.storage": "1Gi"}}}),
        (Api(), {"head": {"pod": {"volumes": [DATA], "securityContext": {"runAsNonRoot": True}}}}),
        (Api(), {"head": {"pod": {"volumes": [{"name": "rayfleet-jobs", "emptyDir": {}}]}}}),
    ],
)
def test_a_head_that_cannot_or_should_not_have_it_is_left_as_it_is(api, file):
    _, name, context, due = attached(api, **file)
    assert (name, due) == (None, []) and "fsGroup" not in (context or {})


def test_a_small_quota_gets_a_small_claim():
    [claim] = attached(Api(), team={"name": "vision", "quota": {"requests.storage": "19Gi"}})[3]
    assert claim["spec"]["resources"]["requests"] == {"storage": "5Gi"}


def test_beside_a_volume_of_the_users_only_the_claim_is_opened_to_rays_user():
    ray, name, context, _ = attached(Api(), head={"pod": {"volumes": [DATA]}})
    [opener] = pod_specs(ray)["head"]["initContainers"]
    assert (name, context) == ("ray-jobs", {"supplementalGroups": [100]})
    assert [each["name"] for each in opener["volumeMounts"]] == ["rayfleet-jobs"]


def test_a_head_keeps_its_claim_and_a_later_volume_of_the_users_keeps_its_owner():
    live = attached(Api())[0]
    assert attached(Api(stored()), live)[::3] == (live, [])
    changed = attached(Api(stored()), live, head={"pod": {"volumes": [DATA]}})
    assert changed[1:] == ("ray-jobs", {"supplementalGroups": [100]}, [])
    assert len(attached(Api(), live)[3]) == 1


def test_down_deletes_only_our_own_claim():
    def deletes(claim, **file):
        return bool(claim_of(Api(claim), **file)[0].to_delete(False))

    taken_over = {"volumes": [{"name": "rayfleet-jobs", "persistentVolumeClaim": {"claimName": "ray-jobs"}}]}
    assert deletes(stored()) and not deletes(stored(labels={})) and not deletes(stored(), head={"pod": taken_over})
    with pytest.raises(InputError, match="is not yours"):
        deletes(stored(**{"rayfleet/owner": "owner ada"}), vars={"ray_force": True})

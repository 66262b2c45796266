"""The operator that we install with Helm, on a Kubernetes that has never seen KubeRay."""

import functools
import http.server
import os
import subprocess
import threading
from pathlib import Path

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import waiting
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.operator import Operator
from kube_driver import down, eventually, session, up
from lab.kubernetes.server import writes

pytestmark = pytest.mark.full
CRDS = "customresourcedefinitions"
SMALL = {"pools": {}, "vars": {"ray_join_timeout": 180}}


@pytest.fixture(scope="module", autouse=True)
def bare(client):
    client.delete(CRDS, None)
    eventually(lambda: not client.list(CRDS))
    yield
    eventually(lambda: not client.list(CRDS))
    for path in Path(os.environ["RAYFLEET_KUBERAY_CHART"], "crds").iterdir():
        client.create(CRDS, path.read_bytes(), kind="application/yaml")
    eventually(lambda: all(client.get(plural) for plural in ("rayclusters", "rayjobs", "rayservices")))
    # Discovery lists a kind a moment after it is served.
    eventually(lambda: Operator(session()).is_served())


@pytest.fixture
def repository(tmp_path):
    """A Helm repository with the lab's chart in two versions."""
    for version in ("1.7.0", "1.8.0"):
        subprocess.run(
            ["helm", "package", os.environ["RAYFLEET_KUBERAY_CHART"], "--version", version], cwd=tmp_path, check=True
        )
    subprocess.run(["helm", "repo", "index", tmp_path], check=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_what_is_missing_is_named_and_nothing_is_left_behind(client, monkeypatch):
    with pytest.raises(InputError, match=r"does not serve ray.io/v1"):
        up(operator={"install": False})
    with pytest.raises(InputError, match=r"operator.chart is '/none'"):
        up(operator={"chart": "/none"})
    with monkeypatch.context() as patch, pytest.raises(InputError, match="helm is not in PATH"):
        patch.setenv("PATH", "/none")
        up()
    assert up(check=True).changed and not down().changed
    with pytest.raises(InputError, match="volumez"):
        up(head={"pod": {"volumez": []}})
    eventually(lambda: not client.list(CRDS))
    assert not client.list("deployments")


def test_it_is_installed_shared_upgraded_and_removed_with_the_last_cluster(client, repository, monkeypatch):
    def image():
        [deployment] = client.list("deployments")
        return deployment["spec"]["template"]["spec"]["containers"][0]["image"]

    operator = {"repository": repository, "namespace": "operators"}
    assert up(name="a", operator=operator, platform="gke", **SMALL).result["ready"]
    for definition in client.list(CRDS):
        assert ("rayfleet", "Apply") in {
            (each["manager"], each["operation"]) for each in definition["metadata"]["managedFields"]
        }
    assert "cloud.google.com/gke-spot" in str(client.list("deployments")[0]["spec"]["template"]["spec"]["affinity"])
    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=r"(?s)operator, .* is not ready.*Failed to pull"),
    ):
        patch.setattr(waiting, "STUCK_SECONDS", 1)
        up(name="a", operator={**operator, "values": {"image": {"tag": "missing"}}}, **SMALL)
    newer = {**operator, "version": "1.8.0", "values": {"image": {"tag": "mine"}}}
    up(name="a", operator=newer, platform="gke", **SMALL)
    before = writes()
    assert not up(name="a", operator=newer, platform="gke", **SMALL).changed and writes() == before
    up(name="b", **SMALL)
    assert image().endswith(":mine")
    with pytest.raises(InputError, match=r"The operator is at 1.8.0"):
        up(name="b", operator=operator, **SMALL)

    assert "operator stays, for RayCluster default/b" in down(name="a", **SMALL).text
    planned = down(name="b", check=True, **SMALL).changes.diff
    assert image()
    removal = down(name="b", **SMALL)
    assert removal.changes.diff == planned, removal.text
    eventually(lambda: not client.list(CRDS) and not client.get("namespaces", "operators"))
    assert not down(name="b", **SMALL).changed


def test_an_installation_whose_helm_was_killed_is_finished(client, monkeypatch):
    chart, labels = os.environ["RAYFLEET_KUBERAY_CHART"], "rayfleet/inputs=a,rayfleet/version=1.7.0"
    options = ["--skip-crds", "--wait", "--set=image.tag=missing", f"--labels={labels}"]
    with subprocess.Popen(["helm", "install", "kuberay-operator", chart, *options]) as helm:
        eventually(lambda: client.list("deployments"))
        helm.kill()
    monkeypatch.setattr(f"{Operator.__module__}._HELM_SECONDS", 1)
    assert up(**SMALL).result["ready"]
    down(**SMALL)
    eventually(lambda: not client.list(CRDS) and not client.list("deployments"))

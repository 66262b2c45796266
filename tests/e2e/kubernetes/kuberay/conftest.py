import os

import pytest
from cloud_driver import Ansible
from kube_driver import Cluster, eventually
from lab.kubernetes.client import Client


@pytest.fixture(scope="session")
def client():
    """The tests' own calls stay out of the log of requests."""
    return Client(os.path.join(os.path.dirname(os.environ["KUBECONFIG"]), "system"))


@pytest.fixture(scope="module", autouse=True)
def no_leftovers(client):
    eventually(lambda: not client.list("pods"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def their_operator(client, no_leftovers):
    labels = {"app.kubernetes.io/name": "kuberay-operator"}
    container = {
        "name": "a",
        "image": "operator",
        "env": [{"name": "RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", "value": "5"}],
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    client.create("deployments", {"metadata": {"name": "theirs", "labels": labels}, "spec": spec}, "kube-system")
    yield
    # No `down` has removed it.
    client.delete("deployments", "theirs", "kube-system")


@pytest.fixture
def cluster(client, their_operator, tmp_path):
    namespace = client.create("namespaces", {"metadata": {"generateName": "test-"}})["metadata"]["name"]
    made = Cluster(client, namespace, Ansible(tmp_path))
    yield made
    for plural in ("rayjobs", "rayclusters"):
        client.delete(plural, None, made.namespace)

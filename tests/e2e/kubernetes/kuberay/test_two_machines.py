"""Another run comes between two steps of this one. They share only the API server, as on two machines."""

import kube_driver
import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import guard
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.down import Down
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.up import Up

pytestmark = [pytest.mark.usefixtures("their_operator"), pytest.mark.full]


def file(value=None):
    return {"pools": {}, "vars": {"ray_env_vars": {"A": value}} if value else {}}


def before(monkeypatch, owner, step, other):
    """Call `other` when the next run comes to that step."""
    original = getattr(owner, step)

    def interrupted(*arguments):
        monkeypatch.setattr(owner, step, original)
        other()
        return original(*arguments)

    monkeypatch.setattr(owner, step, interrupted)


def turns(client, namespace):
    return client.list("secrets", namespace, labelSelector="rayfleet/turn")


def test_a_first_up_has_its_turn_once_it_has_made_the_namespace_and_down_leaves_nothing(client, monkeypatch):
    def others():
        with pytest.raises(InputError, match="is running `up` with other settings"):
            kube_driver.up(namespace="turns", **file("second"))
        with pytest.raises(InputError, match="is running `up` on this cluster"):
            kube_driver.down(namespace="turns")
        assert kube_driver.down(namespace="turns", check=True).changed
        assert kube_driver.up(namespace="turns", check=True, **file("second")).changed
        assert len(turns(client, "turns")) == 1

    # The lab starts no Ray for these clusters.
    monkeypatch.setattr(guard, "protect", lambda *_: None)
    before(monkeypatch, Up, "_prune", others)
    assert kube_driver.up(namespace="turns", **file("first")).result["ready"]
    assert not turns(client, "turns")
    killed = {"name": "ray.turn-killed", "labels": {"rayfleet/turn": "ray"}}
    client.create("secrets", {"metadata": killed, "stringData": {"turn": "{}"}}, "turns")
    assert "the Namespace turns" in kube_driver.down(namespace="turns", vars={"ray_force": True}).text
    assert not turns(client, "turns")


def test_an_up_is_refused_while_down_is_at_work(cluster, monkeypatch):
    def other():
        with pytest.raises(InputError, match="is running `down` on this cluster"):
            cluster.up(**file("second"))

    cluster.up(**file())
    before(monkeypatch, Down, "_shared", other)
    assert cluster.down().changed and not cluster.get() and not turns(cluster.client, cluster.namespace)


def test_an_up_that_was_overtaken_goes_on_only_if_the_other_wanted_the_same(cluster, monkeypatch):
    before(monkeypatch, Up, "_refuse_missing_rights", lambda: cluster.up(**file("first")))
    assert not cluster.up(**file("first")).changed
    before(monkeypatch, Up, "_refuse_missing_rights", lambda: cluster.up(**file("second")))
    with pytest.raises(InputError, match="with other settings has changed the cluster ray"):
        cluster.up(**file("third"))
    assert not cluster.up(**file("second")).changed


def test_a_rerun_does_not_prune_the_secret_of_an_up_that_came_meanwhile(cluster, monkeypatch):
    cluster.up(**file())
    before(monkeypatch, Up, "_prune", lambda: cluster.up(**file("second")))
    with pytest.raises(InputError, match="with other settings has changed the cluster ray"):
        cluster.up(**file())
    assert cluster.get("secrets", "ray-env")

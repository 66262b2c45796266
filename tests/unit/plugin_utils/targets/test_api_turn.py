"""Two runs at one cluster on Kubernetes. tests/e2e/kubernetes/kuberay/test_two_machines.py has a real API server."""

import itertools
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.api import ApiError, Forbidden
from ansible_collections.rayfleet.cluster.plugins.module_utils._sharing import turns
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import runs
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes.turn import ApiTurn


class Server:
    def __init__(self):
        self.secrets, self.warnings, self.refusal, self._versions = {}, [], None, itertools.count()

    def list(self, kind, namespace, labels):
        key, value = labels.split("=")
        return [each for each in self.secrets.copy().values() if each["metadata"]["labels"][key] == value]

    def apply(self, manifest):
        if self.refusal:
            raise self.refusal
        manifest["metadata"]["resourceVersion"] = str(next(self._versions))
        self.secrets[manifest["metadata"]["name"]] = manifest
        return manifest

    def delete(self, item):
        self.secrets.pop(item["metadata"]["name"], None)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(turns, "RENEW_SECONDS", 0.02)
    return Server()


@pytest.fixture
def run(server):
    made = []

    def make(who, command="up", goal="a", forced=False, cluster="ray"):
        turn = {"run": "the same", "command": command, "goal": goal, "who": who, "forced": forced}
        made.append(ApiTurn(server, "default", cluster, turn, server.warnings.append))
        return made[-1]

    yield make
    for each in made:
        each.end()


@pytest.mark.parametrize(("command", "said"), [("up", "`up` with other settings"), ("down", "`up` on this.* --force")])
def test_a_run_that_wants_something_else_is_refused_until_the_first_has_ended(server, run, command, said):
    first, second = run("ann"), run("bob", command, "b")
    assert first.take() and not first.take()
    with pytest.raises(InputError, match=f"ann is running {said}"):
        second.take()
    first.end()
    assert not server.secrets and second.take()


@pytest.mark.parametrize("later", [{}, {"goal": "down", "forced": True}, {"goal": "b", "cluster": "other"}])
def test_the_same_goal_a_forced_down_and_another_cluster_go_on(run, later):
    assert run("ann").take() and run("bob", **later).take()


def test_the_turn_of_a_dead_controller_lapses_and_is_removed(server, run, monkeypatch):
    (dead := run("ann")).take()
    left = server.secrets.copy()
    dead.end()
    server.secrets.update(left)
    monkeypatch.setattr(turns, "LAPSE_SECONDS", 0.1)
    assert run("bob", goal="b").take() and not left.keys() & server.secrets.keys()


def test_the_turn_waits_for_its_namespace_and_a_missing_right_only_warns(server, run):
    server.refusal, turn = ApiError("no namespace", 404), run("ann")
    assert not turn.take() and not server.warnings
    server.refusal = Forbidden("A right is missing", 403)
    assert turn.take() and "A right is missing" in server.warnings[0]


def test_a_server_that_cannot_store_the_turn_does_not_stop_a_forced_down(server, run):
    server.refusal = ApiError("failed calling webhook", 500)
    with pytest.raises(ApiError):
        run("ann", "down").take()
    assert run("ann", "down", forced=True).take() and "webhook" in server.warnings[0]


def test_a_run_that_is_refused_its_turn_removes_nothing(server, run, monkeypatch):
    assert run("ann").take()
    monkeypatch.setattr(runs, "JobsClaim", lambda _: SimpleNamespace(own=lambda: None))
    monkeypatch.setattr(runs, "Down", None)
    site = SimpleNamespace(
        _session=SimpleNamespace(changes=SimpleNamespace(diff=["the namespace"])),
        _target=SimpleNamespace(check=False, user_errors=InputError),
        _bring_up=lambda _: run("bob", goal="b").take(),
    )
    with pytest.raises(InputError, match="ann is running"):
        runs.KubernetesSite.hand_over(site, None, SimpleNamespace(is_new=True, made_by_run=True))

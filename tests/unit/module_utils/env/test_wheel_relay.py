"""Hosts that install one lock together, each a process with a loopback address and a folder of its own. uv is real."""

import multiprocessing
import os
import socket
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import versions
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import env, lock, wheel_relay, wheel_stream
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import network
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import wheel_routes
from package_site import contents
from packages import Index

INSTALLED = {"ray": versions.RAY, "msgpack": "2", "aiohttp": "1"}


class Fleet:
    def __init__(self, site):
        self.site = site
        with socket.create_server(("", 0)) as free:
            self.port = free.getsockname()[1]

    def plan(self, count, closed=(), **variables):
        self.lock = self.site.resolve(**variables)
        ports = {"worker_ports": [self.port, self.port]}
        self.settings = {
            number: {**self.site.settings(f"host{number}", **variables), **ports} for number in range(count)
        }
        probe = {"host": env.this_host(), "installed": None}
        probes = {at: {**probe, "address": f"127.0.1.{at + 1}", "may_serve": at not in closed} for at in self.settings}
        self.routes = wheel_routes.of(self.settings, probes)
        self.site.main.asked.clear()

    def install(self, *hosts, forks=8, key="the run's"):
        """What each has installed."""
        with ProcessPoolExecutor(forks, multiprocessing.get_context("fork")) as pool:
            rest = key, Changes(), self.site.index_url, None
            calls = [
                pool.submit(wheel_relay.install, self.settings[host], self.lock, self.routes[host], *rest)
                for host in hosts or self.settings
            ]
            return [contents(call.result()["python"]) for call in calls]

    def downloads(self, index=None):
        asked = (index or self.site.main).asked
        return Counter(each.split("/")[1] for each in asked if each.startswith("GET") and each.endswith(".whl"))

    def nobody_serves(self):
        deadline = time.monotonic() + 10
        while any(not network.connect_error(f"127.0.1.{host + 1}", self.port) for host in self.settings):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return True


@pytest.fixture
def fleet(site, monkeypatch):
    monkeypatch.setattr(wheel_stream, "_BLOCK", 200)
    monkeypatch.setattr(wheel_stream, "_IDLE_SECONDS", 30)
    return Fleet(site)


@pytest.mark.parametrize("forks", [1, 8])
def test_the_index_sends_each_wheel_once_however_few_forks_there_are(fleet, forks):
    fleet.plan(7)
    assert fleet.install(forks=forks) == [INSTALLED] * 7
    assert fleet.downloads()["msgpack"] == fleet.downloads()["aiohttp"] <= 2
    assert fleet.nobody_serves()


@pytest.mark.parametrize("first_together", [True, False])
def test_a_change_of_packages_downloads_only_the_new_ones(fleet, first_together):
    fleet.plan(3)
    if first_together:
        fleet.install()
    for host in fleet.settings:
        fleet.site.install(fleet.lock, f"host{host}")
    assert fleet.nobody_serves()
    fleet.plan(3, ray_pip_packages=["numpy"])
    assert fleet.install() == [{**INSTALLED, "numpy": "2"}] * 3
    assert set(fleet.downloads()) == {"numpy"} and fleet.downloads()["numpy"] <= 2


def test_a_package_comes_from_the_index_that_it_is_bound_to(fleet):
    fleet.plan(3, ray_requirements_file=fleet.site.pyproject())
    fleet.site.other.asked.clear()
    assert [each["torch"] for each in fleet.install()] == ["1 other"] * 3
    assert fleet.downloads(fleet.site.other)["torch"] <= 2


def test_the_login_of_an_index_is_used_and_the_lock_holds_no_url(fleet, tmp_path):
    private = Index(tmp_path / "private", "me:p@ss")
    private.add("ray", versions.RAY, extras=["default"])
    fleet.site.index_url = private.url.replace("//", "//me:p%40ss@")
    fleet.plan(4)
    private.asked.clear()
    assert fleet.install() == [{"ray": versions.RAY}] * 4
    assert fleet.downloads(private)["ray"] <= 2 and "http" not in str(fleet.lock)
    private.close()


def test_a_wheel_that_its_source_has_altered_is_not_installed(fleet):
    fleet.plan(2)
    fleet.install(0)
    (kept,) = fleet.site.folder.glob("host0/cache/wheels/msgpack-*")
    kept.write_bytes((fleet.site.other.folder / "msgpack" / kept.name).read_bytes())
    fleet.site.main.asked.clear()
    assert fleet.install(1) == [INSTALLED]
    assert set(fleet.downloads()) == {"msgpack"}


def test_a_host_with_another_runs_key_gets_nothing_and_asks_the_index(fleet):
    fleet.plan(2)
    fleet.install(0)
    assert fleet.install(1, key="another") == [INSTALLED]
    assert os.listdir(fleet.site.folder / "host1/cache/wheels") == []
    os.rename(fleet.site.folder / "host0", fleet.site.folder / "removed")
    assert fleet.nobody_serves()


def test_a_host_whose_source_has_failed_asks_the_index_for_its_own_clients_too(fleet, monkeypatch):
    monkeypatch.setattr(wheel_stream, "_SOURCE_SECONDS", 0)
    fleet.plan(7)
    assert fleet.install(1, 5, 6, forks=1) == [INSTALLED] * 3
    assert fleet.downloads()["msgpack"] <= 2
    assert fleet.install(2) == [INSTALLED]


def test_a_thousand_hosts_are_five_steps_from_the_index_and_each_serves_four(site):
    hosts, probe = range(1000), {"host": env.this_host(), "installed": None, "may_serve": True}
    probes = {host: {**probe, "address": f"10.0.{host // 250}.{host % 250}"} for host in hosts}
    routes = wheel_routes.of(dict.fromkeys(hosts, site.settings()), probes)
    depths = {None: -1}
    for route in routes.values():
        depths[route["own"]] = depths[route["source"]] + 1
    assert max(depths.values()) == 5 and list(depths.values()).count(0) == 1
    assert max(len(route["clients"]) for route in routes.values()) == 4


def test_a_host_behind_a_firewall_serves_nobody_and_a_lone_host_has_no_route(fleet):
    fleet.plan(4, closed=(0, 2))
    assert {host: len(route["clients"]) for host, route in fleet.routes.items()} == {1: 2, 2: 0, 3: 0}
    fleet.plan(1)
    assert fleet.routes == {}


def test_a_lock_from_before_wheels_were_listed_installs_from_the_index(fleet):
    fleet.plan(2)
    for entry in fleet.lock["platforms"].values():
        del entry["wheels"], entry["glibc"]
    assert lock.covers(fleet.lock, env.this_host()) and fleet.install() == [INSTALLED] * 2

"""Who gets which ports and GPUs, on a host whose folders, processes and cards are in a temporary folder."""

import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import ports
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import gpus
from ansible_collections.rayfleet.cluster.plugins.module_utils._node import owner, remove
from ansible_collections.rayfleet.cluster.plugins.module_utils._ray import command
from ansible_collections.rayfleet.cluster.plugins.module_utils._sharing import claims, expiry, limits
from ansible_collections.rayfleet.cluster.plugins.module_utils._sharing import tenants as sharing_tenants
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import layout, network
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.units import Unit
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import cluster_plan
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve

CARDS = [f"0000:0{number}:00.0" for number in range(4)]
GIB = 2**30
IS_FREE = network.is_free


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    for module, name in ((layout, "CONFIG"), (layout, "SOFTWARE"), (layout, "PUBLIC"), (sharing_tenants, "PROC")):
        monkeypatch.setattr(module, name, tmp_path / name)
        (tmp_path / name).mkdir()
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(gpus, "ROOT", str(tmp_path))
    monkeypatch.setattr(gpus, "devices", lambda *_: [gpus.Device(card, 0x1EB8, "0x0302", "nvidia") for card in CARDS])
    monkeypatch.setattr(gpus, "uuids", lambda: [f"GPU-{letter}" for letter in "abcd"])
    monkeypatch.setattr(
        sharing_tenants, "capacity", lambda: {"cpus": 8, "memory": 32 * GIB, "store": 16 * GIB, "gpus": CARDS}
    )
    monkeypatch.setattr(network, "is_free", lambda port: True)


class Tenant:
    def __init__(self, name, head=True, variables=None, **given):
        parsed = resolve.parse({"ray_cluster_name": name, **{f"ray_{key}": value for key, value in given.items()}})
        self.settings = {**resolve.place(parsed, is_head=head, embedded=False), "shared": True}
        self.settings["node_dir"] = str(layout.PUBLIC.parent / name / "node")
        self.layout, self.variables = Layout(self.settings), variables or {}

    def probe(self, check=False):
        self.claim, self.reserved = claims.reserve(self.layout, self.settings, self.variables, check)
        self.ports = claims.chosen_ports(self.settings, self.claim)
        return self

    def write(self):
        cluster = {"head": ["10.0.0.1", self.ports["port"]]}
        self.claim = claims.confirm(self.layout, self.settings, self.variables, cluster, check=False)
        claims.store(self.layout, self.settings, self.claim, Changes())
        return self

    def up(self):
        return self.probe().write()

    def arguments(self):
        return command.arguments(self.settings, "10.0.0.1", ("10.0.0.1", 6379), "/tmp")

    def as_of_the_last_release(self):
        self.layout.config.mkdir()
        (self.layout.config / "node.json").write_text(json.dumps({"format": 1, "arguments": self.arguments()}))


def later(monkeypatch, seconds):
    now = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: now)


def test_no_two_blocks_share_a_port_and_each_passes_the_checks_of_the_settings():
    held = [
        port for number in range(ports.BLOCKS) for port in claims._numbers(ports.spans(ports.block(number), "head"))
    ]
    assert len(held) == len(set(held)) and max(held) < 30000 and not set(held) & set(range(23000, 24000))
    for number in range(ports.BLOCKS):
        given = {f"ray_{name}": value for name, value in ports.block(number).items()}
        given["ray_worker_ports"] = "{}-{}".format(*given["ray_worker_ports"])
        assert resolve.parse({**given, "ray_jupyter": True, "ray_redis": True})["free_ports"] == []


def test_runs_at_the_same_moment_get_ports_and_gpus_of_their_own():
    with ThreadPoolExecutor(4) as pool:
        tenants = list(pool.map(Tenant.probe, [Tenant(name, gpu_limit=1) for name in "abcd"]))
    assert sorted(tenant.ports["port"] for tenant in tenants) == [6379, 19000, 20000, 21000]
    assert sorted(card for tenant in tenants for card in tenant.claim["gpus"]) == CARDS


def test_a_cluster_keeps_its_place_when_an_earlier_one_goes_and_when_its_share_changes():
    first, second = Tenant("a", gpu_limit=2).up(), Tenant("b", gpu_limit=1).up()
    (first.layout.config / "claim.json").unlink()
    assert not Tenant("b", gpu_limit=1).probe().reserved
    grown = Tenant("b", gpu_limit=2).up()
    assert grown.ports == second.ports and grown.claim["gpus"] == [CARDS[0], CARDS[2]]


def test_check_mode_reserves_nothing():
    assert not Tenant("a").probe(check=True).reserved and not os.listdir(layout.PUBLIC)


def test_a_dead_runs_reservation_lapses_and_a_slow_run_that_lost_it_stops(monkeypatch):
    slow, lucky = Tenant("a", head=False, num_gpus=0).probe(), Tenant("b", num_gpus=0).probe()
    later(monkeypatch, claims.RESERVATION_SECONDS + 1)
    assert Tenant("c").up().ports["port"] == 6379
    with pytest.raises(HostError, match="reservation has lapsed"):
        slow.write()
    assert lucky.write().claim["block"] == 1 and not lucky.layout.reservation.exists()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"cpu_limit": 2.5}, "ray_cpu_limit is 2.5, and 2 of this host's 8 CPUs are free"),
        ({"memory_limit": "13GiB"}, "ray_memory_limit is 13.0GiB, and 12.0GiB of this host's 32.0GiB"),
        ({"object_store_memory": "11GiB"}, "10.0GiB of this host's 16.0GiB of /dev/shm"),
        ({"gpu_limit": 2}, "ray_gpu_limit is 2, and 1 of this host's 4 GPUs"),
        ({"num_gpus": 2}, "ray_num_gpus is 2, and 1 of"),
        ({"variables": {"CUDA_VISIBLE_DEVICES": "GPU-c,3"}}, "names another cluster's GPU"),
        ({"dashboard_port": 8265}, "ray_dashboard_port is 8265, and another cluster holds port 8265"),
        ({"worker_ports": "18500-19500"}, "ray_worker_ports is 18500-19500, and another cluster holds port 18500"),
    ],
)
def test_what_does_not_fit_is_refused_with_who_holds_what(given, words):
    Tenant("a", cpu_limit=6, memory_limit="20GiB", gpu_limit=3, owner="vision").up()
    with pytest.raises(HostError, match=words) as refused:
        Tenant("b", **given).probe()
    assert "a of vision" in str(refused.value) and "6 CPU, 20.0GiB memory, 6.0GiB store, GPU 0+1+2" in str(
        refused.value
    )
    assert not os.listdir(layout.PUBLIC)


def test_the_reservation_of_a_run_on_this_machine_ends_with_that_run():
    first = Tenant("a", service="detached", port=7000)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as playbook:
        first.settings["run_pid"] = playbook.pid
        first.probe()
        with pytest.raises(HostError, match="reserved by a run"):
            Tenant("b", port=7000).probe()
    Tenant("b", port=7000).probe()
    assert not first.layout.reservation.exists()


def test_a_cluster_that_is_growing_counts_once_at_its_larger_size():
    Tenant("a", cpu_limit=2).up()
    Tenant("a", cpu_limit=5).probe()
    Tenant("b", cpu_limit=3).up()
    with pytest.raises(HostError, match="0 of this host's 8 CPUs"):
        Tenant("c", cpu_limit=0.5).probe()


def test_a_host_runs_out_of_blocks():
    for number in range(ports.BLOCKS):
        Tenant(f"c{number}").up()
    with pytest.raises(HostError, match="no free block"):
        Tenant("last").probe()


def test_a_further_block_is_passed_over_if_a_program_or_a_setting_has_a_port_in_it(monkeypatch):
    Tenant("a").up()
    monkeypatch.setattr(network, "is_free", lambda port: port != 19500)
    found = Tenant("b", client_port=20500).up().ports
    assert (found["port"], found["client_port"]) == (21000, 20500)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert not IS_FREE(server.getsockname()[1])


def test_clusters_of_the_last_release_are_holders_and_keep_even_what_they_have_in_common():
    own = {"port": 7000, "dashboard_port": 7100, "client_port": 7101}
    for tenant in (Tenant("a"), Tenant("b", **own)):
        tenant.as_of_the_last_release()
    new = Tenant("c").up()
    assert (new.ports["port"], new.claim["gpus"]) == (19000, [])
    assert "gets no GPU" in limits.warnings(new.layout, new.settings, new.claim)[0]
    assert limits.gpus_for_ray(new.layout, new.settings, new.claim, {})[0] == 0
    assert Tenant("a").up().ports == ports.block(0)
    upgraded = Tenant("b", **own).up()
    assert upgraded.ports["worker_ports"] == [17000, 18999]
    assert limits.gpus_for_ray(upgraded.layout, upgraded.settings, upgraded.claim, {}) == (None, {})


def test_a_node_without_a_unit_holds_its_place_only_while_it_runs_and_needs_no_claim_for_that():
    detached = Tenant("a", service="detached").up()
    detached.layout.end_reservation()
    assert Tenant("b").probe(check=True).claim["block"] == 0
    (sharing_tenants.PROC / "77").mkdir()
    words = ["python", "-u", f"{detached.layout.launcher}/node/ray_start.py", *detached.arguments()]
    (sharing_tenants.PROC / "77/cmdline").write_text("\0".join(words))
    assert Tenant("b").probe(check=True).claim["block"] == 1
    detached.layout.public_claim.unlink()
    assert [(holder["name"], holder["spans"]) for holder in sharing_tenants.everyone()] == [
        ("a", detached.claim["spans"])
    ]


def test_a_change_of_service_is_refused_while_the_old_node_is_there(monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    Tenant("a", service="user").up()
    with pytest.raises(HostError, match="Run down with -e ray_service=user first"):
        Tenant("a").probe()


def test_files_in_the_public_folder_that_are_no_claims_are_passed_over():
    claim = Tenant("a", service="user").up().claim
    for name, text in enumerate(
        ["", "[1]", "{", json.dumps({**claim, "cpus": "many"}), json.dumps({**claim, "spans": 1})]
    ):
        (layout.PUBLIC / f"rayfleet-{name}.json").write_text(text)
    os.mkfifo(layout.PUBLIC / "rayfleet-pipe.json")
    (layout.PUBLIC / "rayfleet-folder.json").mkdir()
    assert [holder["name"] for holder in sharing_tenants.everyone()] == ["a"]


def test_ray_is_shown_only_the_clusters_gpus():
    first, second = Tenant("a", num_gpus=1).up(), Tenant("b").up()
    assert limits.gpus_for_ray(first.layout, first.settings, first.claim, {}) == (1, {})
    count, variables = limits.gpus_for_ray(second.layout, second.settings, second.claim, {})
    assert (count, variables["CUDA_VISIBLE_DEVICES"]) == (3, "GPU-b,GPU-c,GPU-d")


@pytest.mark.parametrize(
    ("service", "controllers", "unenforced"),
    [
        ("systemd", "cpu memory", []),
        ("systemd", "memory", ["cpu_limit", "priority"]),
        ("user", "memory pids", ["cpu_limit", "gpu_limit", "priority"]),
        ("user", "cpu memory", ["gpu_limit", "priority"]),
        ("detached", "cpu memory", ["cpu_limit", "memory_limit", "gpu_limit", "priority"]),
    ],
)
def test_the_user_hears_which_limits_cannot_be_enforced(tmp_path, service, controllers, unenforced):
    own = tmp_path / f"user.slice/user-{os.getuid()}.slice/user@{os.getuid()}.service"
    own.mkdir(parents=True)
    ((own if service == "user" else tmp_path) / "cgroup.controllers").write_text(controllers)
    tenant = Tenant("a", service=service, cpu_limit=1, memory_limit="2GiB", gpu_limit=1, priority=5).probe()
    said = limits.warnings(tenant.layout, tenant.settings, tenant.claim)
    assert [line.split()[0] for line in said] == [f"ray_{name}" for name in unenforced]


def test_without_nvidia_smi_the_driver_names_the_gpus_or_else_they_count_from_the_fence(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "uuids", list)
    Tenant("a", gpu_limit=3).up()
    last = Tenant("b", gpu_limit=1).up()

    def shown():
        return limits.gpus_for_ray(last.layout, last.settings, last.claim, {})[1]["CUDA_VISIBLE_DEVICES"]

    assert shown() == "0"
    (folder := tmp_path / "proc/driver/nvidia/gpus" / CARDS[3]).mkdir(parents=True)
    uuid = "GPU-12345678-abcd-abcd-abcd-123456789abc"
    (folder / "information").write_text(f"GPU UUID: \t {uuid}\nDevice Minor: \t 1\n")
    assert shown() == uuid
    limits.confine(unit := Unit(), last.layout, last.settings, last.claim)
    assert "DeviceAllow=/dev/char/195:1 rwm" in unit.text()


def test_a_colleagues_cluster_of_the_same_name_is_refused_and_never_offered_for_removal(monkeypatch):
    monkeypatch.setattr(sharing_tenants, "caller", lambda: "one")
    theirs = Tenant("a").up()
    (theirs.layout.config / "node.json").write_text("{}")
    rootless = Tenant("a", service="user").layout
    with pytest.raises(HostError, match="Run down with -e ray_service=systemd"):
        remove._refuse_other_service(rootless)
    monkeypatch.setattr(sharing_tenants, "caller", lambda: "two")
    remove._refuse_other_service(rootless)
    assert "belongs to one, not to two" in owner.conflict(theirs.layout, theirs.settings)
    for leave in ({"owner": "one"}, {"take_over": True}):
        assert not owner.conflict(theirs.layout, {**theirs.settings, **leave})


def test_docker_is_given_the_limits_since_its_containers_leave_the_unit():
    settings = Tenant("a", cpu_limit=1.5, memory_limit="2GiB", priority=200).settings
    assert limits.container_options(settings, "docker") == ["--cpus=1.5", f"--memory={2 * GIB}", "--cpu-shares=2048"]
    assert limits.container_options(Tenant("a").settings, "docker") == []


def test_the_limits_are_what_ray_is_told_unless_the_user_says_otherwise():
    told = Tenant("a", cpu_limit="2.5", memory_limit="10GiB", gpu_limit=2).arguments()
    assert {"--num-cpus=2", "--num-gpus=2", f"--memory={6 * GIB}", f"--object-store-memory={3 * GIB}"} <= set(told)
    assert "--num-cpus=0" in Tenant("a", cpu_limit=2, num_cpus=0).arguments()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"cpu_limit": 0}, "ray_cpu_limit is 0. Use a number"),
        ({"cpu_limit": "50%"}, "ray_cpu_limit is '50%'"),
        ({"memory_limit": 64}, "a bare number counts bytes"),
        ({"memory_limit": "1GiB", "memory": "1GiB"}, "less than ray_memory"),
        ({"gpu_limit": 1, "num_gpus": 2}, "ray_gpu_limit is 1; use no more"),
        ({"priority": "high"}, "from 1 to 10000"),
        ({"owner": "a\nb"}, "ray_owner is"),
        ({"service": "user", "firewall": True}, "needs root"),
    ],
)
def test_bad_shares_are_refused(given, words):
    with pytest.raises(InputError, match=words):
        Tenant("a", **given)


def test_the_hours_count_from_the_run_that_set_them_and_a_new_worker_ends_with_the_head(monkeypatch):
    tenant = Tenant("a").up()
    first = expiry.deadline(tenant.layout, 2)
    claims.store(tenant.layout, tenant.settings, {**tenant.claim, "hours": 2, "expires": first["time"]}, Changes())
    later(monkeypatch, 3600)
    assert expiry.deadline(tenant.layout, 2) == first and expiry.deadline(tenant.layout, None) is None
    assert expiry.deadline(tenant.layout, 3)["time"] == int(time.time() + 3 * 3600)
    common = {"node": None, "running": False, "token": None}
    probes = {
        "w": {**common, "address": "10.0.0.2", "deadline": {"hours": 2, "time": 1}},
        "h": {**common, "address": "10.0.0.1", "deadline": first, "ports": ports.block(1)},
    }
    planned = cluster_plan.cluster("h", dict.fromkeys(probes, tenant.settings), probes, None, list(probes))
    assert (planned["expiry"], planned["head"]) == (first, ["10.0.0.1", 19000])

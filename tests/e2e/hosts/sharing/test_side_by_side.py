"""Two clusters on the same two hosts, inside `tests/lab/run --hosts 2 --baked`. The tests run in order."""

import os

import pytest
from lab import api, nvidia
from ssh_cluster import sh, until
from tenants import HOSTS, Tenant, raylets, together, traces


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tenants")
    nvidia.plug("worker1", [nvidia.T4] * 2, driver=True)
    limits = {"ray_cpu_limit": 1, "ray_memory_limit": "3GiB", "ray_num_cpus": None, "ray_priority": 300}
    red, blue = Tenant(folder, "red", ray_owner="vision team", **limits), Tenant(folder, "blue", ray_max_hours=5)
    for tenant in (red, blue):
        tenant.hosts["worker1"]["ray_gpu_limit"] = 1
    together(red.up, blue.up)
    return red, blue


def test_clusters_that_start_at_the_same_moment_run_jobs_side_by_side_and_each_sees_only_its_own(pair):
    red, blue = pair
    first, second = together(lambda: red.job("red", "blue"), lambda: blue.job("red", "blue"))
    assert first["users"] == ["ray-red"] * 2 and second["users"] == ["ray-blue"] * 2
    assert first["resources"]["CPU"] == 2 and first["resources"]["GPU"] == second["resources"]["GPU"] == 1
    assert first["resources"]["memory"] == 2 * (int(3 * 2**30 * 0.9) - 10**8)
    assert {first["gpu"][:12], second["gpu"][:12]} == {"GPU-00000000", "GPU-00000001"}
    for host in HOSTS:
        nodes = [tenant.node(host) for tenant in pair]
        assert sorted(node["ports"]["raylet"] for node in nodes) == [6380, 19001]
        assert sorted(node["worker_ports"] for node in nodes) == [[17000, 18999], [19020, 19999]]
        assert nodes[0]["temp"] != nodes[1]["temp"]
    for tenant in pair:
        assert f":{tenant.node()['ports']['dashboard']}" in (tenant.state / "env").read_text()


def test_the_limits_are_on_the_unit(pair):
    red, blue = pair
    names = ("CPUQuotaPerSecUSec", "MemoryMax", "CPUWeight", "Slice")
    assert red.unit(*names) == ["1s", str(3 * 2**30), "300", "system-ray_red.slice"]
    assert sh("head", "systemctl show system-ray_red.slice -P MemoryMax") == str(3 * 2**30)
    assert blue.unit(*names) == ["infinity", "infinity", "[not set]", "system.slice"]
    shown = [sh("worker1", f"systemctl show ray-{tenant.name} -p DeviceAllow,DevicePolicy") for tenant in pair]
    assert all("DevicePolicy=closed" in text for text in shown)
    assert sorted(("195:0 " in text, "195:1 " in text) for text in shown) == [(False, True), (True, False)]


def test_a_tenant_gets_neither_the_token_nor_the_files_of_another_and_cannot_submit_to_it(pair):
    red, _ = pair

    def as_blue(command):
        return api.execute("head", ["runuser", "-u", "ray-blue", "--", "sh", "-c", command], check=False)

    for path in ("/etc/rayfleet/red/token", "/etc/rayfleet/red/variables.json", "/var/lib/rayfleet/red/launcher.json"):
        assert "Permission denied" in as_blue(f"cat {path}").stderr
    token = (red.state / "token").read_text()
    assert "raylet" in (seen := as_blue("ps -eww -o args; grep -ah RAY /proc/*/environ | tr '\\0' ' '").stdout)
    assert token not in seen
    submit = f"curl -so /dev/null -w '%{{http_code}}' -d '{{}}' 127.0.0.1:{red.node()['ports']['dashboard']}/api/jobs/"
    assert as_blue(submit).stdout == "401"
    assert as_blue(f'{submit} -H "Authorization: Bearer $(cat /etc/rayfleet/blue/token)"').stdout == "403"


def test_a_cluster_that_does_not_fit_on_one_host_is_refused_with_who_holds_what_and_leaves_nothing(pair, tmp_path):
    late = Tenant(tmp_path, "late")
    late.hosts["worker1"]["ray_gpu_limit"] = 1
    said = late.up(ok=False).text
    assert "ray_gpu_limit is 1, and 0 of this host's 2 GPUs are free" in said and "Nothing was changed" in said
    assert "red of vision team: 1 CPU, 3.0GiB memory" in said and "blue of lab:" in said
    assert [traces(host, "late") for host in HOSTS] == [[], []]


def test_status_lists_every_cluster_with_owner_share_and_end(pair, tmp_path):
    table, hosts = Tenant(tmp_path, "onlooker").neighbours()
    assert [sorted(hosts[host]) for host in HOSTS] == [["blue", "red"]] * 2
    assert hosts["head"]["blue"]["expires"] == hosts["worker1"]["blue"]["expires"] > 0
    assert "vision team" in table and "priority 300" in table and f"{os.cpu_count() - 1} CPU" in table


@pytest.mark.full
def test_a_rerun_changes_nothing_and_a_new_priority_restarts_nothing(pair):
    red, blue = pair
    before = raylets("ray-red")
    assert [run.changed for run in together(red.up, blue.up)] == [set(), set()]
    assert red.up(ray_priority=50).changed == set(HOSTS)
    assert red.unit("CPUWeight") == ["50"] and raylets("ray-red") == before
    assert sh("head", "systemctl show system-ray_red.slice -P CPUWeight") == "50"


@pytest.mark.full
def test_a_crash_of_one_leaves_the_other_alone(pair):
    before, crashed = raylets("ray-blue"), raylets("ray-red")
    sh("head", "systemctl kill --signal=KILL ray-red")
    until(lambda: all(now and now != old for now, old in zip(raylets("ray-red"), crashed)))
    assert raylets("ray-blue") == before


def test_down_of_one_leaves_the_other_alone_and_the_last_removes_the_files_that_they_share(pair, tmp_path):
    red, blue = pair
    (tmp_path / "main.py").write_text("code")
    for tenant in pair:
        tenant.up(ray_file_mounts={"/srv/app": str(tmp_path)})
    before = raylets("ray-blue")
    assert "because the cluster blue uses it: /srv/app" in red.play("down").text
    assert [sh(host, "stat -c %U /srv/app/main.py") for host in HOSTS] == ["ray-blue"] * 2
    assert [traces(host, "red") for host in HOSTS] == [[], []]
    assert blue.job()["users"] == ["ray-blue"] * 2
    assert raylets("ray-blue") == before
    blue.play("down")
    assert [sh(host, "ls /srv") for host in HOSTS] == ["", ""]

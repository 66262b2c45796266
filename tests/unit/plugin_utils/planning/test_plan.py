import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import report
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import cluster_plan, rollout
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve

WORKERS = [f"w{number}" for number in range(8)]


def settings(**given):
    return resolve.place(resolve.parse(given), is_head=False, embedded=False)


def probe(address, **more):
    return {"address": address, "node": None, "running": False, "token": None, "members": {}, **more}


def test_redis_for_the_head_alone_is_refused():
    with pytest.raises(InputError, match="ray_redis is 'private' on h and None on w"):
        cluster_plan.require_agreement({"h": settings(ray_redis=True), "w": settings()})


def hosts_of(batches):
    return [batch["hosts"] for batch in batches]


def test_new_workers_start_together_after_the_head():
    assert hosts_of(rollout.batches("h", dict.fromkeys([*WORKERS, "h"], "start"), None)) == [["h"], WORKERS]


def test_running_workers_restart_a_quarter_at_a_time_after_the_new_ones():
    needs = {"h": "", **dict.fromkeys(WORKERS, "restart"), "w7": "start", "w6": ""}
    batches = rollout.batches("h", needs, None)
    assert hosts_of(batches) == [["w7"], ["w0", "w1"], ["w2", "w3"], ["w4", "w5"]]
    assert [batch["restart"] for batch in batches] == [False, True, True, True]


def test_under_a_restarted_head_workers_need_not_take_turns():
    assert hosts_of(rollout.batches("h", dict.fromkeys(["h", *WORKERS], "restart"), None)) == [["h"], WORKERS]


@pytest.mark.parametrize(("size", "lengths"), [(3, [3, 3, 2]), ("50%", [4, 4]), ("1%", [1] * 8)])
def test_the_batch_size_is_a_number_or_a_share(size, lengths):
    assert list(map(len, hosts_of(rollout.batches(None, dict.fromkeys(WORKERS, "start"), size)))) == lengths


def test_only_ray_min_workers_lets_a_worker_go_and_nothing_lets_the_head_go():
    assert "1 of 3 workers failed: w1" in cluster_plan.shortfall("h", 3, ["w1"], None)
    assert cluster_plan.shortfall("h", 3, ["w1"], 2) is None
    assert "2 are needed" in cluster_plan.shortfall("h", 3, ["w1", "w2"], 2)
    assert "The head" in cluster_plan.shortfall("h", 3, ["h"], 0)


def test_hosts_must_agree_on_the_packages():
    with pytest.raises(InputError, match=r"ray_pip_packages is \[\] on h and \['x'\] on w"):
        cluster_plan.require_agreement({"h": settings(), "w": settings(ray_pip_packages=["x"])})


def test_existing_environments_must_have_one_patch_version():
    given = {host: settings(ray_env_path="/env") for host in "hw"}
    probes = {
        host: {"given_env": {"python": python, "ray": "2.61.0"}} for host, python in (("h", "3.11.2"), ("w", "3.11.3"))
    }
    with pytest.raises(InputError, match="same patch version"):
        cluster_plan.environment("h", given, probes, None)


def test_one_machine_under_two_names_is_refused():
    with pytest.raises(InputError, match="h and w both have the address"):
        cluster_plan.cluster("h", dict.fromkeys("hw", settings()), dict.fromkeys("hw", probe("10.0.0.1")), None, "hw")


def test_a_worker_of_another_cluster_with_the_same_name_is_not_taken():
    theirs = probe("10.0.0.2", running=True, token="theirs", node={"head": ["10.0.0.9", 6379]})
    with pytest.raises(InputError, match="w runs in another cluster"):
        cluster_plan.cluster("h", dict.fromkeys("hw", settings()), {"h": probe("10.0.0.1"), "w": theirs}, None, "hw")


def test_a_clouds_worker_follows_a_new_head_that_has_another_address_and_no_token_yet():
    worker = probe("10.0.0.2", running=True, token="the old head's", node={"head": ["10.0.0.9", 6379]})
    probes = {"h": probe("10.0.0.1"), "w": worker}
    cluster = cluster_plan.cluster("h", dict.fromkeys("hw", settings()), probes, None, "hw", "10.0.0.0/16")
    assert cluster["head"] == ["10.0.0.1", 6379]


def test_a_member_outside_the_run_stays_and_one_outside_the_inventory_goes():
    head = probe("10.0.0.1", members={"away": "10.0.0.2", "gone": "10.0.0.3"})
    members = cluster_plan.cluster("h", {"h": settings()}, {"h": head}, None, ["h", "away"])["members"]
    assert members == {"h": "10.0.0.1", "away": "10.0.0.2"}


def test_status_lists_missing_hosts_and_live_strangers():
    def node(address, state):
        return {"address": address, "role": "worker", "pool": "p", "state": state, "resources": {"CPU": 2.0}}

    expected = {"w": {"address": "a", "role": "worker", "pool": "p", "error": "no disk"}}
    nodes = report.merge([node("b", "alive"), node("c", "dead")], expected)
    assert [(each["name"], each["state"]) for each in nodes] == [("w", "missing"), (None, "alive")]
    assert report.table(nodes).splitlines()[-2:] == [
        "(not listed)  b        worker  p     alive    2 CPU",
        "w: no disk",
    ]

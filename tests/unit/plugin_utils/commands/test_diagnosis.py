"""What `doctor` makes of its measurements."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import diagnosis, doctor
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import fit

GIB = 2**30


def cluster(resources, labels=None, pools=None, others=()):
    head = {"address": "10.0.0.4", "pool": "head", "state": "alive", "resources": {"CPU": 4, "memory": 8 * GIB}}
    return {
        "nodes": [{**head, "labels": {"team": "vision"}}, *others],
        "scaling": {"pools": pools} if pools else {},
        "waiting": [{"job": "train", "what": "the task f", "resources": resources, "labels": labels or {}}],
    }


@pytest.mark.parametrize(
    ("resources", "labels", "words"),
    [
        ({"CPU": 4}, {}, None),
        ({"CPU": 5}, {}, "needs 5 CPU, and the most that a node offers is 4 CPU"),
        ({"GPU": 0.5}, {}, "0 GPU"),
        ({"memory": 9 * GIB}, {}, "9.0GiB memory"),
        ({}, {"team": "in(nlp, vision)", "zone": "!a"}, None),
        ({}, {"team": "!in(vision)"}, "the label team=!in(vision)"),
        ({}, {"zone": "a"}, "no node has all of that"),
    ],
)
def test_a_waiting_request_is_reported_only_if_no_node_could_ever_take_it(resources, labels, words):
    found = list(fit.unplaceable(cluster(resources, labels)))
    assert [words in text and "Job train" in text for text in found] == ([True] if words else [])


def test_an_empty_pool_fits_what_it_could_start_and_a_dead_node_is_named():
    gpu = {"resources": {"CPU": 8, "GPU": 1}}
    assert not list(fit.unplaceable(cluster({"GPU": 1}, pools={"gpu": {**gpu, "max": 2}})))
    assert list(fit.unplaceable(cluster({"GPU": 2}, pools={"gpu": {**gpu, "max": 2}})))
    dead = {**gpu, "address": "10.0.0.9", "pool": "gpu", "state": "dead", "labels": {}}
    (text,) = fit.unplaceable(cluster({"GPU": 1}, pools={"gpu": {**gpu, "max": 0}}, others=[dead]))
    assert "10.0.0.9 would fit, but is down" in text


def test_a_slow_call_is_not_taken_for_a_wrong_clock():
    readings = {
        "head": [(100, 100.1, 100.2, 100.3)],
        "slow": [(100, 125, 126, 130)],
        "ahead": [(100, 112, 113, 120), (200, 205.1, 205.2, 200.3)],
        "behind": [(100, 40.1, 40.2, 100.3)],
    }
    offsets = {name: diagnosis.offset(each) for name, each in readings.items()}
    found = {finding.hosts[0]: finding.text for finding in diagnosis.clocks(offsets, "head")}
    assert set(found) == {"ahead", "behind"}
    assert "4 s ahead of that of head" in found["ahead"] and "59 s behind" in found["behind"]


def test_hosts_that_agree_but_differ_from_this_machine_get_a_warning():
    (finding,) = diagnosis.clocks({"head": (599, 601), "worker": (599.5, 600.5)}, "head")
    assert not finding.serious and "this machine's" in finding.text


def test_every_pair_of_roles_and_pools_is_tried_and_the_work_grows_with_the_hosts_only():
    hosts = {"head": {"address": "h", "role": "head", "pool": "head"}}
    hosts |= {f"{pool}{n}": {"address": n + 1, "role": "worker", "pool": pool} for pool in "ab" for n in range(200)}
    plan = diagnosis.pairs(hosts)
    assert set(plan["head"]) == set(hosts) - {"head"}
    for name in set(hosts) - {"head"}:
        assert {hosts[peer]["pool"] for peer in plan[name]} == {"head", "a", "b"}
        assert name not in plan[name] and len(plan[name]) <= 17
    assert {peer for name in plan if name != "head" for peer in plan[name]} == set(hosts)


def test_a_refusal_counts_unless_the_listener_has_gone_meanwhile():
    used = [["raylet", 6380, True], ["worker processes", 17000, True]]
    hosts = {name: {"address": name, "role": name, "ports": used} for name in ("head", "worker")}
    refused = [["worker", port, "Connection refused"] for port in (6380, 17000)]
    tried = {"head": {"shut": refused, "listening": []}, "worker": {"shut": [], "listening": [6380]}}
    (finding,) = diagnosis.ports(hosts, tried)
    assert finding.hosts == ("head",) and "6380 (raylet: Connection refused). " in finding.text


def test_ray_and_python_must_agree_and_other_packages_should():
    theirs = {"ray": "2.61.0", "python": "3.11.2", "torch": "2.5", "only-here": "1"}
    hosts = {"head": {"versions": theirs}, "w": {"versions": {"ray": "2.61.0", "python": "3.11.9", "torch": "2.4"}}}
    python, packages = diagnosis.versions(hosts, "head", "2.61.0")
    assert python.serious and "Python is 3.11.9, and 3.11.2 on head" in python.text
    assert not packages.serious and "torch 2.4 against 2.5." in packages.text


@pytest.mark.parametrize(
    ("size", "memory", "store", "serious"),
    [
        (8, 16, None, None),
        (1 / 16, 16, None, True),
        (16, 256, None, False),
        (1, 16, GIB // 2, None),
        (1, 16, 2 * GIB, True),
    ],
)
def test_dev_shm_is_held_against_the_store(size, memory, store, serious):
    found = diagnosis.shared_memory({"w": {"shm": {"size": size * GIB, "memory": memory * GIB, "store": store}}})
    assert [finding.serious for finding in found] == ([] if serious is None else [serious])


@pytest.mark.parametrize(
    ("free", "no_inodes", "serious"), [(50, False, None), (8, False, False), (4, False, True), (50, True, True)]
)
def test_a_disk_is_full_where_ray_stops_spilling(free, no_inodes, serious):
    disk = {"path": "/var", "free": free * GIB, "total": 100 * GIB, "no_inodes": no_inodes}
    assert [finding.serious for finding in diagnosis.disks({"w": {"disks": [disk]}})] == (
        [] if serious is None else [serious]
    )


def test_hosts_with_one_fault_share_a_line_and_what_was_not_checked_is_not_called_ok():
    broken = {"driver": "nvidia-smi shows 0 of 1 GPUs: Driver/library version mismatch"}
    drivers = diagnosis.drivers({"a": broken, "b": broken, "c": {"driver": ""}})
    text, problems = doctor.report({"GPU drivers": drivers, "Disks": [], "Pending jobs": None})
    assert problems == 1 and "a, b: nvidia-smi shows 0 of 1 GPUs" in text and "reboot" in text
    assert " ".join(text.split()).endswith("Disks ok Pending jobs not checked 1 problem, 0 warnings.")

"""What a run says while it goes, and what its timeline holds. Every time here is made up."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._progress import phases, timeline, timeline_page
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._progress.run_log import RunLog, Step

SETTINGS = {"settings": {"cluster_name": "demo"}, "for_node": True, "head": "head"}


class Run:
    def __init__(self):
        self.lines = []
        self.log = RunLog(self.lines.append)

    def begin(self, module, now, hosts, stage=None):
        step = Step(f"{module}{now}", module, phases.of_task(f"rayfleet.cluster.{module}", "", stage), module)
        for host in hosts:
            self.log.start(now, step, host)
        return step

    def task(self, module, now, ends, result=(), failed=(), stage=None):
        step = self.begin(module, now, ends, stage)
        for host, end in sorted(ends.items(), key=lambda item: item[1]):
            self.log.end(end, step.id, host, host, host in failed, dict(result))

    def end_proof(self, step, now, times, absent=()):
        marks = {node: {mark: now - time for mark, time in at.items()} for node, at in times.items()}
        self.log.on_update(now, {"nodes": list(times), "absent": dict.fromkeys(absent, "failed"), "marks": marks})
        self.log.end(now, step.id, "head", "head", False, {})
        self.log.close(now)

    @property
    def path(self):
        path = timeline.merged(timeline.critical_path(self.log.spans, "head"))
        return [(span.node, span.phase) for span in path if span.phase != "check"]


def on_hosts(*workers):
    run, hosts = Run(), ["head", *workers]
    run.task("ray_settings", 0, dict.fromkeys(hosts, 0.1), SETTINGS)
    run.task("ray_probe", 0.1, dict.fromkeys(hosts, 1))
    return run


@pytest.fixture
def cloud():
    """A cloud's run, up to the head's start at 101 s."""
    run = Run()
    run.task("ray_pools", 0, {"localhost": 1}, SETTINGS)
    run.task("gcp_cluster", 1, {"localhost": 30}, stage="create")
    run.task("ray_login", 30, {"head": 50})
    run.task("ray_settings", 50, {"head": 51}, SETTINGS)
    run.task("ray_join", 51, {"head": 55})
    run.task("ray_env", 55, {"head": 100})
    run.task("ray_node", 100, {"head": 101}, {"need": ""})
    return run


def worker(powered, booted, called, installed, launched, running):
    return {**locals(), "reported": running}


def test_phases_and_joins_are_told_as_they_happen_and_the_slowest_host_of_each_is_critical():
    run = on_hosts("a", "b")
    run.task("ray_env", 1, {"head": 10, "a": 20, "b": 12})
    run.task("ray_node", 20, {"head": 21}, {"need": ""})
    run.task("ray_node", 21, {"a": 24, "b": 65}, {"need": ""})
    run.end_proof(run.begin("ray_proof", 65, ["head"]), 67, {"head": {"proving": 65, "running": 30}, "a": {}, "b": {}})
    assert [line.partition(": ")[0].removeprefix("rayfleet ") for line in run.lines] == [
        "0:00  check",
        "0:01  install",
        "0:20  start",
        "0:24  2 of 3 joined",
        "1:05  3 of 3 joined",
        "1:05  join",
    ]
    assert run.path == [("a", "install"), ("head", "start"), ("b", "start"), ("head", "join")]
    assert run.log.outcome(67) == "3 of 3 joined in 1 min 07 s"
    assert run.log.summary(67)[1] == "Longest   start on b, 44.0 s: ray_node"


def test_a_thousand_joins_make_one_line_a_second():
    ends = {f"w{index}": 2 + index / 200 for index in range(1000)}
    run = on_hosts(*ends)
    run.task("ray_node", 1, ends, {"need": ""})
    counts = [line for line in run.lines if "joined" in line]
    assert len(counts) <= 7 and counts[-1].endswith("1001 of 1001 joined")


def test_a_node_that_must_restart_or_has_failed_does_not_count():
    run = on_hosts("a", "b", "c")
    run.task("ray_probe", 1, dict.fromkeys(["head", "a", "b", "c"], 2), {"running": True})
    run.task("ray_node", 2, {"a": 3, "b": 3}, {"need": "restart"})
    run.task("ray_service", 3, {"a": 9, "b": 8}, failed=["b"])
    assert run.log.outcome(9, "failed") == "failed after 9.0 s with 3 of 4 joined"
    assert run.log.summary(9)[-1] == "Failed    b (start)"


def test_a_long_task_says_what_it_waits_for_every_half_minute():
    run = on_hosts("a", "b", "c", "d", "e")
    step = run.begin("ray_env", 1, ["head", "a", "b", "c", "d", "e"])
    run.log.end(5, step.id, "head", "head", False, {})
    for second in range(6, 65):
        run.log.tick(second)
    assert run.lines[2:] == [f"rayfleet {at}  install: waiting for a, b, c and 2 more" for at in ("0:31", "1:01")]


def test_a_run_that_makes_no_node_is_silent():
    run = Run()
    run.task("ray_settings", 0, {"head": 1}, SETTINGS)
    run.begin("ray_remove", 1, ["head"])
    run.log.tick(100)
    assert run.lines == [] and not run.log.settings


def test_workers_that_configure_themselves_are_counted_during_the_proof(cloud):
    cloud.begin("ray_proof", 102, ["head"])
    absent = {"b": "configuring", "c": None, "d": "failed"}
    cloud.log.on_update(110, {"nodes": ["head", "a", *absent], "absent": absent})
    cloud.log.tick(140)
    assert cloud.lines[-2:] == [
        "rayfleet 1:50  2 of 5 joined, 1 installing, 1 failed",
        "rayfleet 2:20  join: waiting for b, c (2 of 5 joined)",
    ]


@pytest.mark.parametrize(
    ("slow", "path"),
    [
        (worker(90, 120, 120, 160, 160, 165), "slow create, slow boot, slow install, slow start"),
        (worker(20, 40, 55, 160, 160, 165), "head create, head boot, head install, slow install, slow start"),
        (worker(20, 40, 55, 90, 104, 165), "head create, head boot, head install, head start, slow start"),
        (worker(20, 40, 55, 90, 104, 106), "head create, head boot, head install, head start"),
    ],
    ids=["a late VM", "a slow install", "a slow start after the head's", "the head itself"],
)
def test_the_critical_path_of_a_cloud_follows_what_was_waited_for(cloud, slow, path):
    proving = max(slow["running"], 110)
    head = {"powered": 20, "running": 110, "proving": proving}
    times = {"head": head, "quick": worker(20, 40, 55, 90, 104, 107), "slow": slow}
    cloud.end_proof(cloud.begin("ray_proof", 102, ["head"]), proving + 2, times)
    assert ", ".join(map(" ".join, cloud.path)) == f"{path}, head join"
    for node in times:
        assert {span.phase for span in cloud.log.spans if span.node == node} >= set(phases.PHASES[1:])


def test_a_worker_of_an_earlier_run_has_only_its_join_and_a_failed_one_shows_where(cloud):
    times = {
        "head": {"proving": 130},
        "old": worker(-900, -880, -870, -800, -800, -790),
        "broken": {"powered": 20, "booted": 40, "called": 55, "reported": 80},
        "silent": {},
    }
    cloud.end_proof(cloud.begin("ray_proof", 102, ["head"]), 132, times, absent=["broken", "silent"])
    assert [span.phase for span in cloud.log.spans if span.node == "old"] == ["join"]
    assert [(span.node, span.phase, span.end) for span in cloud.log.spans if span.failed] == [
        ("broken", "install", 80),
        ("silent", "join", 132),
    ]


def test_names_stay_text_in_the_page():
    name = '"><script>alert(1)</script>{{ 6 * 7 }}'
    spans = [timeline.Span(name, "install", 0, 5, name, failed=True)]
    page = timeline_page.render(name=name, outcome=name, failed=True, began="", total=5, head=name, spans=spans)
    assert "<script" not in page and '"><script' not in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt;{{ 6 * 7 }}") >= 5

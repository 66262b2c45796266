"""The watcher against a metadata service on loopback, with raylets that are only names."""

import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure import eviction as on_azure
from ansible_collections.rayfleet.cluster.plugins.module_utils._eviction import metadata, notice, raylets, watcher
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp import eviction as on_gcp
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import gcs
from cloud_driver import Driver
from lab.clouds.fixtures import azure as azure
from ray.core.generated import autoscaler_pb2, gcs_service_pb2

RAYLET = raylets.Raylet(1, "ab", "10.0.0.4:6379", "python")


def event(kind="Preempt", vm="set_1", at=1000, **more):
    when = formatdate(at, usegmt=True) if at else ""
    return {"EventId": kind, "EventType": kind, "Resources": [vm], "NotBefore": when, "DurationInSeconds": -1, **more}


@pytest.mark.parametrize(
    ("events", "deadline"),
    [
        ([], None),
        ([event()], 1000),
        ([event(vm="SET_1")], 1000),
        ([event(vm="set_10"), event(vm="set_")], None),
        ([event("Freeze", DurationInSeconds=9), event("Freeze")], None),
        ([event("Freeze", DurationInSeconds=30)], 1000),
        ([event("Reboot", at=1400), event("Redeploy", at=1100), event("Terminate", at=1200)], 1100),
        ([event("Reboot", at=1400)], 1400),
        ([event("Redeploy", at=7 * 86400)], None),
        ([event("Reboot", at=None)], 500),
    ],
)
def test_azures_events_count_only_if_they_end_this_vms_work(events, deadline):
    found = on_azure.notice_of({"Events": events}, "set_1", now=500)
    assert (found and found.deadline) == deadline


@pytest.mark.parametrize(
    ("key", "value", "deadline"),
    [
        ("preempted", "FALSE", None),
        ("preempted", "TRUE", 620),
        ("maintenance-event", "NONE", None),
        ("maintenance-event", "MIGRATE_ON_HOST_MAINTENANCE", None),
        ("maintenance-event", "TERMINATE_ON_HOST_MAINTENANCE", 4100),
    ],
)
def test_gcps_live_migration_is_no_eviction(key, value, deadline):
    found = on_gcp.notice_of(key, value, 500, 120)
    assert (found and found.deadline) == deadline


def test_our_protobuf_agrees_with_rays():
    request = autoscaler_pb2.DrainNodeRequest.FromString(gcs.encode(b"id", 2, "ü".encode() * 99, 1798216560123))
    assert (request.node_id, request.reason_message, request.deadline_timestamp_ms) == (b"id", "ü" * 99, 1798216560123)
    assert request.reason == autoscaler_pb2.DRAIN_NODE_REASON_PREEMPTION
    nodes = [{"node_id": b"\0" * 200, "draining_deadline_timestamp_ms": 2**41}]
    [(number, node)] = gcs.decode(gcs_service_pb2.GetDrainingNodesReply(draining_nodes=nodes).SerializeToString())
    assert (number, dict(gcs.decode(node))) == (2, {1: b"\0" * 200, 2: 2**41})


class Host:
    """What the watcher does to a raylet and to systemd, noted and not done."""

    def __init__(self, folder, monkeypatch):
        self.running, self.did = [RAYLET], []
        self.notice = folder / "notice.json"
        paths = {"folder": str(folder), "notice": str(self.notice), "request": str(folder / "request.json")}
        self.config = {**paths, "source": "command", "url": None, "hooks": [], "drain_seconds": 0, "unit": "theirs"}
        monkeypatch.setattr(raylets, "find", lambda _: self.running)
        monkeypatch.setattr(raylets, "drain", lambda _, words, deadline: self.did.append((words, deadline)))
        monkeypatch.setattr(raylets, "end", lambda _: self.did.append("end"))
        monkeypatch.setattr(watcher, "_in_background", lambda work, *arguments: work(*arguments))
        monkeypatch.setattr(watcher.Watcher, "systemctl", lambda _, verb: self.did.append(verb))


@pytest.fixture
def host(tmp_path, monkeypatch):
    return Host(tmp_path, monkeypatch)


def test_ray_is_drained_once_ended_before_the_deadline_and_its_unit_stopped(host, monkeypatch):
    watch = watcher.Watcher(host.config)
    for now, done in ((900, 1), (997.9, 1), (998.1, 2), (999, 2)):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        watch.on_notice("feed", notice.Notice("id", "a test", now + 100))
        watch.step()
        assert len(host.did) == done
    host.running = []
    watch.step()
    watch.step()
    assert host.did == [("rayfleet: evicted by a test", 998), "end", "stop"]
    assert json.loads(host.notice.read_text()) == {"format": 1, "event": "id", "reason": "a test", "deadline": 1000}


def test_after_a_cancel_the_draining_raylet_makes_way_for_a_new_one(host):
    watch = watcher.Watcher(host.config)
    for told in (notice.Notice("id", "a test", time.time() + 900), None):
        watch.on_notice("feed", told)
        watch.step()
    host.running = []
    watch.step()
    assert (host.did[1:], host.notice.exists()) == (["end", "restart"], False)


@pytest.mark.parametrize(
    ("source", "others", "approved"), [("User", [], True), ("User", ["another"], False), ("Platform", [], False)]
)
def test_a_users_restart_of_this_vm_alone_is_approved_after_the_drain_and_the_hooks(
    host, request, source, others, approved
):
    azure = request.getfixturevalue("azure")
    Driver("azure").up(pools={})
    azure.configure(loopback_vm="demo-head")
    posted, _ = azure.events[azure.post_event("Reboot", ["demo-head", *others], source=source)]
    watch = watcher.Watcher({**host.config, "source": "azure", "url": azure.metadata_host})
    watch.on_notice("Scheduled Events", next(watch.feeds["Scheduled Events"]()))
    for host.running, watch.hooks_running in (([RAYLET], False), ([], True), ([], False)):
        assert posted["EventStatus"] == "Scheduled"
        watch.step()
    assert (posted["EventStatus"] == "Started") == approved


def test_a_head_hears_the_notice_and_is_not_drained(host, tmp_path):
    (tmp_path / "node.json").write_text('{"role": "head"}')
    watch = watcher.Watcher(host.config)
    watch.on_notice("feed", notice.Notice("id", "a test", 0))
    watch.step()
    assert (host.did, host.notice.exists()) == ([], True)


def test_a_restarted_watcher_keeps_its_notice_until_the_service_answers(host):
    watcher.write(str(host.notice), notice.Notice("preempted", "a test", 1000))
    watch = watcher.Watcher({**host.config, "source": "gcp", "url": "http://127.0.0.1:9", "notice_seconds": 120})
    watch.step()
    watch.on_notice("maintenance-event", None)
    watch.on_notice("preempted", notice.Notice("preempted", "a test", 2000))
    watch.step()
    assert json.loads(host.notice.read_text())["deadline"] == 1000


def test_a_feed_outlives_an_absent_broken_and_slow_service(monkeypatch):
    monkeypatch.setattr(metadata, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(metadata, "_ANSWER_SECONDS", 0.3)
    monkeypatch.setattr(on_azure, "_FIRST_SECONDS", 0)
    troubles = [(500, "{}"), (200, "<html>"), (200, "[]"), (200, '{"Events": [{}]}'), (429, ""), "hang", "hang up"]
    heard, ready = [], threading.Event()

    class Service(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = (200, '{"name": "set_1"}')
            if "scheduledevents" in self.path:
                answer = troubles.pop() if troubles else (200, json.dumps({"Events": [event()]}))
            if answer == "hang":
                ready.wait()
            elif answer != "hang up":
                self.send_response(answer[0])
                self.end_headers()
                self.wfile.write(answer[1].encode())

    def tell(_, found):
        heard.append(found)
        ready.set()
        raise SystemExit

    with ThreadingHTTPServer(("127.0.0.1", 0), Service, bind_and_activate=False) as server:
        server.server_bind()
        feeds = metadata.feeds({"source": "azure", "url": f"http://127.0.0.1:{server.server_port}/"})
        monkeypatch.setattr(threading, "excepthook", lambda _: None)
        metadata.follow("events", *feeds.values(), tell)
        time.sleep(0.05)
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        assert ready.wait(60)
        server.shutdown()
    assert (troubles, heard) == ([], [notice.Notice("Preempt", "Azure's Preempt event", 1000)])

"""Many new workers fetch one artifact, each on a loopback address of its own."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._bootstrap import (
    artifacts,
    endpoint,
    peer_transfer,
    server,
)
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError

KEY, NETWORK, NAME, CONTENT = "join key", "127.0.0.0/8", "ab12", os.urandom(10_000)


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers, self.sent = folder, [], []
        artifacts.path_of(folder, NAME).parent.mkdir()
        artifacts.path_of(folder, NAME).write_bytes(CONTENT)
        listening = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = listening.getsockname()[1]
        self.head = server.Server(listening, {"network": NETWORK, "keys": [KEY]}, folder)
        threading.Thread(target=self.head.serve_forever, args=(0.01,), daemon=True).start()

    def ask(self, kind, request):
        answer = endpoint.ask(f"127.0.0.1:{self.port}", KEY, kind, request)
        self.sent += [len(answer) - 1] if kind == "artifact" else []
        return answer

    def fetch(self, number, name=NAME):
        self.workers.append(worker := peer_transfer.FromPeers(self.ask, KEY, NETWORK, f"127.0.1.{number}", self.port))
        (scratch := self.folder / str(number)).mkdir()
        worker.archive(name, scratch)
        return (scratch / "archive.zip").read_bytes()

    @property
    def copies(self):
        return sum(self.sent) / len(CONTENT)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "_BLOCK", 3000)
    monkeypatch.setattr(peer_transfer, "_QUIET_SECONDS", 0)
    made = Cluster(tmp_path)
    yield made
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(peer_transfer.FromPeers.close, made.workers))
    made.head.shutdown()
    made.head.server_close()


def test_the_head_sends_four_copies_to_sixty_workers(cluster):
    with ThreadPoolExecutor(60) as pool:
        assert set(pool.map(cluster.fetch, range(1, 61))) == {CONTENT}
    assert cluster.copies == 4


def test_a_worker_whose_peer_has_gone_is_given_another(cluster):
    for number in range(1, 9):
        cluster.fetch(number)
    cluster.workers[1].close()
    assert cluster.fetch(9) == CONTENT and cluster.copies == 4
    for worker in cluster.workers:
        worker.close()
    assert cluster.fetch(10) == CONTENT and cluster.copies == 5


def test_what_a_peer_has_altered_is_fetched_again_from_the_head(cluster):
    for number in range(1, 5):
        cluster.fetch(number)
    os.pwrite(cluster.workers[0]._server.files[NAME].fileno(), b"altered", 5000)
    assert cluster.fetch(5) == CONTENT and cluster.copies == 5

    request = {"name": NAME, "offset": 0}
    assert endpoint.ask(f"127.0.1.1:{cluster.port}", "another key", "artifact", request) is None


def test_a_worker_with_little_room_keeps_no_copy(cluster, monkeypatch):
    monkeypatch.setattr(peer_transfer.shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * len(CONTENT)))
    assert cluster.fetch(1) == CONTENT and cluster.workers[0]._server.files == {}


def test_an_artifact_that_the_head_has_dropped_is_an_error(cluster):
    with pytest.raises(HostError, match="no longer has"):
        cluster.fetch(1, "ff00")

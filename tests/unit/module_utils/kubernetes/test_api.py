"""Which requests the Kubernetes client sends, and which failures it retries."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes.api import Api, ApiError, Forbidden
from urllib3 import Retry

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "head", "namespace": "team", "labels": {"a": "🚀"}}}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append((self.command, self.path, body))
        self.server.logins.append(self.headers["Proxy-Authorization"])
        status, content = self.server.answers.pop(0)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_GET = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


def connect(port, folder, host="127.0.0.1"):
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"http://{host}:{port}"}}],
    }
    return Api(config, None, str(folder))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(Retry, "sleep", lambda *_: None)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.requests, made.logins, made.api = [], [], connect(made.server_address[1], tmp_path)
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


def test_a_read_is_one_request_with_no_discovery(server):
    server.answers = [(200, POD), (404, {})]
    assert server.api.get("Pod", "head", "team") == POD
    assert server.api.list("RayCluster", labels="a=b") == []
    paths = [path for _, path, _ in server.requests]
    assert paths == ["/api/v1/namespaces/team/pods/head", "/apis/ray.io/v1/rayclusters?labelSelector=a%3Db"]


def test_an_apply_is_strict_and_is_repeated_while_the_server_is_busy(server):
    server.answers = [(429, {}), (500, {}), (503, {}), (200, POD)]
    assert server.api.apply(POD, dry_run=True) == POD
    ((method, path, body),) = set(server.requests)
    query = {"fieldManager": ["rayfleet"], "force": ["true"], "fieldValidation": ["Strict"], "dryRun": ["All"]}
    assert method == "PATCH" and parse_qs(urlsplit(path).query) == query and "🚀".encode() in body


@pytest.mark.parametrize(
    ("status", "message", "tries", "kind"),
    [
        (503, "etcd is away", 5, ApiError),
        (500, "failed to create typed patch object", 1, ApiError),
        (403, "User cannot patch pods", 1, Forbidden),
    ],
)
def test_a_lasting_failure_gives_the_servers_message(server, capfd, status, message, tries, kind):
    server.answers = [(status, {"message": message})] * 5
    with pytest.raises(kind, match=f"Pod team/head cannot be applied.*{message}"):
        server.api.apply(POD)
    assert len(server.requests) == tries and capfd.readouterr() == ("", "")


def test_a_log_that_the_server_cannot_get_is_asked_for_once(server):
    server.answers = [(500, {"message": "no route to the node"})]
    with pytest.raises(ApiError, match="no route to the node"):
        server.api.log(POD, "ray", tailLines=5, previous=None)
    assert [path for _, path, _ in server.requests] == [
        "/api/v1/namespaces/team/pods/head/log?container=ray&tailLines=5"
    ]


def discovery_of_one_group():
    """The answers up to the request for that group's kinds."""
    version = {"version": "v1", "groupVersion": "example.com/v1"}
    groups = {
        "kind": "APIGroupList",
        "groups": [{"name": "example.com", "versions": [version], "preferredVersion": version}],
    }
    return [(200, {}), (200, groups), (200, {"kind": "Resources", "resources": []})]


def test_a_namespace_is_not_called_empty_when_one_of_its_apis_is_away(server):
    server.answers = [*discovery_of_one_group(), *[(503, {"message": "away"})] * 5]
    with pytest.raises(ApiError, match="503: away"):
        list(server.api.contents("team"))


def test_a_group_that_goes_during_discovery_holds_nothing(server):
    server.answers = [*discovery_of_one_group(), (404, {})]
    assert list(server.api.contents("team")) == []
    assert server.requests[-1][1] == "/apis/example.com/v1"


def test_a_server_that_does_not_answer_is_named(server, tmp_path, capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ApiError, match=r"does not answer at http://127\.0\.0\.1:\d+ \(context test\).*refused"):
            connect(closed.getsockname()[1], tmp_path).get("Node", "a")
    assert capfd.readouterr() == ("", "")


def test_a_local_server_is_called_directly_and_another_through_the_proxy_with_its_login(server, tmp_path, monkeypatch):
    port = server.server_address[1]
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://staff:p%40ss@127.0.0.1:{port}")
    server.answers = [(200, POD)] * 2
    for host in ("127.0.0.1", "api.example"):
        connect(port, tmp_path, host).get("Pod", "head", "team")
    path = "/api/v1/namespaces/team/pods/head"
    assert [request[1] for request in server.requests] == [path, f"http://api.example:{port}{path}"]
    assert server.logins == [None, "Basic c3RhZmY6cEBzcw=="]

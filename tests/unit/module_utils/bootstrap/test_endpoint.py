"""Who gets an answer from the head's join service, and what somebody on the network sees of it."""

import http.client
import json
import socket
import ssl
import threading

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._bootstrap import endpoint, server

KEY, TOKEN, PLAN = "the-join-key", "the-cluster-token", {"pool": "cpu"}


def serve(request, folder, network="127.0.0.0/8", keys=("another controller's key", KEY)):
    offer = {"network": network, "keys": keys, "pools": {"cpu": {"id": "1"}}, "common": {"token": TOKEN}}
    listening = socket.create_server(("127.0.0.1", 0))
    head = server.Server(listening, offer, folder)
    head.address = f"127.0.0.1:{listening.getsockname()[1]}"
    threading.Thread(target=head.serve_forever, args=(0.01,), daemon=True).start()
    request.addfinalizer(head.server_close)
    request.addfinalizer(head.shutdown)
    return head


@pytest.fixture
def head(request, tmp_path):
    return serve(request, tmp_path)


def post(link, path, request, **headers):
    link.request("POST", path, json.dumps(request), headers)
    answer = link.getresponse()
    return answer.status, answer.read()


def signed(link, path, request):
    return post(link, path, request, Signature=endpoint.sign(KEY, path, json.dumps(request).encode()))


def test_neither_the_token_nor_the_key_is_visible_on_the_network(head):
    seen = []

    def copy(source, target):
        while data := source.recv(2**16):
            seen.append(data)
            target.sendall(data)

    def tap():
        for _ in range(2):
            ends = listening.accept()[0], socket.create_connection(head.socket.getsockname())
            for pair in (ends, ends[::-1]):
                threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listening:
        threading.Thread(target=tap, daemon=True).start()
        plan = endpoint.ask(f"127.0.0.1:{listening.getsockname()[1]}", KEY, "plan", PLAN)
    assert json.loads(plan) == {"id": "1", "token": TOKEN}
    traffic = b"".join(seen)
    assert head.certificate in traffic and TOKEN.encode() not in traffic and KEY.encode() not in traffic


def test_a_client_needs_a_key_and_an_address_in_the_network(head, request, tmp_path):
    assert endpoint.ask(head.address, "a wrong key", "plan", PLAN) is None
    assert endpoint.ask(serve(request, tmp_path, "10.0.0.0/16").address, KEY, "plan", PLAN) is None


def test_over_tls_only_the_key_itself_is_a_login(head):
    def link():
        return http.client.HTTPSConnection(head.address, context=ssl._create_unverified_context())

    assert post(link(), "/plan", PLAN, Authorization=f"Bearer {KEY}")[0] == 200
    assert post(link(), "/plan", PLAN, Authorization="Bearer a wrong key")[0] == 403
    assert signed(link(), "/plan/1", PLAN)[0] == 403
    assert post(http.client.HTTPConnection(head.address), "/plan", PLAN, Authorization=f"Bearer {KEY}")[0] == 403


def test_a_client_sends_nothing_to_a_server_with_another_certificate(head, tmp_path):
    head.certificate = endpoint.new_certificate()[1]
    assert endpoint.ask(head.address, KEY, "report", {"state": "joined"}) is None
    assert list(tmp_path.iterdir()) == []


def test_a_client_sends_nothing_to_a_server_that_cannot_sign_its_certificate(head, tmp_path, monkeypatch):
    send = endpoint._Handler._send
    monkeypatch.setattr(endpoint._Handler, "_send", lambda self, answer, **_: send(self, answer, Signature="0" * 64))
    assert endpoint.ask(head.address, KEY, "report", {"state": "joined"}) is None
    assert list(tmp_path.iterdir()) == []


def test_a_silent_client_holds_up_no_other(head):
    with socket.create_connection(head.socket.getsockname()):
        assert TOKEN.encode() in endpoint.ask(head.address, KEY, "plan", PLAN)


@pytest.mark.parametrize("kind", ["plan", "source", "parcel"])
def test_a_worker_without_tls_gets_nothing_and_is_recorded_for_repair(head, tmp_path, kind):
    assert signed(http.client.HTTPConnection(head.address), f"/{kind}/1", PLAN) == (200, b"")
    assert json.loads((tmp_path / "127.0.0.1.json").read_text()) == server.NO_TLS


def test_a_worker_without_tls_may_still_report(head, tmp_path):
    assert signed(http.client.HTTPConnection(head.address), "/report/1", {"state": "joined"}) == (200, b"")
    assert json.loads((tmp_path / "127.0.0.1.json").read_text()) == {"state": "joined"}

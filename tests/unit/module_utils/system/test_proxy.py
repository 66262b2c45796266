"""Which proxy a host installs through."""

import os

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import proxy


@pytest.fixture
def etc(tmp_path, monkeypatch):
    monkeypatch.setattr(proxy, "_ETC", tmp_path)
    monkeypatch.setattr(os, "environ", {"PATH": os.defpath})
    (tmp_path / "profile.d").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("environment", 'PATH="/usr/bin"\nhttps_proxy="http://office:3128"\n'),
        ("environment", "# https_proxy=http://old:1\nexport HTTPS_PROXY='http://office:3128'\n"),
        ("environment", "https_proxy=http://office:3128 # since May\r\n"),
        ("profile.d/office.sh", "echo hello\nexport http_proxy=http://office:3128\nexport https_proxy=$http_proxy\n"),
    ],
)
def test_the_proxy_of_a_hosts_logins_is_found_and_set_in_both_spellings(etc, name, text):
    (etc / name).write_bytes(text.encode())
    proxy.use({})
    assert os.environ["https_proxy"] == os.environ["HTTPS_PROXY"] == "http://office:3128"
    assert "127.0.0.1" in os.environ["no_proxy"].split(",") and os.environ["PATH"] == os.defpath


def test_the_clusters_proxy_replaces_the_hosts_and_the_exceptions_of_both_hold(etc):
    (etc / "environment").write_text("http_proxy=http://host:1\nhttps_proxy=http://host:1\nno_proxy=.host.example\n")
    given = {"HTTP_PROXY": "http://cluster:2", "https_proxy": "", "NO_PROXY": ".cluster.example", "OTHER": "x"}
    proxy.use(given)
    found = proxy.in_use()
    assert (found["http_proxy"], found["HTTPS_PROXY"]) == ("http://cluster:2", "")
    assert found["no_proxy"].startswith(".host.example,.cluster.example,") and "OTHER" not in os.environ
    proxy.drop(given)
    assert proxy.in_use() == {}


def test_without_a_proxy_nothing_is_set_and_no_script_runs(etc):
    (etc / "profile.d/other.sh").write_text(f"touch {etc}/ran\n")
    proxy.use({"no_proxy": ".example"})
    assert proxy.among(os.environ) == {} and not (etc / "ran").exists()

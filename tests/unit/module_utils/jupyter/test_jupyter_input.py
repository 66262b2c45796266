import subprocess

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._jupyter.entry import is_allowed
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._access import jupyter_tls
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve

TLS = {"tls_cert": "c.pem", "tls_key": "k.pem"}


def parse(**given):
    return resolve.parse({"ray_jupyter": True, **{f"ray_jupyter_{name}": item for name, item in given.items()}})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"public": "yes"}, "Set ray_jupyter_tls_cert and ray_jupyter_tls_key and ray_jupyter_allowed_cidrs"),
        ({"public": True, **TLS}, "Set ray_jupyter_allowed_cidrs,"),
        ({"public": True, "allowed_cidrs": "10.0.0.0/8"}, "Set ray_jupyter_tls_cert and ray_jupyter_tls_key,"),
        ({"tls_cert": "c.pem"}, "Set both, or neither"),
        ({"allowed_cidrs": ["the office"]}, "ray_jupyter_allowed_cidrs is 'the office'"),
        ({"port": 8265}, "ray_jupyter_port is 8265"),
        ({"port": 17500}, "ray_jupyter_port is 17500"),
        ({"dir": "notebooks"}, "starts with / or ~/"),
        ({"token": "secret"}, "ray_jupyter_token is no token"),
        ({"tls_key": "-----BEGIN PRIVATE KEY-----\nsecret"}, "ray_jupyter_tls_key holds PEM text"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(given, words):
    with pytest.raises(InputError) as error:
        parse(**given)
    assert words in str(error.value) and "secret" not in str(error.value)


def test_its_port_is_free_for_ray_in_a_cluster_without_it():
    assert resolve.parse({"ray_dashboard_port": 8888})["dashboard_port"] == 8888


def test_only_a_certificate_with_its_own_open_key_is_taken(tmp_path):
    for name, lock in (("good", ["-nodes"]), ("other", ["-nodes"]), ("locked", ["-passout", "pass:abcd"])):
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.crt"]
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=head"]
        subprocess.run(["openssl", "req", "-x509", *kind, *lock, *files], check=True, capture_output=True)

    def read(cert, key):
        return jupyter_tls.for_jupyter(parse(tls_cert=str(tmp_path / cert), tls_key=str(tmp_path / key)))

    assert read("good.crt", "good.key")["key"] == (tmp_path / "good.key").read_text()
    for pair in (("good.crt", "other.key"), ("locked.crt", "locked.key"), ("good.key", "good.crt")):
        with pytest.raises(InputError, match="OpenSSL refuses"):
            read(*pair)
    with pytest.raises(InputError, match=r"ray_jupyter_tls_cert is '.*absent'"):
        read("absent", "good.key")


@pytest.mark.parametrize(
    ("address", "allowed"), [("127.0.0.1", True), ("10.1.2.3", True), ("192.0.2.7", True), ("192.0.2.8", False)]
)
def test_loopback_and_the_listed_networks_may_connect(address, allowed):
    assert is_allowed(address, ["10.0.0.0/8", "192.0.2.7"]) is allowed

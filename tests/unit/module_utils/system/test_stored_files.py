import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._bootstrap import wire
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError


@pytest.mark.parametrize("service", ["systemd", "detached"])
def test_rays_temp_dir_is_short_enough_for_its_sockets(service):
    def data(name):
        return Layout({"cluster_name": name, "service": service, "node_dir": f"/{'deep/' * 30}{name}"}).data

    assert len(str(data("a" * 28) / "tmp")) <= 40
    assert data("a" * 28) != data("a" * 27)


def test_a_file_of_a_newer_format_is_refused(tmp_path):
    layout = Layout({"cluster_name": "ray", "service": "detached", "node_dir": str(tmp_path)})
    layout.config.mkdir()
    (layout.config / "node.json").write_text('{"format": 2}')
    with pytest.raises(HostError, match="newer rayfleet"):
        layout.read("node.json")


def test_a_sealed_plan_opens_only_with_its_key_and_a_signature_fits_only_its_request():
    sealed = wire.seal("key", b"\0the token")
    assert b"token" not in sealed
    assert sealed != wire.seal("key", b"\0the token")
    assert wire.unseal("key", sealed) == b"\0the token" != wire.unseal("other", sealed)
    signature = wire.sign("key", "/plan/1", sealed)
    assert wire.is_signed("key", "/plan/1", sealed, signature)
    assert not wire.is_signed("key", "/plan/2", sealed, signature)

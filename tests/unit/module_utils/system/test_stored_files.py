import pytest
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
        layout.node()

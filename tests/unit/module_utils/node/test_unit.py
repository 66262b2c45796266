"""The node's unit is part of its digest. If its text changes, an upgrade restarts every node."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import gpus
from ansible_collections.rayfleet.cluster.plugins.module_utils._node import container, unit
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import layout
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import placement, registry

CARDS = ["0000:00:00.0", "0000:01:00.0"]
LIMITS = {"ray_cpu_limit": 1.5, "ray_memory_limit": "8GiB", "ray_gpu_limit": 1}
PLAIN = """\
# Written by rayfleet; the next run overwrites edits.
[Unit]
Description=Ray node of the cluster ray
Wants=network-online.target
After=network-online.target remote-fs.target
StartLimitIntervalSec=0

[Service]
User=ray-ray
StateDirectory=rayfleet/ray
StateDirectoryMode=0700
ExecStart="/usr/bin/python3" -IBS /opt/rayfleet/ray/launcher /etc/rayfleet/ray
SyslogIdentifier=ray-ray
Restart=always
RestartSec=1
# Only the launcher gets SIGTERM, so that Ray can drain.
KillMode=mixed
TimeoutStopSec=50
# One task that runs out of memory must not end the node.
OOMPolicy=continue
LimitNOFILE=65536
LimitMEMLOCK=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
"""


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """The same on every machine and for every login."""
    for module in (unit, container):
        monkeypatch.setattr(module, "base_python", lambda: "/usr/bin/python3")
    monkeypatch.setattr(layout.os, "uname", lambda: layout.os.uname_result(("Linux", "host", "", "", "")))
    monkeypatch.setattr(layout, "login", lambda uid: "ops")
    monkeypatch.setattr(gpus, "ROOT", str(tmp_path))
    monkeypatch.setattr(gpus, "devices", lambda *_: [gpus.Device(card, 0x1EB8, "0x0302", "nvidia") for card in CARDS])


def settings_of(**variables):
    parsed = registry.parse({"ray_service": "systemd", "ray_drain_seconds": 30, **variables})
    return {**placement.place(parsed, is_head=True, embedded=False), "node_dir": "/home/100% ops/node"}


def build(engine=None, **variables):
    settings = settings_of(**variables, **({"ray_container_image": "ray"} if engine else {}))
    user = "ray-ray" if settings["service"] == "systemd" else None
    return unit.build(Layout(settings), settings, user, {"cards": CARDS, "gpus": CARDS[1:]}, engine)


def test_the_usual_unit_is_as_released():
    assert build().text() == PLAIN


@pytest.mark.parametrize(
    ("variables", "released"),
    [
        ({}, "7507b86be46a9377"),
        (LIMITS, "b4ddb9be7f949e3c"),
        ({**LIMITS, "ray_priority": 50}, "b4ddb9be7f949e3c"),
        ({"engine": "podman"}, "dc1e7b770bce62ae"),
        ({"engine": "docker", **LIMITS}, "48649db53fd09f9c"),
        ({"ray_service": "user"}, "f916c7c70fc7a0f8"),
        ({"ray_service": "user", **LIMITS}, "4a5ec1cd3c4266d1"),
        ({"ray_service": "detached"}, "12ae32cb1ec02d01"),
    ],
)
def test_every_kind_of_node_keeps_the_digest_that_running_nodes_have(variables, released):
    assert unit.digest(build(**variables)) == released

"""The node's unit is part of its digest. If its text changes, an upgrade restarts every node."""

import shutil
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import gpus
from ansible_collections.rayfleet.cluster.plugins.module_utils._node import container, unit
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import layout, units
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout, Manager
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve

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
    parsed = resolve.parse({"ray_service": "systemd", "ray_drain_seconds": 30, **variables})
    return {**resolve.place(parsed, is_head=True, embedded=False), "node_dir": "/home/100% ops/node"}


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


def overrides(**sections):
    return unit.drop_in(settings_of(ray_systemd_overrides=sections))


def test_overrides_change_the_digest_only_if_there_are_some_and_in_any_order_alike():
    assert unit.digest(build(), overrides(Service={})) == unit.digest(build())
    text = overrides(Service={"Nice": 5, "Environment": ["", "A=1"]}, Unit={"After": "a.mount"})
    assert text.splitlines()[1:] == [
        *("[Unit]", "After=a.mount", ""),
        *("[Service]", "Environment=", "Environment=A=1", "Nice=5"),
    ]
    assert text == overrides(Unit={"After": "a.mount"}, Service={"Environment": ["", "A=1"], "Nice": 5})
    assert unit.digest(build(), text) != unit.digest(build())
    assert unit.digest(build(), overrides(Service={"CPUWeight": 5})) != unit.digest(build(), overrides())


@pytest.mark.parametrize("value", ["5\nUser=root", "5\rUser=root", "5\0User=root", "5\\", "5\\ "])
def test_no_value_becomes_two_lines_or_swallows_the_next(value):
    with pytest.raises(HostError, match="cannot be one line"):
        unit.drop_in({"systemd_overrides": {"Service": {"Nice": [value]}}})


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize(
    ("directive", "words"),
    [({"Nicee": 5}, "Nicee"), ({"Nice": "very"}, "very"), ({"ExecStart": "/bin/true"}, "more than one ExecStart")],
)
def test_what_systemd_would_skip_or_refuse_is_an_error(directive, words):
    own = Layout(settings_of())
    unit.check_drop_in(own, build(), overrides(Service={"Nice": 5}))
    with pytest.raises(HostError, match=f"(?s)ray_systemd_overrides.*{words}"):
        unit.check_drop_in(own, build(), overrides(Service=directive))


@pytest.fixture(params=["root", "user"])
def systemd(request, tmp_path):
    manager = Manager(tmp_path / "units", "a.target", tmp_path / "links" if request.param == "user" else None)

    def set_drop_in(text):
        units.set_drop_in("a.service", text, changes := Changes(), manager)
        return bool(changes.diff)

    read_from = (manager.links or manager.folder) / "a.service.d"
    return SimpleNamespace(set=set_drop_in, path=units.drop_in_path("a.service", manager), read_from=read_from)


def test_a_drop_in_is_written_once_and_leaves_nothing(systemd, tmp_path):
    text = overrides(Service={"Nice": 5})
    assert [systemd.set(text), systemd.set(text)] == [True, False]
    assert (systemd.read_from / units.DROP_IN).read_text() == text
    assert [systemd.set(""), systemd.set("")] == [True, False]
    assert list(tmp_path.glob("*/*")) == []


def test_a_drop_in_that_we_did_not_write_is_neither_replaced_nor_removed(systemd):
    systemd.path.parent.mkdir(parents=True)
    systemd.path.write_text("[Service]\nNice=1\n")
    with pytest.raises(HostError, match="rayfleet did not make it"):
        systemd.set(overrides(Service={"Nice": 5}))
    assert not systemd.set("")
    assert systemd.path.read_text() == "[Service]\nNice=1\n"

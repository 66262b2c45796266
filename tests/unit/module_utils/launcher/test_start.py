"""The limits and the socket paths with which Ray starts."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import main, ray_start
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.layout import Layout


def test_a_logins_limit_of_open_files_is_raised():
    code = "import resource; from _launcher import main; main.raise_limits(); print(resource.getrlimit(7))"
    command = ["prlimit", "--nofile=1024:2048", sys.executable, "-Bc", code]
    assert subprocess.check_output(command, cwd=Path(main.__file__).parents[1]) == b"(2048, 2048)\n"


def session_name(monkeypatch, temp, limit, pid, stored=None):
    class Node:
        _ray_params = SimpleNamespace(temp_dir=temp)

        def check_persisted_session_name(self):
            return stored

    monkeypatch.setattr(ray_start, "_SOCKET_BYTES", limit)
    monkeypatch.setattr(os, "getpid", lambda: pid)
    ray_start._shorten_session_name(Node)
    return Node().check_persisted_session_name()


@pytest.mark.parametrize(("homes", "limit", "pid"), [("/Users", 103, 99998), ("/home", 107, 4194303)])
@pytest.mark.parametrize("letters", range(1, 10))
def test_rays_sockets_fit_for_every_login(monkeypatch, homes, limit, pid, letters):
    folder = f"{homes}/{'x' * letters}/.rayfleet/ray/node"
    temp = Layout({"cluster_name": "ray", "service": "detached", "node_dir": folder}).data / "tmp"
    rays_own = f"session_2026-12-31_23-59-59_999999_{pid}".encode()
    name = (session_name(monkeypatch, temp, limit, pid) or rays_own).decode()
    assert len(f"{temp}/{name}/sockets/dash_TaskEventsHead") <= limit


def test_a_session_keeps_rays_own_name_where_that_fits_or_redis_has_stored_it(monkeypatch):
    assert session_name(monkeypatch, "/var/lib/rayfleet/ray/tmp", 107, 4194303) is None
    assert session_name(monkeypatch, "/" + "x" * 39, 107, 4194303, b"session_stored") == b"session_stored"

"""The Python and the variables of a real login shell, in a home of the test's own."""

import os
import pwd
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._env import existing_env, login_shell
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import cluster_plan
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve


@pytest.fixture
def home(tmp_path, monkeypatch):
    entry = SimpleNamespace(pw_name="me", pw_dir=str(tmp_path), pw_uid=os.getuid(), pw_gid=os.getgid())
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: entry)
    monkeypatch.setattr(login_shell, "as_user", lambda user, env: {"env": env})
    yield tmp_path
    login_shell.forget()
    login_shell.python.cache_clear()


def test_the_profiles_variables_are_taken_but_for_those_that_change_or_are_ours(home):
    (home / ".bashrc").write_text(
        "case $- in *i*) ;; *) return;; esac\necho Welcome\nexport DATA='a\nb=c' SESSION=$$ RAY_ADDRESS=other:6379\n"
    )
    found = login_shell.variables(None)
    assert found["DATA"] == "a\nb=c" and "PATH" in found and not {"SESSION", "RAY_ADDRESS", "HOME"} & set(found)


@pytest.mark.parametrize("first_line", ["#!{env}/bin/python3", "#!/bin/sh"])
def test_the_environment_is_that_of_the_shells_ray(home, first_line):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env := home / "tool"], check=True)
    (env / "bin/ray").write_text(first_line.format(env=env) + "\n")
    (env / "bin/ray").chmod(0o755)
    (home / "bin").mkdir()
    (home / "bin/ray").symlink_to(env / "bin/ray")
    (home / ".bashrc").write_text("PATH=~/bin:$PATH")
    found = login_shell.python(None)
    assert (found.path, found.is_environment) == (str(env / "bin/python"), True)


def test_a_python_with_the_accounts_own_packages_gets_an_overlay_that_sees_them(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    (script := home / ".local/bin/ray").parent.mkdir(parents=True)
    script.write_text(f"#!{os.path.realpath(sys.executable)}\n")
    script.chmod(0o755)
    (home / ".bashrc").write_text("PATH=~/.local/bin:$PATH")
    site = Path(login_shell.python(None).user_site)
    for name in ("ray", "aiohttp", "aiohttp_cors", "grpcio", "opencensus", "prometheus_client"):
        (site / f"{name}-2.55.0.dist-info").mkdir(parents=True)
    given = resolve.parse({"ray_login_env": True, "ray_service": "detached"})
    settings = resolve.place(given, is_head=True, embedded=False)
    before = existing_env.summary(settings)
    assert (before["ray"], before["complete"]) == ("2.55.0", False)
    python = existing_env.complete(settings, "2.55.0", Changes(check=True))
    assert python.startswith(f"{home}/.rayfleet/") and not os.path.exists(python)
    assert existing_env.complete(settings, "2.55.0", Changes()) == python
    assert existing_env.summary(settings) == {**before, "complete": True}


def test_a_profile_that_runs_no_command_is_named(home):
    (home / ".bashrc").write_text("echo 'no terminal' >&2; exit 1")
    with pytest.raises(HostError, match=r"(?s)runs no command.*no terminal"):
        login_shell.variables(None)


def test_a_ray_without_tokens_is_refused_before_anything_changes():
    settings = resolve.place(resolve.parse({"ray_login_env": True, "ray_user": "me"}), is_head=True, embedded=False)
    probe = {"given_env": {"python": "3.11.2", "ray": "2.40.0", "complete": True}}
    with pytest.raises(InputError, match=r"ray_login_env on head has Ray 2\.40\.0.*no tokens"):
        cluster_plan.environment("head", {"head": settings}, {"head": probe}, None)

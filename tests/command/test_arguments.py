"""From the command line to Ansible's arguments and settings, and back to an exit status."""

import configparser
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from rayfleet import COLLECTIONS, UsageError, ansible_config, arguments, playbooks, runner

ROOT = Path(__file__).resolve().parents[2]


def for_ansible(line):
    return arguments.for_ansible(arguments.parse(shlex.split(line)))


def test_every_playbook_is_a_subcommand():
    assert set(playbooks.load()) == {path.stem for path in ROOT.glob("playbooks/*.yml")}


def test_options_follow_the_users_own_settings_and_only_a_secrets_name_is_passed(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    first, ours, *rest = for_ansible("submit --detach -e @more.yml --secret HF_TOKEN -C -vvv -- echo 'a b' -v")
    assert (first, rest) == ("--extra-vars=@more.yml", ["--check", "-v", "-v"])
    assert json.loads(ours.removeprefix("--extra-vars=")) == {
        "ray_detach": True,
        "ray_entrypoint": {"__ansible_unsafe": "echo 'a b' -v"},
        "ray_job_secrets_from_env": [{"__ansible_unsafe": "HF_TOKEN"}],
    }


@pytest.mark.parametrize("line", ["down -- ls", "init local --force", "submit --job-action list -- ls"])
def test_words_that_would_be_ignored_are_refused(line):
    with pytest.raises(UsageError):
        arguments.parse(line.split())


@pytest.mark.parametrize(
    ("ansible", "job", "status"),
    [(0, None, 0), (0, 0, 0), (2, 7, 7), (2, -9, 137), (2, None, 1), (2, 0, 1), (4, None, 1), (99, None, 130)],
)
def test_the_exit_status_is_the_jobs_own(ansible, job, status):
    assert runner.exit_status(ansible, job) == status


def test_help_imports_neither_ansible_nor_the_collection():
    command = [sys.executable, "-X", "importtime", "-m", "rayfleet", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "submit" in done.stdout and "argparse" in done.stderr and "ansible" not in done.stderr


def test_bash_completes_commands_and_options():
    script = f"""
        rayfleet() {{ PYTHONPATH=. {shlex.quote(sys.executable)} -m rayfleet "$@"; }}
        eval "$(rayfleet completion bash)"
        function=$(complete -p rayfleet | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        for COMP_LINE in "rayfleet sub" "rayfleet submit --work" "rayfleet init ku"; do
            COMP_POINT=${{#COMP_LINE}}; $function rayfleet; echo ${{COMPREPLY[@]}}
        done"""
    done = subprocess.run(["bash", "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["submit", "--working-dir", "kubernetes"], done.stderr


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANSIBLE_")]:
        monkeypatch.delenv(name)
    (tmp_path / "ansible.cfg").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_defaults_are_those_of_a_clone():
    clone = configparser.ConfigParser()
    clone.read(ROOT / "ansible.cfg")
    for setting, value in ansible_config.DEFAULTS.items():
        assert value in [clone.get(section, setting.key, fallback=None) for section in setting.sections]


def test_the_users_own_configuration_wins_and_their_lists_are_kept(folder, monkeypatch):
    lines = "[defaults]", "forks = 3 ; few", "callbacks_enabled = timer", "collections_path = ./more"
    (folder / "ansible.cfg").write_text("\n".join([*lines, "[ssh_connection]", "pipelining = false"]))
    monkeypatch.setenv("ANSIBLE_SSH_ARGS", "")
    found = ansible_config.Config.find().variables(brief=False)
    assert not found.keys() & {"ANSIBLE_FORKS", "ANSIBLE_PIPELINING", "ANSIBLE_SSH_ARGS", "ANSIBLE_STDOUT_CALLBACK"}
    assert found["ANSIBLE_CALLBACKS_ENABLED"] == "rayfleet.cluster.progress,timer"
    assert found["ANSIBLE_COLLECTIONS_PATH"] == f"{COLLECTIONS}:{folder}/more"


def test_ansible_knows_every_variable_that_the_command_sets(folder):
    import ansible

    source = Path(ansible.__file__).parent
    files = "config/base.yml", "plugins/connection/ssh.py", "plugins/doc_fragments/result_format_callback.py"
    known = "".join((source / name).read_text() for name in files)
    assert [name for name in ansible_config.Config.find().variables(brief=True) if name not in known] == []

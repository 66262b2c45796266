"""Ansible validates a role's variables against its argument spec, with the types of the schema."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.registry import SETTINGS
from cloud_driver import Ansible

ROLES = Path(__file__).resolve().parents[4] / "roles"
SPECS = {
    path.parents[1].name: yaml.safe_load(path.read_text())["argument_specs"]
    for path in sorted(ROLES.glob("*/meta/argument_specs.yml"))
}
REQUIRED = {"dict": {"provider": "azure"}, "str": "x"}
SECRET = "hunter2-7f3a9c41"
AS_TYPED = {
    "ray_num_cpus": "4",
    "ray_firewall": "false",
    "ray_memory": "4GiB",
    "ray_batch_size": "25%",
    "ray_cpu_limit": "1.5",
    "ray_redis": "true",
    "ray_service": "user",
    "ray_driver": "false",
    "ray_python_version": "3.12",
    "ray_pip_packages": "numpy>=2,<3",
    "ray_setup_commands": '["a", "b"]',
    "ray_resources": '{"tpu": 2}',
    "ray_forward_ports": "6006,8000",
    "ray_slurm_time": "4h",
    "ray_slurm_memory": "16G",
}
WRONG = {
    "ray_num_cpus": "many",
    "ray_firewall": "perhaps",
    "ray_cpu_limit": "half",
    "ray_service": "upstart",
    "ray_resources": ["tpu"],
    "ray_allowed_cidrs": {"office": "10.0.0.0/24"},
    "ray_env_vars": [f"KEY={SECRET}"],
}


@pytest.fixture
def apply(tmp_path):
    """Applies copies of the roles that have their specs and defaults, but no tasks."""
    ansible = Ansible(tmp_path)
    for role, entries in SPECS.items():
        for part in ("meta/argument_specs.yml", "defaults/main.yml"):
            if (ROLES / role / part).exists():
                (tmp_path / "roles" / role / part).parent.mkdir(parents=True)
                shutil.copy(ROLES / role / part, tmp_path / "roles" / role / part)
        (tmp_path / "roles" / role / "tasks").mkdir()
        for entry in entries:
            (tmp_path / "roles" / role / f"tasks/{entry}.yml").write_text("[]\n")

    def run(tasks, *arguments, ok=True):
        playbook = ansible.write("play.yml", [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
        return ansible.run("ansible-playbook", playbook, *arguments, ok=ok)

    return run


def every_entry_point(values_for):
    tasks = []
    for role, entries in SPECS.items():
        for entry, spec in entries.items():
            options = spec.get("options", {})
            required = {name: REQUIRED[own["type"]] for name, own in options.items() if own.get("required")}
            given = values_for({name: own for name, own in options.items() if name in SETTINGS})
            tasks.append({"include_role": {"name": role, "tasks_from": entry}, "vars": {**given, **required}})
    return tasks


def test_the_defaults_and_null_pass_everywhere_and_empty_text_where_ansible_allows(apply):
    def empty(options):
        return {name: "" for name, own in options.items() if own["type"] in ("str", "path", "raw", "list")}

    tasks = [task for values in (lambda _: {}, dict.fromkeys, empty) for task in every_entry_point(values)]
    assert apply(tasks).stdout.count("Validating arguments") == len(tasks) > 40


def test_values_pass_as_the_manual_types_them_after_e(apply):
    assert resolve.parse(AS_TYPED)["memory"] == 4 * 2**30
    tasks = every_entry_point(lambda _: {})
    arguments = [word for name, value in AS_TYPED.items() for word in ("-e", f"{name}='{value}'")]
    assert apply(tasks, *arguments).stdout.count("Validating arguments") == len(tasks)


def test_a_wrong_type_or_choice_is_refused_by_name_and_no_secret_is_shown(apply, tmp_path):
    (tmp_path / "given.json").write_text(json.dumps({**WRONG, "ray_auth_token": SECRET}))
    done = apply([{"import_role": {"name": "ray_node"}}], "-vvv", "-e", f"@{tmp_path}/given.json", ok=False)
    errors = [line for line in done.stdout.splitlines() if "unable to convert" in line or "must be one of" in line]
    assert [name for name in WRONG if not any(name in line for line in errors)] == []
    assert SECRET not in done.stdout + done.stderr


def test_only_a_setting_that_takes_several_types_is_raw():
    sizes = {name for name, setting in SETTINGS.items() if setting.kind.python() == "int"}
    raw = {name for name, setting in SETTINGS.items() if setting.kind.option()["type"] == "raw"}
    assert raw - sizes == {"ray_batch_size", "ray_container_login", "ray_git_repos", "ray_redis"}

"""What makes up for KubeRay's defaults, and that an upgrade brings it to no running pod."""

import os
import signal
import subprocess

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import formats, manifests, objects, rules
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher.config import KEEPALIVE, TIMEOUTS
from kube_driver import pod_specs, ray, wish

STAY = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


def containers(manifest):
    return {name: pod["containers"][0] for name, pod in pod_specs(manifest).items()}


def variables(container):
    return {each["name"]: each.get("value") for each in container["env"]}


def test_only_spot_workers_and_those_that_say_so_may_be_moved_to_a_cheaper_node():
    movable = {"spot": False, "annotations": {"karpenter.sh/do-not-disrupt": "false"}}
    spec = ray(platform="karpenter", pools={"spot": {}, "steady": {"spot": False}, "movable": movable})["spec"]
    notes = {name: group["template"]["metadata"]["annotations"] for name, group in rules.groups(spec).items()}
    assert [name for name in notes if STAY.items() <= notes[name].items()] == ["head", "steady"]


def test_a_head_has_room_and_time_for_its_dashboard_and_fails_without_it():
    made = ray()
    head = containers(made)["head"]
    assert made["spec"]["headGroupSpec"]["rayStartParams"] == {"include-dashboard": "true"}
    assert head["resources"]["limits"]["memory"] == head["resources"]["requests"]["memory"] == "5Gi"
    limits = ("RAY_DASHBOARD_STARTUP_TIMEOUT_S", "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT")
    assert [variables(head)[name] for name in limits] == ["300", "300"]
    without = ray(head={"start_params": {"include-dashboard": "false"}})
    assert without["spec"]["headGroupSpec"]["rayStartParams"] == {"include-dashboard": "false"}


def test_every_pod_gets_the_keepalive_of_hosts_unless_the_file_has_its_own():
    found = containers(ray(pools={"a": {}, "own": {"vars": {"ray_env_vars": {KEEPALIVE: "9000"}}}}))
    assert all(TIMEOUTS.items() <= variables(found[name]).items() for name in ("head", "a"))
    assert KEEPALIVE not in variables(found["own"])


def test_the_heads_ports_have_each_name_and_number_once():
    given = [{"name": "ui", "containerPort": 8265}, {"containerPort": 6379}, {"name": "serve", "containerPort": 9000}]
    ports = containers(ray(head={"container": {"ports": given}}))["head"]["ports"]
    named = [(each.get("name"), each["containerPort"]) for each in ports]
    assert named == [("dashboard", 8265), (None, 6379), ("serve", 9000), ("client", 10001)]


def start(folder, command):
    """Run a pod's command as KubeRay joins it. Return the shell and the file of its termination message."""
    message = folder / "message"
    message.touch()
    head = {"container": {"terminationMessagePath": str(message)}}
    container = containers(ray(head=head, vars={"ray_pre_start_commands": [command]}))["head"]
    env = {"RAYFLEET_SETUP": variables(container)["RAYFLEET_SETUP"].replace("$$", "$"), "TMPDIR": str(folder)}
    line = f"{container['command'][0]} && true; echo started"
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(["bash", "-c", line], env={**env, "PATH": os.defpath}, **options), message


def test_a_failed_setup_leaves_all_its_output_in_the_log_and_its_end_in_the_status(tmp_path):
    shell, message = start(tmp_path, "seq 2000; echo broken >&2; false")
    log = shell.communicate()[0]
    assert (shell.returncode, len(log.split()), message.read_text()) == (78, 2001, log[-500:])


def test_ray_starts_beside_a_program_that_the_setup_leaves_running(tmp_path):
    shell, message = start(tmp_path, "sleep 600 &")
    try:
        assert (shell.stdout.readline(), shell.wait(), message.read_text()) == ("started\n", 0, "")
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.stdout.close()


@pytest.mark.parametrize(
    ("file", "tag"),
    [
        ({}, "2.61.0-py312"),
        ({"vars": {"ray_python_version": "3.13"}}, "2.61.0-py313"),
        ({"head": {"image": "mirror.example/rayproject/ray:2.61.0-py311-cu128"}}, "2.61.0-py311"),
        ({"head": {"image": "rayproject/ray:2.61.0"}}, "2.61.0"),
    ],
)
def test_the_default_image_has_the_python_of_the_others_or_else_that_of_hosts(file, tag):
    file = {**file, "vars": {**file.get("vars", {}), "ray_version": "2.61.0"}}
    assert containers(ray(**file))["cpu"]["image"] == f"rayproject/ray:{tag}"


# What format 1 renders for `over_the_release`: each group's fingerprint, and that of the whole object.
RELEASED = {"head": "de7c496df8d0f8a3", "a": "4f2fd3503976ec40"}
APPLIED = {None: "e66ec6617064c3e0", "true": "18f13579b0bb3a45"}


def over_the_release(entrypoint=None, pool=(), running=None, **file):
    given = {"ray_resources": {"a": 1}, "ray_setup_commands": ["true"], "ray_env_vars": {"RAY_USE_TLS": "1"}}
    given.update(ray_version="2.61.0", ray_entrypoint=entrypoint)
    wanted = wish(pools={"a": {"max": 2, **dict(pool)}}, vars=given, **file)
    released = {name: formats.Running(1, mark, "rayproject/ray:2.61.0") for name, mark in RELEASED.items()}
    wanted.running = running or released
    return manifests.ray(wanted)


@pytest.mark.parametrize("entrypoint", APPLIED)
def test_what_the_last_release_applied_is_rendered_unchanged(entrypoint):
    made = objects.stamped(over_the_release(entrypoint))
    assert made["metadata"]["annotations"]["rayfleet/applied"] == APPLIED[entrypoint]


def test_a_changed_pool_keeps_the_python_and_the_pings_of_the_head_that_runs():
    made = over_the_release(pool={"cpu": 2})
    running, pool = formats.running(made), containers(made)["a"]
    assert (running["head"].fingerprint, running["a"].format) == (RELEASED["head"], 2)
    assert "startupProbe" in pool and KEEPALIVE not in variables(pool) and pool["image"] == running["head"].image
    assert over_the_release(pool={"cpu": 2}, running=running) == made
    renewed = over_the_release(pool={"cpu": 2}, running=running, head={"cpu": 2})
    assert all(KEEPALIVE in variables(container) for container in containers(renewed).values())
    assert formats.running(renewed)["a"].fingerprint != running["a"].fingerprint


def test_a_format_of_a_later_release_is_refused():
    made = ray()
    made["spec"]["headGroupSpec"]["template"]["metadata"]["annotations"]["rayfleet/format"] = str(formats.LATEST + 1)
    with pytest.raises(InputError, match="A newer rayfleet made the cluster ray"):
        formats.running(made)

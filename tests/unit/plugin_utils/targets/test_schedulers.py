"""Each secret setting, and odd text, in what goes to Slurm and to Kubernetes."""

import base64
import json
import shlex

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import manifests
from ansible_collections.rayfleet.cluster.plugins.module_utils._slurm import script
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.registry import SETTINGS
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.slurm import settings as slurm
from kube_driver import pod_specs, wish
from odd_text import LINE, TEXT

SECRET = "hunter2-7f3a9c41-52be08d6"
URL = f"https://user:{SECRET}@example.org/simple"
VALUES = {
    "ray_auth_token": SECRET,
    "ray_jupyter_token": SECRET,
    "ray_env_vars": {"KEY": SECRET},
    "ray_pip_index_url": URL,
    "ray_conda_channel": URL,
    "ray_container_login": {"username": "user", "password": SECRET},
    "ray_git_tokens": {"example.org": SECRET},
    "ray_git_ssh_key": f"-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}",
    "ray_entrypoint": f"python job.py {SECRET}",
    "ray_runtime_env": {"env_vars": {"KEY": SECRET}},
    "ray_job_secrets": {"KEY": SECRET},
}
SECRETS = [name for name, setting in SETTINGS.items() if setting.secret]


@pytest.mark.parametrize("name", SECRETS)
def test_on_slurm_a_secret_is_refused_unseen_or_stays_out_of_the_jobs_record(name):
    given = {name: VALUES[name]}
    SETTINGS[name].parse(name, VALUES[name])
    try:
        settings = slurm.parse(given)
    except InputError as error:
        assert name in str(error) and SECRET not in str(error)
        return
    sent = [settings, slurm.wanted(given, settings, None), script.options(settings), script.text(settings, "py", "/x")]
    assert SECRET not in json.dumps(sent)


def test_an_odd_option_is_one_argument_of_sbatch_and_not_in_its_script():
    settings = slurm.parse({"ray_slurm_options": [f"--comment={LINE}"], "ray_slurm_scratch": f"/{LINE}"})
    assert f"--comment={LINE}" in script.options(settings)
    assert "é" not in script.text(settings, "py", "/x")


@pytest.mark.parametrize("name", SECRETS)
def test_on_kubernetes_a_secret_is_refused_unseen_or_goes_into_a_secret_alone(name):
    try:
        wanted = wish(vars={name: VALUES[name]})
    except InputError as error:
        assert name in str(error) and SECRET not in str(error)
        return
    stored = [base64.b64decode(data).decode() for each in manifests.secrets(wanted) for data in each["data"].values()]
    # A RayJob has no other place for its entrypoint, as security.md says. Without one, `submit` sends the rest.
    assert (SECRET in json.dumps(manifests.ray(wanted))) == (name == "ray_entrypoint")
    assert any(SECRET in text for text in stored) == (
        name not in ("ray_entrypoint", "ray_runtime_env", "ray_job_secrets")
    )


def test_odd_text_survives_the_expansion_of_variables_in_a_pod():
    variables = {"ray_storage_path": f"/{LINE}", "ray_setup_commands": [TEXT], "ray_start_params": {"node-name": TEXT}}
    wanted = wish(vars={**variables, "ray_env_vars": {"ODD": TEXT}}, annotations={"odd": TEXT})
    cluster = manifests.ray(wanted)

    def expanded(text):
        assert "$" not in text.replace("$$", "")
        return text.replace("$$", "$")

    env = {each["name"]: expanded(each.get("value", "")) for each in pod_specs(cluster)["head"]["containers"][0]["env"]}
    assert env["RAYFLEET_STORAGE_PATH"] == f"/{LINE}"
    assert shlex.split(env["RAYFLEET_SETUP"]) == ["bash", "-ec", TEXT]
    assert shlex.split(expanded(cluster["spec"]["headGroupSpec"]["rayStartParams"]["node-name"])) == [TEXT]
    assert cluster["metadata"]["annotations"]["odd"] == TEXT
    assert base64.b64decode(manifests.secrets(wanted)[0]["data"]["ODD"]).decode() == TEXT

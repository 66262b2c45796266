"""The converted cluster has the environment that `ray up` would have given it, or the conversion says what differs."""

import pytest
from imported import Result, local

SUDO = 'sudo -E env "PATH=$PATH" '
MOUNTED = {"file_mounts": {"~/app": "/work/app"}}
GALLERY = f"/subscriptions/{'0' * 36}/resourceGroups/g/providers/Microsoft.Compute/galleries/g/images/mine"


def starting(runner, **keys):
    head = [f"{runner} ray stop", f"{runner} ray start --head --port 7000 --num-cpus=0"]
    worker = [f"{runner} ray start --address=$RAY_HEAD_IP:7000 --num-gpus=4"]
    result = local(head_start_ray_commands=head, worker_start_ray_commands=worker, **keys)
    found = result.vars()
    assert (found["ray_port"], found["ray_num_cpus"], result.vars("ray_workers")["ray_num_gpus"]) == (7000, 0, 4)
    assert "ray_pre_start_commands" not in found
    return result


def on_cloud(image, **keys):
    if image.startswith("/"):
        provider = {"type": "azure", "location": "eastus"}
        node = {"azure_arm_parameters": {"vmSize": "Standard_D2s_v3", "imageId": image}}
    else:
        provider = {"type": "gcp", "availability_zone": "us-west1-a"}
        node = {"machineType": "n1-standard-2", "disks": [{"initializeParams": {"sourceImage": image}}]}
    return Result({"provider": provider, "head_node": node, "worker_nodes": node, **keys})


@pytest.mark.parametrize(
    "commands",
    [
        [],
        ["sudo apt-get install -y ffmpeg", "pip install pandas"],
        ["which ray || pip install ray==2.55.0"],
        ["echo 'export PATH=$PATH:/opt/tool' >> ~/.bashrc"],
    ],
)
def test_a_file_that_leaves_ray_to_its_machines_uses_the_login_shells(commands):
    clouds = [on_cloud(image, setup_commands=commands) for image in (GALLERY, "projects/me/global/images/mine")]
    for variables in (local(setup_commands=commands).vars(), *(each.content["vars"] for each in clouds)):
        assert variables["ray_login_env"] is True and "ray_version" not in variables


@pytest.mark.parametrize("command", ["pip install -r r.txt", "pip install -e ~/app", "bash install.sh"])
def test_a_command_that_may_install_ray_gets_a_new_environment_and_a_warning(command):
    result = local(setup_commands=[command])
    assert "ray_login_env" not in result.vars() and "set ray_login_env: true" in result.warnings


def test_the_packages_of_a_vendors_image_are_said_to_be_missing():
    stocked = on_cloud("projects/deeplearning-platform-release/global/images/family/common-cu129")
    bare = on_cloud("projects/debian-cloud/global/images/family/debian-12")
    assert "no package that the machines' own Python has" in stocked.warnings and not bare.warnings
    assert not {"ray_login_env"} & {*stocked.content["vars"], *bare.content["vars"]}


@pytest.mark.parametrize(
    "pip",
    [
        "sudo pip3 install",
        "sudo -H python3 -m pip install",
        "sudo /usr/bin/pip3 install --break-system-packages",
        "pip install --user",
        "uv pip install --system",
    ],
)
def test_every_way_to_call_pip_installs_for_ray(pip):
    found = local(setup_commands=[f"{pip} ray", f"{pip} a", "make", f"{pip} b"]).vars()
    assert found["ray_pip_packages"] == ["a"] and "ray_login_env" not in found
    assert found["ray_setup_commands"] == ["make", f"{SUDO}{'python -m ' * ('-m' in pip)}pip install b"]


def test_pip_removes_a_package_from_rays_environment():
    found = local(setup_commands=["pip install ray a", "pip uninstall -y b"]).vars()
    assert found["ray_setup_commands"] == [f"{SUDO}pip uninstall -y b"]


@pytest.mark.parametrize("command", ["workon ml", "module load python", "pyenv activate ml"])
def test_a_way_into_an_environment_that_cannot_be_followed_is_named(command):
    assert "no longer affects Ray" in local(head_start_ray_commands=[f"{command} && ray start"]).warnings


def test_variables_before_pip_stay_with_it():
    found = local(setup_commands=["MAX_JOBS=2 pip install ray flash-attn"]).vars()
    assert found["ray_setup_commands"] == [f"{SUDO}MAX_JOBS=2 pip install flash-attn"]


def test_sudo_pip_does_not_reach_an_environment_that_was_entered():
    found = starting("source /srv/env/bin/activate &&", setup_commands=["sudo pip install a"]).vars()
    assert found["ray_setup_commands"] == ["sudo pip install a"]


def test_pip_in_a_script_is_said_to_miss_rays_environment():
    assert "cannot add to Ray's" in local(setup_commands=["if true; then sudo pip3 install a; fi"]).warnings


def test_condas_own_setup_goes_with_the_environment_that_it_serves():
    commands = [
        "conda config --set always_yes true && conda create -n ml python=3.12 gdal",
        "~/miniconda3/bin/conda init bash && source ~/.bashrc",
        "echo 'conda activate ml' >> ~/.bashrc",
        "conda install -n ml -c conda-forge ffmpeg; conda clean -a",
        "pip install a",
    ]
    result = local(setup_commands=commands)
    assert (result.vars()["ray_conda_packages"], result.vars()["ray_pip_packages"]) == (["gdal", "ffmpeg"], ["a"])
    assert "ray_setup_commands" not in result.vars() and not result.warnings


def test_a_program_that_only_the_profile_finds_is_named():
    result = starting("conda run -n ml", setup_commands=["conda init", "conda install -y a"])
    assert result.vars()["ray_conda_env"] == "ml" and result.vars()["ray_setup_commands"] == ["conda install -y a"]
    assert "`conda` may not be found" in result.warnings


@pytest.mark.parametrize(
    ("runner", "setup", "name", "value"),
    [
        ("cd app && . .venv/bin/activate &&", [], "ray_env_path", "/home/u/app/.venv"),
        ("uv run --project /srv/app", [], "ray_env_path", "/srv/app/.venv"),
        ("micromamba run -p /srv/ml", [], "ray_conda_env", "/srv/ml"),
        ("", ["""echo 'export PATH="$HOME/anaconda3/envs/ml/bin:$PATH"' >> ~/.bashrc"""], "ray_conda_env", "ml"),
        ("export PATH=/srv/venv/bin:$PATH;", [], "ray_env_path", "/srv/venv"),
    ],
)
def test_an_environment_on_the_hosts_is_found(runner, setup, name, value):
    assert starting(runner, setup_commands=setup).vars()[name] == value


@pytest.mark.parametrize(
    ("runner", "keys", "options"),
    [
        ("cd ~/app && uv run", {**MOUNTED, "setup_commands": ["cd app && uv sync --frozen"]}, " --frozen"),
        ("uv --directory ~/app run --extra=gpu", MOUNTED, " --extra gpu"),
        ("cd app; ~/.local/bin/uv run", {"setup_commands": ["git clone https://example.com/app"]}, ""),
        (". app/.venv/bin/activate &&", {"setup_commands": ["uv sync --project app"]}, ""),
    ],
)
def test_a_uv_project_is_installed_into_rays_environment(runner, keys, options):
    result = starting(runner, **keys)
    for group in ("ray_head", "ray_workers"):
        (sync,) = [command for command in result.vars(group)["ray_setup_commands"] if "uv sync" in command]
        assert SUDO in sync and sync.endswith(f"--no-install-package ray --project ~/app{options}")
    assert result.vars()["ray_pip_packages"] == ["uv"] and "not the Ray of uv.lock" in result.warnings


def test_uv_without_a_project_is_a_virtual_environment():
    commands = ["uv venv --python 3.12", "uv pip install 'ray[default]' a"]
    result = starting("uv run --with b", setup_commands=commands)
    assert (result.vars()["ray_python_version"], result.vars()["ray_pip_packages"]) == ("3.12", ["b", "a"])
    assert "ray_setup_commands" not in result.vars() and not result.warnings


def test_another_runner_keeps_its_flags_and_its_environment_is_named():
    assert "not run in the environment of poetry" in starting("poetry run").warnings

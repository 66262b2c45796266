"""A file's shell commands: what becomes a setting, and what is kept as written."""

import pytest
from imported import local

SUDO = 'sudo -E env "PATH=$PATH" '


def starting(*commands, **keys):
    return local(head_start_ray_commands=list(commands), worker_start_ray_commands=list(commands), **keys)


@pytest.mark.parametrize(
    "command",
    [
        "cd x   &&  make # it's quick",
        "if [ -d a ]; then\n  pip --version; ls\nfi",
        "cat > a <<END\npip list && b\nEND",
        "echo 'a; pip install b' | tee \"$(date; true)\"",
        "echo 'ray start comes next'",
        "docker ps --format '{{ .Names }}'",
        "source /opt/other/bin/activate && pip install tool",
        "echo 'unclosed",
    ],
)
def test_a_command_that_holds_nothing_of_ours_is_kept_to_the_letter(command):
    assert local(setup_commands=[command]).vars()["ray_setup_commands"] == [command]


def test_each_role_runs_the_common_commands_and_then_its_own_as_the_login_user():
    result = local(
        initialization_commands=["a"], setup_commands=["b"], head_setup_commands=["c"], worker_setup_commands="d"
    )
    assert result.vars()["ray_setup_commands"] == ["a", "b", "c"]
    assert result.vars("ray_workers")["ray_setup_commands"] == ["a", "b", "d"]
    assert result.vars()["ray_setup_user"] == "u"


def test_packages_are_locked_until_a_command_comes_that_their_build_may_need():
    commands = [
        "pip install -U a==1 'ray[default,tune]==2.55.1' && python -m pip install a==2 b",
        "make",
        "pip install c",
    ]
    found = local(setup_commands=[*commands, "cd x && pip install ray -r r.txt"]).vars()
    assert (found["ray_version"], found["ray_pip_packages"]) == ("2.55.1", ["ray[tune]", "a==2", "b"])
    assert found["ray_setup_commands"] == ["make", SUDO + "pip install c", f"cd x && {SUDO}pip install -r r.txt"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("pip install ray==2.9.0", "Ray 2.9.0 is older"),
        ('test -d x || pip install -U "ray[default] @ https://example.com/ray-3.0.0.dev0-cp37.whl"', "nightly"),
        ("pip install https://example.com/latest/ray-0.9.0.dev0-cp36-cp36m-manylinux1_x86_64.whl || true", "nightly"),
    ],
)
def test_a_ray_that_cannot_be_used_gives_way_with_a_warning(command, words):
    result = local(setup_commands=[command])
    assert not {"ray_version", "ray_setup_commands", "ray_pip_packages"} & set(result.vars())
    assert words in result.warnings


@pytest.mark.parametrize(
    ("start", "name", "value"),
    [
        ("source /srv/env/bin/activate && ray start", "ray_env_path", "/srv/env"),
        ('. "$HOME/my env/bin/activate"\nray start', "ray_env_path", "/home/u/my env"),
        ("/opt/env/bin/ray start", "ray_env_path", "/opt/env"),
        ('eval "$(conda shell.bash hook)" && conda activate ml && ray start', "ray_conda_env", "ml"),
        ("source ~/miniconda3/etc/profile.d/conda.sh; source activate ml; ray start", "ray_conda_env", "ml"),
    ],
)
def test_the_environment_that_ray_starts_in_is_used(start, name, value):
    result = starting(start)
    assert result.vars()[name] == value
    assert "ray_pre_start_commands" not in result.vars() and not result.warnings


def test_an_environment_that_the_commands_make_is_built_by_rayfleet_instead():
    commands = [
        "conda env list | grep ml || conda create -y -n ml -c conda-forge python=3.12 gdal",
        "echo 'conda activate ml' >> ~/.bashrc",
        "conda activate ml && pip install shapely",
    ]
    found = local(setup_commands=commands).vars()
    assert (found["ray_python_version"], found["ray_conda_packages"]) == ("3.12", ["gdal"])
    assert found["ray_pip_packages"] == ["shapely"] and not {"ray_conda_env", "ray_setup_commands"} & set(found)


def test_an_environment_that_bashrc_enters_is_used():
    lines = ['eval "$(conda shell.bash hook)"', "conda activate ml"]
    result = starting("ray start", setup_commands=[f"echo '{line}' >> ~/.bashrc" for line in lines])
    assert result.vars()["ray_conda_env"] == "ml"
    assert "ray_setup_commands" not in result.vars() and not result.warnings


def test_a_mounted_environment_file_is_found_on_the_controller():
    keys = {"setup_commands": ["conda env create -f ~/app/env.yml"], "file_mounts": {"~/app": "/work/app"}}
    assert starting("conda activate ml && ray start", **keys).vars()["ray_conda_file"] == "/work/app/env.yml"


def test_variables_that_reached_ray_are_set_and_never_shown():
    result = starting(
        "export LOST=1",
        "export A='s3cret one' && PATH=$PATH:/x B=2 nohup ray start > log 2>&1 &",
        setup_commands=["echo 'export C=3' >> ~/.bashrc"],
    )
    assert result.vars()["ray_env_vars"] == {"A": "s3cret one", "B": "2", "C": "3"}
    assert "s3cret" not in result.account and "value of PATH" in result.warnings
    assert "head_start_ray_commands[0]" in result.said("dropped")


def test_commands_before_ray_start_are_kept_and_those_after_it_are_named():
    result = starting("ray stop || true", "mount-data; ulimit -n 9 && ray start && serve deploy a.yml", "sleep 5")
    assert result.vars()["ray_pre_start_commands"] == ["mount-data"]
    assert result.warnings.count("Nothing runs after Ray starts") == 4


@pytest.mark.parametrize(
    "command",
    ["ray stop", "sudo /opt/bin/ray stop -f", "(ray stop; sleep 1)", "bash -c 'ray stop'", "if a; then ray stop; fi"],
)
def test_ray_stop_is_never_kept(command):
    assert "stop" not in starting(command, "ray start", setup_commands=[command]).file


def test_a_script_that_starts_ray_itself_is_dropped_with_a_warning():
    result = starting("./start.sh")
    assert "start.sh" not in result.file and "No plain `ray start`" in result.warnings


def test_flags_become_variables():
    result = starting(
        "ray start --head \\\n --num-gpus 2 --object-store-memory=1000000000 --labels=a=b --dashboard-host 0.0.0.0"
        " --dashboard-port=9000 --min-worker-port=20000 --max-worker-port=20100 --num-cpus=$(nproc --all)"
        " --plasma-directory /big --ray-debugger-external --redis-password=s3cret"
    )
    assert {name: value for name, value in result.vars().items() if name.startswith("ray_")} == {
        "ray_cluster_name": "x",
        "ray_user": "u",
        "ray_login_env": True,
        "ray_num_gpus": 2,
        "ray_object_store_memory": 10**9,
        "ray_labels": {"a": "b"},
        "ray_dashboard_port": 9000,
        "ray_worker_ports": "20000-20100",
        "ray_start_params": {"plasma-directory": "/big", "ray-debugger-external": True},
    }
    assert "--num-cpus" in result.warnings and "s3cret" not in result.account


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("pip uninstall -y ray && pip install -U ray", None),
        ("python -m pip uninstall ray -y || true", None),
        ("pip uninstall -y ray gym", "pip uninstall -y gym"),
        ("pip uninstall -y gym", "pip uninstall -y gym"),
        ("pip install 'ray[default]' -r ~/r.txt dist/*.whl", SUDO + "pip install -r ~/r.txt dist/*.whl"),
        ("pip install ray --requirement=r.txt", SUDO + "pip install --requirement=r.txt"),
        ("pip install -r r.txt \\\n  ray && make", SUDO + "pip install -r r.txt && make"),
    ],
)
def test_taking_ray_out_of_a_pip_command_leaves_the_rest_working(command, left):
    assert local(setup_commands=[command]).vars().get("ray_setup_commands") == (left and [left])


@pytest.mark.parametrize("source", ["-i https://example.com/simple", "--index-url=https://example.com/simple"])
def test_the_index_of_ray_alone_is_named_and_leaves_no_empty_pip_install(source):
    result = local(setup_commands=[f"pip install {source} ray"])
    assert "ray_setup_commands" not in result.vars() and "ray_pip_index_url" in result.warnings


def test_commands_in_an_image_find_the_files_that_are_mounted_in_the_home():
    commands = ["pip install -r ~/app/r.txt", "ls ~/apple $HOME/app", "cd app && make"]
    keys = {"setup_commands": commands, "file_mounts": {"~/app": "/work/app"}}
    result = local(docker={"image": "python:3.12"}, **keys)
    assert result.vars()["ray_setup_commands"] == [
        "pip install -r $RAYFLEET_HOME/app/r.txt",
        "ls ~/apple $RAYFLEET_HOME/app",
        "cd app && make",
    ]
    assert "setup_commands[2]: it starts in the image's own home" in result.warnings
    assert "RAYFLEET_HOME" not in local(**keys).file


def test_an_upgrade_that_will_not_happen_is_named():
    setup = {"setup_commands": ["pip install -U torch"]}
    assert "upgrades nothing" in starting("/srv/env/bin/ray start", **setup).warnings
    assert not starting("ray start", **setup).warnings

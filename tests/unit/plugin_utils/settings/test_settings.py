import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import values
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.resolve import parse


@pytest.mark.parametrize(
    ("name", "given", "typed"),
    [
        ("firewall", "false", False),
        ("firewall", "Yes", True),
        ("num_cpus", "4", 4),
        ("num_cpus", 0, 0),
        ("num_cpus", "", None),
        ("memory", "4GiB", 4 * 2**30),
        ("memory", "1.5 gb", 1_500_000_000),
        ("memory", 2**30, 2**30),
        ("python_version", 3.12, "3.12"),
        ("pip_packages", "torch>=2,<3", ["torch>=2,<3"]),
        ("pip_packages", '["a", "b"]', ["a", "b"]),
        ("setup_commands", "[ -e /x ] || touch /x", ["[ -e /x ] || touch /x"]),
        ("resources", '{"fpga": "2"}', {"fpga": 2}),
        ("labels", {"example.com/spot": True}, {"example.com/spot": "true"}),
        ("start_params", {"--plasma_directory": "/x"}, {"plasma-directory": "/x"}),
        ("network", "10.1.2.3/16", "10.1.0.0/16"),
        ("network", "lo", "loopback"),
        ("batch_size", "25 %", "25%"),
        ("head_address", "head.example.com:7000", ["head.example.com", 7000]),
    ],
)
def test_values_work_as_typed(name, given, typed):
    assert parse({f"ray_{name}": given})[name] == typed


@pytest.mark.parametrize(
    ("name", "given", "fix"),
    [
        ("cluster_name", "My Cluster", "lower-case"),
        ("cluster_name", "a" * 29, "up to 28"),
        ("cluster_name", "ray\n", "lower-case"),
        ("memory", "4G", "4GiB"),
        ("memory", 4, "counts bytes"),
        ("object_store_memory", "10MB", "at least 75MiB"),
        ("num_cpus", 1.5, "whole number"),
        ("num_cpus", True, "whole number"),
        ("num_gpus", -1, "0 or more"),
        ("firewall", "maybe", "true or false"),
        ("python_version", 3.1, "in quotes"),
        ("version", 2.61, "whole version"),
        ("version", "2.9.3", "or newer"),
        ("network", "10.0.0.0/33", "IPv4 network"),
        ("user", "a\nExecStart=x", "account"),
        ("worker_ports", "6000-7000", "without 6379"),
        ("batch_size", 0, "share"),
        ("head_address", "ray://head:10001", "HOST:PORT"),
    ],
)
def test_an_error_names_the_setting_the_value_and_the_fix(name, given, fix):
    with pytest.raises(InputError) as error:
        parse({f"ray_{name}": given})
    assert f"ray_{name} is {given!r}" in str(error.value)
    assert fix in str(error.value)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"ray_pip_package": []}, "Did you mean ray_pip_packages?"),
        ({"ray_zzz": 1}, "ray_other_variables"),
        ({"ray_resources": {"CPU": 4}}, "Use ray_num_cpus"),
        ({"ray_labels": {"team": "a,b=c"}}, "ray_labels.team"),
        ({"ray_start_params": {"port": 1}}, "Use ray_port"),
        ({"ray_dashboard_port": 6380}, "Port 6380 would be"),
        ({"ray_pip_packages": ["-i x"]}, "ray_pip_index_url"),
    ],
)
def test_mistakes_get_a_pointer(given, words):
    with pytest.raises(InputError, match=words):
        parse(given)


def test_the_users_own_variables_can_be_allowed():
    assert parse({"ray_zzz": 1, "ray_other_variables": ["ray_zzz"]}) == parse({})


@pytest.mark.parametrize(
    "given",
    [
        {"ray_pip_index_url": "ftp://me:s3cret@host"},
        {"ray_pip_packages": ["x @ git+https://s3cret@host/x"]},
        {"ray_env_vars": {"KEY": ["s3cret"]}},
        {"ray_env_vars": "KEY=s3cret"},
        {"ray_auth_token": "s3cret"},
        {"ray_start_params": {"redis-password": "s3cret"}},
        {"ray_runtime_env": "s3cret"},
    ],
)
def test_an_error_shows_no_secret(given):
    with pytest.raises(InputError) as error:
        parse(given)
    assert "s3cret" not in str(error.value)


def test_secrets_stay_out_of_the_settings():
    given = {
        "ray_pip_index_url": "https://me:s3cret@host",
        "ray_env_vars": {"K": "s3cret"},
        "ray_auth_token": "s3cret" * 3,
    }
    assert "s3cret" not in repr(parse(given))


def test_variables_become_text():
    assert values.variables("x", {"A": 1, "B": True, "C": "a b"}) == {"A": "1", "B": "true", "C": "a b"}


def test_systemd_overrides_become_lists_of_lines():
    given = {"Service": {"Nice": 5, "PrivateTmp": True, "ExecStartPre": ["", "/bin/true"], "User": None}, "Unit": None}
    assert parse({"ray_systemd_overrides": given})["systemd_overrides"] == {
        "Service": {"Nice": ["5"], "PrivateTmp": ["true"], "ExecStartPre": ["", "/bin/true"]}
    }


@pytest.mark.parametrize(
    "given",
    [
        {"Install": {"WantedBy": "x"}},
        {"Service": {"Nice=1\nUser": "root"}},
        {"Service": {"Environment": "hunter2\nUser=root"}},
        {"Service": {"Environment": ["hunter2\\"]}},
        {"Service": {"Environment": {"KEY": "hunter2"}}},
    ],
)
def test_a_systemd_override_cannot_leave_its_line(given):
    with pytest.raises(InputError, match="ray_systemd_overrides") as refusal:
        parse({"ray_systemd_overrides": given})
    assert "hunter2" not in str(refusal.value)

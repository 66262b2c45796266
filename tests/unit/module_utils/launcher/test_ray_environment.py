"""The variables that the launcher gives Ray."""

import json

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import values
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import collectives, config, proxies
from requests.utils import should_bypass_proxies

ROUTES = """Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
eth0 00000000 0100000A 0003 0 0 0 00000000 0 0 0
tun0 00000000 0100000A 0003 0 0 0 00000080 0 0 0
eth0 0000000A 0100000A 0003 0 0 0 000000FF 0 0 0
eth0 0000000A 00000000 0001 0 0 0 00F0FFFF 0 0 0
"""


@pytest.fixture
def environment(tmp_path):
    def read(stored=None, address="10.0.0.5", **variables):
        node = {
            "environment": stored or {},
            "python": "/env/bin/python",
            "address": address,
            "head": ["10.0.0.4", 1],
        }
        (tmp_path / "node.json").write_text(json.dumps(node))
        (tmp_path / "variables.json").write_text(json.dumps({"variables": variables}))
        (tmp_path / "token").write_text("secret")
        return config.Node(str(tmp_path)).environment()

    return read


def test_ray_keeps_no_unused_copy_of_a_jobs_code_unless_the_user_says_so(environment):
    name = "RAY_RUNTIME_ENV_WORKING_DIR_CACHE_SIZE_GB"
    assert environment()[name] == "0"
    assert environment(**{name: "5"})[name] == "5"


def test_the_members_join_the_users_and_the_hosts_exceptions_to_a_proxy(environment, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "of.the.host")
    (tmp_path / "network.json").write_text('{"members": {"(network)": "10.9.0.0/16"}}')
    env = environment(no_proxy="of.the.user", no_grpc_proxy="")
    assert env["no_proxy"] == env["NO_PROXY"] == env["no_grpc_proxy"]
    for host in ("localhost", "127.0.0.1", "10.0.0.4", "10.0.0.5", "10.9.3.3", "of.the.host", "of.the.user"):
        assert should_bypass_proxies(f"http://{host}:8265/", env["no_proxy"])
    assert not should_bypass_proxies("http://example.com/", env["no_proxy"])
    assert environment(no_proxy="*")["NO_PROXY"] == "*"


@pytest.mark.parametrize(("address", "found"), [("10.0.0.5", ["10.0.0.0/20"]), ("100.64.0.1", [])])
def test_a_nodes_subnet_is_its_narrowest_route(tmp_path, address, found):
    (tmp_path / "route").write_text(ROUTES)
    assert proxies.subnet(address, str(tmp_path / "route")) == found


def test_rays_own_switch_for_a_proxy_is_refused():
    with pytest.raises(values.InputError, match="send its token to a proxy"):
        values.variables("ray_env_vars", {"RAY_grpc_enable_http_proxy": True})


def test_the_timeouts_replace_stored_ones_yield_to_the_users_and_spare_a_foreign_head(environment):
    name = "RAY_health_check_timeout_ms"
    stored = {config.KEEPALIVE: "10000", name: "4000"}
    assert environment(stored)[name] == config.TIMEOUTS[name] != "4000"
    assert environment(stored, **{name: "7"})[name] == "7"
    assert name not in environment()


def test_the_logins_index_gives_way_to_the_clusters_but_the_users_variables_do_not(environment, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://login.invalid")
    assert "PIP_EXTRA_INDEX_URL" in environment()
    (tmp_path / "pip.conf").touch()
    env = environment(UV_INDEX="http://user.invalid")
    assert "PIP_EXTRA_INDEX_URL" not in env
    assert (env["PIP_CONFIG_FILE"], env["UV_INDEX"]) == (str(tmp_path / "pip.conf"), "http://user.invalid")


def test_jobs_get_the_proxy_that_the_host_installs_through(environment, tmp_path, monkeypatch):
    monkeypatch.delenv("https_proxy", raising=False)
    (tmp_path / "proxy.json").write_text('{"variables": {"https_proxy": "http://office:3128"}}')
    assert environment()["https_proxy"] == "http://office:3128"
    assert environment(https_proxy="")["https_proxy"] == ""


def test_gloo_and_nccl_use_rays_interface_unless_the_user_or_the_site_has_chosen(environment, tmp_path, monkeypatch):
    env = environment(address="127.0.0.1")
    assert (env["GLOO_SOCKET_IFNAME"], env["NCCL_SOCKET_IFNAME"]) == ("lo", "=lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "ib")
    env = environment(address="127.0.0.1", GLOO_SOCKET_IFNAME="ib0")
    assert (env["GLOO_SOCKET_IFNAME"], env["NCCL_SOCKET_IFNAME"]) == ("ib0", "ib")
    (tmp_path / "nccl.conf").write_text("NCCL_SOCKET_IFNAME=ib\n")
    assert collectives.defaults({"NCCL_CONF_FILE": f"{tmp_path}/nccl.conf"}, "127.0.0.1") == {
        "GLOO_SOCKET_IFNAME": "lo"
    }
    assert collectives.defaults({}, "192.0.2.1") == {}

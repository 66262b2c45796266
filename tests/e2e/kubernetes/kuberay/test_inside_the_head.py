"""Commands in the head's container, the variables that they find there, and the token."""

import hashlib
import io
import json
import os

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from kube_driver import session

# It comes before KubeRay's `ray start`, in the same shell.
OPEN_HEAD = {"container": {"command": ["export RAY_AUTH_MODE=disabled"]}}


def run(cluster, *command, given=b"", patience=120, **file):
    made, output = session(namespace=cluster.namespace, **file), io.BytesIO()
    made.api.execute(made.head()[1], command, given, output, patience)
    return output.getvalue()


def test_a_command_gets_its_input_and_returns_its_output_or_its_error(cluster):
    cluster.up(pools={})
    data = os.urandom(3 * 2**20)
    echo = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read() * 2)"
    assert hashlib.sha256(run(cluster, "python", "-c", echo, given=data)).digest() == hashlib.sha256(data * 2).digest()
    assert run(cluster, "printf", "%s|", "a b", "$HOME", "") == b"a b|$HOME||"
    with pytest.raises(InputError, match=r"^it broke$"):
        run(cluster, "sh", "-c", "echo it broke >&2; exit 3")
    with pytest.raises(InputError, match="The connection broke off"):
        run(cluster, "sleep", "3", patience=0.2)


def test_a_proxy_is_not_used_within_the_cluster_and_uv_gets_the_package_source(cluster):
    script = """
import json, os, requests.utils
hosts = ["127.0.0.1", "localhost", "10.244.3.7", "ray-head-svc.a.svc.cluster.local", "mine.example", "example.com"]
proxied = [host for host in hosts if requests.utils.get_environ_proxies(f"http://{host}:8265").get("http")]
print(json.dumps([proxied, os.environ.get("UV_DEFAULT_INDEX")]))
"""
    index = "https://me:a-password@mirror.example/simple"
    variables = {"HTTP_PROXY": "http://127.0.0.1:9", "NO_PROXY": "mine.example"}
    cluster.up(pools={}, vars={"ray_env_vars": variables, "ray_pip_index_url": index, "ray_auth_mode": "disabled"})
    assert json.loads(run(cluster, "python", "-c", script)) == [["example.com"], index]
    assert "a-password" not in json.dumps([cluster.get(), cluster.client.list("pods", cluster.namespace)])


def test_up_and_doctor_fail_for_a_head_that_takes_calls_without_the_token(cluster):
    with pytest.raises(InputError, match="Remove it: ray_auth_mode"):
        cluster.up(head={"container": {"env": [{"name": "RAY_AUTH_MODE", "value": "disabled"}]}})
    with pytest.raises(InputError, match=r"The dashboard \(port 8265\) accepted a call without the token"):
        cluster.up(pools={}, head=OPEN_HEAD, annotations={})
    assert cluster.play("doctor", ok=False).count("accepted a call without the token") >= 3


@pytest.mark.full
def test_a_job_on_such_a_head_is_no_success(cluster):
    with pytest.raises(InputError, match="accepted a call without the token"):
        cluster.up(pools={}, head=OPEN_HEAD, annotations={"lab/run": ""}, vars={"ray_entrypoint": "true"})

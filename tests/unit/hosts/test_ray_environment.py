"""The variables that the launcher gives Ray."""

import json

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import config


@pytest.fixture
def environment(tmp_path):
    def read(**variables):
        node = {"environment": {}, "python": "/env/bin/python", "address": "10.0.0.5", "head": ["10.0.0.4", 6379]}
        (tmp_path / "node.json").write_text(json.dumps(node))
        (tmp_path / "variables.json").write_text(json.dumps({"variables": variables}))
        (tmp_path / "token").write_text("secret")
        return config.Node(str(tmp_path)).environment()

    return read


def test_ray_keeps_no_unused_copy_of_a_jobs_code_unless_the_user_says_so(environment):
    name = "RAY_RUNTIME_ENV_WORKING_DIR_CACHE_SIZE_GB"
    assert environment()[name] == "0"
    assert environment(**{name: "5"})[name] == "5"

import sys

from ansible_collections.rayfleet.cluster.plugins.module_utils._env import existing_env


def test_what_an_environment_lacks_includes_extras_versions_and_urls(tmp_path):
    lacking = ["ray[rllib]", "ray<2", "no-such-package", "git+https://example.com/x"]
    present = ["ray[default]", "PyYAML>=5", "colorama; sys_platform == 'win32'"]
    settings = {"cluster_name": "ray", "service": "detached", "node_dir": str(tmp_path), "env_path": sys.prefix}
    assert existing_env.inspect({**settings, "pip_packages": present + lacking})["missing"] == lacking

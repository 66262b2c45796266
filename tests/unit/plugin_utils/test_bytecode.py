"""Under Ansible's loader of collections, our shared code is compiled once and not in every run."""

import os
import subprocess
import sys

from cloud_driver import ROOT

IMPORT = f"""
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader([{str(ROOT / "collections")!r}])
import ansible_collections.rayfleet.cluster.plugins.action.ray_settings
"""


def test_both_trees_get_cached_bytecode(tmp_path):
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path)}
    subprocess.run([sys.executable, "-c", IMPORT], env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert list(tmp_path.rglob("plugin_utils/_settings/resolve.*.pyc"))
    assert list(tmp_path.rglob("module_utils/_core/schema.*.pyc"))

"""Variables and labels reach Ray as they were typed, or are refused."""

import json

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from cloud_driver import Ansible

FILE = """plugin: rayfleet.cluster.kubernetes
name: typed
vars:
  ray_num_cpus: 2
  ray_env_vars: &shared {A: off, B: 2.50, C: 0644, D: 1:30, E: 2027-01-02, F: True, G: 1_000, H: !unsafe "{{ x }}"}
  ray_labels: {cuda: 12.10}
  ray_runtime_env: {env_vars: {<<: *shared, A: 0x10}}
"""
TYPED = {"A": "off", "B": "2.50", "C": "0644", "D": "1:30", "E": "2027-01-02", "F": "True", "G": "1_000"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_cluster_file_keeps_the_text(tmp_path, encoding):
    (path := tmp_path / "a.rayfleet.yml").write_text(FILE, encoding)
    listed = json.loads(Ansible(tmp_path).run("ansible-inventory", "-i", path, "--list").stdout)
    (found,) = listed["_meta"]["hostvars"].values()
    text = json.loads(json.dumps(found), object_hook=lambda each: each.get("__ansible_unsafe", each))
    assert text["ray_env_vars"] == {**TYPED, "H": "{{ x }}"}
    assert text["ray_runtime_env"]["env_vars"] == {**text["ray_env_vars"], "A": "0x10"}
    assert (text["ray_labels"], text["ray_num_cpus"]) == ({"cuda": "12.10"}, 2)


@pytest.mark.parametrize("variables", [{"RATE": 1.10}, {False: "x"}])
def test_what_ansible_has_retyped_is_refused_with_a_request_for_quotes(variables):
    with pytest.raises(InputError, match=r"ray_env_vars.* was read as .* in quotes"):
        resolve.parse({"ray_env_vars": variables})

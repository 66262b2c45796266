"""`ansible-doc` renders every role and plugin, one kind in a process."""

import re

import pytest
from cloud_driver import Ansible
from manual import PREFIX, ROOT

KINDS = {
    "role": "roles/*",
    "module": "plugins/modules/[a-z]*.py",
    "inventory": "plugins/inventory/[a-z]*.py",
    "callback": "plugins/callback/[a-z]*.py",
    "filter": "plugins/filter/[a-z]*.py",
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_is_rendered_without_a_warning(kind, tmp_path):
    names = [PREFIX + path.stem for path in ROOT.glob(KINDS[kind])]
    done = Ansible(tmp_path).run("ansible-doc", "--type", kind, *names)
    assert done.stderr == ""
    assert sorted(re.findall(r"(?m)^> .*?(rayfleet\.cluster\.\w+)", done.stdout)) == sorted(names)
    assert "ERROR while parsing" not in done.stdout


def test_each_action_has_a_module_that_documents_it():
    actions, modules = ({path.name for path in ROOT.glob(f"plugins/{kind}/*.py")} for kind in ("action", "modules"))
    assert actions <= modules


def test_no_kind_of_plugin_is_left_out():
    undocumented = {"action", "doc_fragments", "module_utils", "plugin_utils", "__pycache__"}
    assert {path.name for path in ROOT.glob("plugins/*/")} - undocumented == {
        "modules",
        "inventory",
        "callback",
        "filter",
    }

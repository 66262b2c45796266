"""Each single-resource module: check, apply, repeat, change and remove."""

import importlib
import json
import runpy

import pytest
import yaml
from ansible.module_utils.testing import patch_module_args
from ansible_collections.rayfleet.cluster.plugins.doc_fragments.azure import ModuleDocFragment
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure import module as base
from cloud_driver import PUBLIC_KEY

MODULES = "ansible_collections.rayfleet.cluster.plugins.modules"
KEYS = {"public_keys": [PUBLIC_KEY]}

pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")


@pytest.fixture
def call(azure, capsys):
    def call(module, **args):
        args = {"name": "solo", "resource_group": "solo", "location": "westus2", **args}
        with patch_module_args(args), pytest.raises(SystemExit):
            runpy.run_module(f"{MODULES}.azure_{module}", run_name="__main__")
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def converge(azure, call):
    """Check mode predicts the change and writes nothing; then it is made; then there is none."""

    def converge(module, **args):
        azure.clear_requests()
        predicted = call(module, _ansible_check_mode=True, **args)
        assert predicted.get("changed"), predicted
        assert azure.writes() == []
        made = call(module, **args)
        assert made.get("changed") and made["diff"] == predicted["diff"], made
        azure.clear_requests()
        assert call(module, **args)["changed"] is False
        assert azure.writes() == []
        documented = yaml.safe_load(importlib.import_module(f"{MODULES}.azure_{module}").RETURN)
        assert args.get("state") == "absent" or set(made) - {"changed", "diff", "invocation"} == set(documented)
        return made

    return converge


@pytest.fixture
def subnet(call):
    return call("network", name="net", ssh_cidrs=["10.0.0.0/8"])["subnet_id"]


def test_network(azure, converge):
    made = converge("network", ssh_cidrs=["203.0.113.0/24"], cidr="10.5.0.0/24")
    assert made["head_address"] == "10.5.0.4" and made["public_address"]
    diff = converge("network", ssh_cidrs=["10.0.0.0/8"], cidr="10.5.0.0/24")["diff"]
    assert [list(diff[side].values()) for side in ("before", "after")] == [["203.0.113.0/24"], ["10.0.0.0/8"]]
    converge("network", state="absent")
    assert azure.resources() == []


def test_vm(azure, call, converge, subnet):
    before, args = azure.resources(), {"subnet_id": subnet, **KEYS}
    made = converge("vm", **args)
    assert converge("vm", tags={"team": "a"}, **args)["vm_id"] == made["vm_id"]
    assert "size from Standard_D2s_v5 to Standard_D4s_v3" in call("vm", size="Standard_D4s_v3", **args)["msg"]
    assert converge("vm", size="Standard_D4s_v3", allow_replace=True, **args)["vm_id"] != made["vm_id"]
    assert "not ours" in call("vm", state="absent", owner="somebody")["msg"]
    converge("vm", state="absent")
    assert azure.resources() == before


def test_scale_set_and_its_autoscale_setting(azure, call, converge, subnet):
    before, args = azure.resources(), {"subnet_id": subnet, "spot": True, **KEYS}
    first = converge("scale_set", count=1, custom_data="#!/bin/one", **args)
    assert not call("scale_set", custom_data="#!/bin/two", **args)["changed"]
    oldest, middle, newest = (vm["name"] for vm in converge("scale_set", count=3, **args)["vms"])
    assert [vm["name"] for vm in converge("scale_set", remove=[middle], **args)["vms"]] == [oldest, newest]
    assert converge("scale_set", count=1, **args)["vms"][0]["name"] == oldest
    converge("autoscale", scale_set_id=first["id"], max=3)
    converge(
        "autoscale", scale_set_id=first["id"], max=3, rules=[{"metric": "credits_remaining", "below": 5, "change": 1}]
    )
    converge("autoscale", state="absent")
    converge("scale_set", state="absent")
    assert azure.resources() == before


@pytest.mark.parametrize(("module", "args"), [("vm", {}), ("scale_set", {"count": 2})])
def test_a_failed_create_shows_azures_words_and_leaves_nothing(azure, call, subnet, module, args):
    before = azure.resources()
    azure.set_stock("Standard_D2s_v5", 0)
    assert "AllocationFailed" in call(module, subnet_id=subnet, **KEYS, **args)["msg"]
    assert azure.resources() == before


@pytest.mark.parametrize("name", ["network", "vm", "scale_set", "autoscale"])
def test_documented_options_are_the_real_ones(name):
    module = importlib.import_module(f"{MODULES}.azure_{name}")
    own = yaml.safe_load(module.DOCUMENTATION)
    documented = {**yaml.safe_load(ModuleDocFragment.DOCUMENTATION)["options"], **own["options"]}
    if "rayfleet.cluster.azure.machine" in own["extends_documentation_fragment"]:
        documented.update(yaml.safe_load(ModuleDocFragment.MACHINE)["options"])

    def essence(options):
        keys = ("type", "default", "required", "choices", "elements")
        return {name: [option.get(key) for key in keys] for name, option in options.items()}

    assert essence(documented) == essence({**base.COMMON, **module.OPTIONS})


def test_on_a_new_subscription_modules_register_their_providers_and_choose_a_size(azure, call):
    azure.new_account()
    subnet = call("network", name="net", ssh_cidrs=["10.0.0.0/8"])["subnet_id"]
    made = call("vm", subnet_id=subnet, **KEYS)
    assert made.get("changed") and not call("vm", subnet_id=subnet, **KEYS)["changed"], made
    assert [vm["size"] for vm in azure.vms()] == ["Standard_D2s_v6"]


def test_a_scale_set_that_lost_vms_grows_and_keeps_the_others(azure, call, subnet):
    first = call("scale_set", subnet_id=subnet, count=4, **KEYS)["vms"]
    for vm in first[:2]:
        azure.call("DELETE", azure.machine(vm["name"]).resource)
    grown = call("scale_set", subnet_id=subnet, count=3, **KEYS)["vms"]
    assert len(grown) == 3 and grown[:2] == first[2:]

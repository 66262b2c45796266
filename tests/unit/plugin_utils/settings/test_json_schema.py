"""The JSON Schema takes what the parsers take, and catches the slips that an editor should."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure.spec import AzureCluster
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._gcp.spec import GcpCluster
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.registry import SETTINGS

ROOT = Path(__file__).resolve().parents[4]
TEXT = (ROOT / "schemas/cluster.schema.json").read_text()
VALIDATOR = jsonschema.Draft7Validator(json.loads(TEXT))
AZURE = {"plugin": "rayfleet.cluster.azure", "location": "westus2"}
GCP = {"plugin": "rayfleet.cluster.gcp", "zone": "us-west1-a"}
GALLERY = "/SUBSCRIPTIONS/s/resourcegroups/g/providers/microsoft.compute/galleries/a/images/b/versions/1.0.0"


def parse(file):
    return (AzureCluster if "azure" in file["plugin"] else GcpCluster).parse(file, also_known=["plugin", "cache"])


def test_it_is_a_valid_schema_whose_patterns_have_no_flags_that_javascript_lacks():
    jsonschema.Draft7Validator.check_schema(VALIDATOR.schema)
    assert not re.search(r"\(\?[a-zP]", TEXT)


@pytest.mark.parametrize("path", sorted(ROOT.glob("inventories/*/*.rayfleet.yml")), ids=lambda path: path.parent.name)
def test_the_examples_are_valid(path):
    VALIDATOR.validate(yaml.safe_load(path.read_text()))


def test_every_variable_is_described_and_takes_its_default_a_template_and_nothing():
    described = VALIDATOR.schema["definitions"]["variables"]["properties"]
    assert {name: described[name]["description"] for name in described} == {
        name: setting.description for name, setting in SETTINGS.items()
    }
    VALIDATOR.validate({**AZURE, "vars": {name: setting.default for name, setting in SETTINGS.items()}})
    for value in ("{{ mine }}", "", None):
        VALIDATOR.validate({**AZURE, "vars": dict.fromkeys(SETTINGS, value)})


@pytest.mark.parametrize(
    "file",
    [
        {**AZURE, "head": None, "pools": {"cpu": None}, "vars": None, "ssh": {"user": None}, "cache": True},
        {**AZURE, "pools": {"gpu": {"count": "16", "spot": "No", "size": "STANDARD_NC6", "zones": [1, "2"]}}},
        {**AZURE, "image": GALLERY, "tags": {"cost": 7}, "head": {"eviction_policy": "delete", "max_price": "0.5"}},
        {**AZURE, "vars": {"ray_other_variables": ["ray_mine"]}, "head": {"vars": {"ray_mine": 1, "mine": {}}}},
        {**GCP, "zone": ["us-west1-a", "us-west1-b"], "head": {"metadata": {"motd": "two\nlines"}}},
    ],
)
def test_what_the_parser_takes_is_valid(file):
    parse(file)
    VALIDATOR.validate(file)


@pytest.mark.parametrize(
    "file",
    [
        {"plugin": "rayfleet.cluster.azure"},
        {**AZURE, "zone": "us-west1-a"},
        {**AZURE, "name": "My Cluster"},
        {**AZURE, "pools": {"cpu": {"cuont": 2}}},
        {**AZURE, "pools": {"cpu": {"count": 1001}}},
        {**AZURE, "pools": {"cpu": {"count": "two"}}},
        {**AZURE, "pools": {"CPU": {}}},
        {**AZURE, "head": {"size": []}},
        {**AZURE, "head": {"spot": "perhaps"}},
        {**AZURE, "tags": {"RayFleet-owner": "x"}},
        {**GCP, "head": {"size": "Standard_D2s_v3"}},
        {**GCP, "head": {"data_disks": [{"type": "pd-ssd"}]}},
    ],
)
def test_what_the_parser_refuses_is_invalid(file):
    with pytest.raises(InputError):
        parse(file)
    assert not VALIDATOR.is_valid(file)


@pytest.mark.parametrize("variables", [{"ray_num_cpu": 1}, {"ray_num_cpus": "many"}, {"ray_service": "upstart"}])
def test_a_misspelt_variable_or_value_is_invalid_wherever_it_is(variables):
    for place in ({"vars": variables}, {"head": {"vars": variables}}, {"pools": {"cpu": {"vars": variables}}}):
        assert not VALIDATOR.is_valid({**GCP, **place})

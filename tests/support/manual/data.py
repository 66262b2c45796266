"""Checks examples in YAML and INI with the parsers that read them in use."""

import configparser
import json
import re
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

import ansible.modules
import jsonschema
import reference
import yaml
from ansible import constants
from ansible.inventory.data import InventoryData
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.play import Play
from ansible.playbook.role.include import RoleInclude
from ansible.playbook.task import Task
from ansible.plugins.inventory.ini import InventoryModule
from ansible_collections.rayfleet.cluster.plugins import module_utils
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._ansible.inventory_source import ANSIBLE_KEYS
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import serve_file
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._import import convert
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import registry, resolve

from . import PREFIX, ROOT, pages


def load(example):
    return yaml.safe_load(example.text.replace("!unsafe ", ""))


def _is_template(value):
    return "{{" in json.dumps(value, default=str)


def variables(given):
    """A template has no value until a run, so only its name is checked."""
    registry.refuse_unknown(given, given.get("ray_other_variables", ()))
    resolve.parse({name: value for name, value in given.items() if not _is_template(value)})


@cache
def _schema():
    schema = json.loads((ROOT / "schemas/cluster.schema.json").read_text())
    return jsonschema.validators.validator_for(schema)(schema)


def _spec(plugin):
    """The plugin NAME reads its file with the class NameCluster of _NAME/spec.py."""
    target = plugin.removeprefix(PREFIX)
    assert (ROOT / f"plugins/inventory/{target}.py").exists(), f"there is no plugin {plugin}"
    return getattr(import_module(f"{module_utils.__name__}._{target}.spec"), f"{target.title()}Cluster")


def cluster_file(content):
    _spec(content["plugin"]).parse(content, also_known=ANSIBLE_KEYS)
    for group in (content.get("head"), *(content.get("pools") or {}).values()):
        variables({**content.get("vars", {}), **(group or {}).get("vars", {})})
    _schema().validate(content)


def part_of_a_cluster_file(content, source):
    """It must fit into one of its page's whole files or, if the page has none, into one of anywhere."""
    files = [(each.source, load(each)) for each in pages.examples() if re.search("(?m)^plugin:", each.text)]
    errors = []
    for whole in [whole for where, whole in files if where == source] or [whole for _, whole in files]:
        try:
            return cluster_file({**whole, **content})
        except InputError as error:
            errors.append(f"{whole['plugin']}: {error}")
    raise AssertionError("\n".join(["It is no playbook, inventory or set of variables, and fits no file:", *errors]))


def inventory(groups, inherited=None):
    inherited = inherited or groups.get("all", {}).get("vars", {})
    for group in filter(None, groups.values()):
        assert set(group) <= {"hosts", "children", "vars"}
        shared = {**inherited, **group.get("vars", {})}
        for own in (group.get("hosts") or {"": None}).values():
            variables({**shared, **(own or {})})
        inventory(group.get("children", {}), shared)


def _role(name, entry, parameters, given):
    """Ansible refuses a parameter that the role's spec lacks; a variable only has to be a setting."""
    if name.startswith(PREFIX):
        folder = ROOT / "roles" / name.removeprefix(PREFIX)
        assert (folder / f"tasks/{entry}.yml").exists(), f"there is no role {name} with the tasks {entry}"
        specs = yaml.safe_load((folder / "meta/argument_specs.yml").read_text())["argument_specs"]
        assert set(parameters) <= set(specs.get(entry, specs["main"])["options"])
    variables({**given, **parameters})


def _module(name, given):
    if not name.startswith(PREFIX):
        assert Path(ansible.modules.__file__).with_name(f"{name.removeprefix('ansible.builtin.')}.py").exists()
        return
    spec = {}
    documented = reference.documentation(ROOT / f"plugins/modules/{name.removeprefix(PREFIX)}.py")["options"]
    for option, declared in documented.items():
        rules = {
            key: declared[key] for key in ("type", "elements", "choices", "required", "aliases") if key in declared
        }
        spec[option] = {"type": "raw"} if _is_template(given.get(option)) else rules
    assert ArgumentSpecValidator(spec).validate(given).error_messages == []
    if isinstance(given.get("cluster"), dict):
        _spec(given.get("provider") or name.rpartition("_")[0].replace("kuberay", "kubernetes")).parse(given["cluster"])


def task(content):
    if "block" in content:
        for inner in (each for part in ("block", "rescue", "always") for each in content.get(part, ())):
            task(inner)
        return
    (module,) = set(content) - set(Task.fattributes)
    given = content[module] or {}
    if module.endswith(("import_role", "include_role")):
        _role(given["name"], given.get("tasks_from", "main"), {}, content.get("vars", {}))
    else:
        _module(module, given)


def play(content):
    variables(content.get("vars", {}))
    if imported := content.get("ansible.builtin.import_playbook") or content.get("import_playbook"):
        assert (ROOT / f"playbooks/{imported.removeprefix(PREFIX)}.yml").exists()
        return
    assert set(content) <= set(Play.fattributes)
    for role in content.get("roles", ()):
        role = {"role": role} if isinstance(role, str) else role
        given = {key: role[key] for key in role.keys() - RoleInclude.fattributes.keys()}
        _role(role["role"], "main", given, role.get("vars", {}))
        if "rayfleet_cloud" in given:
            _spec(role["role"].replace("ray_", "")).parse(given["rayfleet_cloud"]["cluster"])
        if "rayfleet_kubernetes" in given:
            _spec(f"{PREFIX}kubernetes").parse(given["rayfleet_kubernetes"])
    for each in (each for part in ("pre_tasks", "tasks", "post_tasks") for each in content.get(part, ())):
        task(each)


def in_yaml(example):
    content = load(example)
    if content is None:
        assert example.text.startswith("# yaml-language-server:")
    elif isinstance(content, list):
        for each in content:
            (play if "hosts" in each or any(key.endswith("import_playbook") for key in each) else task)(each)
    elif "plugin" in content:
        cluster_file(content)
    elif "applications" in content:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "serve.yaml").write_text(example.text)
            serve_file.read(f"{folder}/serve.yaml")
    elif convert.format_of(content):
        convert.convert(example.text)
    elif {"all", "ray_head"} & set(content):
        inventory(content)
    elif all(name.startswith(("ray_", "ansible_")) for name in content):
        variables(content)
    else:
        part_of_a_cluster_file(content, example.source)


def in_ini(example, folder):
    if not example.text.startswith(("[defaults]", "[inventory]", "[callback_")):
        (folder / "hosts.ini").write_text(example.text)
        read = InventoryData()
        InventoryModule().parse(read, DataLoader(), str(folder / "hosts.ini"))
        assert read.hosts
        for host in read.hosts.values():
            groups = [read.groups["all"], *host.groups]
            variables({name: value for each in (*groups, host) for name, value in each.vars.items()})
        return
    options = [*constants.config.get_configuration_definitions().values()]
    options += reference.documentation(ROOT / "plugins/callback/progress.py")["options"].values()
    known = {(place["section"], place["key"]) for option in options for place in option.get("ini", ())}
    config = configparser.ConfigParser()
    config.read_string(example.text)
    assert {(section, key) for section in config for key in config[section]} <= known

"""Checks the command lines that use this project, with each program's own argument parser."""

import re
import shlex
import sys
from unittest import mock

import yaml
from ansible.cli.adhoc import AdHocCLI
from ansible.cli.doc import DocCLI
from ansible.cli.inventory import InventoryCLI
from ansible.cli.playbook import PlaybookCLI
from ansible.parsing.splitter import parse_kv
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.registry import SETTINGS, refuse_unknown
from lab import wrapper

import benchmarks.__main__
import rayfleet.arguments

from . import PREFIX, ROOT

_ANSIBLE = {
    "ansible": AdHocCLI,
    "ansible-doc": DocCLI,
    "ansible-inventory": InventoryCLI,
    "ansible-playbook": PlaybookCLI,
}
# NAME, SRC or $HOME stands for the user's own value.
_PLACEHOLDER = re.compile(r"\b[A-Z]{2,}[A-Z_]*\b|\$|\.\.\.|\{\{")


def extra_variables(text):
    if text.startswith("@"):
        return
    given = yaml.safe_load(text) if text.startswith("{") else parse_kv(text)
    assert "_raw_params" not in given, f"Ansible cuts {text!r} at the space"
    refuse_unknown(given, ())
    for name, value in given.items():
        if name in SETTINGS and not _PLACEHOLDER.search(str(value)):
            SETTINGS[name].parse(name, value)


def _ansible(words):
    program = _ANSIBLE[words[0]](words)
    program.init_parser()
    given = program.parser.parse_args(words[1:])
    for text in getattr(given, "extra_vars", ()):
        extra_variables(text)
    if words[0] == "ansible-playbook":
        (playbook,) = given.args
        if playbook.startswith(PREFIX):
            assert _PLACEHOLDER.search(playbook) or (ROOT / f"playbooks/{playbook.removeprefix(PREFIX)}.yml").exists()
    if words[0] == "ansible-doc":
        where = {"role": "roles/{}", "module": "plugins/modules/{}.py"}.get(given.type, f"plugins/{given.type}/{{}}.py")
        for name in given.args:
            assert _PLACEHOLDER.search(name) or (ROOT / where.format(name.removeprefix(PREFIX))).exists()


def _rayfleet(words):
    if words and not _PLACEHOLDER.search(words[0]) and not {"--help", "--version"} & set(words):
        given = rayfleet.arguments.parse(["local" if word == "TARGET" else word for word in words])
        if "playbook" in given:
            settings = [f"-e{text}" for text in given.extra_vars]
            _ansible(["ansible-playbook", f"{PREFIX}{given.command}", *settings, *given.others])


def _make(words):
    targets = re.search(r"(?m)^\.PHONY: (.*)", (ROOT / "Makefile").read_text())[1].split()
    settings = dict(word.split("=", 1) for word in words if "=" in word)
    assert set(settings) <= {"ARGS", "PYTHON", "CLOUD"}
    for target in (word for word in words if "=" not in word):
        assert target in targets
        arguments = shlex.split(settings.get("ARGS", ""))
        if target == "bench":
            command(["python", "-m", "benchmarks", *arguments])
        elif (ROOT / f"playbooks/{target}.yml").exists():
            _rayfleet([target, *arguments])
        elif target == "test-account":
            assert (ROOT / "inventories" / settings.get("CLOUD", "")).is_dir() and arguments[:1] in ([], ["--file"])
        elif target.startswith("test"):
            import run

            assert set(arguments) <= {*run.SUITES, *run.MORE}


def command(words):
    while words and (words[0] == "sudo" or re.match(r"\w+=", words[0])):
        words = words[1:]
    program, *arguments = [words[0].removeprefix(".venv/bin/"), *words[1:]] if words else [""]
    if program in _ANSIBLE and arguments:
        _ansible([program, *arguments])
    elif program == "rayfleet":
        _rayfleet(arguments)
    elif program == "make":
        _make(arguments)
    elif program == "tests/lab/run" and ("--" in arguments or "--prepare" in arguments):
        command(wrapper.parse(arguments).command)
    elif [program, *arguments[:1]] == ["sh", "-c"]:
        script(arguments[1])
    elif [program, *arguments[:2]] == ["python", "-m", "benchmarks"]:
        with mock.patch.object(sys, "argv", arguments[1:]):
            benchmarks.__main__.parse()
    elif program == "molecule" and "-s" in arguments:
        assert (ROOT / "extensions/molecule" / arguments[arguments.index("-s") + 1]).is_dir()
    elif program.startswith("playbooks/") or program == "site.yml":
        _ansible(["ansible-playbook", *words])
    elif "-e" in words[:3] and any(word.startswith("ray_") for word in words):
        for flag, text in zip(words, words[1:]):
            if flag == "-e":
                extra_variables(text)


def script(text):
    text = re.sub(r"(?ms)<<-?'?(\w+)'?$.*?^\1$", "", text.replace("\\\n", " "))
    for line in text.splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|<>")
        lexer.whitespace_split = True
        commands = [[]]
        for word in lexer:
            commands.append([]) if set(word) <= set(";&|<>") else commands[-1].append(word)
        for words in commands:
            command(words)

#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = """
module: ray_call
short_description: Carry one of the roles' modules to a host
description:
  - The other modules whose names start with C(ray_) need only the standard library on a host, and run through this one.
  - It is of Ansible's JSONARGS kind, so neither the controller packs nor the host compiles Ansible's own module
    library, which would take more time than all the rest of a call.
author:
  - The rayfleet maintainers
options:
  code:
    description: The collection's host code, as compressed JSON in base64.
    type: str
    required: true
  request:
    description: The call to make, in the same form.
    type: str
    required: true
extends_documentation_fragment:
  - rayfleet.cluster.host
"""

EXAMPLES = """
- name: Read the settings
  rayfleet.cluster.ray_settings:
  register: __ray

- name: Probe the host, which runs through this module
  rayfleet.cluster.ray_probe:
    settings: "{{ __ray.settings }}"
  become: "{{ __ray.become }}"
"""

import sys

# Python puts the working directory first when it reads a script from standard input.
if "" in sys.path:
    sys.path.remove("")

import base64
import gc
import importlib.machinery
import json
import types
import zlib

# This comes before any code that an older Python would fail on.
if sys.version_info < (3, 9):  # noqa: UP036
    problem = "rayfleet needs Python 3.9 or newer on a host. Install one, and set ansible_python_interpreter."
    print(json.dumps({"failed": True, "msg": problem}))
    sys.exit(1)

ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""


class Sources(dict[str, str]):
    """Imports modules from their text. A package's is empty."""

    def code(self, name: str, text: str) -> types.CodeType:
        return compile(text, name, "exec")

    def find_spec(self, name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
        if name not in self:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=not self[name])  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(self.code(module.__name__, self[module.__name__]), vars(module))

    def get_source(self, name: str) -> str:
        return self[name]


def main() -> None:
    # Imports make many objects and no garbage, and there is no need to collect any at the end.
    gc.set_threshold(50_000)
    options = json.loads(ARGUMENTS)
    code, request = (json.loads(zlib.decompress(base64.b64decode(options[name]))) for name in ("code", "request"))
    sources = Sources(code)
    sys.meta_path.insert(0, sources)  # type: ignore[arg-type]
    bytecode = importlib.import_module("rayfleet._system.bytecode")
    bytecode.load(request["arguments"].get("settings"))
    sources.code = bytecode.code  # type: ignore[method-assign]
    print(json.dumps(importlib.import_module("rayfleet._system.dispatch").call(**request)))
    gc.freeze()


if __name__ == "__main__":
    main()

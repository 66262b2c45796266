"""`rayfleet`, or `python -m rayfleet` in a clone."""

from __future__ import annotations

import argparse
import shlex
import sys

from . import UsageError, arguments, cluster_files


def _run_playbook(given: argparse.Namespace, program: str) -> int:
    # Imported only now, so that --help and completion stay quick.
    from . import ansible_config, runner

    cluster_files.require(given.inventory)
    config = ansible_config.Config.find()
    inventory = given.inventory or cluster_files.default_inventory(given.playbook, config)
    words = [word for source in inventory for word in ("-i", source)] + arguments.for_ansible(given)
    # The hints that a playbook prints repeat whatever selects this cluster.
    selection = [word for source in given.inventory for word in ("-i", source)]
    selection += [word for text in given.extra_vars if text.startswith("@") for word in ("-e", text)]
    variables = {"RAYFLEET_PROGRAM": program, "RAYFLEET_SELECTION": shlex.join(selection)}
    variables.update(config.variables(brief=not given.verbose))
    return runner.run(given.command, words, given.others, variables, as_json=given.json)


def main(program: str = "rayfleet") -> int:
    try:
        given = arguments.parse(sys.argv[1:])
        if given.command == "init":
            print(cluster_files.write(given.target, program))
        elif given.command == "completion":
            print(arguments.completion_script(given.shell))
        else:
            return _run_playbook(given, program)
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(shlex.join([sys.executable, "-m", "rayfleet"])))

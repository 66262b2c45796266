"""labctl: `lab.api` as a command."""

import argparse
import json
import os
import sys

from . import CHECKOUT, LabError, api

POWER = ("reboot", "crash", "power-off", "stop", "start", "reset", "remove")


def build_parser():
    parser = argparse.ArgumentParser(
        prog="labctl", epilog="With --cloud, `list`, `evict NAME` and any other command go to the stand-in."
    )
    commands = parser.add_subparsers(dest="operation", required=True, metavar="COMMAND")

    def command(name, text, function, *positionals):
        subparser = commands.add_parser(name, help=text.splitlines()[0], description=text)
        subparser.set_defaults(function=function)
        for positional in positionals:
            subparser.add_argument(positional)
        return subparser

    command("hosts", "Print every host as JSON.", lambda _: print(json.dumps(api.hosts(), indent=2)))
    run = command("exec", "Run a command on a host as root, without SSH.", execute, "host")
    run.add_argument("command", nargs=argparse.REMAINDER)
    for name in POWER:
        function = getattr(api, name.replace("-", "_"))
        power = command(name, function.__doc__, lambda given, function=function: function(*given.host))
        power.add_argument("host", nargs="+")
    add = command("add", "Boot a new host.", lambda given: api.add(given.name, given.image, given.baked), "name")
    add.add_argument("--image", default="debian12")
    add.add_argument("--baked", action=argparse.BooleanOptionalAction, help="by default as the lab's --baked")
    link = command("link", api.link.__doc__, lambda given: api.link(given.host, given.state == "up"), "host")
    link.add_argument("state", choices=["up", "down"])
    command("nic", api.nic.__doc__, lambda given: api.nic(given.host, given.address), "host", "address")
    command("disk", api.disk.__doc__, lambda given: api.disk(given.host, given.size), "host", "size")
    return parser, commands.choices


def execute(given):
    if not given.command:
        raise LabError("give a command: labctl exec HOST -- COMMAND")
    argv = api.command_line(given.host, given.command)
    os.execvp(argv[0], argv)


def main(argv):
    parser, own = build_parser()
    name, cloud = argv[0] if argv else "-", os.environ.get("LAB_CLOUD")
    if cloud and name not in own and not name.startswith("-"):
        stand_in = [sys.executable, "-m", f"lab.clouds.{cloud}", *argv]
        os.execve(sys.executable, stand_in, {**os.environ, "PYTHONPATH": str(CHECKOUT / "tests")})
    if name in ("list", "evict"):
        raise LabError(f"`labctl {name}` needs a lab that was started with --cloud")
    given = parser.parse_args(argv)
    given.function(given)
    return 0

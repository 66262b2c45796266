"""`ray start`, run by the environment's Python, without its calls to the clouds' metadata services.

A head's dashboard probes 169.254.169.254 even with usage statistics off, unless it finds ~/ray_bootstrap_config.yaml.
Only the dashboard is given a home that has one: tasks keep the real home, and we write nothing into it.
With `--check` first, the arguments are only parsed.
"""

from __future__ import annotations

import os
import sys
from typing import Any


def main() -> None:
    del sys.path[0]
    from ray._private import services
    from ray.scripts import scripts

    if sys.argv[1] == "--check":
        import click

        try:
            scripts.start.make_context("ray start", sys.argv[3:])
        except click.ClickException as error:
            sys.exit(error.format_message())
        return

    start_dashboard = services.start_api_server

    def start_quiet_dashboard(*args: Any, **kwargs: Any) -> Any:
        home = os.path.expanduser("~")
        os.environ["HOME"] = os.path.dirname(os.path.abspath(__file__))
        try:
            return start_dashboard(*args, **kwargs)
        finally:
            os.environ["HOME"] = home

    services.start_api_server = start_quiet_dashboard
    scripts.main()


if __name__ == "__main__":
    main()

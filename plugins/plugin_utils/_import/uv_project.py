"""`uv sync` and `uv run`, as a command that installs the project into the environment that rayfleet builds."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from ...module_utils._core import versions
from . import shell

_SWITCHES = (
    *("--all-extras", "--all-groups", "--all-packages", "--frozen", "--locked", "--no-default-groups", "--no-dev"),
    *("--no-editable", "--no-install-project", "--no-install-workspace", "--no-sources"),
)
_WITH_VALUES = (
    *("--extra", "--no-extra", "--group", "--no-group", "--only-group", "--package", "--index", "--default-index"),
    *("--index-url", "--extra-index-url", "--find-links", "--no-install-package", "--no-build-isolation-package"),
)
# With --python, uv fails where it would otherwise replace an environment whose Python the project does not accept.
_SYNC = (
    """env "UV_PROJECT_ENVIRONMENT=$(python -c 'import sys; print(sys.prefix)')" """
    "uv sync --python python --inexact --no-cache --no-install-package ray"
)
DIFFERENCES = (
    f"the project's packages are installed into rayfleet's environment, beside Ray {versions.RAY} and not the Ray of "
    "uv.lock. Set ray_version and ray_python_version to the project's. The install is repeated only when a setup "
    "command changes"
)


def folder(words: Sequence[str]) -> str:
    """The project's folder, from where the command runs."""
    return shell.option(words, "--project", "--directory") or "."


def selection(words: Sequence[str]) -> list[str]:
    """The options that say what is installed."""
    valued = [part for flag in _WITH_VALUES for value in shell.options(words, flag) for part in (flag, value)]
    return [*(word for word in words if word in _SWITCHES), *valued]


def sync_command(project: str, words: Sequence[str]) -> str:
    home, rest = ("~/", project[2:]) if project.startswith("~/") else ("", project)
    return " ".join([_SYNC, "--project", home + shlex.quote(rest), *map(shlex.quote, selection(words))])

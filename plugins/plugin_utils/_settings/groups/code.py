"""The user's code and files on every node."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from ....module_utils._core import values
from ....module_utils._core.schema import Rule, Texts
from ....module_utils._core.settings import GitRepo
from ....module_utils._core.values import InputError, refuse
from .. import checks
from ..definition import BUILDING, ON_MACHINES, Group, Scope, Setting

_REPO_KEYS = {"repo": "repo", "url": "repo", "dest": "dest", "path": "dest", "version": "version", "ref": "version"}
_INSTEAD_OF_GIT = {
    "slurm": "The nodes share a file system; clone there, or in ray_setup_commands",
    "kubernetes": "Use ray_working_dir with `submit`, an image, or ray_setup_commands",
}
_INSTEAD_OF_MOUNTS = {
    "slurm": "The nodes share a file system; copy to it with sync",
    "kubernetes": "Use ray_working_dir with `submit`, an image, or pod.volumes",
}


def _destination(setting: str, value: Any) -> str:
    """Absolute, or below `~`."""
    path = values.text(setting, value)
    if not path or ".." in path.split("/") or re.match(r"~[^/]", path):
        raise refuse(setting, value, "Give an absolute path, or one below the home of Ray's account such as ~/project")
    return posixpath.normpath(re.sub("^/+", "/", path) if path[0] in "/~" else f"~/{path}")


def _repo(setting: str, value: Any) -> GitRepo:
    given = {}
    for key, item in (value if isinstance(value, Mapping) else {"repo": value}).items():
        if key not in _REPO_KEYS:
            near = values.nearest(str(key), _REPO_KEYS)
            guess = f"Did you mean {_REPO_KEYS[near]}? " if near else ""
            raise InputError(f"{setting} has the key {key!r}. {guess}Its keys are repo, dest and version.")
        if item is not None:
            given[_REPO_KEYS[key]] = item
    url = values.text(f"{setting}.repo", given.get("repo", ""))
    if re.match(r"https?://[^/]+@|\w+://[^/]*:[^/]*@", url):
        raise InputError(f"{setting}.repo holds a login, which would be stored. Put it in ray_git_tokens instead.")
    if not re.fullmatch(r"(/|(https?|ssh|git|file)://|\w[\w.@-]*:(?!:|//))[^\n]+", url):
        raise refuse(f"{setting}.repo", url, "Give a URL such as https://example.org/team/project.git")
    version = given.get("version", "HEAD")
    if not isinstance(version, str) or not re.fullmatch(r"(?!-|.*\.\.)[^\s~^:?*\[\\\0]+", version):
        raise refuse(f"{setting}.version", version, "Give a branch, a tag or a whole commit id, in quotes")
    name = re.split("[/:]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    dest = _destination(f"{setting}.dest", given.get("dest", name))
    if dest in ("/", "~"):
        raise refuse(f"{setting}.dest", dest, f"Give the repository a folder of its own, such as ~/{name}")
    return {"repo": url, "dest": dest, "version": version}


def repos(setting: str, value: Any) -> list[GitRepo]:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    items = value if isinstance(value, (list, tuple)) else [value]
    found = [_repo(f"{setting}[{index}]", item) for index, item in enumerate(items)]
    places = [repo["dest"] for repo in found]
    for index, place in enumerate(places):
        if place in places[:index]:
            raise refuse(f"{setting}[{index}].dest", place, "Give each repository a dest of its own")
    return found


def mounts(setting: str, value: Any) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, source in values.mapping(setting, value).items():
        # The slash says that a single file goes into this folder.
        dest = _destination(f"A key of {setting}", key).rstrip("/") + ("/" if key.endswith("/") else "")
        if dest == "/" or dest.rstrip("/") in (other.rstrip("/") for other in found):
            raise refuse(f"A key of {setting}", key, "Give each mount a path of its own, other than /")
        if source is None or not values.text(f"{setting}[{key!r}]", source):
            raise refuse(f"{setting}[{key!r}]", source, "Give a file or a folder of the controller")
        found[dest] = str(source)
    return found


def tokens(setting: str, value: Any) -> dict[str, str]:
    """No error shows a part of the value."""
    with contextlib.suppress(InputError):
        found = values.mapping(setting, value)
        if all(
            re.fullmatch(r"[\w.-]+(:[0-9]+)?", host) and isinstance(token, str) and re.fullmatch(r"[!-~]+", token)
            for host, token in found.items()
        ):
            return found
    raise InputError(f'{setting} is not a map of host names to tokens. Give one, such as {{"github.com": "TOKEN"}}.')


def _ssh_key(setting: str, value: Any) -> str:
    if not isinstance(value, str) or "PRIVATE KEY-----" not in value:
        raise InputError(f"{setting} is no private key. Give the key's text, for example with the `file` lookup.")
    return value


_git_setting = partial(Setting, instead=_INSTEAD_OF_GIT)
_mount_setting = partial(Setting, scope=Scope.NONE, instead=_INSTEAD_OF_MOUNTS)

SETTINGS = (
    _git_setting(
        "ray_git_repos",
        Rule(repos, "raw"),
        "Repositories to check out, each a URL or a map of `repo`, `dest` and `version`. "
        "Every node gets the commit that the head finds.",
        [],
    ),
    _git_setting(
        "ray_git_tokens",
        Rule(tokens, "dict"),
        "For private repositories: `{HOST: TOKEN}` or `{HOST: 'USER:TOKEN'}`.",
        {},
        scope=Scope.SECRET,
    ),
    _git_setting(
        "ray_git_ssh_key", Rule(_ssh_key), "For private repositories: the text of a deploy key.", scope=Scope.SECRET
    ),
    _mount_setting(
        "ray_file_mounts",
        Rule(mounts, "dict"),
        "Files and folders to copy, as `{path on the nodes: path on the controller}`.",
        {},
    ),
    _mount_setting(
        "ray_file_mounts_exclude", Texts(), "What `ray_file_mounts` leaves out, as the patterns of a `.gitignore`.", []
    ),
    _mount_setting(
        "ray_file_mounts_filter",
        Texts(),
        "Names of files, such as `.gitignore`, that hold more patterns for their folder.",
        [],
    ),
    Setting(
        "ray_setup_user",
        checks.USER,
        "An existing account to run `ray_setup_commands`. By default root, or the login user of a detached node.",
    ),
)

GROUP = Group(
    "`ray_env`: your code",
    15,
    SETTINGS,
    "ray_env",
    targets=ON_MACHINES,
    commands=(*BUILDING, "sync"),
    scope=Scope.IMAGE,
    record="CodeSettings",
)

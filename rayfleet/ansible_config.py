"""The settings that the command gives Ansible: those of a clone's ansible.cfg, wherever the user has chosen none.

Ansible reads its configuration as it is imported, so its own reader cannot be asked first.
"""

from __future__ import annotations

import configparser
import os
import stat
from pathlib import Path
from typing import NamedTuple

from . import COLLECTIONS, UsageError


class Setting(NamedTuple):
    """The variables, and the sections of ansible.cfg, in which a user may have set `key`."""

    key: str
    variables: tuple[str, ...]
    sections: tuple[str, ...] = ("defaults",)


_PIPELINING = ("ANSIBLE_PIPELINING", "ANSIBLE_SSH_PIPELINING"), ("defaults", "connection", "ssh_connection")
DEFAULTS = {
    Setting("forks", ("ANSIBLE_FORKS",)): "64",
    Setting("interpreter_python", ("ANSIBLE_PYTHON_INTERPRETER",)): "auto_silent",
    Setting("callback_result_format", ("ANSIBLE_CALLBACK_RESULT_FORMAT",)): "yaml",
    Setting("unparsed_is_failed", ("ANSIBLE_INVENTORY_UNPARSED_FAILED",), ("inventory",)): "true",
    Setting("any_unparsed_is_failed", ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED",), ("inventory",)): "true",
    Setting("pipelining", *_PIPELINING): "true",
    Setting("ssh_args", ("ANSIBLE_SSH_ARGS",), ("ssh_connection",)): (
        "-o ControlMaster=auto -o ControlPersist=300s -o ServerAliveInterval=15"
    ),
}
# These lists get our entry first, and then the user's or else Ansible's own.
_LISTS = {
    Setting("callbacks_enabled", ("ANSIBLE_CALLBACKS_ENABLED",)): ("rayfleet.cluster.progress", ""),
    Setting("enable_plugins", ("ANSIBLE_INVENTORY_ENABLED",), ("inventory",)): (
        "rayfleet.cluster.imported",
        "host_list,script,auto,yaml,ini,toml",
    ),
}


def _file() -> Path | None:
    """The first one in Ansible's order, which passes over a folder that everybody can write to."""
    candidates = []
    if named := os.environ.get("ANSIBLE_CONFIG"):
        path = Path(os.path.expandvars(named)).expanduser()
        candidates.append(path / "ansible.cfg" if path.is_dir() else path)
    if not os.stat(".").st_mode & stat.S_IWOTH:
        candidates.append(Path("ansible.cfg"))
    candidates += [Path("~/.ansible.cfg").expanduser(), Path("/etc/ansible/ansible.cfg")]
    return next((path.absolute() for path in candidates if os.access(path, os.R_OK)), None)


class Config(NamedTuple):
    file: Path | None
    content: configparser.ConfigParser

    @classmethod
    def find(cls) -> Config:
        file, content = _file(), configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None)
        try:
            content.read([file] if file else [], "utf-8")
        except (configparser.Error, UnicodeError) as error:
            raise UsageError(f"{file} cannot be read: {error}") from None
        return cls(file, content)

    def chosen(self, setting: Setting) -> str | None:
        values = [os.environ.get(name) for name in setting.variables]
        values += [self.content.get(section, setting.key, fallback=None) for section in setting.sections]
        return next((value for value in values if value is not None), None)

    def paths(self, key: str, separator: str) -> list[Path]:
        """The paths that the file lists under [defaults], each relative to that file."""
        entries = self.content.get("defaults", key, fallback="").replace("{{CWD}}", os.getcwd()).split(separator)
        folder = self.file.parent if self.file else Path()
        return [folder / os.path.expanduser(os.path.expandvars(entry.strip())) for entry in entries if entry.strip()]

    def _collections_path(self) -> str:
        """Ours comes first, since another installed version of the collection may not fit this command."""
        home = self.chosen(Setting("home", ("ANSIBLE_HOME",))) or "~/.ansible"
        others = os.environ.get("ANSIBLE_COLLECTIONS_PATH") or ":".join(map(str, self.paths("collections_path", ":")))
        return f"{COLLECTIONS}:{others or f'{home}/collections:/usr/share/ansible/collections'}"

    def variables(self, brief: bool) -> dict[str, str]:
        found = {setting.variables[0]: value for setting, value in DEFAULTS.items() if self.chosen(setting) is None}
        for setting, (ours, usual) in _LISTS.items():
            names = [ours, *map(str.strip, (self.chosen(setting) or usual).split(","))]
            found[setting.variables[0]] = ",".join(dict.fromkeys(filter(None, names)))
        found["ANSIBLE_COLLECTIONS_PATH"] = self._collections_path()
        if brief:
            found["ANSIBLE_STDOUT_CALLBACK"] = "rayfleet.cluster.brief"
        return found

"""The login that Ansible uses for a host, as a command line and as lines of an ssh_config."""

from __future__ import annotations

import getopt
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ansible import constants

from ...module_utils._core.values import InputError

_FLAGS = "46AaB:b:Cc:D:E:e:F:fGgI:i:J:KkL:l:Mm:NnO:o:P:p:Q:qR:S:sTtVvW:w:XxYy"
# These belong to one session, or would tie ours to the connection that Ansible shares.
_NOT_OF_THE_LOGIN = re.compile(r"host$|control|(local|remote|dynamic)forward|remotecommand|requesttty|sessiontype")
_FILES = ("identityfile", "certificatefile")


def literal(text: object) -> str:
    """ssh expands % in paths and in commands."""
    return str(text).replace("%", "%%")


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _file(path: str) -> str:
    """The config is used from any folder."""
    return quoted(path if path == "none" or path.startswith(("/", "~", "%", "$")) else f"{literal(os.getcwd())}/{path}")


@cache
def _resolved(*command: str) -> dict[str, list[str]]:
    try:
        done = subprocess.run([command[0], "-G", *command[1:]], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        detail = getattr(error, "stderr", None) or str(error)
        raise InputError(f"ssh cannot read the settings for {command[-1]}: {detail.strip()}") from None
    found: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        key, _, value = line.partition(" ")
        found.setdefault(key, []).append(value)
    return found


@dataclass(frozen=True)
class SshLogin:
    program: str
    arguments: tuple[str, ...]
    host: str

    @classmethod
    def of(cls, option: Callable[[str], Any], host: str) -> SshLogin:
        """From the options of Ansible's ssh plugin, in the plugin's order: ssh keeps the first value that it gets."""
        words = shlex.split(option("ssh_args") or "")
        if option("host_key_checking") is False:
            words += ["-o", "StrictHostKeyChecking=no"]
        key = option("private_key_file") and quoted(os.path.abspath(os.path.expanduser(option("private_key_file"))))
        named = {"Port": option("port"), "IdentityFile": key, "ConnectTimeout": option("timeout")}
        named["User"] = option("remote_user") and quoted(option("remote_user"))
        words += [word for name, value in named.items() if value for word in ("-o", f"{name}={value}")]
        words += shlex.split(option("ssh_common_args") or "") + shlex.split(option("ssh_extra_args") or "")
        return cls(option("ssh_executable") or "ssh", tuple(words), host)

    @classmethod
    def of_variables(cls, plugin: str, name: str, variables: Mapping[str, Any]) -> SshLogin:
        """Of a host to which this process has no connection. The connection `plugin` must have been loaded."""
        wanted = constants.config.get_plugin_vars("connection", plugin)
        known = {"inventory_hostname": name, **{key: variables[key] for key in wanted if key in variables}}
        option = partial(
            constants.config.get_config_value, plugin_type="connection", plugin_name=plugin, variables=known
        )
        return cls.of(option, option("host"))

    def open_master(self, control_path: str | None = None) -> str | None:
        """The socket of an open connection, at `control_path` or else at the ControlPath of the user's config."""
        given = [f"-oControlPath={quoted(control_path)}"] if control_path else []
        [path] = _resolved(self.program, *given, *self.arguments, self.host).get("controlpath", ["none"])
        check = [self.program, "-F/dev/null", "-S", literal(path), "-O", "check", "any"]
        return path if path != "none" and subprocess.run(check, capture_output=True).returncode == 0 else None

    def config(self) -> list[str]:
        """Lines that need neither the arguments nor the user's own ssh_config, which `ssh -F` does not read."""
        flags = getopt.getopt(list(self.arguments), _FLAGS)[0]
        given: dict[str, str] = {}
        for text in (text for flag, text in flags if flag == "-o"):
            key, value = re.split(r"\s*=\s*|\s+", text.strip(), maxsplit=1)
            given.setdefault(key.lower(), value)
        found = _resolved(self.program, *self.arguments, self.host)
        plain = _resolved(self.program, "-F/dev/null", "any")
        lines = []
        for key, settings in found.items():
            if _NOT_OF_THE_LOGIN.match(key) or (settings == plain.get(key) and key not in ("user", "port")):
                continue
            if key == "proxyjump":
                file = [f"-F{os.path.abspath(os.path.expanduser(text))}" for flag, text in flags if flag == "-F"]
                lines.append(f"proxycommand {self._jump(settings[0], file)}")
            elif key == "userknownhostsfile":
                # `ssh -G` prints this list without its quotes.
                lines.append(
                    " ".join([key, *map(_file, shlex.split(given[key]) if key in given else settings[0].split())])
                )
            elif key in _FILES:
                lines += [f"{key} {_file(value)}" for value in settings]
            else:
                lines += [f"{key} {quoted(value) if key in ('identityagent', 'user') else value}" for value in settings]
        return lines

    def _jump(self, hops: str, file: list[str]) -> str:
        """What ProxyJump runs, but with the ssh_config in which the user has described the jump host."""
        earlier, _, last = hops.rpartition(",")
        words = [self.program, *file, *([f"-J{earlier}"] if earlier else [])]
        target = "ssh://" + re.sub(r"^(.*)@", lambda user: user[1].replace("@", "%40") + "@", last)
        return f"{literal(shlex.join(words))} -W '[%h]:%p' {literal(shlex.quote(target))}"

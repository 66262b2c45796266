"""Reads conda's package specs and an environment.yml, on the controller."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._core import values
from ...module_utils._core.settings import CondaFile
from ...module_utils._core.values import InputError, refuse
from ...module_utils._system.system import without_credentials
from . import checks, yaml_file

_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms", "category")
_CONDA_FORGE = r"(https://(conda\.anaconda\.org|(repo\.)?prefix\.dev)/)?conda-forge/?"
_ANACONDA = r"defaults?|anaconda|(pkgs/)?main|https://repo\.anaconda\.com/pkgs/\w+/?"
_ONLY = "rayfleet installs from conda-forge only"
_SPEC = r"[A-Za-z0-9_][\w.-]*(\s*[=<>!~][=<>!~\s]*[\w*(][\w.*+!=<>~,|() -]*|\s+[0-9*][\w.*+!=<>~,| -]*)?(\[[^\]]+\])?"


def spec(setting: str, text: str) -> str:
    channel, _, rest = text.strip().rpartition("::")
    if (channel and not re.fullmatch(_CONDA_FORGE, channel)) or re.search(r"/|\[.*\b(channel|url)\s*=", rest):
        raise refuse(setting, without_credentials(text), f"Name no other channel, URL or file: {_ONLY}")
    if not re.fullmatch(_SPEC, rest, re.ASCII):
        raise refuse(setting, text, "Give one package in each entry, such as numpy, numpy=2.1 or numpy>=2,<3")
    return " ".join(rest.split())


def _entries(where: str, value: Any) -> list[Any]:
    if not value:
        return []
    if not isinstance(value, list):
        raise InputError(f"{where} is not a list. Start each entry with a hyphen and a space.")
    return [entry for entry in value if entry]


def _requirements(where: str, lines: list[Any], path: Path, within: tuple[Path, ...] = ()) -> Iterator[str]:
    """pip's lines, with the files that they name read in."""
    for line in lines:
        text = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", values.text(f"An entry of {where}", line)).strip()
        if named := re.fullmatch(r"(?:-r\s*|--requirement[=\s]+)(?:file:(?://)?)?(.+)", text):
            other = (path.parent / shlex.split(named[1])[0]).resolve()
            if other not in within:
                content = other.read_text("utf-8-sig").replace("\\\n", " ")
                yield from _requirements(str(other), content.splitlines(), other, (*within, other))
        elif re.match(r"-e\b|--editable|[./~]|(\S+\s*@\s*)?file:", text):
            raise refuse(
                f"An entry of {where}",
                without_credentials(text),
                "The nodes cannot install that. Send the code with ray_git_repos, and install it in ray_setup_commands",
            )
        elif text.startswith("-"):
            fix = "Give only requirements there, and an index in ray_pip_index_url"
            raise refuse(f"An entry of {where}", without_credentials(text), fix)
        elif text:
            yield from checks.packages(where, [text])


def _document(path: Path) -> Mapping[str, Any]:
    documents, repeated = yaml_file.load(yaml_file.decode(path.read_bytes()))
    if repeated:
        raise InputError(f"The key {repeated[0]} is given twice, which would hide the first. Merge the two.")
    if len(documents) != 1 or not isinstance(content := documents[0], Mapping):
        raise InputError("It is no environment.yml. Give a map with a list of dependencies.")
    for key in content:
        if key not in _KEYS:
            near = values.nearest(key.lower(), _KEYS)
            raise InputError(f"{key!r} is no key of an environment.yml. " + (f"Use {near}." if near else "Remove it."))
    return content


def _unused_channels(channels: list[str]) -> list[str]:
    """Anaconda's own channels may stand beside conda-forge, which has nearly all that they have."""
    has_forge = any(re.fullmatch(_CONDA_FORGE, channel) for channel in channels)
    unused = [channel for channel in channels if not re.fullmatch(f"{_CONDA_FORGE}|nodefaults", channel)]
    for channel in unused:
        if not (has_forge and re.fullmatch(_ANACONDA, channel)):
            fix = f"Remove it: {_ONLY}. Name a mirror of that in ray_conda_channel"
            raise refuse("One of its channels", without_credentials(channel), fix)
    return unused


def warnings(file: CondaFile | None) -> Iterator[str]:
    if unused := file and file.get("unused_channels"):
        yield f"ray_conda_file lists the channel {', '.join(unused)}, which is not used: {_ONLY}."


def read(path: Path) -> CondaFile:
    """The file's `conda` specs, `pip` requirements and `variables`."""
    content = _document(path)
    unused = _unused_channels([str(channel) for channel in _entries("channels", content.get("channels"))])
    found: dict[str, Any] = {"conda": [], "pip": []}
    for entry in _entries("dependencies", content.get("dependencies")):
        if isinstance(entry, Mapping) and list(entry) == ["pip"]:
            found["pip"] += _requirements("pip", _entries("pip", entry["pip"]), path)
        elif isinstance(entry, str):
            found["conda"].append(spec("One of its dependencies", entry))
        else:
            raise refuse("One of its dependencies", entry, "Give a package, as numpy=2.1, or `pip:` with a list")
    if not found["conda"] and not found["pip"]:
        raise InputError("It has no dependencies. List some, such as python=3.12.")
    given = values.mapping("variables", content.get("variables") or {})
    variables = values.variables("variables", {name: value or "" for name, value in given.items()})
    file: CondaFile = {"conda": found["conda"], "pip": found["pip"], "variables": variables}
    if unused:
        file["unused_channels"] = unused
    return file


def load(setting: str, value: Any) -> CondaFile:
    """An error comes back as `error`, for the plan to raise: `down` and `status` must work without the file."""
    path = Path(values.text(setting, value)).expanduser()
    try:
        return read(path)
    except OSError as error:
        problem = f"Cannot read {Path(error.filename).absolute()}: {error.strerror}. Give a file on the controller."
    except UnicodeError:
        problem = "A requirements file that it names is not UTF-8. Save it so."
    except ValueError as error:
        problem = str(error)
    return {"error": f"{setting} is {str(value)!r}. {problem}"}

"""Where packages come from: the cluster's settings, or else uv's, or else pip's, which uv itself would not read."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .._core.settings import EnvSettings
from .._system.layout import Layout

PYPI = "https://pypi.org/simple"
_PIP_FILES = ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf")
_UV_FILES = ("~/.config/uv/uv.toml", "/etc/uv/uv.toml")
_UV_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_UV_URL = re.compile(r"""^\s*(?:index-)?url\s*=\s*["']([^"']+)""", re.MULTILINE)


@dataclass
class Sources:
    indexes: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    # These are variables rather than flags, since an index's URL may hold a password.
    env: dict[str, str] = field(default_factory=dict)

    @property
    def urls(self) -> list[str]:
        """The links as URLs, since uv cuts a path at a comma or a #, and pip at a space."""
        return [link if "://" in link else Path("/", link).as_uri() for link in self.links]

    @property
    def flags(self) -> list[str]:
        folders = [url for url, link in zip(self.urls, self.links) if "://" not in link]
        return [f"--find-links={folder}" for folder in folders] + ["--no-index"] * (not self.indexes)


def pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named != os.devnull:
        parser.read([os.path.expanduser(path) for path in (*_PIP_FILES, named) if path], encoding="utf-8-sig")
    found = {
        key: value for section in ("global", "install") if section in parser for key, value in parser[section].items()
    }
    found.update({key[4:].lower(): value for key, value in os.environ.items() if key.startswith("PIP_") and value})
    return {key.replace("_", "-"): value for key, value in found.items()}


def _uv_indexes() -> list[str]:
    urls = [url for name in _UV_VARIABLES for url in os.environ.get(name, "").split()]
    for path in (Path(name).expanduser() for name in _UV_FILES):
        if path.is_file():
            urls += _UV_URL.findall(path.read_text("utf-8"))
    return urls


class UvSettings(NamedTuple):
    """The indexes that uv's own settings name, with the default one first, and the text of the file that does."""

    indexes: list[str]
    text: str | None


def uv_settings() -> UvSettings | None:
    if not _uv_indexes():
        return None
    if urls := [url for name in _UV_VARIABLES for url in os.environ.get(name, "").split()]:
        return UvSettings(urls[:1], None)
    texts = (path.read_text("utf-8") for path in (Path(name).expanduser() for name in _UV_FILES) if path.is_file())
    text = next(text for text in texts if _UV_URL.search(text))
    default, others = PYPI, []
    for table in re.split(r"(?m)^(?=\s*\[)", text):
        found = _UV_URL.search(table)
        if found and ("index-url" in found[0] or re.search(r"(?m)^\s*default\s*=\s*true", table)):
            default = found[1]
        elif found and not re.search(r"(?m)^\s*explicit\s*=\s*true", table):
            others.append(found[1])
    return UvSettings([default, *others], text)


def _present(places: str) -> list[str]:
    """pip passes over a folder that does not exist, where uv would stop."""
    paths = [place.removeprefix("file://") for place in places.split()]
    return [path for path in paths if "://" in path or os.path.exists(path)]


def wheel_folder(layout: Layout, settings: EnvSettings) -> Path:
    """The host's own `ray_wheel_dir`, or the copy of the controller's."""
    own = Path(settings["wheel_dir"] or "")
    return own if own.is_absolute() and own.is_dir() else layout.wheels


def _connection(pip: Mapping[str, str]) -> Sources:
    found = Sources()
    if "cert" in pip:
        found.env["SSL_CERT_FILE"] = pip["cert"]
    if "trusted-host" in pip:
        found.env["UV_INSECURE_HOST"] = " ".join(pip["trusted-host"].split())
    if "proxy" in pip:
        found.env.update(http_proxy=pip["proxy"], https_proxy=pip["proxy"])
    return found


def host_sources() -> Sources:
    pip = pip_settings()
    found = _connection(pip)
    found.indexes = _uv_indexes()
    if found.indexes:
        found.indexes.append(PYPI)
        return found
    found.links = _present(pip.get("find-links", ""))
    if remote := [link for link in found.links if "://" in link]:
        found.env["UV_FIND_LINKS"] = ",".join(remote)
    if pip.get("no-index", "0").lower() in ("0", "false", "no", "off"):
        extra = _present(pip.get("extra-index-url", ""))
        found.indexes = [pip.get("index-url", PYPI), *extra]
        found.env["UV_DEFAULT_INDEX"] = found.indexes[0]
        if extra:
            found.env.update(UV_INDEX=" ".join(extra), UV_INDEX_STRATEGY="unsafe-best-match")
    return found


def sources(layout: Layout, settings: EnvSettings, index_url: str | None) -> Sources:
    if not (index_url or settings["wheel_dir"]):
        return host_sources()
    found = _connection(pip_settings())
    if settings["wheel_dir"]:
        found.links = [str(wheel_folder(layout, settings))]
    if index_url:
        found.indexes = [index_url]
        found.env["UV_DEFAULT_INDEX"] = index_url
    return found

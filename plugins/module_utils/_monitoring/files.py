"""The files for a Prometheus and a Grafana server. They are JSON, which both read as YAML."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._core.settings import MonitoringSettings
from .._launcher.config import read_json
from .._system.changes import Changes, to_json
from .._system.layout import SIGNATURE
from .._system.system import HostError
from .head import DISCOVERY

_DEFAULT = Path("/etc/rayfleet-monitoring")
# Lists the files that we made, since the folder may hold the user's too.
_RECORD = ".rayfleet.json"


def _folder(settings: MonitoringSettings) -> Path:
    folder = Path(settings["monitoring_dir"] or _DEFAULT / settings["cluster_name"]).expanduser()
    if not os.access(next(path for path in (folder, *folder.parents) if os.path.exists(path)), os.W_OK):
        raise HostError(f"Cannot write to {folder}. Give the play `become: true`, or set ray_monitoring_dir.")
    return folder


def _ours(folder: Path, name: str) -> list[str]:
    record = read_json(str(folder / _RECORD))
    if record.get("cluster", name) != name:
        raise HostError(f"ray_monitoring_dir is '{folder}', which has the files of {record['cluster']}. Use another.")
    return list(record.get("files", []))


def _reader(settings: MonitoringSettings) -> int | None:
    user = settings["monitoring_user"]
    with contextlib.suppress(KeyError):
        uid = pwd.getpwnam(user or "prometheus").pw_uid
        if os.geteuid() in (0, uid):
            return uid
    if user:
        raise HostError(
            f"ray_monitoring_user is {user!r}, who cannot be given the token. Name an account of this host, and give "
            "the play `become: true`."
        )
    return None


def _dashboard_url(settings: MonitoringSettings, head: Mapping[str, Any], on_head: bool) -> str:
    host = head["dashboard_host"]
    if not (settings["monitoring_url"] or on_head) and (host.startswith("127.") or host == "localhost"):
        raise HostError(
            f"Prometheus asks Ray's dashboard for the nodes, and ray_dashboard_host is {host!r}, which only the head "
            "reaches. Set that to 0.0.0.0 and run site.yml, or give a tunnel's URL in ray_monitoring_url."
        )
    return str(settings["monitoring_url"] or f"http://{host}:{head['dashboard_port']}").rstrip("/")


def scrape_config(name: str, url: str, token_file: Path | None, seconds: int) -> dict[str, Any]:
    def login() -> dict[str, Any]:
        # In discovery, Prometheus 2.42 has no default for the type.
        return {"authorization": {"type": "Bearer", "credentials_file": str(token_file)}} if token_file else {}

    return {
        "job_name": f"rayfleet-{name}",
        "scrape_interval": f"{seconds}s",
        "scrape_timeout": f"{min(seconds, 10)}s",
        **login(),
        "http_sd_configs": [{"url": url + DISCOVERY, "refresh_interval": "10s", **login()}],
        # Ray's dashboards tell clusters apart by this label.
        "relabel_configs": [{"target_label": "ray_io_cluster", "replacement": name}],
    }


def _as_yaml(content: Mapping[str, Any]) -> str:
    return f"{SIGNATURE}\n{json.dumps(content, indent=2, ensure_ascii=False)}\n"


def write(settings: MonitoringSettings, head: Mapping[str, Any], on_head: bool, changes: Changes) -> dict[str, Any]:
    name, folder, reader = settings["cluster_name"], _folder(settings), _reader(settings)
    files: dict[str, str] = {}
    jobs = []
    if "prometheus" in settings["monitoring_servers"]:
        url, token_file = _dashboard_url(settings, head, on_head), folder / "token" if head["token"] else None
        jobs.append(scrape_config(name, url, token_file, settings["monitoring_interval"]))
        files["scrape.yml"] = _as_yaml({"scrape_configs": jobs})
        files.update({"token": head["token"]} if token_file else {})
    if "grafana" in settings["monitoring_servers"]:
        place = {"path": str(folder / "dashboards")}
        provider = {"name": f"rayfleet-{name}", "folder": "Ray", "type": "file", "options": place}
        files["grafana.yml"] = _as_yaml({"apiVersion": 1, "providers": [provider]})
        files.update({f"dashboards/{Path(file).name}": text for file, text in head["dashboards"].items()})
    before = _ours(folder, name)
    if theirs := [file for file in files if file not in before and os.path.lexists(folder / file)]:
        raise HostError(f"{folder / theirs[0]} exists, and rayfleet did not write it. Set another ray_monitoring_dir.")
    # The files are listed before they are written, so that an interrupted run leaves none unlisted.
    Changes(changes.check).write(folder / _RECORD, to_json({"cluster": name, "files": sorted({*before, *files})}))
    for file, text in files.items():
        mode, owner = (0o600, reader) if file == "token" else (0o644, None)
        changes.write(folder / file, text, mode, owner, show=file.endswith(".yml"))
    for file in set(before) - set(files):
        changes.remove(folder / file)
    Changes(changes.check).write(folder / _RECORD, to_json({"cluster": name, "files": sorted(files)}))
    return {"folder": str(folder), "scrape_configs": jobs}


def remove(settings: MonitoringSettings, changes: Changes) -> None:
    folder = _folder(settings)
    for file in (*_ours(folder, settings["cluster_name"]), _RECORD):
        changes.remove(folder / file)
    if changes.diff:
        changes.remove_if_empty(folder / "dashboards", folder, _DEFAULT)

"""Files for the user's own Prometheus and Grafana."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ....module_utils._core import values
from ....module_utils._core.values import InputError
from .. import checks
from ..definition import ON_MACHINES, Group, Setting

_SERVERS = ("prometheus", "grafana")
# They concern no node, so a change must not send a cloud's workers a new plan.
_setting = partial(Setting, per_run=True)


def _servers(setting: str, value: Any) -> list[str]:
    return [values.choice(setting, item, _SERVERS) for item in values.texts(setting, value) or _SERVERS]


def _url(setting: str, value: Any) -> str:
    if re.search("://[^/]*@", str(value)):
        raise InputError(f"{setting} holds a login, which would be stored. Remove it: Prometheus sends Ray's token.")
    return checks.matching(setting, value, r"https?://[^\s/?#]+[^\s?#]*", "Give a URL such as http://10.0.0.4:8265")


SETTINGS = (
    _setting(
        "ray_monitoring_servers",
        _servers,
        "Which of `prometheus` and `grafana` this host has. By default both.",
        [],
        "list",
    ),
    _setting(
        "ray_monitoring_dir",
        partial(checks.matching, pattern=r"(/|~/).+", fix="Give a folder that starts with / or ~/"),
        "A folder for this cluster's files. By default `/etc/rayfleet-monitoring/NAME`.",
    ),
    _setting(
        "ray_monitoring_user",
        checks.user,
        "Who may read the token. By default `prometheus` if there is such an account, else whoever runs the role.",
    ),
    _setting(
        "ray_monitoring_url",
        _url,
        "Ray's dashboard as Prometheus reaches it, such as through a tunnel. By default the head's own address.",
    ),
    _setting("ray_monitoring_interval", partial(values.count, low=1), "Seconds between scrapes.", 10, "int"),
)

GROUP = Group(
    "`ray_monitoring`",
    62,
    SETTINGS,
    "ray_monitoring",
    {
        "main": "A scrape configuration and Ray's dashboards for your own Prometheus and Grafana",
        "remove": "Remove those files",
    },
    targets=ON_MACHINES,
    record="MonitoringSettings",
)

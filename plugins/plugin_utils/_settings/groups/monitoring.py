"""Files for the user's own Prometheus and Grafana."""

from __future__ import annotations

import re
from typing import Any

from ....module_utils._core import values
from ....module_utils._core.schema import Count, Rule, Verbatim
from ....module_utils._core.values import InputError
from .. import checks
from ..definition import ON_MACHINES, Group, Scope, Setting

_SERVERS = ("prometheus", "grafana")


def _servers(setting: str, value: Any) -> list[str]:
    return [values.choice(setting, item, _SERVERS) for item in values.texts(setting, value) or _SERVERS]


def _url(setting: str, value: Any) -> str:
    if re.search("://[^/]*@", str(value)):
        raise InputError(f"{setting} holds a login, which would be stored. Remove it: Prometheus sends Ray's token.")
    return Verbatim(r"https?://[^\s/?#]+[^\s?#]*", "Give a URL such as http://10.0.0.4:8265").parse(setting, value)


SETTINGS = (
    Setting(
        "ray_monitoring_servers",
        Rule(_servers, "list"),
        "Which of `prometheus` and `grafana` this host has. By default both.",
        [],
    ),
    Setting(
        "ray_monitoring_dir",
        Verbatim(r"(/|~/).+", "Give a folder that starts with / or ~/"),
        "A folder for this cluster's files. By default `/etc/rayfleet-monitoring/NAME`.",
    ),
    Setting(
        "ray_monitoring_user",
        checks.USER,
        "Who may read the token. By default `prometheus` if there is such an account, else whoever runs the role.",
    ),
    Setting(
        "ray_monitoring_url",
        Rule(_url),
        "Ray's dashboard as Prometheus reaches it, such as through a tunnel. By default the head's own address.",
    ),
    Setting("ray_monitoring_interval", Count(1), "Seconds between scrapes.", 10),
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
    # They concern no node, so a change must not send a cloud's workers a new plan.
    scope=Scope.PER_RUN,
    record="MonitoringSettings",
)

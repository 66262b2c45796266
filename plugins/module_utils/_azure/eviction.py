"""Azure's Scheduled Events, as the eviction watcher on a VM reads them."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

from .._eviction import metadata
from .._eviction.notice import Notice, earliest

# The file in /sys/class/dmi/id that tells a VM of this cloud, and how its text starts.
FIRMWARE = ("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77")
# A longer pause gets the node marked as dead, and its tasks run again elsewhere.
_LONG_FREEZE_SECONDS = 15
# Azure may take two minutes over the first call for events.
_FIRST_SECONDS = 130


def notice_of(document: Mapping[str, Any], name: str, now: float) -> Notice | None:
    """The earliest of the events that end this VM's work."""
    notices = []
    for event in document["Events"]:
        kind = event["EventType"]
        is_short = kind == "Freeze" and event.get("DurationInSeconds", -1) <= _LONG_FREEZE_SECONDS
        if name.lower() in map(str.lower, event["Resources"]) and not is_short:
            # An event that has started has no time.
            deadline = parsedate_to_datetime(event["NotBefore"]).timestamp() if event.get("NotBefore") else now
            notices.append(Notice(event["EventId"], f"Azure's {kind} event", deadline))
    return earliest(notices)


def _poll(host: str) -> Iterator[Notice | None]:
    headers = {"Metadata": "true"}
    # Events name the VM as Azure does, which is not its host name.
    text = metadata.get(host, "/metadata/instance/compute?api-version=2021-02-01", headers)[0]
    name, hold = json.loads(text)["name"], _FIRST_SECONDS
    while True:
        text = metadata.get(host, "/metadata/scheduledevents?api-version=2020-07-01", headers, hold)[0]
        yield notice_of(json.loads(text), name, time.time())
        hold = 0
        time.sleep(metadata.POLL_SECONDS)


def feeds(config: Mapping[str, Any]) -> dict[str, metadata.Feed]:
    return {"Scheduled Events": partial(_poll, metadata.host(config["url"], "AZURE_POD_IDENTITY_AUTHORITY_HOST"))}

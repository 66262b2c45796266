"""A node's shared folder, buckets and disks together, at each step of the node's life."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .._core.settings import NodeSettings, Settings
from .._launcher.config import NodeFile
from .._system.changes import Changes
from .._system.layout import Layout
from . import buckets, disks, fuse, sftp, shared_folder


def check(layout: Layout, settings: NodeSettings, user: str | None) -> None:
    if user and settings["shared_storage"]:
        shared_folder.check(layout, settings)
    if user:
        buckets.check(layout, settings, user)


def describe(layout: Layout, settings: Settings, head: tuple[str, int]) -> NodeFile:
    """What the launcher must know. It is empty for a node with no storage."""
    part: NodeFile = {}
    if mounts := shared_folder.mounts(layout, settings, head) + buckets.mounts(layout, settings):
        part["mounts"] = mounts
    if settings["shared_storage"] and layout.systemd:
        part["shared"] = str(layout.shared)
    if disks.are_used(layout, settings):
        part["disks"] = True
    return part


def install(
    layout: Layout,
    settings: Settings,
    head: tuple[str, int],
    token: str,
    variables: Mapping[str, str],
    user: str,
    changes: Changes,
) -> None:
    disks.install(layout, settings, user, changes)
    buckets.install(layout, settings, variables, user, changes)
    if settings["shared_storage"]:
        shared_folder.install(layout, settings, head, token, user, changes)


def switch(layout: Layout, settings: NodeSettings, changes: Changes) -> None:
    """Between the node's stop and its start: drop what only the old node needed, and make the new one's folders."""
    node, serves = layout.node(), settings["shared_storage"] and settings["role"] == "head"
    if not node.get("disks"):
        disks.remove(layout, changes)
    if not serves:
        shared_folder.release(layout, changes)
    if layout.systemd:
        fuse.switch(layout, node.get("mounts", ()), changes)
        if not serves:
            sftp.stop_serving(layout, changes)
        if not settings["shared_storage"]:
            sftp.remove_files(layout, changes)
            shared_folder.unlink_results(layout, node.get("user"), changes)
    if serves:
        shared_folder.create(layout, node.get("user"), changes)


def remove(layout: Layout, changes: Changes) -> None:
    """Unmount everything. What is in the buckets and in the head's shared folder stays."""
    if layout.systemd:
        fuse.switch(layout, (), changes)
        sftp.stop_serving(layout, changes)
        sftp.remove_files(layout, changes)
        shared_folder.unlink_results(layout, layout.node().get("user"), changes)
    shared_folder.release(layout, changes)
    # The next system account gets the same id. The folder is handed back when this cluster starts again.
    if layout.systemd and not changes.check and layout.shared.exists():
        os.chown(layout.shared, 0, 0)

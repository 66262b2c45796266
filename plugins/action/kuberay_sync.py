"""Fetches files from the head's pod."""

from __future__ import annotations

import dataclasses
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._core.values import InputError, refuse
from ..module_utils._launcher import trees
from ..plugin_utils._commands import outputs
from ..plugin_utils._targets.kubernetes.folders import PodFolders
from ..plugin_utils._targets.kubernetes.session import KubeAction, Session
from ..plugin_utils._transfer import rsync

# An image may have no rsync. So the files come as an archive, and rsync copies them from there, on this machine.
_HERE = 'exec sh -c "$*"'


class ActionModule(KubeAction):
    def act(self, session: Session, args: Mapping[str, Any]) -> Mapping[str, Any]:
        settings, check = session.settings, session.changes.check
        if "_raw_params" in self.vars:
            raise InputError("""A path is cut at a space. Quote it twice: -e 'ray_pull="my files"'.""")
        if settings["push"] or not settings["pull"]:
            raise InputError(
                "On Kubernetes, sync only fetches, with ray_pull: a pod loses its files whenever it is replaced. Send"
                " code with ray_working_dir and submit, and keep data in a volume (pod.volumes) or in ray_storage_path."
            )
        if settings["sync_all"]:
            raise refuse("ray_sync_all", True, "On Kubernetes, sync fetches from the head alone: unset it")
        rsync.check(settings)
        folders, path = PodFolders(session, *session.head()), rsync.from_a_job(settings)
        start = folders.locate(path, settings["job_id"]) if path else None
        home = start or folders.home()
        transfer = rsync.Transfer.of(settings, home, "head", start=start)
        with trees.temporary() as copy, tempfile.TemporaryFile() as packed:
            folders.pack_matches(transfer.source, packed)
            packed.seek(0)
            try:
                outputs.unpack(packed, Path(copy))
            except (tarfile.TarError, OSError) as error:
                raise InputError(f"The files from the head cannot be unpacked in {copy}: {error}") from None
            lines = dataclasses.replace(transfer, source=f"{copy}{transfer.source}").run(_HERE, [], check)
        outcome = f"{len(lines)} {'to change' if check else 'changed'}" if lines else "up to date"
        session.lines.append(f"{transfer.source} -> {transfer.dest}: {outcome}")
        session.changes.diff += [{"prepared": "\n".join(lines)}] * bool(lines)
        return {}

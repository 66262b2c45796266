"""Writes another tool's file as an inventory file, on the controller."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._core import values
from ..module_utils._core.values import InputError, refuse
from ..module_utils._launcher import trees
from ..plugin_utils._ansible.action import Action, shown
from ..plugin_utils._import import convert, writer
from ..plugin_utils._settings import registry, yaml_file


def _path(setting: str, value: Any) -> Path:
    return Path(os.path.abspath(os.path.expanduser(values.text(setting, value))))


def _destination(given: Any, source: Path, content: Mapping[str, Any]) -> Path:
    dest = _path("ray_convert_dest", given)
    if dest.is_dir() or str(given).endswith("/"):
        dest /= "cluster.rayfleet.yml" if "plugin" in content else "hosts.yml"
    if dest.exists() and dest.samefile(source):
        raise refuse("ray_convert_dest", str(given), "That is the file being read: name another")
    if dest.suffix not in (".yml", ".yaml") or (dest.exists() and not dest.is_file()):
        raise refuse("ray_convert_dest", str(given), "Name a YAML file, such as cluster.rayfleet.yml, or a folder/")
    return dest


def _write(dest: Path, data: bytes) -> None:
    """Write atomically and with mode 0600, since commands may hold secrets."""
    dest.parent.mkdir(parents=True, exist_ok=True)
    with trees.temporary(dest.parent, prefix=".convert") as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        draft.write_bytes(data)
        draft.replace(dest)


class ActionModule(Action):
    _requires_connection = False

    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        registry.refuse_unknown((name for name in self.vars if name.startswith("ray_conv")), ())
        if not args.get("src"):
            raise InputError("ray_convert_src is missing. Name the file to read: -e ray_convert_src=cluster.yaml")
        source = _path("ray_convert_src", args["src"])
        overwrite = values.flag("ray_convert_overwrite", args.get("overwrite") or False)
        try:
            title, content, report = convert.convert(yaml_file.read(source))
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        result: dict[str, Any] = {}
        outcome = "Nothing was written. Name a file in ray_convert_dest."
        if args.get("dest"):
            data = writer.inventory(content, title).encode()
            try:
                dest = _destination(args["dest"], source, content)
                exists = dest.exists()
                changed = not exists or dest.read_bytes() != data
                if changed and exists and not overwrite:
                    fix = "A different file is there: name another, or add -e ray_convert_overwrite=true"
                    raise refuse("ray_convert_dest", str(dest), fix)
                if changed and not self._task.check_mode:
                    _write(dest.resolve(), data)
            except OSError as error:
                raise refuse("ray_convert_dest", args["dest"], f"It cannot be written: {error.strerror}") from None
            result = {"changed": changed, "dest": str(dest)}
            if changed and self._task.diff:
                after = writer.inventory(writer.masked(content), title)
                result["diff"] = {"before": "(another file)\n" * exists, "after": after, "after_header": str(dest)}
            done = "Unchanged:" if not changed else "Would write" if self._task.check_mode else "Wrote"
            outcome = f"{done} {dest}. Next: ansible-playbook site.yml -i {dest} --check"
        return {**result, **shown(f"{source} is {title}.\n{writer.report_text(report)}\n{outcome}")}

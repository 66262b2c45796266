"""Files that users bring, and their conversion in-process."""

from pathlib import Path

import yaml
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._import import convert, writer
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import yaml_file

FILES = Path(__file__).parents[1] / "unit/plugin_utils/import/files"
LOCAL = {
    "cluster_name": "x",
    "provider": {"type": "local", "head_ip": "h", "worker_ips": ["w"]},
    "auth": {"ssh_user": "u"},
}


class Result:
    def __init__(self, source):
        data = yaml.safe_dump(source, sort_keys=False) if isinstance(source, dict) else source
        title, self.content, self.report = convert.convert(yaml_file.decode(data) if isinstance(data, bytes) else data)
        self.file, self.account = writer.inventory(self.content, title), writer.report_text(self.report)
        self.warnings = "\n".join(self.report.warnings)

    def said(self, outcome):
        return "\n".join(
            f"{entry.setting}: {entry.reason}" for entry in self.report.entries if entry.outcome == outcome
        )

    def vars(self, group="ray_head"):
        """Of a static inventory."""
        return {**self.content["all"]["vars"], **self.content[group].get("vars", {})}


def fixture(name, **changes):
    data = (FILES / name).read_bytes()
    return Result({**yaml.safe_load(data), **changes} if changes else data)


def local(**keys):
    return Result({**LOCAL, **keys})

"""The conversion of another tool's file."""

from __future__ import annotations

from ....module_utils._core.schema import FilePath, Flag
from ..definition import Group, Scope, Setting

SETTINGS = (
    Setting("ray_convert_src", FilePath(), "A `ray up` file or an ARM parameters file."),
    Setting(
        "ray_convert_dest",
        FilePath(),
        "The inventory file to write, or its folder. Without it, the settings are only listed.",
    ),
    Setting("ray_convert_overwrite", Flag(), "Replace a different file at `ray_convert_dest`.", False),
)

GROUP = Group("`convert`", 90, SETTINGS, commands=("convert",), scope=Scope.PER_RUN, record="RunSettings")

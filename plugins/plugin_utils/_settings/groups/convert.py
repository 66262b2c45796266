"""The conversion of another tool's file."""

from __future__ import annotations

from ....module_utils._core import values
from ..definition import Group, Setting

SETTINGS = (
    Setting("ray_convert_src", values.text, "A `ray up` file or an ARM parameters file.", type="path", per_run=True),
    Setting(
        "ray_convert_dest",
        values.text,
        "The inventory file to write, or its folder. Without it, the settings are only listed.",
        type="path",
        per_run=True,
    ),
    Setting(
        "ray_convert_overwrite",
        values.flag,
        "Replace a different file at `ray_convert_dest`.",
        False,
        "bool",
        per_run=True,
    ),
)

GROUP = Group("`convert`", 90, SETTINGS, commands=("convert",), record="RunSettings")

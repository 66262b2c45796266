"""What runs before each start of Ray."""

from __future__ import annotations

from ....module_utils._core import values
from ..definition import Group, Setting

SETTINGS = (
    Setting(
        "ray_pre_start_commands",
        values.texts,
        "Bash commands that Ray's user runs before every start of Ray, also after a crash or a reboot.",
        [],
        "list",
    ),
)

GROUP = Group("`ray_node`: before each start", 21, SETTINGS, "ray_node", record="NodeSettings")

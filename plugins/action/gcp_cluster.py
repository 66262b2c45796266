# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils._targets.cloud.action import CloudAction


class ActionModule(CloudAction):
    provider_name = "gcp"

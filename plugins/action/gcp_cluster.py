# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._gcp.cloud import GcpCloud
from ..module_utils._gcp.spec import GcpCluster
from ..plugin_utils._targets.cloud.action import CloudAction


class ActionModule(CloudAction):
    spec = GcpCluster
    cloud = GcpCloud

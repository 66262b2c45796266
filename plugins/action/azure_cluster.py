# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils._azure.cloud import AzureCloud
from ..module_utils._azure.spec import AzureCluster
from ..plugin_utils._targets.cloud.action import CloudAction


class ActionModule(CloudAction):
    spec = AzureCluster
    cloud = AzureCloud

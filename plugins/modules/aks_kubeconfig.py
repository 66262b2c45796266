# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = """
module: aks_kubeconfig
short_description: An AKS cluster's kubeconfig, in a private file
description:
  - Writes the cluster user's kubeconfig with mode 0600.
  - It is fetched again when the cluster has changed, or after a day.
  - With Entra ID the file has C(kubelogin) sign in the way that O(auth) does, and so with no prompt.
  - A file that rayfleet did not write is never replaced or deleted.
author:
  - The rayfleet maintainers
options:
  dest:
    description: The file. Folders that are missing are made with mode 0700.
    type: path
    required: true
extends_documentation_fragment:
  - rayfleet.cluster.aks
"""

EXAMPLES = """
- name: Fetch the kubeconfig
  rayfleet.cluster.aks_kubeconfig:
    resource_group: research
    cluster: shared
    dest: ~/.kube/shared.yml
"""

RETURN = """
dest:
  description: The file's path.
  type: str
  returned: success
"""

from pathlib import Path
from typing import Any

from ..module_utils._aks import kubeconfig
from ..module_utils._aks.module import COMMON, Task
from ..module_utils._cloud import module
from ..module_utils._cloud.model import Change

OPTIONS: dict[str, Any] = {**COMMON, "dest": {"type": "path", "required": True}}


def work(task: Task) -> dict[str, Any]:
    path = Path(task.params["dest"]).absolute()
    old = kubeconfig.stored(path)
    if not task.present:
        if old and task.will([Change(str(path), "", "present", None)]):
            path.unlink()
        return {"dest": str(path)}
    client = task.connect()
    client.require(running=False)
    text, differs = kubeconfig.current(client, path)
    if differs:
        task.will([Change(str(path), "", "out of date" if old else None, "present")])
    if not task.check:
        kubeconfig.save(path, text)
    return {"dest": str(path)}


if __name__ == "__main__":
    module.run(OPTIONS, [], Task, work)

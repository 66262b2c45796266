"""Does what Kueue 0.19 does to a RayCluster in the queue `open`, which has room for all. There is no webhook.

At admission it writes its flavor into the templates. It suspends a cluster whose groups no longer match those that it
admitted, and admits it again once the pods are gone. An elastic cluster may change its counts.
"""

FLAVOR = {"lab/flavor": "first"}
TOLERATION = {"key": "lab/flavor", "operator": "Exists"}
_COMPARED = ("containers", "initContainers")


def _groups(cluster):
    return [cluster["spec"]["headGroupSpec"], *cluster["spec"].get("workerGroupSpecs", ())]


def _pod_sets(cluster):
    elastic = cluster["metadata"].get("annotations", {}).get("kueue.x-k8s.io/elastic-job") == "true"
    return [
        (group.get("groupName"), elastic or group.get("replicas"), *map(group["template"]["spec"].get, _COMPARED))
        for group in _groups(cluster)
    ]


class Kueue:
    def __init__(self, client):
        self._client, self._admitted = client, {}

    def _write(self, cluster):
        meta = cluster["metadata"]
        self._client.call("PUT", self._client.path("rayclusters", meta["name"], meta["namespace"]), cluster)

    def reconcile(self):
        for cluster in self._client.list("rayclusters", labelSelector="kueue.x-k8s.io/queue-name=open"):
            meta, spec = cluster["metadata"], cluster["spec"]
            if self._admitted.get(meta["uid"]) == _pod_sets(cluster):
                continue
            self._admitted.pop(meta["uid"], None)
            if not spec.get("suspend"):
                spec["suspend"] = True
                self._write(cluster)
            elif not self._client.list("pods", meta["namespace"], labelSelector=f"ray.io/cluster={meta['name']}"):
                for pod in (group["template"]["spec"] for group in _groups(cluster)):
                    pod.setdefault("nodeSelector", {}).update(FLAVOR)
                    if TOLERATION not in pod.setdefault("tolerations", []):
                        pod["tolerations"].append(TOLERATION)
                spec["suspend"] = False
                self._write(cluster)
                self._admitted[meta["uid"]] = _pod_sets(cluster)

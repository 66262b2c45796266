"""External node providers through which `ray up` drives the clouds' stand-ins. The head gets a copy of this file.

They block, lock and poll where Ray's own providers do, and otherwise err on the fast side: no SDK to import,
a fixed number of calls to list, and a network and an access token that exist beforehand.
"""

from __future__ import annotations

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import requests
from ray.autoscaler.node_provider import NodeProvider
from ray.autoscaler.tags import NODE_KIND_HEAD, TAG_RAY_NODE_KIND

Json = dict[str, Any]
Tags = dict[str, str]


class Node(NamedTuple):
    tags: Tags
    running: bool
    internal_ip: str | None
    external_ip: str | None
    fingerprint: str = ""


class StandInProvider(NodeProvider):
    """The provider's settings are `url`, `token` and `common`, the part of a VM's body that all nodes share."""

    def __init__(self, provider_config: Json, cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        self.url, self.common = provider_config["url"], provider_config["common"]
        self.lock = threading.RLock()
        self.nodes: dict[str, Node] = {}
        self.session = requests.Session()
        self.session.headers["Authorization"] = f"Bearer {provider_config['token']}"

    def request(self, method: str, url: str, body: Json | None = None) -> requests.Response:
        while (response := self.session.request(method, url, json=body, timeout=60)).status_code == 429:
            time.sleep(float(response.headers.get("Retry-After", 1)))
        if not response.ok:
            raise RuntimeError(f"{method} {url}: {response.status_code} {response.text}")
        return response

    def list_nodes(self) -> dict[str, Node]:
        raise NotImplementedError

    def non_terminated_nodes(self, tag_filters: Tags) -> list[str]:
        with self.lock:
            self.nodes = self.list_nodes()
            return [name for name, node in self.nodes.items() if tag_filters.items() <= node.tags.items()]

    def node(self, node_id: str) -> Node:
        with self.lock:
            if node_id not in self.nodes:
                self.non_terminated_nodes({})
            return self.nodes[node_id]

    def is_running(self, node_id: str) -> bool:
        return self.node(node_id).running

    def is_terminated(self, node_id: str) -> bool:
        return node_id not in self.nodes

    def node_tags(self, node_id: str) -> Tags:
        return self.node(node_id).tags

    def internal_ip(self, node_id: str) -> Any:
        return self.node(node_id).internal_ip

    def external_ip(self, node_id: str) -> Any:
        return self.node(node_id).external_ip


def new_name(tags: Tags) -> str:
    return f"{tags[TAG_RAY_NODE_KIND]}-{uuid.uuid4().hex[:8]}"


class Azure(StandInProvider):
    """A batch is created at once and awaited without the lock. Tag updates are not awaited."""

    def address(self, path: str) -> str:
        version = "2024-07-01" if path.startswith("Compute") else "2024-05-01"
        return f"{self.url}/providers/Microsoft.{path}?api-version={version}"

    def rows(self, path: str) -> dict[str, Json]:
        rows, link = {}, self.address(path)
        while link:
            page = self.request("GET", link).json()
            rows.update({row["name"]: row for row in page["value"]})
            link = page.get("nextLink")
        return rows

    def list_nodes(self) -> dict[str, Node]:
        vms = self.rows("Compute/virtualMachines")
        interfaces, public = self.rows("Network/networkInterfaces"), self.rows("Network/publicIPAddresses")
        return {
            name: Node(
                vm["tags"],
                vm["properties"]["provisioningState"] == "Succeeded",
                interfaces[name]["properties"]["ipConfigurations"][0]["properties"]["privateIPAddress"],
                public[name]["properties"]["ipAddress"] if name in public else None,
            )
            for name, vm in vms.items()
        }

    def put(self, path: str, **body: Any) -> Json:
        """Create a resource, and return a reference to it once it is ready."""
        response = self.request("PUT", self.address(path), {"location": self.provider_config["location"], **body})
        if operation := response.headers.get("Azure-AsyncOperation"):
            while (state := self.request("GET", operation).json())["status"] == "InProgress":
                time.sleep(2)
            if state["status"] != "Succeeded":
                raise RuntimeError(f"{path}: {state}")
        return {"id": response.json()["id"]}

    def create_one(self, tags: Tags) -> None:
        name = new_name(tags)
        address = {"subnet": {"id": self.provider_config["subnet"]}}
        if tags[TAG_RAY_NODE_KIND] == NODE_KIND_HEAD:
            static = {"sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}}
            address["publicIPAddress"] = self.put(f"Network/publicIPAddresses/{name}", **static)
        configurations = {"ipConfigurations": [{"name": "ip", "properties": address}]}
        interface = self.put(f"Network/networkInterfaces/{name}", properties=configurations)
        own = {
            "osProfile": {**self.common["osProfile"], "computerName": name},
            "networkProfile": {"networkInterfaces": [interface]},
        }
        self.put(f"Compute/virtualMachines/{name}", tags=tags, properties={**self.common, **own})

    def create_node(self, node_config: Json, tags: Tags, count: int) -> None:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(self.create_one, [tags] * count))

    def set_node_tags(self, node_id: str, tags: Tags) -> None:
        with self.lock:
            self.node(node_id).tags.update(tags)
            self.request("PATCH", self.address(f"Compute/virtualMachines/{node_id}"), {"tags": self.node(node_id).tags})

    def terminate_node(self, node_id: str) -> None:
        self.request("DELETE", self.address(f"Compute/virtualMachines/{node_id}"))


class Gcp(StandInProvider):
    """One insert for each VM. One lock is held while a batch boots and while labels are set; polls are 5 s apart."""

    def list_nodes(self) -> dict[str, Node]:
        nodes, token = {}, ""
        while token is not None:
            page = self.request("GET", f"{self.url}/instances" + (f"?pageToken={token}" if token else "")).json()
            for vm in page.get("items", []):
                interface = vm["networkInterfaces"][0]
                addresses = interface.get("networkIP"), interface.get("accessConfigs", [{}])[0].get("natIP")
                nodes[vm["name"]] = Node(vm["labels"], vm["status"] == "RUNNING", *addresses, vm["labelFingerprint"])
            token = page.get("nextPageToken")
        return nodes

    def wait(self, started: requests.Response) -> None:
        link = f"{self.url}/operations/{started.json()['name']}"
        while (operation := self.request("GET", link).json())["status"] != "DONE":
            time.sleep(5)
        if "error" in operation:
            raise RuntimeError(operation["error"])

    def create_node(self, node_config: Json, tags: Tags, count: int) -> None:
        public = {"accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]} if tags[TAG_RAY_NODE_KIND] == NODE_KIND_HEAD else {}
        body = {**self.common, "labels": tags, "networkInterfaces": [{**self.provider_config["interface"], **public}]}
        with self.lock:
            bodies = [{**body, "name": new_name(tags)} for _ in range(count)]
            for started in [self.request("POST", f"{self.url}/instances", each) for each in bodies]:
                self.wait(started)

    def set_node_tags(self, node_id: str, tags: Tags) -> None:
        with self.lock:
            self.non_terminated_nodes({})
            node = self.node(node_id)
            body = {"labels": {**node.tags, **tags}, "labelFingerprint": node.fingerprint}
            self.wait(self.request("POST", f"{self.url}/instances/{node_id}/setLabels", body))

    def terminate_node(self, node_id: str) -> None:
        with self.lock:
            self.wait(self.request("DELETE", f"{self.url}/instances/{node_id}"))

"""The Azure stand-in, driven by the real SDKs."""

import base64
import os

import pytest
import requests
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from azure.identity import ClientSecretCredential, ManagedIdentityCredential
from azure.mgmt.authorization import AuthorizationManagementClient
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.containerservice import ContainerServiceClient
from azure.mgmt.monitor import MonitorManagementClient
from azure.mgmt.network import NetworkManagementClient
from azure.mgmt.resource.resources import ResourceManagementClient
from lab.clouds.fixtures import azure  # noqa: F401
from lab.clouds.web import Request

# ruff: noqa: F811
WHERE = {"location": "westus2"}
SIZE = "Standard_D2s_v3"
UBUNTU = {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest"}


class Sdk:
    def __init__(self, **overrides):
        env = {**os.environ, **overrides}
        names = "AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"
        credential = ClientSecretCredential(*(env[name] for name in names), disable_instance_discovery=True)
        clients = {
            "compute": ComputeManagementClient,
            "network": NetworkManagementClient,
            "aks": ContainerServiceClient,
            "resource": ResourceManagementClient,
            "monitor": MonitorManagementClient,
            "authorization": AuthorizationManagementClient,
        }
        options = {"base_url": env["RAYFLEET_AZURE_ENDPOINT"], "polling_interval": 0.01}
        for name, client in clients.items():
            setattr(self, name, client(credential, env["AZURE_SUBSCRIPTION_ID"], **options))
        self.group = f"/subscriptions/{env['AZURE_SUBSCRIPTION_ID']}/resourceGroups/rg"
        self.subnet = f"{self.group}/providers/Microsoft.Network/virtualNetworks/net/subnets/nodes"

    def make_network(self):
        self.resource.resource_groups.create_or_update("rg", WHERE)
        subnets = [{"name": "nodes", "properties": {"addressPrefix": "10.0.0.0/20"}}]
        body = {**WHERE, "properties": {"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}, "subnets": subnets}}
        self.network.virtual_networks.begin_create_or_update("rg", "net", body).result()

    def nic(self, name, **address):
        configuration = {"name": "ip", "properties": {"subnet": {"id": self.subnet}, **address}}
        body = {**WHERE, "properties": {"ipConfigurations": [configuration]}}
        return self.network.network_interfaces.begin_create_or_update("rg", name, body).result()

    def public_address(self, name):
        body = {**WHERE, "sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}}
        return self.network.public_ip_addresses.begin_create_or_update("rg", name, body).result()

    def profile(self, name, image=UBUNTU, data=b"#!/bin/sh\n", **more):
        key = {"path": "/home/ray/.ssh/authorized_keys", "keyData": "ssh-ed25519 AAAAC3Nz"}
        login = {"adminUsername": "ray", "linuxConfiguration": {"ssh": {"publicKeys": [key]}}}
        return {
            "storageProfile": {"imageReference": image, "osDisk": {"createOption": "FromImage"}},
            "osProfile": {**name, **login, "customData": base64.b64encode(data).decode()},
            **more,
        }

    def vm(self, name, nic, top=(), **more):
        body = self.profile({"computerName": name}, hardwareProfile={"vmSize": SIZE}, **more)
        body["networkProfile"] = {"networkInterfaces": [{"id": nic.id}]}
        return self.compute.virtual_machines.begin_create_or_update(
            "rg", name, {**WHERE, **dict(top), "properties": body}
        )

    def scale_set(self, count, name="pool", zones=(), **more):
        address = {"name": "ip", "properties": {"primary": True, "subnet": {"id": self.subnet}}}
        interface = {"name": "nic", "properties": {"primary": True, "ipConfigurations": [address]}}
        network = {"networkApiVersion": "2022-11-01", "networkInterfaceConfigurations": [interface]}
        profile = self.profile({"computerNamePrefix": name}, networkProfile=network, **more)
        body = {**WHERE, "zones": list(zones), "sku": {"name": SIZE, "capacity": count}}
        body["properties"] = {"orchestrationMode": "Flexible", "platformFaultDomainCount": 1}
        body["properties"]["virtualMachineProfile"] = profile
        return self.compute.virtual_machine_scale_sets.begin_create_or_update("rg", name, body)

    def members(self):
        where = (
            f"'virtualMachineScaleSet/id' eq '{self.group}/providers/Microsoft.Compute/virtualMachineScaleSets/pool'"
        )
        return list(self.compute.virtual_machines.list("rg", filter=where, expand="instanceView"))


@pytest.fixture
def sdk(azure):
    sdk = Sdk()
    sdk.make_network()
    return sdk


def refusal(action):
    with pytest.raises(HttpResponseError) as caught:
        action()
    return caught.value.error


def test_a_wrong_secret_gets_no_token_and_no_secret_is_logged(azure):
    with pytest.raises(ClientAuthenticationError, match="AADSTS7000215"):
        Sdk(AZURE_CLIENT_SECRET="wrong").make_network()
    Sdk().make_network()
    assert [entry["status"] for entry in azure.writes()] == [201, 201]
    assert azure.env["AZURE_CLIENT_SECRET"] not in azure.log_path.read_text()


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"eviction_policy": "Delete"}, "Could not find member 'eviction_policy'"),
        ({"billingProfile": {"maxPrice": "-1"}}, "properties.billingProfile.maxPrice"),
        ({"priority": "Cheap"}, "'Cheap'"),
        ({"evictionPolicy": "Delete"}, "only on Azure Spot"),
        ({"priority": "Spot", "billingProfile": {"maxPrice": 0.001}}, "lower than the current spot price"),
    ],
)
def test_bad_bodies_are_refused(sdk, field, message):
    assert message in refusal(lambda: sdk.vm("head", sdk.nic("head"), **field)).message


def test_a_vm_is_created_over_time_and_hides_its_custom_data(azure, sdk):
    nic = sdk.nic("head")
    azure.configure(boot_delay=0.2)
    vm = sdk.vm("head", nic, diagnosticsProfile={"bootDiagnostics": {"enabled": True}}).result()
    (times,) = azure.vms()
    assert times["state"] == "running" and times["user_data"] == "#!/bin/sh\n"
    assert vm.provisioning_state == "Succeeded" and vm.os_profile.custom_data is None
    assert vm.storage_profile.image_reference.exact_version == "24.04.202612010"
    link = sdk.compute.virtual_machines.retrieve_boot_diagnostics_data("rg", "head").serial_console_log_blob_uri
    assert "ssh-ed25519 " in requests.get(link).text


def test_immutable_fields_and_a_rerun(sdk):
    nic = sdk.nic("head")
    first = sdk.vm("head", nic).result()
    assert sdk.vm("head", nic).result().vm_id == first.vm_id
    error = refusal(lambda: sdk.vm("head", nic, data=b"other"))
    assert (error.code, error.target) == ("PropertyChangeNotAllowed", "osProfile.customData")


def test_addresses_are_the_lowest_free(sdk):
    def address(name, **more):
        return sdk.nic(name, **more).ip_configurations[0].private_ip_address

    assert [address("a"), address("b"), address("a")] == ["10.0.0.4", "10.0.0.5", "10.0.0.4"]
    static = {"privateIPAllocationMethod": "Static", "privateIPAddress": "10.0.0.5"}
    assert refusal(lambda: address("c", **static)).code == "PrivateIPAddressIsAllocated"
    sdk.network.network_interfaces.begin_delete("rg", "a").result()
    assert address("c") == "10.0.0.4"


def test_what_is_in_use_cannot_be_deleted_and_a_disk_outlives_its_vm(azure, sdk):
    sdk.vm("head", sdk.nic("head", publicIPAddress={"id": sdk.public_address("head").id})).result()
    network = sdk.network
    steps = [
        (network.network_interfaces, "head", "NicInUse"),
        (network.public_ip_addresses, "head", "PublicIPAddressCannotBeDeleted"),
        (network.virtual_networks, "net", "InUseSubnetCannotBeDeleted"),
    ]
    for kind, name, code in steps:
        assert refusal(lambda: kind.begin_delete("rg", name)).code == code  # noqa: B023
    for kind, name, _ in [(sdk.compute.virtual_machines, "head", ""), *steps]:
        kind.begin_delete("rg", name).result()
    assert [each.type for each in sdk.resource.resources.list_by_resource_group("rg")] == ["Microsoft.Compute/disks"]
    sdk.resource.resource_groups.begin_delete("rg").result()
    assert azure.resources() == []


def test_a_scale_set_grows_pages_and_loses_chosen_members(azure, sdk):
    azure.configure(page_size=2)
    sets = sdk.compute.virtual_machine_scale_sets
    sdk.scale_set(2, zones="12").result()
    sets.begin_update("rg", "pool", {"sku": {"capacity": 5}}).result()
    members = sdk.members()
    assert sorted(vm.zones[0] for vm in members) == list("11122")
    assert {vm.instance_view.statuses[1].code for vm in members} == {"PowerState/running"}
    owners = {nic.virtual_machine.id.lower() for nic in sdk.network.network_interfaces.list("rg")}
    assert owners == {vm.id.lower() for vm in members}
    sets.begin_delete_instances("rg", "pool", {"instanceIds": [members[0].name]}).result()
    assert sets.get("rg", "pool").sku.capacity == 4
    sets.begin_delete("rg", "pool").result()
    assert [each["name"] for each in azure.resources()] == ["rg", "net"]


def test_a_thousand_members_have_distinct_addresses(azure, sdk):
    sdk.scale_set(1000).result()
    assert len({vm["address"] for vm in azure.vms()}) == len(sdk.members()) == 1000


def test_spot_and_regular_quota_are_apart(azure, sdk):
    azure.set_quota("lowPriorityCores", 2)
    error = refusal(lambda: sdk.scale_set(2, priority="Spot"))
    assert error.code == "OperationNotAllowed" and "LowPriorityCores" in error.message
    sdk.scale_set(2).result()
    used = {row.name.value: row.current_value for row in sdk.compute.usage.list("westus2")}
    assert (used["cores"], used["standardDSv3Family"], used["lowPriorityCores"]) == (4, 4, 0)


def test_partial_allocation_fails_the_operation_and_keeps_the_failed_members(azure, sdk):
    azure.set_stock(SIZE, 1, zone="1")
    error = refusal(lambda: sdk.scale_set(3, zones="1", priority="Spot").result())
    failed = {vm.name for vm in sdk.members() if vm.provisioning_state == "Failed"}
    assert error.code == "ZonalAllocationFailed" and {each.target for each in error.details} == failed
    assert len(failed) == 2
    assert refusal(lambda: sdk.scale_set(1, "more", zones="1", priority="Spot")).code == "SkuNotAvailable"


def test_an_eviction_gives_notice_and_then_lowers_the_capacity(azure, sdk):
    sdk.scale_set(2, priority="Spot", evictionPolicy="Delete").result()
    name = sdk.members()[0].name
    sdk.compute.virtual_machines.simulate_eviction("rg", name)
    ask = Request.parse("GET", "/metadata/scheduledevents?api-version=2020-07-01", headers={"metadata": "true"})
    assert f'"Resources":["{name}"]' in azure.metadata(azure.machine(name), ask).body.decode()
    azure.evict(name, notice=0)
    assert sdk.compute.virtual_machine_scale_sets.get("rg", "pool").sku.capacity == len(sdk.members()) == 1


def test_faults_throttles_and_rate_limits(azure, sdk):
    azure.throttle("PUT", "networkInterfaces", retry_after=None)
    nic = sdk.nic("head")
    assert [entry["status"] for entry in azure.writes()[-2:]] == [429, 201]
    azure.fail("PUT", "virtualMachines/head", code="InternalExecutionError", late=True)
    assert refusal(lambda: sdk.vm("head", nic).result()).code == "InternalExecutionError"
    assert sdk.compute.virtual_machines.get("rg", "head").provisioning_state == "Failed"
    azure.configure(rate_limits=True)
    error = refusal(lambda: [sdk.compute.virtual_machines.get("rg", "head", retry_total=0) for _ in range(99)])
    assert error.code == "TooManyRequests"


def test_each_caller_has_only_its_rights(azure, sdk):
    reader = Sdk(**azure.add_caller("reader", ["Reader"]))
    assert reader.network.virtual_networks.get("rg", "net").name == "net"
    assert refusal(lambda: reader.nic("a")).code == "AuthorizationFailed"
    narrow = azure.add_caller("narrow", {"Contributor": "/resourceGroups/rg/providers/Microsoft.Compute"})
    assert refusal(lambda: Sdk(**narrow).scale_set(1)).code == "LinkedAuthorizationFailed"
    role = "/providers/Microsoft.Authorization/roleDefinitions/9980e02c-c2be-4d73-94e8-173b1dc7cf3c"
    principal = azure.access.callers[narrow["AZURE_CLIENT_ID"]].object_id
    body = {"properties": {"roleDefinitionId": role, "principalId": principal}}
    sdk.authorization.role_assignments.create(sdk.group, "05c5a614-a7d6-4502-b150-c2fb455033ff", body)
    assert Sdk(**narrow).scale_set(1).result().sku.capacity == 1


def test_an_image_with_a_plan_needs_the_plan_and_its_terms(azure, sdk):
    urn = "westus2", "resf", "rockylinux-x86_64", "9-base"
    version = sdk.compute.virtual_machine_images.list(*urn)[0].name
    plan = sdk.compute.virtual_machine_images.get(*urn, version).plan.as_dict()
    nic, image = sdk.nic("head"), dict(zip(UBUNTU, [*urn[1:], version]))
    assert refusal(lambda: sdk.vm("head", nic, image=image)).code == "VMMarketplaceInvalidInput"
    assert "legal terms" in refusal(lambda: sdk.vm("head", nic, {"plan": plan}, image=image)).message
    azure.accept_terms(*urn[1:])
    assert sdk.vm("head", nic, {"plan": plan}, image=image).result().plan.name == "9-base"


def test_sizes_and_prices(azure, sdk):
    azure.configure(page_size=4)
    azure.restrict(SIZE, ["2"])
    (sku,) = [sku for sku in sdk.compute.resource_skus.list(filter="location eq 'westus2'") if sku.name == SIZE]
    assert sku.restrictions[0].restriction_info.zones == ["2"]
    assert refusal(lambda: sdk.scale_set(1, zones="2")).code == "SkuNotAvailable"
    where = f"armRegionName eq 'westus2' and (armSkuName eq '{SIZE}') and priceType eq 'Consumption'"
    page = requests.get(azure.env["RAYFLEET_AZURE_PRICES_URL"], {"$filter": where}).json()
    assert [row["retailPrice"] for row in requests.get(page["NextPageLink"]).json()["Items"]] == [0.0192, 0.096]


def test_a_scale_set_has_one_autoscale_setting(sdk):
    profile = {"name": "p", "capacity": {"minimum": "0", "default": "1", "maximum": "2"}, "rules": []}
    body = {**WHERE, "properties": {"targetResourceUri": sdk.scale_set(0).result().id, "profiles": [profile]}}
    assert sdk.monitor.autoscale_settings.create_or_update("rg", "one", body).enabled is False
    with pytest.raises(HttpResponseError, match="already exists"):
        sdk.monitor.autoscale_settings.create_or_update("rg", "two", body)


def test_a_gallery_image_resolves_to_its_newest_version(azure, sdk):
    gallery = "/resourceGroups/rg/providers/Microsoft.Compute/galleries/mine"
    identifier = {"publisher": "us", "offer": "ray", "sku": "one"}
    definition = {"properties": {"osType": "Linux", "osState": "Generalized", "identifier": identifier}}
    for path in ("", "/images/ray", "/images/ray/versions/1.9.0", "/images/ray/versions/1.10.0"):
        azure.call("PUT", gallery + path, {**WHERE, **(definition if path == "/images/ray" else {})})
    vm = sdk.vm("head", sdk.nic("head"), image={"id": f"{azure.root}{gallery}/images/ray"}).result()
    assert vm.storage_profile.image_reference.exact_version == "1.10.0"


def test_a_vm_is_resized_deallocated_and_started(sdk):
    vms = sdk.compute.virtual_machines
    sdk.vm("head", sdk.nic("head")).result()
    vms.begin_update("rg", "head", {"properties": {"hardwareProfile": {"vmSize": "Standard_D4s_v3"}}}).result()
    vms.begin_deallocate("rg", "head").result()
    assert vms.instance_view("rg", "head").statuses[1].code == "PowerState/deallocated"
    vms.begin_start("rg", "head").result()
    assert vms.instance_view("rg", "head").statuses[1].code == "PowerState/running"
    assert {row.name.value: row.current_value for row in sdk.compute.usage.list("westus2")}["cores"] == 4


def test_a_managed_identity_signs_in_with_its_own_rights(azure, sdk):
    identity = azure.call(
        "PUT", "/resourceGroups/rg/providers/Microsoft.ManagedIdentity/userAssignedIdentities/own", WHERE
    )
    top = {"identity": {"type": "UserAssigned", "userAssignedIdentities": {identity["id"]: {}}}}
    sdk.vm("head", sdk.nic("head"), top).result()
    azure.machine("head").address = "127.0.0.1"  # the metadata service knows a VM by its address
    credential = ManagedIdentityCredential(client_id=identity["properties"]["clientId"])
    compute = ComputeManagementClient(credential, azure.subscription, base_url=azure.url)
    assert refusal(lambda: compute.virtual_machines.get("rg", "head")).code == "AuthorizationFailed"


def test_aks_marks_a_spot_pool_and_refuses_what_its_documentation_rules_out(azure):
    azure.add_aks("aks", "rg")
    pools = Sdk().aks.agent_pools

    def put(name="spot", headers=None, **more):
        body = {"properties": {"vmSize": SIZE, "count": 3, "scaleSetPriority": "Spot", **more}}
        return pools.begin_create_or_update("rg", "aks", name, body, headers=headers or {}).result().properties

    made = put(nodeLabels={"a": "b"})
    assert made.node_taints == ["kubernetes.azure.com/scalesetpriority=spot:NoSchedule"]
    assert made.node_labels == {"a": "b", "kubernetes.azure.com/scalesetpriority": "spot"}
    assert (made.scale_set_eviction_policy, made.spot_max_price, made.provisioning_state) == ("Delete", -1, "Succeeded")
    assert [(each["name"], each["spot"]) for each in azure.resources()][-2:] == [("system", False), ("spot", True)]
    azure.set_quota("lowPriorityCores", 8)
    for wrong, words in (
        ({"name": "has-hyphen"}, "a-z0-9"),
        ({"name": "more"}, "InsufficientVCPUQuota"),
        ({"mode": "System"}, "cannot be Spot"),
        ({"spotMaxPrice": 0.5}, "PropertyChangeNotAllowed"),
        ({"nodeLabels": {"kubernetes.azure.com/mine": "a"}}, "reserved"),
        ({"maxCount": 4}, "need enableAutoScaling"),
        ({"enable_auto_scaling": True}, "Could not find member"),
        ({"headers": {"If-Match": "stale"}}, "PreconditionFailed"),
    ):
        with pytest.raises(HttpResponseError, match=words):
            put(**wrong)
    with pytest.raises(HttpResponseError, match="at least one system"):
        pools.begin_delete("rg", "aks", "system")
    pools.begin_delete("rg", "aks", "spot").result()
    assert [pool.name for pool in pools.list("rg", "aks")] == ["system"]
    assert b"kind: Config" in Sdk().aks.managed_clusters.list_cluster_user_credentials("rg", "aks").kubeconfigs[0].value

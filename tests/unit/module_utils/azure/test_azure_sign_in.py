"""Which tenant and which of Azure's clouds the calls go to."""

import json
import os
import time

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._azure import login
from cloud_driver import as_head, fill


@pytest.fixture
def az(azure, tmp_path, monkeypatch):
    """An `az` whose default subscription is in another tenant. Returns its folder of settings."""

    def answer(tenant):
        token = azure.access.issue(azure.owner, tenant)["access_token"]
        return json.dumps({"accessToken": token, "expires_on": int(time.time()) + 3599})

    program = tmp_path / "az"
    program.write_text(
        f"""#!/bin/sh
case "$*" in
*--tenant*--subscription*|*--subscription*--tenant*) exit 1;;
*"--subscription {azure.subscription}"*) echo '{answer(None)}';;
*) echo '{answer("another-tenant")}';;
esac
"""
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AZURE_CONFIG_DIR", str(tmp_path))
    for name in ("AZURE_CLIENT_SECRET", "AZURE_SUBSCRIPTION_ID", "AZURE_AUTHORITY_HOST"):
        monkeypatch.delenv(name)
    return tmp_path


def test_az_gives_the_token_for_the_tenant_of_the_files_subscription(azure, fleet, az):
    other = login.Credential("cli", "00000000-0000-0000-0000-000000000000")
    other.get_token(f"{azure.url}/.default")
    assert fleet.vms(subscription=azure.subscription) == []


def test_the_head_calls_the_cloud_that_the_controller_called(azure, fleet, monkeypatch):
    run = fleet.up(pools={"cpu": {"max": 1}}, settings={"autoscaler": True})
    assert run.results["handover"]["memo"].get("endpoint") == azure.url
    monkeypatch.delenv("RAYFLEET_AZURE_ENDPOINT")
    monkeypatch.setattr(login, "PUBLIC_ENDPOINT", f"{azure.url}/another-cloud")
    fill(as_head(azure, run), "cpu", 1)
    assert len(azure.vms()) == 2


@pytest.mark.parametrize(
    ("cloud", "endpoint"),
    [
        ("AzureCloud", "https://management.azure.com"),
        ("AzureUSGovernment", "https://management.usgovcloudapi.net"),
        ("AzureChinaCloud", "https://management.chinacloudapi.cn"),
        ("Own", "https://arm.example.org"),
    ],
)
def test_the_endpoint_follows_az_cloud_set(az, monkeypatch, cloud, endpoint):
    monkeypatch.delenv("RAYFLEET_AZURE_ENDPOINT")
    (az / "config").write_text(f"[cloud]\nname = {cloud}\n")
    (az / "clouds.config").write_text("[Own]\nendpoint_resource_manager = https://arm.example.org/\n")
    assert login.endpoint("cli") == endpoint


def test_without_az_the_endpoint_follows_the_authority(az, monkeypatch):
    monkeypatch.delenv("RAYFLEET_AZURE_ENDPOINT")
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.us/")
    assert login.endpoint("environment") == "https://management.usgovcloudapi.net"

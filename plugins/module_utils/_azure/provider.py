"""What the rest of rayfleet knows of this cloud."""

from __future__ import annotations

from .._cloud.provider import Provider
from .cloud import AzureCloud
from .spec import AzureCluster

PROVIDER = Provider(name="azure", spec=AzureCluster, cloud=AzureCloud)

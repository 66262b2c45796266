"""What the rest of rayfleet knows of this cloud."""

from __future__ import annotations

from .._cloud.provider import Provider
from .cloud import GcpCloud
from .spec import GcpCluster

PROVIDER = Provider(name="gcp", spec=GcpCluster, cloud=GcpCloud)

"""What a run on GCP keeps between its stages."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._cloud.state import CloudState


@dataclass
class GcpState(CloudState):
    # Written by `observe`. The project's default service account, and the one that we make for the head.
    default_account: str = ""
    own_account: str = ""
    # The machine type of each pool whose file names none. `capacity` may change that of a new pool.
    sizes: dict[str, str] = field(default_factory=dict)
    # What `prepare` must do: make these holders' accounts, restart the head to attach its account, rewrite the IAM
    # policies of these resources, and update the running VMs.
    to_make: list[str] = field(default_factory=list)
    attach: bool = False
    rewrite: list[str] = field(default_factory=list)
    update_vms: bool = False

    # Written by `capacity`. Whether workers must wait for the head, because the quota is too small for all.
    head_first: bool = False

    # Filled when first needed: whether each size has GPUs built in.
    built_in: dict[str, bool] = field(default_factory=dict)

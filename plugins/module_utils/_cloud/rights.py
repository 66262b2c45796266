"""What the settings ask of a cluster's identities, and what to do when the caller cannot give that. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core.settings import Settings
from .._core.values import InputError
from . import storage
from .model import Change
from .spec import Cluster, path_of

SCALE, REMOVE, STORAGE = "scale", "remove", "storage"
# Who holds a grant besides the head: the workers' identity, which is for the bucket alone.
NODES = "workers"


class Grant(NamedTuple):
    purpose: str
    holder: str
    role: str
    scope: str
    condition: str = ""

    def change(self, give: bool = True) -> Change:
        subject = f"role {self.role} for the {self.holder} on {self.scope}"
        return Change(subject, "", *((None, "present") if give else ("present", None)))


@dataclass(frozen=True)
class Wishes:
    # None asks for the autoscaler if its rights can be had.
    autoscaler: bool | None = False
    # The name of a variable that sets a limit on the cluster's life.
    limit: str = ""
    storage_path: str = ""
    allow_replace: bool = False

    @classmethod
    def of(cls, settings: Settings) -> Wishes:
        """From the head's parsed settings."""
        return cls(
            settings.get("autoscaler"),
            next((f"ray_{name}" for name in ("idle_minutes", "max_hours") if settings.get(name)), ""),
            settings.get("storage_path") or "",
            bool(settings.get("allow_replace")),
        )

    def bucket(self, provider: str) -> storage.Bucket | None:
        found = storage.bucket(self.storage_path)
        return found if found and found.provider == provider else None

    def purposes(self, cluster: Cluster, provider: str) -> list[str]:
        scales = self.autoscaler is not False and any(pool.follows_ray for pool in cluster.pools.values())
        wanted = {SCALE: scales, REMOVE: self.limit, STORAGE: self.bucket(provider)}
        return [purpose for purpose, wish in wanted.items() if wish]

    def asked_by(self, purpose: str) -> str:
        """The setting that cannot do without these rights; empty if the cluster can."""
        scale = "ray_autoscaler: true" if self.autoscaler else ""
        return {SCALE: scale, REMOVE: self.limit, STORAGE: "ray_storage_path"}[purpose]

    def do_without(self, cluster: Cluster, obstacles: Mapping[str, str]) -> list[str]:
        """Raises if a setting needs what an obstacle, by purpose, keeps from it. Otherwise returns the notice."""
        for purpose, why in obstacles.items():
            if setting := self.asked_by(purpose):
                raise InputError(f"{setting} needs rights that the cluster's VMs cannot get. {why} Or unset {setting}.")
        if not obstacles:
            return []
        pools = ", ".join(path_of(name) for name, pool in cluster.pools.items() if pool.follows_ray)
        return [
            f"This cluster runs without the autoscaler: {pools} will not follow demand, and only a rerun replaces"
            f" evicted workers. {obstacles[SCALE]} To hide this notice, set ray_autoscaler: false."
        ]

    def storage_notes(self, provider: str, named: list[str]) -> list[str]:
        """`named` are the pools that run under an identity of the user's."""
        if "://" not in self.storage_path:
            return []
        if not self.bucket(provider):
            return ["ray_storage_path is not on this cloud: give the nodes credentials for it, as in ray_env_vars."]
        listed = ", ".join(map(path_of, named))
        note = f"The identity that you named for {listed} is never changed: see that it may use ray_storage_path."
        return [note] if named else []


def wishes_of(memo: Mapping[str, Any]) -> Wishes | None:
    """None for a run that knows nothing of Ray's settings, and so leaves identities as they are."""
    return Wishes(**memo["wishes"]) if "wishes" in memo else None

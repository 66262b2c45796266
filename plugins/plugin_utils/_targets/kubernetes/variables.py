"""The `ray_*` variables of a cluster on Kubernetes, and of each of its groups."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from ....module_utils._cloud.spec import path_of
from ....module_utils._core.settings import Settings, SettingsWithSecrets
from ....module_utils._core.values import InputError
from ....module_utils._kubernetes.spec import KubernetesCluster
from ..._settings import registry, resolve, usage
from ..._settings.definition import Scope
from ..._settings.project import fit

_OF_THE_CLUSTER = {
    setting.name
    for setting in usage.read_by("up", "kubernetes")
    if setting.scope & (Scope.WHOLE_CLUSTER | Scope.PER_RUN)
}


def _typed(given: Mapping[str, Any]) -> SettingsWithSecrets:
    settings = resolve.parse(given)
    secrets = {setting.key: setting.value_in(given) for setting in registry.with_scope(Scope.SECRET)}
    return cast(SettingsWithSecrets, {**settings, **secrets})


def read(
    cluster: KubernetesCluster, given: Mapping[str, Any], forced: Mapping[str, Any]
) -> dict[str, SettingsWithSecrets]:
    """By group, with the cluster's own under "". Those that are `forced`, by -e, win over a group's."""
    given = {**cluster.vars, **{k: v for k, v in given.items() if v is not None or k not in cluster.vars}}
    given["ray_cluster_name"] = cluster.name
    found = {"": _typed(given)}
    for name, group in cluster.groups.items():
        own = {key: value for key, value in group.vars.items() if key not in forced}
        try:
            found[name] = _typed({**given, **own}) if own else found[""]
        except InputError as error:
            raise InputError(f"In {path_of(name)}.vars: {error}") from None
        for key in own:
            if key in _OF_THE_CLUSTER:
                raise InputError(f"{path_of(name)}.vars.{key} concerns the whole cluster. Move it to vars.")
    return found


def refuse_unsupported(found: Mapping[str, Settings]) -> None:
    for settings in found.values():
        usage.require_target("kubernetes", settings, ["up"])
        fit.require_usable(settings)

"""A Polyaxon component or operation of the kind `raycluster`, or of its older name `rayjob`."""

from __future__ import annotations

import re
from typing import Any

from ....module_utils._core import ray_images, values
from ....module_utils._core.schema import Choice, Count
from ....module_utils._core.values import InputError
from ....module_utils._kubernetes import kinds, spec
from .. import polyaxon_params
from ..draft import Draft, Format, Node, read_bounds, valid_name
from ..manifests import camel, typed
from ..report import Item

_COUNT = Count(0, spec.MAX_POOL).parse
_INLINE = "Put the component itself under component"
_BY_HAND = "Start each run yourself"
_NEEDS_THE_SERVER = {
    **dict.fromkeys(("hubRef", "urlRef", "dagRef"), _INLINE),
    **dict.fromkeys(("matrix", "schedule", "joins", "events", "dependencies", "hooks", "conditions"), _BY_HAND),
    "presets": "Write what they set into run",
    "queue": "Remove it. To queue with Kueue, convert the file and set team.queue",
    "build": "Build the image first, and name it in container.image",
    "mount": "Put the code into the image, or name its URL in runtimeEnv.working_dir",
    "connections": "Give volumes, container.volumeMounts and container.env in its place",
}
_SHORTCUTS = {"cmd": "container.command", "env": "container.env", "resources": "container.resources"}
_NOT_MERGED = {"pathRef": _INLINE, "runPatch": "Write it into run"}
_BOOKKEEPING = ("description", "tags", "cost", "cache", "plugins", "outputs", "isApproved", "template")
_POD_FIELDS = (
    *("affinity", "nodeName", "serviceAccountName", "hostAliases", "securityContext", "hostNetwork", "hostPID"),
    *("dnsPolicy", "dnsConfig", "schedulerName", "priorityClassName", "priority", "restartPolicy"),
)
_GROUP_KEYS = {"labels": "labels", "annotations": "annotations", "nodeSelector": "node_selector"}
_AUTOSCALER_CHOICES = {
    "upscalingMode": Choice(("Default", "Aggressive", "Conservative")),
    "imagePullPolicy": Choice(("Always", "IfNotPresent", "Never")),
}
_RUNTIME_TYPES = {"pip_check": values.flag, "uv_check": values.flag, "eager_install": values.flag}


def _at(item: Item, key: str) -> Item:
    """Polyaxon takes `min_replicas` for `minReplicas`."""
    found = item[key]
    return found or next((entry for name, entry in item.pairs() if entry and camel(name) == key), found)


def _map(item: Item, field: str = "") -> dict[str, Any]:
    return dict(typed(item, field)) if list(item.pairs()) else {}


def _maps(item: Item) -> list[dict[str, Any]]:
    return [_map(entry) for entry in item.each()]


def _refuse_extras(item: Item) -> None:
    for key, fix in _NEEDS_THE_SERVER.items():
        if found := _at(item, key):
            raise InputError(f"{found.path} needs Polyaxon's server. {fix}.")
    for key, fix in {**_NOT_MERGED, **{key: f"Write it as {full}" for key, full in _SHORTCUTS.items()}}.items():
        if found := _at(item, key):
            raise InputError(f"{found.path} is worked out by Polyaxon's own tools. {fix}.")


def _init_containers(init: Item) -> list[dict[str, Any]]:
    containers = []
    for index, entry in enumerate(init.each()):
        for key, handler in entry.pairs():
            if handler and key != "container":
                raise InputError(
                    f"{handler.path} needs Polyaxon's server. Keep only init entries that are a container."
                )
        if not entry["container"]["image"]:
            raise InputError(f"{entry['container']['image'].path} is missing. Set it.")
        containers.append({"name": f"init-{index}", **_map(entry["container"])})
    return containers


def _environment(environment: Item, keys: dict[str, Any], pod: dict[str, Any]) -> None:
    for theirs, ours in _GROUP_KEYS.items():
        if item := _at(environment, theirs):
            keys[ours] = _map(item, theirs)
            item.kept(ours)
    if item := environment["tolerations"]:
        keys["tolerations"] = _maps(item)
        item.kept("tolerations")
    if item := _at(environment, "imagePullSecrets"):
        pod["imagePullSecrets"] = [{"name": each.text()} for each in item.each()]
        item.kept("pod.imagePullSecrets")
    for field in _POD_FIELDS:
        if item := _at(environment, field):
            pod[field] = typed(item, field)
            item.kept(f"pod.{field}")


def _group(replica: Item) -> Node:
    _refuse_extras(replica)
    keys: dict[str, Any] = {}
    container: dict[str, Any] = {}
    pod: dict[str, Any] = {}
    for key, item in replica["container"].pairs():
        if key == "image" and item:
            keys["image"] = item.take(lambda path, text: text, "image")
            if problem := ray_images.problem(keys["image"]):
                item.warn(f"`up` will refuse {keys['image']}. {problem}")
        elif key == "name":
            item.dropped("rayfleet names Ray's container")
        elif item:
            container.update(typed(Item(item.report, {key: item.value}, item.place[:-1])))
            item.kept(f"container.{camel(key)}")
    if item := _at(replica, "rayStartParams"):
        keys["start_params"] = _map(item, "options")
        item.kept("start_params")
    _environment(replica["environment"], keys, pod)
    for theirs, where, ours, read in (
        ("volumes", pod, "volumes", _maps),
        ("init", pod, "initContainers", _init_containers),
        ("sidecars", keys, "sidecars", _maps),
    ):
        if item := replica[theirs]:
            where[ours] = read(item)
            item.kept(f"pod.{ours}" if where is pod else ours)
    return Node({**keys, **{key: value for key, value in (("container", container), ("pod", pod)) if value}})


def _counts(replica: Item) -> dict[str, int]:
    """Each is 1 by default, as far as the others allow."""
    items = [_at(replica, key).otherwise("1") for key in ("minReplicas", "replicas", "maxReplicas")]
    return read_bounds(items, spec.MAX_POOL, "maxReplicas")


def _named(workers: Item) -> list[tuple[str, Item]]:
    """Polyaxon first had a list, whose entries name themselves."""
    if not isinstance(workers.value, list):
        return list(workers.pairs())
    names = [(_at(replica, "groupName").otherwise("workers"), replica) for replica in workers.each()]
    return [(name.take(lambda path, text: text, "The pool"), replica) for name, replica in names]


def _pools(workers: Item) -> dict[str, Node]:
    pools: dict[str, Node] = {}
    for key, replica in _named(workers):
        name = key if re.fullmatch(spec.POOL_NAME.pattern, key) else valid_name(key, "pool")
        while name in (*pools, "head", "headgroup"):
            name += "-workers"
        if name != key:
            replica.remark(f"The pool is {name}, since that is part of its pods' names")
        pools[name] = Node({**_counts(replica), **_group(replica).keys})
    return pools


def _runtime_env(item: Item, key: str) -> Any:
    if key == "env_vars":
        return {name: entry.value or "" for name, entry in item.pairs()}
    if isinstance(item.value, dict):
        return {name: _runtime_env(entry, name) for name, entry in item.pairs() if entry.value is not None}
    if key == "setup_timeout_seconds":
        return item.parse(Count(-1).parse)
    return item.parse(_RUNTIME_TYPES[key]) if key in _RUNTIME_TYPES else item.value


def _job(run: Item, termination: Item, draft: Draft) -> None:
    if item := _at(run, "runtimeEnv"):
        draft.vars["ray_runtime_env"] = {key: _runtime_env(entry, key) for key, entry in item.pairs() if entry}
        item.kept("ray_runtime_env")
        if not run["entrypoint"].text():
            item.warn("with no entrypoint only the jobs of `submit` get it. For the pods, use ray_pip_packages")
    limits = {"timeout": "deadline_seconds", "ttl": "ttl_seconds", "maxRetries": "retries"}
    if not run["entrypoint"].text():
        for item in (run["metadata"], *(_at(termination, key) for key in limits)):
            item.dropped("It is about a job, and there is no entrypoint", warn=True)
        return
    draft.vars["ray_entrypoint"] = run["entrypoint"].text()
    run["entrypoint"].kept("ray_entrypoint. A RayJob runs it, and its pods go when it ends")
    if "\u00a0" in run["entrypoint"].text():
        run["entrypoint"].warn("it holds a no-break space, which a shell does not take for a space")
    if item := run["metadata"]:
        draft.section("job")["metadata"] = _map(item, "options")
        item.kept("job.metadata")
    for theirs, ours in limits.items():
        if item := _at(termination, theirs):
            draft.section("job")[ours] = item.take(_COUNT, f"job.{ours}")


def _autoscaler(run: Item, termination: Item, draft: Draft) -> None:
    section, options = draft.section("autoscaler"), _at(run, "autoscalerOptions")
    enabled = _at(run, "enableInTreeAutoscaling").otherwise("false").take(values.flag, "ray_autoscaler")
    draft.vars["ray_autoscaler"] = enabled
    idle = termination["culling"]["timeout"]
    if not enabled:
        for item in (idle, options):
            item.dropped("enableInTreeAutoscaling is not true", warn=True)
        return
    if idle:
        section["options"] = {"idleTimeoutSeconds": idle.take(_COUNT, "autoscaler.options.idleTimeoutSeconds")}
    for key, kind in _AUTOSCALER_CHOICES.items():
        if item := _at(options, key):
            section.setdefault("options", {})[key] = item.take(kind.parse, f"autoscaler.options.{key}")
    if any(node.keys.get("pod", {}).get("restartPolicy", "Never") != "Never" for node in draft.nodes):
        section.setdefault("options", {})["version"] = "v1"
        run.report.warn(
            "autoscaler.options.version is v1, since the newer autoscaler takes no restartPolicy but Never."
        )
    if item := options["resources"]:
        section.setdefault("options", {})["resources"] = _map(item)
        item.kept("autoscaler.options.resources")


def _version(run: Item, draft: Draft) -> None:
    item = _at(run, "rayVersion")
    if tag := re.search(r"(?:^|/)rayproject/ray[\w-]*:(\d+\.\d+\.\d+)", draft.head.keys.get("image", "")):
        item = item.otherwise(tag[1])
    if item:
        draft.vars["ray_version"] = item.take(lambda path, text: text, "ray_version")


def _identity(layers: list[Item], draft: Draft) -> None:
    """An operation's value overrides its component's."""
    name, *others = [layer["name"] for layer in layers if layer["name"]] or [layers[0]["name"].otherwise("polyaxon")]
    draft.keys["name"] = valid_name(name.text(), "ray")
    (name.kept if draft.keys["name"] == name.text() else name.changed)(f"The cluster is {draft.keys['name']}")
    if spaces := [layer["namespace"] for layer in layers if layer["namespace"]]:
        draft.keys["namespace"] = spaces[0].take(kinds.DNS_LABEL.parse, "namespace")
    for item in (*others, *spaces[1:]):
        item.dropped("The operation has its own")


def _convert(file: Item) -> dict[str, Any]:
    layers = [file, file["component"]] if file["component"] else [file]
    for layer in layers:
        _refuse_extras(layer)
        for item in filter(None, (layer["version"], layer["kind"])):
            item.kept("It says what the file is")
        layer.drop(_BOOKKEEPING, "It is for Polyaxon's own records")
    kind = layers[-1]["run"]["kind"]
    if kind.text() not in ("raycluster", "rayjob"):
        found = repr(kind.text()) if kind else "missing"
        raise InputError(
            f"This is a Polyaxon spec whose {kind.path} is {found}. rayfleet imports only raycluster and rayjob."
        )
    kind.kept("plugin: rayfleet.cluster.kubernetes")
    known = polyaxon_params.given(layers[-1]["inputs"], file["params"])
    run = polyaxon_params.filled(layers[-1]["run"], known)
    first, *hidden = [layer["termination"] for layer in layers if layer["termination"]] or [file["termination"]]
    termination = polyaxon_params.filled(first, known)
    for item in hidden:
        item.dropped("The operation has its own", warn=True)
    _refuse_extras(run)
    draft = Draft(head=_group(run["head"]), pools=_pools(run["workers"]))
    for key in ("replicas", "minReplicas", "maxReplicas"):
        _at(run["head"], key).dropped("There is always one head")
    _identity(layers, draft)
    _version(run, draft)
    _job(run, termination, draft)
    _autoscaler(run, termination, draft)
    return draft.cluster_file("kubernetes")


def _recognises(content: dict[str, Any]) -> bool:
    run = content.get("run")
    return content.get("kind") in ("component", "operation") or (isinstance(run, dict) and "kind" in run)


FORMATS = (Format("a Polyaxon spec", ("kind", "run"), _recognises, _convert),)

"""What a `ray up` file puts on its nodes, whatever its provider: containers, files and commands."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._core import values
from ...module_utils._core.values import InputError
from .._settings.checks import OWN_RESOURCES
from . import docker, node_python
from .commands import Commands, boilerplate
from .draft import Draft, Node, checked
from .environment import Env, Environment
from .node_python import Machines
from .report import Item

_DEFAULT_COMMANDS = {
    "setup_commands": "Ray would install its nightly wheel. rayfleet installs a release: see ray_version",
    "head_setup_commands": "Ray would install the cloud's SDK. rayfleet's autoscaler brings its own",
    "head_start_ray_commands": "Ray would open the dashboard to the network. It stays on loopback: use `connect`",
    "worker_start_ray_commands": "rayfleet starts Ray itself",
}


class Member(NamedTuple):
    """A node of the draft, and its entry in available_node_types, which may be empty."""

    node: Node
    type: Item


def _mounts(file: Item, draft: Draft) -> None:
    mounts = {}
    for target, source in file["file_mounts"].pairs():
        if source:
            mounts[target] = source.text()
            source.kept("ray_file_mounts")
    if not mounts:
        file.drop(("rsync_exclude", "rsync_filter"), "There are no file_mounts")
        return
    checked("ray_file_mounts", "file_mounts", mounts)
    draft.vars["ray_file_mounts"] = mounts
    for key, name in (("rsync_exclude", "ray_file_mounts_exclude"), ("rsync_filter", "ray_file_mounts_filter")):
        if file[key]:
            draft.vars[name] = [item.text() for item in file[key].each()]
            file[key].kept(name)


def _resources(member: Member) -> None:
    """A node type's resources and labels win over the flags of `ray start`, as they do in Ray."""
    own = member.node.vars
    for name, item in member.type["resources"].pairs():
        if item.inherited:
            item.dropped("Ray detects a node's resources")
        elif item and name in OWN_RESOURCES:
            variable = OWN_RESOURCES[name]
            own[variable] = checked(variable, item.path, item.text())
            item.kept(f"{variable}: {own[variable]}")
        elif item:
            own.setdefault("ray_resources", {})[name] = item.take(values.count, "ray_resources")
    for name, item in member.type["labels"].pairs():
        own.setdefault("ray_labels", {}).update(checked("ray_labels", member.type["labels"].path, {name: item.text()}))
        item.kept("ray_labels")


def _containers(file: Item, draft: Draft, head: Member, workers: list[Member]) -> bool:
    found = [docker.read(file["docker"], "head")]
    found += [docker.read(file["docker"], "worker", member.type["docker"]) for member in workers]
    if not any(found):
        file["docker"].dropped("It names no image, so there is no container")
        return False
    if not all(found):
        raise InputError("docker gives an image to only some nodes. Set docker.image, or head_image and worker_image.")
    for member, variables in zip((head, *workers), found):
        member.node.vars.update(variables)
    draft.vars["ray_container_image"] = found[0]["ray_container_image"]
    return True


def _environment(file: Item, draft: Draft, user: str, workers: list[Member], machines: Machines) -> Environment:
    provider = file["provider"]["type"].text().lower()
    for key, why in _DEFAULT_COMMANDS.items():
        if file[key].value is None and (provider != "local" or "start" in key):
            file[key].otherwise("default").dropped("rayfleet starts Ray itself" if provider == "local" else why)
    env = Environment("/root" if user == "root" else f"/home/{user}", draft.vars.get("ray_file_mounts", {}), draft.vars)
    if file["setup_commands"].value is None and provider == "azure":
        env.made_by_default = Env(True, "ray-env")
    starts = ("head_start_ray_commands", *(["worker_start_ray_commands"] if workers else []))
    setups = ("initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands")
    start, setup = ([item for key in keys for item in file[key].each()] for keys in (starts, setups))
    setup += [item for member in workers for key in (setups[0], setups[-1]) for item in member.type[key].each()]
    env.find(start, setup)
    place = Item(file.report, "default", ("(environment)",))
    if not (env.used or env.in_container):
        # Ray's default commands for Azure make an empty environment, so only an image of the user's own is missed.
        if env.made_by_default:
            machines = Machines.STOCKED if machines is Machines.PREPARED else Machines.BARE
        node_python.choose([item for item in (*setup, *start) if not boilerplate(item)], machines, place, draft.vars)
    why = "Ray's launcher would set OMP_NUM_THREADS=1 and PYTHONWARNINGS=ignore. To keep them, use ray_env_vars"
    Item(file.report, "default", ("(variables)",), inherited=True).dropped(why)
    return env


def _setup_lists(file: Item, member: Member, role: str) -> list[tuple[Item, bool]]:
    """The lists that a node ran, in order, and whether each is for all nodes. A node type's own replace the file's."""
    first = [(file["initialization_commands"], True)]
    then = [(file["setup_commands"], True), (file[f"{role}_setup_commands"], False)]
    for key, lists in (("initialization_commands", first), ("worker_setup_commands", then)):
        own = member.type[key]
        if role == "worker" and own.value is not None:
            for replaced, _ in lists:
                if replaced:
                    replaced.remark(f"As in Ray, {own.path} takes its place for those workers")
            lists[:] = [(own, False)]
    return first + then


def read(file: Item, draft: Draft, user: str, head: Member, workers: list[Member], machines: Machines) -> None:
    draft.vars["ray_user"] = user
    _mounts(file, draft)
    contained = _containers(file, draft, head, workers)
    file["cluster_synced_files"].dropped("Nothing is copied from the head. Use ray_file_mounts", warn=True)
    continuously = file["file_mounts_sync_continuously"]
    continuously.dropped("The playbook sync sends changed files", warn=continuously.otherwise("no").parse(values.flag))
    env = _environment(file, draft, user, workers, machines)
    for member in (head, *workers):
        role = "head" if member is head else "worker"
        commands = Commands(env, draft.vars)
        lists = _setup_lists(file, member, role)
        if contained:
            why = "Commands run in the image only. rayfleet installs an engine and a driver; see ray_container_login"
            lists.pop(0)[0].dropped(why, warn=True)
        for listed, for_all in lists:
            commands.setup(listed.each(), for_all)
        commands.finish_setup()
        commands.start(file[f"{role}_start_ray_commands"], is_head=role == "head")
        member.node.vars.update(commands.vars)
        _resources(member)
    if all(member.type["worker_setup_commands"].value is not None for member in workers):
        file["worker_setup_commands"].dropped("No worker runs it")
    if not workers:
        file["worker_start_ray_commands"].dropped("There are no workers")
    # It was set only for reading the commands. Each node has its own.
    draft.vars.pop("ray_container_image", None)
    if not contained and any("ray_setup_commands" in member.node.vars for member in (head, *workers)):
        draft.vars["ray_setup_user"] = user

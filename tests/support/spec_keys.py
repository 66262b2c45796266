"""Lists the keys of a cluster file, for the tests that look for each in the manual."""

import dataclasses

from ansible_collections.rayfleet.cluster.plugins.module_utils._core.schema import ListOf, MapOf, Section, child


def keys(settings, path=""):
    """The dotted name of every key, with NAME where the user chooses one."""
    for field in dataclasses.fields(settings):
        kind, here = field.metadata["kind"], child(path, field.name)
        yield here
        if isinstance(kind, MapOf):
            kind, here = kind.value, f"{here}.NAME"
        if isinstance(kind, ListOf):
            kind = kind.item
        if isinstance(kind, Section):
            yield from keys(kind.settings, here)

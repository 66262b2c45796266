"""What every inventory plugin of ours needs, whatever it reads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...module_utils._cloud.model import CloudError
from ...module_utils._core.values import InputError
from . import hints

_CONSTRUCTED = ("strict", "compose", "groups", "keyed_groups", "leading_separator", "use_extra_vars")
_CACHE = ("cache", "cache_plugin", "cache_timeout", "cache_connection", "cache_prefix")
# The keys of a cluster file that Ansible reads, not we.
ANSIBLE_KEYS = ("plugin", *_CONSTRUCTED, *_CACHE)


@contextmanager
def fatal(path: str) -> Iterator[None]:
    """Show the error and end the command.

    Given an error, Ansible would try the file as YAML and INI, bury the cause under those two failures, and by default
    go on with no hosts.
    """
    try:
        yield
    except (InputError, CloudError) as error:
        from ansible.utils.display import Display

        Display().error(hints.reworded(f"{path}: {error}"))
        raise SystemExit(1) from None

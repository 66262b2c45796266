"""The `rayfleet` command: it turns its arguments into one run of a playbook of the collection."""

from __future__ import annotations

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel has the collection beside this package, and a clone has a link to itself in collections/.
COLLECTIONS = PACKAGE.parent if (PACKAGE.parent / "ansible_collections").is_dir() else PACKAGE.parent / "collections"
COLLECTION = COLLECTIONS / "ansible_collections/rayfleet/cluster"


class UsageError(Exception):
    """A mistake on the command line or in the folder, found before any playbook runs."""

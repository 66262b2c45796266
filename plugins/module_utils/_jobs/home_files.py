"""Tells what jobs wrote in a folder that holds other files too, such as a home."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._launcher import trees
from .record import entries, may_be_result

# In a node's config folder: the `stamps` of the mounted files, without their names, since any user may read it.
MOUNTED = "mounted.json"
OF_THE_SYSTEM = (
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/home",
    "/lib",
    "/lib64",
    "/opt",
    "/root",
    "/run",
    "/sbin",
    "/tmp",
    "/usr",
    "/var",
)
# What programs keep for themselves at the top of a home. Any other hidden file there may be a job's.
_OF_PROGRAMS = (
    # Settings, caches and installed software.
    *(".cache", ".config", ".local", ".ansible*", ".rayfleet*", ".ray", ".jupyter", ".ipython", ".virtual_documents"),
    *(".conda*", ".mamba*", ".pip", ".pyenv", ".cargo", ".rustup", ".npm", ".m2", ".ivy2", ".vscode-server"),
    *(".nv", ".triton", ".cupy", ".keras", ".torch", ".matplotlib", ".dotnet", ".cursor-server", ".java", ".pki"),
    # Logins, which must not be copied.
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".pypirc", ".docker", ".kube", ".huggingface", ".kaggle"),
    *(".aws", ".azure", ".boto", ".gsutil", ".s3cfg", ".env", ".pgpass", ".vault-token", ".npmrc", ".databrickscfg"),
    *(".oci", ".mc", ".modal.toml"),
    # What a shell session leaves.
    *(".bash*", ".zsh*", ".profile", ".*_history", ".lesshst", ".viminfo", ".wget-hsts", ".gitconfig", ".Xauthority"),
    *(".sudo_as_admin_successful", ".ipynb_checkpoints", ".zcompdump*", ".motd_shown"),
)


def written_since(top: Path, since: float, skip: Iterable[Path | str]) -> Iterator[tuple[str, os.stat_result]]:
    top = Path(os.path.realpath(top))
    tops = {top, Path(os.path.realpath(Path.home()))}
    of_programs = (str(path) for each in tops for pattern in _OF_PROGRAMS for path in each.glob(pattern))
    for name, info in entries(top, {*trees.mounts(), *map(trees.real, skip), *of_programs}):
        if may_be_result(top / name, info) and info.st_mtime >= since:
            yield name, info

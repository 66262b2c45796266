"""Puts a working tree at one commit. Edits and commits that were made on the host are never overwritten."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .._launcher import trees
from .._system.changes import Changes
from .._system.system import HostError
from . import owners
from .neighbours import Neighbours
from .origin import REF, Git, private_folder

# Writes a bundle of the commit to a path. It may leave out what the given older commit has.
BundleWriter = Callable[[Path, "str | None"], None]


def _name(url: str) -> str:
    """A repository's name, which is the same for its HTTPS and SSH addresses."""
    return url.split("://")[-1].split("@")[-1].replace(":", "/").rstrip("/").removesuffix(".git")


def _head(git: Git, path: Path) -> str:
    return git("-C", path, "rev-parse", "--quiet", "--verify", "HEAD").stdout.strip()


def _require_free(git: Git, path: Path, url: str, record: Mapping[str, Any]) -> None:
    if not (path / ".git").exists():
        if os.path.lexists(path) and (not path.is_dir() or os.listdir(path)):
            raise HostError(f"ray_git_repos has the dest {path}, which holds other files. Empty it, or choose another.")
        return
    found = git("-C", path, "config", "--get", "remote.origin.url").stdout.strip()
    if _name(found) != _name(url) and found != record.get("repo", url) and not (record.get("made") and not found):
        raise HostError(f"ray_git_repos puts {url} into {path}, which is a clone of another repository. Move it away.")


def _require_no_loose_commits(git: Git, path: Path, head: str) -> None:
    if not git("-C", path, "for-each-ref", "--count=1", "--contains", head).stdout:
        raise HostError(f"{path} has commits that are on no branch, and would be lost. Put them on one: `git branch`.")


def _fetch(git: Git, path: Path, head: str, write_bundle: BundleWriter, scratch: Path) -> None:
    with private_folder(scratch, os.geteuid()) as folder:
        write_bundle(folder / "bundle", head or None)
        owners.set_owner(folder / "bundle", git.user)
        owners.set_owner(folder, git.user)
        fetch = ("fetch", "--quiet", "--no-recurse-submodules", folder / "bundle", f"+{REF}:refs/rayfleet/next")
        git("-C", path, *fetch, failure=f"Cannot fetch into {path}")


def update(
    path: Path,
    repo: Mapping[str, str],
    record: dict[str, Any],
    *,
    user: int | None,
    write_bundle: BundleWriter,
    logins: Mapping[str, Any],
    scratch: Path,
    changes: Changes,
) -> None:
    """Check out the commit. `record` is updated at each step, so that it is accurate after a failure too."""
    url, commit = repo["repo"], repo["commit"]
    git = Git(owners.of_folder(path))
    _require_free(git, path, url, record)
    head = _head(git, path) if (path / ".git").exists() else ""
    if head == commit and record.get("done", True) and record.get("repo", url) == url:
        record.update(repo=url, commit=commit, done=True)
        return
    if not changes.note(f"check out {commit} of {url} in {path}"):
        return
    here, failure = ("-C", path), f"Cannot check out {commit[:12]} of {url} in {path}"
    if not (path / ".git").exists():
        record.update(made=True, folders=owners.make_folder(path, 0o755, user))
        git = Git(owners.of_folder(path))
        git(*here, "init", "--quiet", failure=failure)
    if record.get("made"):
        git(*here, "config", "remote.origin.url", url, failure=failure)
        git(*here, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*", failure=failure)
    record.update(repo=url, commit=record.get("commit", commit), done=False)
    if not git.has(path, commit):
        _fetch(git, path, head, write_bundle, scratch)
    if head and head != commit:
        _require_no_loose_commits(git, path, head)
    git(*here, "checkout", "--quiet", "--detach", "--no-overwrite-ignore", commit, failure=failure)
    git(*here, "update-ref", REF, commit, failure=failure)
    record.update(commit=commit)
    if (path / ".gitmodules").exists():
        git(*here, "submodule", "sync", "--quiet", "--recursive", failure=failure)
        Git(git.user, logins)(*here, "submodule", "update", "--quiet", "--init", "--recursive", failure=failure)
    record.update(done=True)


def remove(path: Path, record: Mapping[str, Any], changes: Changes, others: Neighbours) -> None:
    """Remove a clone only if we made it, it holds nothing but its commit, and no other cluster uses it."""
    if not (path / ".git").is_dir():
        return
    if other := others.user_of_clone(str(path)):
        if record.get("made"):
            others.clones[str(path)] = record["folders"]
        changes.left.append(trees.Left(str(path), f"the cluster {other} uses it"))
        return
    if not record.get("made") or (str(path) in record["folders"] and (path.is_symlink() or trees.is_mount(path))):
        changes.left.append(trees.Left(str(path), "rayfleet did not make it"))
        return
    git = Git(owners.of_folder(path))
    status = git("-C", path, "status", "--porcelain", "--ignored", "--untracked-files=all")
    extra = [line for line in status.stdout.splitlines() if "__pycache__/" not in line]
    own = git("-C", path, "for-each-ref", "refs/heads", "refs/stash").stdout
    if status.returncode or extra or own or _head(git, path) not in ("", record.get("commit")):
        changes.left.append(trees.Left(str(path), "it holds files or commits that rayfleet did not put there"))
        return
    with owners.acting_as(git.user):
        for entry in path.iterdir():
            changes.remove(entry)
    if not changes.check:
        owners.remove_folders(record["folders"])

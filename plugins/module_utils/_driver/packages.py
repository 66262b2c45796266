"""apt and dnf, as far as a driver needs them."""

from __future__ import annotations

import glob
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .._launcher import gpus, trees
from .._system.changes import Changes
from .._system.download import fetch
from .._system.layout import SIGNATURE
from .._system.system import APT_LOCKED, APT_WAIT_SECONDS, UNATTENDED, HostError, run, tail, which, without_credentials


def uses_apt() -> bool:
    return bool(which("apt-get"))


def _apt(*arguments: str) -> subprocess.CompletedProcess[str]:
    deadline = time.monotonic() + APT_WAIT_SECONDS
    while True:
        done = run(["apt-get", f"-oDPkg::Lock::Timeout={APT_WAIT_SECONDS}", *arguments], env=UNATTENDED)
        if "dpkg was interrupted" in done.stderr and not run(["dpkg", "--configure", "-a"], env=UNATTENDED).returncode:
            continue
        if APT_LOCKED not in done.stderr or time.monotonic() > deadline:
            return done
        time.sleep(2)


def _is_known(url: str, *patterns: str) -> bool:
    """apt refuses a repository that is listed twice with different keys."""
    files = [path for pattern in patterns for path in glob.glob(gpus.at(pattern))]
    lines = [line for path in files if "rayfleet-" not in Path(path).name for line in gpus.read(path).splitlines()]
    return any(url.partition("://")[2] in line for line in lines if not line.lstrip().startswith("#"))


def _fetch_key(url: str) -> bytes:
    """A key, or the one in a keyring package. That is not installed, since it would add the vendor's own address."""
    data = fetch(url)
    if not url.endswith(".deb"):
        return data
    with trees.temporary() as folder:
        package, tree = Path(folder, "keyring.deb"), Path(folder, "tree")
        package.write_bytes(data)
        run(["dpkg-deb", "--extract", package, tree], f"{url} is not a Debian package")
        for path in tree.glob("usr/share/keyrings/*.gpg"):
            return path.read_bytes()
    raise HostError(f"{url} has no key in /usr/share/keyrings. Check ray_driver_repo_url.")


def add_apt_source(name: str, url: str, key_url: str, changes: Changes) -> None:
    if _is_known(url, "etc/apt/sources.list", "etc/apt/sources.list.d/*.list", "etc/apt/sources.list.d/*.sources"):
        return
    key = _fetch_key(key_url)
    keyring = Path(gpus.at(f"usr/share/keyrings/rayfleet-{name}.{'asc' if key.startswith(b'-----') else 'gpg'}"))
    changes.write(keyring, key, show=False)
    source = f"{SIGNATURE}\ndeb [signed-by={keyring}] {url} /\n"
    changes.write(Path(gpus.at(f"etc/apt/sources.list.d/rayfleet-{name}.list")), source)


def add_dnf_source(name: str, base: str, path: str, origin: str, changes: Changes) -> None:
    """A mirror's copy of the vendor's .repo file still names the vendor's own address, `origin`."""
    if not _is_known(f"{base}/{path.rpartition('/')[0]}", "etc/yum.repos.d/*.repo"):
        text = fetch(f"{base}/{path}").decode().replace(origin, base)
        changes.write(Path(gpus.at(f"etc/yum.repos.d/rayfleet-{name}.repo")), f"{SIGNATURE}\n{text}")


def refresh() -> str:
    """Update apt's lists and return its errors. A broken repository may explain an install that fails later."""
    return _apt("update").stderr.strip() if uses_apt() else ""


def dnf(*arguments: str) -> None:
    run(["dnf", "-y", *arguments], f"`dnf {' '.join(arguments)}` fails", env=UNATTENDED)


def install(alternatives: Sequence[Sequence[str]], hint: str = "") -> Sequence[str]:
    """Install the first set of packages that can be installed without removing any, and return it."""
    errors = []
    for names in alternatives:
        if uses_apt():
            command = ["install", "-y", "--no-install-recommends", "--no-remove", "-oDpkg::Options::=--force-confold"]
            done = _apt(*command, "--simulate", *names)
            possible = not done.returncode
            done = _apt(*command, *names) if possible else done
        else:
            possible, done = False, run(["dnf", "install", "-y", *names], env=UNATTENDED)
        if not done.returncode:
            return names
        said = tail(f"{tail(done.stdout, 15)}\n{done.stderr}", 25)
        errors.append(f"Cannot install {' '.join(names)}:\n{said}")
        if possible:
            errors = errors[-1:]
            break
    raise HostError(without_credentials("\n".join(filter(None, [errors[0], hint]))))


def version(name: str) -> str:
    """The driver's own version, such as 580.178.04, of an installed package."""
    query = ["dpkg-query", "-W", "-f=${Version}"] if uses_apt() else ["rpm", "-qa", "--qf", "%{VERSION}\n"]
    found = re.search(r"[0-9]{3}(\.[0-9]+)+", run([*query, name], f"{name} is not installed").stdout)
    if not found:
        raise HostError(f"Cannot tell the version of {name}, which the fabric manager must match.")
    return found[0]

"""Makes ray_requirements_file and the other settings agree on one Ray and one Python, or says why they cannot."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from ....module_utils._core import requirements, versions
from ....module_utils._core.settings import Project, Settings
from ....module_utils._core.values import InputError


def _ray_in(allowed: str, asked: str | None) -> str | None:
    """The release to run. None where the tested one is in the range, so that a cluster may keep its own."""
    from packaging.specifiers import SpecifierSet

    wanted = SpecifierSet(allowed, prereleases=True)
    if asked:
        if asked not in wanted:
            raise InputError(f"It asks for ray{allowed}, and ray_version is {asked!r}. Unset ray_version.")
        return asked
    major, newest, _ = versions.numbers(versions.RAY)
    exact = [each.version for each in wanted if each.operator in ("==", "===") and "*" not in each.version]
    if versions.RAY in wanted and not exact:
        return None
    older = [f"{major}.{minor}.0" for minor in range(newest, 0, -1)]
    named = sorted(each.version.removesuffix(".*") for each in wanted)
    for version in (*exact, *older, *named):
        whole = version + ".0" * (2 - version.count("."))
        if whole in wanted and not versions.too_old(whole):
            return whole
    raise InputError(
        f"It asks for ray{allowed}, and rayfleet runs {versions.OLDEST_RAY} and newer, since older releases have no "
        f"tokens. Ask for one of those, such as ray=={versions.RAY}."
    )


def _python_in(project: Project, asked: str | None) -> str:
    if not asked:
        return versions.minor(versions.python_among(project.get("pythons")))
    if not versions.allows(project.get("pythons"), asked):
        raise InputError(
            f"It requires Python {project['requires_python']}, and ray_python_version is {asked!r}. Change one."
        )
    return versions.minor(asked)


def _require_logins(project: Project, index_url: str | None) -> None:
    own = urlsplit(index_url or "")
    for url in project.get("logins", ()):
        if not own.username or own.netloc.rpartition("@")[2] != urlsplit(url).netloc:
            raise InputError(
                f"It has a login for {url}, which would be stored. Give that index with its login in "
                "ray_pip_index_url, or remove the login and put it in the hosts' ~/.netrc."
            )


def settle(settings: Settings, index_url: str | None) -> None:
    """Take ray_version from the file. What cannot work becomes the file's `error`, which only `up` raises."""
    project = settings["requirements_file"]
    if not project or "error" in project:
        return
    try:
        _require_logins(project, index_url)
        python = _python_in(project, settings["python_version"])
        if ranges := project.get("ray"):
            settings["version"] = _ray_in(ranges[python], settings["version"])
            # A lock may have another Ray for another Python, which the hosts' own must then not be.
            if len(set(ranges.values())) > 1:
                allowed = project.get("pythons") or {each: [0, versions.LAST_PATCH] for each in ranges}
                project["pythons"] = {each: span for each, span in allowed.items() if ranges[each] == ranges[python]}
    except InputError as error:
        settings["requirements_file"] = {"error": f"ray_requirements_file cannot be used. {error}"}


def require_usable(settings: Settings) -> None:
    if error := (settings["requirements_file"] or {}).get("error"):
        raise InputError(error)
    for name, packages in (
        ("pip_packages", settings["pip_packages"]),
        ("pool_pip_packages", settings["pool_pip_packages"]),
    ):
        pins = [
            line for line in map(requirements.Line, packages) if line.name == "ray" and re.search(r"[<=]", line.text)
        ]
        if pins and not settings["env_path"] and not settings["container_image"]:
            from .draft import ray_range

            try:
                _ray_in(
                    ray_range(pins, versions.minor(settings["python_version"] or versions.DEFAULT_PYTHON)),
                    settings["version"],
                )
            except InputError as error:
                raise InputError(f"ray_{name} cannot be used. {error}") from None

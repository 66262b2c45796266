"""What the name of one of the Ray project's container images says about the Ray in it."""

from __future__ import annotations

import re

from . import versions
from .values import refuse

# A mirror keeps the name, after its own host and folders.
_NAME = re.compile(r"(?P<mirror>.*/)?rayproject/(?P<kind>ray[\w-]*)(?::(?P<tag>[\w.-]+))?(?:@.*)?")


def _why_too_old(kind: str, tag: str) -> str | None:
    release = re.match(r"[0-9]+\.[0-9]+(\.[0-9]+)?", tag)
    if release and versions.too_old(release[0]):
        return f"It has Ray {release[0]}"
    if kind == "ray-ml":
        last = "2.30" if tag.startswith("latest") else "2.49"
        return f"Those images are no longer published, so it has Ray {last} at most"
    if python := re.search(r"-py3([6-9])(-|$)", tag):
        return f"Images with Python 3.{python[1]} are no longer published, so it has an old Ray"
    return None


def problem(image: str) -> str | None:
    """Why the image cannot be used and what to use instead, without a full stop. None if its name shows no fault."""
    name = _NAME.fullmatch(image)
    if not name or not (why := _why_too_old(name["kind"], tag := name["tag"] or "latest")):
        return None
    fix = "Use a newer release of it"
    if name["kind"] in ("ray", "ray-ml"):
        # A ray-ml image has CUDA unless its tag says otherwise.
        gpu = re.search("-(gpu|cu[0-9]+)", tag) or (name["kind"] == "ray-ml" and "-cpu" not in tag)
        python = versions.DEFAULT_PYTHON.replace(".", "")
        fix = f"Use {name['mirror'] or ''}rayproject/ray:{versions.RAY}-py{python}{'-gpu' if gpu else ''}"
    if name["kind"] == "ray-ml":
        fix += ", and name the libraries that you need, such as torch, in ray_pip_packages"
    return f"{why}, and releases before {versions.OLDEST_RAY} have no tokens. {fix}"


def require_tokens(setting: str, image: str | None) -> None:
    """Refuse an image whose name shows that its Ray is too old. Call it only before a start: `down` must still work."""
    if image and (found := problem(image)):
        raise refuse(setting, image, found)

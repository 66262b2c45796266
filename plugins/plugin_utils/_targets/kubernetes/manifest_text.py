"""Manifests as text: for diffs, and as files for GitOps."""

from __future__ import annotations

import contextlib
import copy
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ....module_utils._core.values import InputError, refuse
from ....module_utils._kubernetes import ending, formats, manifests, marks, objects, rules
from ....module_utils._kubernetes.api import Object, title
from ....module_utils._kubernetes.manifests import Desired
from ..._commands.masking import Masker
from . import program
from .head import claim_of
from .jobs_claim import KIND, WITHOUT, WrittenClaim
from .session import Session

_HEADER = "# Written by rayfleet{}. Change the cluster file, not this one.\n"
# Without its file, a GitOps tool would delete the claim and the results in it.
_CLAIMS_HEADER = "# Written by rayfleet, which never changes or removes this file. The claim holds the jobs' results.\n"
_SECRET_NAME = re.compile(r"(?i)(token|secret|passw(or)?d|credentials?|_key)$")


def text(manifest: Object) -> str:
    return str(yaml.safe_dump(json.loads(json.dumps(manifest)), sort_keys=False, allow_unicode=True, width=120))


def _variables(content: Any) -> Iterator[dict[str, Any]]:
    """Every container's variables that hold a secret, by their names."""
    if isinstance(content, dict) and content.get("value") and _SECRET_NAME.search(str(content.get("name"))):
        yield content
    elif isinstance(content, (dict, list)):
        for item in content.values() if isinstance(content, dict) else content:
            yield from _variables(item)


def redacted(session: Session, manifest: Object) -> str:
    manifest = copy.deepcopy(manifest)
    for key in (marks.APPLIED, "kubectl.kubernetes.io/last-applied-configuration"):
        manifest["metadata"].get("annotations", {}).pop(key, None)
    for key in ("resourceVersion", "managedFields"):
        manifest["metadata"].pop(key, None)
    if "runtimeEnvYAML" in manifest.get("spec", {}):
        manifest["spec"]["runtimeEnvYAML"] = "(not shown)"
    for variable in _variables(manifest):
        variable["value"] = "(not shown)"
    return session.mask(text(manifest))


def diff(session: Session, manifest: Object, live: Object | None) -> dict[str, str]:
    if manifest["kind"] == "Secret":
        return {"prepared": f"{'change' if live else 'create'} {title(manifest)}\n"}
    before = redacted(session, objects.outline(live, manifest)) if live else ""
    after = redacted(session, manifest)
    return {"before_header": title(manifest), "after_header": title(manifest), "before": before, "after": after}


def _refuse_secrets(session: Session, ray: Object) -> None:
    named = [each["name"] for each in _variables(ray)]
    variables = session.settings["runtime_env"].get("env_vars") if ray["kind"] == "RayJob" else None
    named += filter(_SECRET_NAME.search, variables if isinstance(variables, Mapping) else ())
    commands = [group[key] for group in session.groups.values() for key in ("setup_commands", "pre_start_commands")]
    words = "\n".join([session.settings["entrypoint"] or "", *(each for listed in commands for each in listed)])
    # What a variable supplies is no secret here.
    words = re.sub(r"""(://)[^/\s]*\$[^/\s]*@|["']?\$\{?\w+\}?["']?""", lambda found: found[1] or "-", words)
    if Masker(())(words.encode()) != words.encode() or re.search(r"https?://[^/\s:$]+:[^/\s$]+@", text(ray)):
        named.append("A command or a URL")
    if named:
        raise InputError(
            f"{named[0]} seems to hold a secret, which would be written to ray_manifests_dir. "
            "Move it to ray_env_vars, which the pods get from a Secret."
        )


def _file_name(manifest: Object, rank: int) -> str:
    return f"{rank}-{re.sub('[ /]', '-', title(manifest).lower())}.yaml"


def _earlier(path: Path, header: str) -> Object | None:
    with contextlib.suppress(OSError, ValueError, yaml.YAMLError):
        if (content := path.read_text("utf-8")).startswith(header):
            return dict(yaml.safe_load(content) or {})
    return None


def _ray(desired: Desired, claim: WrittenClaim, earlier: Object | None) -> Object:
    """The `earlier` file stands for the running cluster, so that an upgrade of rayfleet changes no pod."""
    if earlier:
        version = earlier["spec"].get("rayClusterSpec", earlier["spec"]).get("rayVersion")
        desired = replace(desired, version=version, running=formats.running(earlier))
    ray = claim.attach(manifests.ray(desired), earlier)
    if desired.kind == "RayCluster" or text(ray) == text(earlier or {}):
        return ray
    desired = replace(desired, running={})
    ray = claim.attach(manifests.ray(desired), None)
    if desired.needs_results and not claim_of(rules.head(ray)):
        ray = manifests.ray(replace(desired, keeps_head=True))
        ending.refuse_loss(ray)
    return ray


def write(session: Session, present: bool) -> None:
    """Files are named so that `kubectl apply -f FOLDER` meets a namespace before what is in it."""
    folder = Path(session.settings["manifests_dir"] or "").expanduser().absolute()
    if not next(each for each in (folder, *folder.parents) if each.exists()).is_dir():
        raise refuse("ray_manifests_dir", str(folder), "That is a file, or lies in one. Give a folder")
    own, files = _HEADER.format(f" for the cluster {session.cluster.given_namespace or ''}/{session.cluster.name}"), {}
    claim = WrittenClaim(session)
    if present:
        desired = replace(session.desired(session.cluster.given_namespace), for_gitops=True)
        path = folder / _file_name({"kind": desired.kind, "metadata": desired.metadata(session.cluster.name)}, 2)
        ray = _ray(desired, claim, _earlier(path, own))
        _refuse_secrets(session, ray)
        # A namespace that is no team's may be anybody's, and must not be labelled as ours.
        team = manifests.team(desired) if session.cluster.team else []
        for each in (*team, *session.nodes.manifests()):
            files[folder / _file_name(each, int(each["kind"] != "Namespace"))] = _HEADER.format("") + text(each)
        files.update({folder / _file_name(each, 1): own + text(each) for each in program.for_head(desired, ray)})
        files[path] = own + text(ray)
        session.lines.append(f"The manifests are in {folder}. They need KubeRay's operator, 1.6 or newer.")
        for each in claim.due:
            if not _earlier(folder / _file_name(each, 1), _CLAIMS_HEADER):
                files[folder / _file_name(each, 1)] = _CLAIMS_HEADER + text(each)
                session.lines.append(
                    f"{title(each)} keeps the jobs' results. If the cluster has no default StorageClass, the head will "
                    f"not start: name a class in that file, or do without the claim: {WITHOUT}"
                )
        for secret in manifests.secrets(desired):
            session.lines.append(
                f"No secret is written. Create {title(secret)} yourself, with: {', '.join(secret['data'])}."
            )
    else:
        claims = {"kind": KIND, "metadata": session.desired(session.cluster.given_namespace).metadata(claim.name)}
        if (path := folder / _file_name(claims, 1)).exists():
            session.lines.append(
                f"{path} stays, since its claim may hold results. Once the cluster has gone, fetch them with `down` "
                "without ray_manifests_dir, and then delete the file."
            )
    for path in files:
        if path.exists() and not path.read_bytes().startswith(_HEADER.partition("{")[0].encode()):
            raise InputError(f"{path} was not written by rayfleet. Move it, or choose another ray_manifests_dir.")
    try:
        for path, content in files.items():
            session.changes.write(path, content)
        for path in sorted(folder.glob("*.yaml")):
            if path not in files and path.read_bytes().startswith(own.encode()):
                session.changes.remove(path)
    except OSError as error:
        raise refuse(
            "ray_manifests_dir", str(folder), f"It cannot be written ({error.strerror}). Give another"
        ) from None

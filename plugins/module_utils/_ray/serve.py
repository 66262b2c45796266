"""On the head: deploys ray_serve_config, stores it for the launcher, reports on it and withdraws it."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from .._core.settings import LayoutSettings
from .._core.values import listed
from .._launcher import serving
from .._launcher.config import SERVE, Node
from .._launcher.serving import FAILED, Document, Record, Serve
from .._system import network
from .._system.changes import Changes, to_json
from .._system.layout import Layout
from .._system.system import HostError, tail

# Serve reads these only when it starts.
_START_OPTIONS = ("proxy_location", "http_options", "grpc_options", "controller_options", "tracing_config")
_EVERY_ADDRESS = ("0.0.0.0", "::")
_END_SECONDS = 120


class Endpoint(TypedDict):
    """Where the head itself reaches Serve's HTTP port."""

    scheme: str
    host: str
    port: int


class Application(TypedDict):
    status: str
    route: str | None
    replicas: int
    message: str


def _folder(layout: Layout) -> Path:
    return layout.software / "serve"


def _owner(layout: Layout) -> int:
    user = layout.node().get("user")
    return pwd.getpwnam(user).pw_uid if user else os.geteuid()


def _write(layout: Layout, path: Path, content: str | bytes) -> None:
    """What counts as a change is the deployment, and not these files."""
    Changes().write(path, content, 0o600, _owner(layout), show=False)


def _stored_config(layout: Layout) -> Document:
    config: Document = layout.read(SERVE).get("config", {})
    return config


def names(layout: Layout) -> list[str]:
    """The applications that this head keeps deployed."""
    return [each["name"] for each in _stored_config(layout).get("applications", ())]


def _endpoint(config: Document) -> Endpoint | None:
    if not config or config.get("proxy_location") == "Disabled":
        return None
    options = config["http_options"]
    host = network.LOOPBACK if options["host"] in _EVERY_ADDRESS else options["host"]
    return {"scheme": "https" if options.get("ssl_certfile") else "http", "host": host, "port": options["port"]}


def endpoint(layout: Layout) -> Endpoint | None:
    return _endpoint(_stored_config(layout))


def running_replicas(application: Document) -> int:
    deployments = application.get("deployments", {}).values()
    return sum(replica["state"] == "RUNNING" for each in deployments for replica in each["replicas"])


def _applications(config: Document, live: Document) -> dict[str, Application]:
    found: dict[str, Application] = {}
    for name, status in serving.states(config, live).items():
        own = {} if status == "MISSING" else live["applications"][name]
        parts = [own, *(each for each in own.get("deployments", {}).values() if each["status"] != "HEALTHY")]
        message = "\n".join(filter(None, (each.get("message", "").strip() for each in parts)))
        message = re.sub(r'(?m)^ *File "<frozen importlib.*\n', "", message)
        if status == "DEPLOYING" and not own["deployments"]:
            message = message or "Serve is still setting up its runtime_env, or importing it."
        found[name] = {
            "status": status,
            "route": own.get("route_prefix"),
            "replicas": running_replicas(own),
            "message": tail(serving.masked(message, config), 10),
        }
    return found


def _report(layout: Layout, config: Document, live: Document) -> dict[str, Any]:
    return {
        "endpoint": _endpoint(config),
        "public": config["http_options"]["host"] in _EVERY_ADDRESS,
        # The launcher of an earlier release goes on running after an upgrade, and starts no keeper.
        "kept": "serves" in layout.launcher_state(),
        "proxies": sorted(each["status"] for each in live["proxies"].values()),
        "applications": _applications(config, live),
    }


def health(layout: Layout) -> dict[str, Any]:
    """Nothing for a head that keeps no application."""
    if not (config := _stored_config(layout)):
        return {}
    try:
        return _report(layout, config, Serve(Node(str(layout.config))).live())
    except OSError as error:
        return {"error": tail(serving.masked(str(error), config), 3)}


def _is_started(live: Document) -> bool:
    return bool(live["controller_info"].get("actor_id"))


def _await_end(serve: Serve, whole: bool) -> Document:
    """Wait until our applications are gone or, with `whole`, Serve itself."""
    deadline = time.monotonic() + _END_SECONDS
    while True:
        # A controller that ends during the request fails it.
        with contextlib.suppress(serving.ServeError):
            live = serve.live()
            if not (_is_started(live) if whole else set(live["applications"]) - set(serving.others(live))):
                return live
        if time.monotonic() > deadline:
            raise HostError(
                f"Serve has not ended its applications within {_END_SECONDS} s. Run again to go on waiting."
            )
        time.sleep(0.3)


def _needs_restart(config: Document, before: Document, live: Document) -> bool:
    if not _is_started(live):
        return False
    moved = any(live["http_options"].get(key, own) != own for key, own in _address(config).items())
    return moved or (bool(before) and any(before.get(key) != config.get(key) for key in _START_OPTIONS))


def _address(config: Document) -> dict[str, Any]:
    return {key: config["http_options"][key] for key in ("host", "port")}


def _require_free_port(config: Document, live: Document) -> None:
    wanted = _endpoint(config)
    if not wanted or (_is_started(live) and live["http_options"].get("port", 8000) == wanted["port"]):
        return
    if not network.connect_error(wanted["host"], wanted["port"]):
        raise HostError(
            f"Another program on the head uses port {wanted['port']}. Set http_options.port in ray_serve_config."
        )


def _apply(layout: Layout, serve: Serve, wanted: Record, changes: Changes) -> None:
    before, live, config = serve.record(), serve.live(), wanted["config"]
    same = before.get("config") == config and before["state"] != "sending"
    if same and not {"MISSING", "DELETING", FAILED} & set(serving.states(config, live).values()):
        return
    restart = _needs_restart(config, before.get("config", {}), live)
    if restart and (others := serving.others(live)):
        raise HostError(
            f"Serve runs with other options than ray_serve_config has, and a restart would end {listed(others)}, which "
            f"rayfleet did not deploy. Its address is {live['http_options'].get('host')} port "
            f"{live['http_options'].get('port')}. Give the file the options that Serve has, or run `serve shutdown`."
        )
    _require_free_port(config, live)
    what = f"deploy the Serve applications {listed([each['name'] for each in config['applications']])}"
    if not changes.note(f"restart Serve, and {what}" if restart else what):
        return
    _write(layout, layout.config / SERVE, to_json({**before, "state": "sending"}))
    if restart:
        serve.call("DELETE")
        live = _await_end(serve, whole=True)
    serve.upload(wanted["packages"])
    serve.deploy(config, live, retry=True)
    _write(layout, layout.config / SERVE, to_json({**wanted, "state": "sent"}))
    for path in _folder(layout).glob("*"):
        if path.name not in wanted["packages"]:
            path.unlink()


def _problem(name: str, application: Application) -> str:
    """Its first line has the cause, which is the last line of a traceback."""
    *details, cause = application["message"].splitlines() or [""]
    return "\n".join([f"The Serve application {name} is {application['status']}. {cause}".strip(), *details])


def _problems(report: Mapping[str, Any]) -> list[str]:
    found = [_problem(name, each) for name, each in report["applications"].items() if each["status"] != "RUNNING"]
    if report["endpoint"] and "HEALTHY" not in report["proxies"]:
        found.append(f"Serve has no healthy proxy for port {report['endpoint']['port']}.")
    return found


def _await_health(layout: Layout, serve: Serve, config: Document, timeout: int) -> dict[str, Any]:
    deadline = time.monotonic() + timeout
    while problems := _problems(report := _report(layout, config, serve.live())):
        if failed := [_problem(*item) for item in report["applications"].items() if item[1]["status"] == FAILED]:
            raise HostError("\n".join([*failed, "Fix that, and run `up` again."]))
        if time.monotonic() > deadline:
            late = f"It is not healthy after ray_serve_timeout, {timeout} s. Serve goes on trying; see `status`."
            raise HostError("\n".join([*problems, late]))
        time.sleep(0.5)
    return report


def store(settings: LayoutSettings, package: str, archive: str) -> None:
    layout = Layout(settings)
    _write(layout, _folder(layout) / package, Path(archive).read_bytes())


def ensure(
    settings: LayoutSettings, config: Document, packages: Sequence[str], timeout: int, changes: Changes
) -> dict[str, Any]:
    """Return the applications' `health` once they run, or else the packages that are `missing` and must be stored."""
    layout = Layout(settings)
    if changes.check and (not _stored_config(layout) or layout.launcher_state().get("state") != "running"):
        changes.note("deploy the Serve applications")
        return {}
    if layout.node().get("role") != "head":
        raise HostError(f"This host is not the head of a cluster named {layout.name}. Run site.yml first.")
    serve = Serve(Node(str(layout.config)))
    wanted: Record = {"config": config, "packages": {name: str(_folder(layout) / name) for name in packages}}
    if changes.check:
        _apply(layout, serve, wanted, changes)
        return {}
    if missing := [name for name, path in wanted["packages"].items() if not Path(path).exists()]:
        return {"missing": missing}
    # ray_user may have changed since they were stored.
    for path in wanted["packages"].values():
        os.chown(path, _owner(layout), -1)
    _write(layout, layout.config / serving.LOCK, "")
    with serve.lock():
        _apply(layout, serve, wanted, changes)
    report = _await_health(layout, serve, config, timeout)
    with serve.lock():
        if (record := serve.record()).get("config") == config:
            _write(layout, layout.config / SERVE, to_json({**record, "state": "healthy"}))
    return {"health": report}


def remove_files(layout: Layout, changes: Changes) -> None:
    for path in (layout.config / SERVE, layout.config / serving.LOCK, _folder(layout)):
        changes.remove(path)


def withdraw(layout: Layout, changes: Changes) -> None:
    """Delete our applications from a running head. Serve itself stays if it has others."""
    if not changes.note("delete the Serve applications of ray_serve_config"):
        return
    serve = Serve(Node(str(layout.config)))
    with serve.lock():
        live = serve.live()
        if serving.others(live):
            options = {key: live[key] for key in ("http_options", "target_capacity") if live.get(key)}
            serve.deploy({**options, "applications": []}, live, retry=False)
        else:
            serve.call("DELETE")
        _await_end(serve, whole=not serving.others(live))
        changes.remove(layout.config / SERVE)

"""`ray start`, run by the environment's Python, with less waiting and no calls to metadata addresses.

It refuses a Ray that has no tokens, outlives the death of a side process, and drains on SIGTERM with every Ray.

With `--check` first, the arguments are only parsed.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import sys
import time
from typing import Any

# `ray` loads its subcommands at once, and goes on without those that it cannot import.
_UNUSED = ("ray.util.state.state_cli", "ray.dashboard.modules.job.cli", "ray.serve.scripts")
_FIRST_WITH_TOKENS = (2, 52)
_LONGEST_SOCKET = "/session_2026-01-01_00-00-00_000000_{}/sockets/dash_TaskEventsHead"
_SOCKET_BYTES = 103 if sys.platform == "darwin" else 107
_PREEMPTION = 2


def _patch_dashboard(node: Any, defer: bool) -> None:
    """Start the dashboard after the raylet, and in a home of its own.

    Workers wait for the head's raylet, which Ray would start only once the dashboard is up, seconds later.
    The dashboard probes 169.254.169.254 even with usage statistics off, unless it finds ~/ray_bootstrap_config.yaml.
    Tasks keep the real home, and we write nothing into it.
    """
    start_dashboard, start_raylet = node.start_api_server, node.start_ray_processes
    deferred: list[dict[str, Any]] = []

    def dashboard(self: Any, **options: Any) -> None:
        home = os.path.expanduser("~")
        os.environ["HOME"] = os.path.dirname(os.path.abspath(__file__))
        try:
            start_dashboard(self, **options)
        finally:
            os.environ["HOME"] = home

    def raylet_then_dashboard(self: Any) -> None:
        start_raylet(self)
        for options in deferred:
            dashboard(self, **options)

    node.start_api_server = (lambda _, **options: deferred.append(options)) if defer else dashboard
    node.start_ray_processes = raylet_then_dashboard


def _write_port_files(node: Any) -> None:
    """Write the files in which the agents will name their ports, since ours are fixed.

    A raylet registers only once it has read them, and dies if that takes 15 s, as it does on a busy host.
    """
    _raylet = importlib.import_module("ray._raylet")

    start_raylet = node.start_raylet
    names = {
        "METRICS_AGENT_PORT_NAME": "metrics_agent_port",
        "METRICS_EXPORT_PORT_NAME": "metrics_export_port",
        "DASHBOARD_AGENT_LISTEN_PORT_NAME": "dashboard_agent_listen_port",
        "RUNTIME_ENV_AGENT_PORT_NAME": "runtime_env_agent_port",
    }

    def write_and_start(self: Any, *args: Any, **options: Any) -> Any:
        with contextlib.suppress(AttributeError, TypeError):
            for name, setting in names.items():
                port = getattr(self._ray_params, setting)
                _raylet.persist_port(self._session_dir, self._node_id, getattr(_raylet, name), port)
        return start_raylet(self, *args, **options)

    node.start_raylet = write_and_start


def _poll_faster(module: Any) -> None:
    """A worker polls for the head's raylet every 2 s. Poll faster first, so that Ray's own loop succeeds at once."""
    look = module.get_all_node_info_until_retrieved

    def poll(client: Any, **options: Any) -> Any:
        deadline = time.monotonic() + 60
        with contextlib.suppress(Exception):
            while time.monotonic() < deadline:
                if client.get_all_node_info(timeout=5, node_selectors=options["node_selectors"]):
                    break
                time.sleep(0.2)
        return look(client, **options)

    module.get_all_node_info_until_retrieved = poll


def _shorten_session_name(node: Any) -> None:
    """Leave the microseconds out of a session's name where a socket's path would otherwise be too long.

    Moving the temp dir would not do, since the nodes of a cluster must agree on their folders.
    """
    stored_name = node.check_persisted_session_name

    def name(self: Any) -> Any:
        longest = f"{self._ray_params.temp_dir}{_LONGEST_SOCKET.format(os.getpid())}"
        short = f"session_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.getpid()}".encode()
        return stored_name(self) or (short if len(os.fsencode(longest)) > _SOCKET_BYTES else None)

    node.check_persisted_session_name = name


def _drain_on_sigterm(node: Any) -> None:
    """Before 2.57, SIGTERM ends a node's tasks at once. A raylet that is draining ends by itself when it is idle."""
    register = node._register_shutdown_hooks

    def drain(self: Any) -> None:
        deadline = time.time() + float(os.environ["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"])
        raylet = self.all_processes["raylet"][0].process
        why = "Node received SIGTERM; draining before shutdown."
        if time.time() < deadline:
            accepted, _ = self.get_gcs_client().drain_node(self.node_id, _PREEMPTION, why, int(deadline * 1000))
            while accepted and raylet.poll() is None and time.time() < deadline:
                time.sleep(0.1)

    def register_with_drain(self: Any) -> None:
        register(self)
        end: Any = signal.getsignal(signal.SIGTERM)

        def drain_and_end(*arguments: Any) -> None:
            with contextlib.suppress(Exception):
                drain(self)
            end(*arguments)

        signal.signal(signal.SIGTERM, drain_and_end)

    node._register_shutdown_hooks = register_with_drain


def _fork_client_servers_safely(services: Any) -> None:
    """Ray Client's server forks for each session, and gRPC's fork handlers can abort the child before its exec.

    They are turned off for that server alone, since a task that forks may need them.
    """
    start_process = services.start_ray_process

    def start(command: list[str], process_type: str, *args: Any, **options: Any) -> Any:
        if process_type == "ray_client_server":
            options["env_updates"] = {**(options.get("env_updates") or {}), "GRPC_ENABLE_FORK_SUPPORT": "0"}
        return start_process(command, process_type, *args, **options)

    services.start_ray_process = start


def _require_tokens(ray: Any) -> None:
    """An older Ray ignores RAY_AUTH_MODE, and would take tasks from anybody."""
    release = tuple(map(int, ray.__version__.split(".")[:2]))
    if os.environ.get("RAY_AUTH_MODE") == "token" and release < _FIRST_WITH_TOKENS:
        sys.exit(
            f"{os.path.dirname(ray.__file__)} is Ray {ray.__version__}, which has no tokens. Remove the command or "
            "variable that put it there, such as one in ray_pre_start_commands, and run site.yml again."
        )


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path.insert(0, here)
    side_processes = importlib.import_module("side_processes")
    sys.path[:] = [folder for folder in sys.path if folder != here]
    # Importing Ray makes many objects and no garbage.
    gc.disable()
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    _require_tokens(importlib.import_module("ray"))
    from ray._private import node, services
    from ray.scripts import scripts

    for name in _UNUSED:
        del sys.modules[name]
    gc.freeze()
    gc.enable()

    if sys.argv[1] == "--check":
        import click

        try:
            scripts.start.make_context("ray start", sys.argv[3:])
        except click.ClickException as error:
            sys.exit(error.format_message())
        return

    # These are Ray's private names. A release that lacks them starts unpatched.
    if hasattr(node.Node, "start_api_server") and hasattr(node.Node, "start_ray_processes"):
        # An isolating raylet must be told the dashboard's process id.
        _patch_dashboard(node.Node, defer="--enable-resource-isolation" not in sys.argv)
    if hasattr(node.Node, "start_raylet"):
        _write_port_files(node.Node)
    if hasattr(node.Node, "check_persisted_session_name"):
        _shorten_session_name(node.Node)
    if hasattr(node.Node, "_register_shutdown_hooks") and not hasattr(node.Node, "_drain_node_before_shutdown"):
        _drain_on_sigterm(node.Node)
    if hasattr(node, "get_all_node_info_until_retrieved"):
        _poll_faster(node)
    if hasattr(services, "start_ray_process"):
        _fork_client_servers_safely(services)
    if hasattr(node.Node, "dead_processes") and hasattr(services, "start_ray_process"):
        side_processes.keep_running(node.Node, services)
    scripts.main()


if __name__ == "__main__":
    main()

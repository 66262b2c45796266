"""Starts JupyterLab, a kernel or a terminal's shell on the head: `entry.py CONFIG LAUNCHER lab|kernel|shell`.

JupyterLab's packages are in a folder of their own, so that the head's environment stays the same as its workers'.
"""

from __future__ import annotations

import ipaddress
import json
import os
import shutil
import site
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

# A restart of Ray kills every process with the node's value of this variable, so JupyterLab gets another value.
_MARKER = "RAYFLEET_NODE"


def is_allowed(address: str, cidrs: list[str]) -> bool:
    peer = ipaddress.ip_address(address)
    return peer.is_loopback or any(peer in ipaddress.ip_network(cidr) for cidr in cidrs)


def _admit_only(cidrs: list[str]) -> None:
    """Refuse other addresses before the TLS handshake, whether or not the host has a firewall."""
    server = import_module("tornado.httpserver").HTTPServer
    handle = server.handle_stream

    def handle_if_allowed(self: Any, stream: Any, address: tuple[str, int]) -> None:
        if is_allowed(address[0], cidrs):
            handle(self, stream, address)
        else:
            stream.close()

    server.handle_stream = handle_if_allowed


def _options(config: Path, own: dict[str, Any], again: list[str]) -> dict[str, Any]:
    server = {
        "ip": "0.0.0.0" if own["public"] else "127.0.0.1",
        "port": own["port"],
        "port_retries": 0,
        "allow_remote_access": own["public"],
        "allow_root": True,
        "root_dir": os.getcwd(),
        "quit_button": False,
        "tornado_settings": {"page_config_data": {"buildAvailable": False, "buildCheck": False}},
        "terminado_settings": {"shell_command": [*again, "shell"]},
    }
    if own["tls"]:
        server.update(certfile=str(config / "jupyter_cert"), keyfile=str(config / "jupyter_key"))
    # The last three would call jupyterlab.github.io and pypi.org.
    lab = {
        "open_browser": False,
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    }
    return {
        "ServerApp": server,
        "LabApp": lab,
        # On TCP ports, every account of the head could read a kernel's output.
        "KernelManager": {"transport": "ipc"},
        # Looking for Node's language servers runs npm, which litters the home folder.
        "LanguageServerManager": {"node_roots": []},
    }


def _serve(config: Path, own: dict[str, Any], again: list[str]) -> None:
    packages, state = Path(own["packages"]), Path(own["state"])
    folder = Path(own["dir"]).expanduser()
    kernel = state / "data/kernels/python3"
    for path in (state, kernel, state / "config/labconfig", folder):
        path.mkdir(0o700, parents=True, exist_ok=True)
    os.chdir(folder)
    spec = {
        "argv": [*again, "kernel", "-f", "{connection_file}"],
        "display_name": f"Ray ({own['cluster']})",
        "language": "python",
        "metadata": {"debugger": False},
    }
    (kernel / "kernel.json").write_text(json.dumps(spec))
    (state / "config/jupyter_server_config.json").write_text(json.dumps(_options(config, own, again)))
    page = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (state / "config/labconfig/page_config.json").write_text(json.dumps(page))
    os.environ.update(
        JUPYTER_TOKEN_FILE=str(config / "jupyter_token"),
        JUPYTER_CONFIG_DIR=str(state / "config"),
        JUPYTER_DATA_DIR=str(state / "data"),
        JUPYTER_RUNTIME_DIR=str(state / "runtime"),
        IPYTHONDIR=str(state / "ipython"),
        JUPYTER_CONFIG_PATH=str(packages / "etc/jupyter"),
        JUPYTER_PATH=os.pathsep.join([str(state / "data"), str(packages / "share/jupyter")]),
        JUPYTERLAB_DIR=str(packages / "share/jupyter/lab"),
    )
    os.environ.pop("JUPYTER_TOKEN", None)
    sys.pycache_prefix = str(state / "bytecode")
    site.addsitedir(str(packages))
    _admit_only(own["allowed_cidrs"])
    import_module("jupyterlab.labapp").main([])


def _run_kernel(own: dict[str, Any], arguments: list[str]) -> None:
    del sys.path[0]
    # Last, so that a notebook imports the same version of a package as its tasks do.
    sys.path.append(own["packages"])
    # Ray's account cannot write bytecode beside these packages.
    sys.pycache_prefix = str(Path(own["state"], "bytecode"))
    app = import_module("ipykernel.kernelapp")
    sys.pycache_prefix = None
    if arguments != ["--check"]:
        app.launch_new_instance(arguments)


def _join_cluster(config: Path, launcher: str) -> tuple[str, dict[str, str]]:
    """Use the node's current interpreter and variables, and give a bare `ray.init()` the cluster's address."""
    sys.path.insert(0, launcher)
    node = import_module("node.config").Node(str(config))
    env = {"RAY_ADDRESS": "{}:{}".format(*node.settings["head"]), **node.environment()}
    env[_MARKER] = str(config / "jupyter")
    return node.settings["python"], env


def main() -> None:
    script, folder, launcher, mode, *arguments = sys.argv
    config = Path(folder)
    own = json.loads((config / "jupyter.json").read_text())
    again = [sys.executable, "-IS", script, folder, launcher]
    if mode == "lab" and os.environ.get(_MARKER) == folder:
        os.execve(again[0], [*again, mode], {**os.environ, _MARKER: str(config / "jupyter")})
    elif mode == "lab":
        _serve(config, own, again)
    elif mode == "joined":
        _run_kernel(own, arguments)
    else:
        python, env = _join_cluster(config, launcher)
        shell = env["SHELL"] = shutil.which("bash") or "/bin/sh"
        words = [shell] if mode == "shell" else [python, script, folder, launcher, "joined", *arguments]
        os.execve(words[0], words, env)


if __name__ == "__main__":
    main()

"""A stand-in inside the lab: its process, and how other processes and labctl call its methods."""

import functools
import inspect
import json
import os
import socket
import socketserver
import sys

import yaml

from .. import BRIDGE_ADDRESS, LAB_DIR, LabError
from .hosts import Hosts
from .web import ApiError

SOCKET = LAB_DIR / "cloud.sock"


class Remote:
    """Has the stand-in's methods for tests, such as `resources`, `fail` and `evict`."""

    def __getattr__(self, method):
        return functools.partial(_ask, method)


def connect():
    return Remote()


def _ask(method, /, *arguments, **keywords):
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(SOCKET))
        except OSError as error:
            raise LabError(f"this works only inside tests/lab/run --cloud ({error})") from None
        connection.sendall(json.dumps([method, arguments, keywords]).encode() + b"\n")
        with connection.makefile() as replies:
            reply = json.loads(replies.readline() or '{"error": "the stand-in failed; see its traceback above"}')
    if "refusal" in reply:
        raise ApiError(*reply["refusal"])
    if "error" in reply:
        raise LabError(reply["error"])
    return reply["result"]


def _reply(cloud, method, arguments, keywords):
    if method not in cloud.controls:
        return {"error": f"the stand-in has no {method}; it has {', '.join(cloud.controls)}"}
    try:
        return {"result": getattr(cloud, method)(*arguments, **keywords)}
    except ApiError as error:
        return {"refusal": [error.status, error.code, error.message]}
    except (TypeError, ValueError) as error:
        return {"error": str(error)}


def _write_cluster_file(cloud):
    """A head and two Spot workers, small enough for one machine."""
    variables = {
        "ray_num_cpus": 1,
        "ray_object_store_memory": "100MB",
        "ray_conda_channel": os.environ["LAB_CONDA_CHANNEL"],
        **({"ray_env_path": "/opt/ray"} if os.environ["LAB_BAKED"] == "1" else {}),
    }
    path = LAB_DIR / "inventory" / f"{cloud.name}.rayfleet.yml"
    path.parent.mkdir(exist_ok=True)
    cluster = {"plugin": f"rayfleet.cluster.{cloud.name}", "name": "lab", **cloud.example_cluster()}
    cluster.update(ssh={"allowed_cidrs": [f"{BRIDGE_ADDRESS}/32"]}, vars=variables)
    path.write_text(yaml.safe_dump(cluster, sort_keys=False))
    return path


def serve(cloud_class):
    """Print the environment as one line of JSON, then serve until the lab ends."""
    settings = {"boot_delay": float(os.environ["LAB_BOOT_DELAY"]), "records_only": False, "rate_limits": True}
    cloud = cloud_class(LAB_DIR / "cloud", address=BRIDGE_ADDRESS, log=os.environ["LAB_REQUESTS"], **settings)
    if os.environ["LAB_NEW_ACCOUNT"] == "1":
        cloud.new_account()
    cloud.hosts = Hosts(cloud)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(json.dumps(_reply(cloud, *json.loads(self.rfile.readline()))).encode() + b"\n")

    server = socketserver.ThreadingUnixStreamServer(str(SOCKET), Handler)
    print(json.dumps({"LAB_INVENTORY": str(_write_cluster_file(cloud)), **cloud.env}), flush=True)
    server.serve_forever()


def _value(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def _usage(cloud_class):
    lines = ["labctl COMMAND [VALUE]... [NAME=VALUE]...    A value is JSON, or else text.", ""]
    lines += ["list", "    Every resource, as {type, name, spot}."]
    for name in cloud_class.controls:
        method = getattr(cloud_class, name)
        parameters = [str(each) for each in inspect.signature(method).parameters.values()][1:]
        lines += [" ".join([name.replace("_", "-"), *parameters]), f"    {inspect.getdoc(method).splitlines()[0]}"]
    return "\n".join(lines)


def main(cloud_class, argv):
    command, *words = argv or ["help"]
    if command == "serve":
        return serve(cloud_class)
    if command == "help":
        return print(_usage(cloud_class))
    keywords = dict(word.split("=", 1) for word in words if "=" in word and word.split("=")[0].isidentifier())
    arguments = [_value(word) for word in words if word.split("=")[0] not in keywords]
    try:
        if command == "list":
            result = [{key: each[key] for key in ("type", "name", "spot")} for each in _ask("resources")]
        else:
            result = _ask(command.replace("-", "_"), *arguments, **{k: _value(v) for k, v in keywords.items()})
    except (ApiError, LabError) as error:
        sys.exit(f"labctl: {error}")
    return None if result is None else print(result if isinstance(result, str) else json.dumps(result, indent=2))

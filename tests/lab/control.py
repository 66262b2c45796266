"""The socket on which the lab's supervisor takes the calls of `lab.api`: one JSON line each way."""

import json
import socketserver
import threading

from . import CONTROL_SOCKET, LabError


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256


def serve(fleet, mirrors):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            request = json.loads(self.rfile.readline())
            owner = fleet if hasattr(fleet, request["operation"]) else mirrors
            try:
                reply = {"result": getattr(owner, request["operation"])(**request["arguments"])}
            except (LabError, OSError) as error:
                reply = {"error": str(error)}
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    threading.Thread(target=Server(str(CONTROL_SOCKET), Handler).serve_forever, daemon=True).start()

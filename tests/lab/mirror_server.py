"""Serve the mirrors on the bridge: /simple, /wheels, /conda, /apt, /apt13, and the index again under /private."""

import base64
import sys
import threading
import time
from collections import Counter
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from . import BRIDGE_ADDRESS, MIRROR_PORT

PRIVATE_LOGIN = "reader:lab-index-password"


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.downloads, self.mbits = Counter(), 0
        self._lock, self._free_at = threading.Lock(), 0

    def count_downloads(self):
        counted, self.downloads = self.downloads, Counter()
        return counted

    def limit_mirrors(self, mbits):
        self.mbits = mbits

    def await_link(self, size):
        with self._lock:
            due = self._free_at = max(self._free_at, time.monotonic()) + size * 8 / (self.mbits * 1e6)
        time.sleep(max(due - time.monotonic(), 0))

    def handle_error(self, request, client_address):
        # Hosts crash in mid-download, and uv drops a response once it has what it needs.
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_head(self):
        expected = "Basic " + base64.b64encode(PRIVATE_LOGIN.encode()).decode()
        if self.path.startswith("/private/") and self.headers.get("Authorization") != expected:
            self.send_response(HTTPStatus.UNAUTHORIZED)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.send_header("Content-Length", "0")
            self.end_headers()
            return None
        return super().send_head()

    def translate_path(self, path):
        path = unquote(urlsplit(path).path).removeprefix("/private")
        top, *rest = [part for part in path.split("/") if part not in ("", ".", "..")] or [""]
        if top == "wheels" and path.endswith(".metadata"):
            top = "metadata"
        return str(self.server.folders[top].joinpath(*rest)) if top in self.server.folders else ""

    def copyfile(self, source, outputfile):
        if self.path.endswith(".whl"):
            self.server.downloads.update([unquote(self.path).rpartition("/")[2]])
        if not self.server.mbits:
            self.connection.sendfile(source)
            return
        while block := source.read(2**18):
            self.server.await_link(len(block))
            outputfile.write(block)

    def log_message(self, *_):
        pass


def start(folders):
    server = Server((BRIDGE_ADDRESS, MIRROR_PORT), Handler)
    server.folders = {name: folders["wheels"] / name for name in ("simple", "wheels", "metadata")}
    server.folders.update({name: folders[name] for name in ("conda", "apt", "apt13") if name in folders})
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server

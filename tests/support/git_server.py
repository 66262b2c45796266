"""A private repository behind git's own HTTP backend."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "a-token-for-the-repository"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.open.wait()
        self.server.callers.append(self.client_address[0])
        if not base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1]).endswith(f":{TOKEN}".encode()):
            self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.folder.parent,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    def do_POST(self):
        self.do_GET()


class Repository(ThreadingHTTPServer):
    """While `open` is cleared, callers wait."""

    def __init__(self, parent, address="127.0.0.1"):
        super().__init__((address, 0), Handler)
        self.folder, self.callers, self.open = parent / "project", [], threading.Event()
        self.host = f"{address}:{self.server_port}"
        self.url = f"http://{self.host}/project"
        self.folder.mkdir()
        git(self.folder, "init", "--initial-branch=main")
        self.open.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def commit(self, **files):
        for name, text in files.items():
            (self.folder / name).write_text(text)
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--message", "change")
        return git(self.folder, "rev-parse", "HEAD")

"""A package index of tiny wheels that the tests make, for real uv and pip to resolve and install from."""

import base64
import functools
import hashlib
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_head(self):
        login = self.server.login and "Basic " + base64.b64encode(self.server.login.encode()).decode()
        if login and self.headers["Authorization"] != login:
            return self.send_error(401)
        self.server.asked.append(f"{self.command} {self.path}")
        return super().send_head()


class Index:
    """`login` is USER:PASSWORD, if the index asks for one."""

    def __init__(self, folder, login=None, address="127.0.0.1"):
        self.folder = Path(folder)
        self.folder.mkdir()
        self._server = ThreadingHTTPServer((address, 0), functools.partial(_Handler, directory=folder))
        self._server.login = login
        self.asked = self._server.asked = []
        self.url = f"http://{address}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, name, version, *needs, origin="", tag="py3-none-any", extras=()):
        """The wheel's module has its `version` and its `origin`. Return the wheel's hash."""
        path = self.folder / name / f"{name}-{version}-{tag}.whl"
        path.parent.mkdir(exist_ok=True)
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        fields += [*(f"Provides-Extra: {extra}" for extra in extras), *(f"Requires-Dist: {need}" for need in needs)]
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}.py", f"version, origin = {version!r}, {origin!r}\n")
            wheel.writestr(f"{info}/METADATA", "\n".join(fields) + "\n")
            wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
            wheel.writestr(f"{info}/RECORD", "")
        digests = {each.name: hashlib.sha256(each.read_bytes()).hexdigest() for each in path.parent.glob("*.whl")}
        links = (f'<a href="{file}#sha256={digest}">{file}</a>\n' for file, digest in digests.items())
        (path.parent / "index.html").write_text("".join(links))
        return f"sha256:{digests[path.name]}"

    def close(self):
        self._server.shutdown()
        self._server.server_close()

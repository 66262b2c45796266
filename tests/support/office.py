"""An office's network in the lab: the mirrors have a name that only the proxy, a real tinyproxy, can resolve."""

import contextlib
import re
import socket
import subprocess
from urllib.parse import urlsplit

from lab import BRIDGE_ADDRESS, MIRROR_PORT, MIRROR_URL, api
from ssh_cluster import until

PORT = 3128
PASSWORD = "office-proxy-password"
PROXY = f"http://staff:{PASSWORD}@{BRIDGE_ADDRESS}:{PORT}"
VARIABLES = {"http_proxy": PROXY, "https_proxy": PROXY}
MIRROR = f"mirror.example:{MIRROR_PORT}"


class Proxy:
    def __init__(self, log):
        self.log = log

    def requests(self):
        """The URL, or the HOST:PORT of a tunnel, of each request since `forget`."""
        return re.findall(r"Request \(file descriptor \d+\): \w+ (\S+)", self.log.read_text(errors="replace"))

    def targets(self):
        return {urlsplit(url).netloc if "://" in url else url for url in self.requests()}

    def fetched(self, word):
        return any(word in url for url in self.requests())

    def forget(self):
        self.log.write_text("")


def _listens():
    with socket.socket() as trial:
        return trial.connect_ex((BRIDGE_ADDRESS, PORT)) == 0


@contextlib.contextmanager
def proxy(folder):
    (folder / "hosts").write_text(f"{BRIDGE_ADDRESS} {MIRROR.partition(':')[0]}\n")
    settings = [f"Listen {BRIDGE_ADDRESS}", f"Port {PORT}", f"BasicAuth staff {PASSWORD}", "LogLevel Connect"]
    (folder / "conf").write_text("\n".join([*settings, "MaxClients 500", "Timeout 120", ""]))
    start = f"mount --bind {folder}/hosts /etc/hosts && exec tinyproxy -d -c {folder}/conf"
    with (
        (folder / "log").open("a") as log,
        subprocess.Popen(["unshare", "--mount", "sh", "-c", start], stdout=log, stderr=log) as server,
    ):
        try:
            until(_listens, 30)
            yield Proxy(folder / "log")
        finally:
            server.kill()


def outside(url):
    """One of the lab's mirrors, under its name on the internet."""
    return url.replace(MIRROR_URL, f"http://{MIRROR}")


def move_in(host):
    """The host's pip and apt now need the proxy, and know nothing of it."""
    files = "/etc/pip.conf /etc/apt/sources.list"
    api.execute(host, f"sed -i 's/{BRIDGE_ADDRESS}/{MIRROR.partition(':')[0]}/' {files}")

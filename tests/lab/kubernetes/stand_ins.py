"""The process of the stand-ins. It runs in the folder that server.running fills."""

import contextlib
import http.client
import signal
import sys
import threading
import time
import traceback

from . import kuberay
from .client import Client, Refused
from .kubelet import Kubelet
from .kueue import Kueue


def _watch(client, plural, news):
    while True:
        with (
            contextlib.suppress(OSError, Refused, http.client.HTTPException),
            client.open("GET", client.path(plural), watch="true", timeout=None) as events,
        ):
            for _ in events:
                news.set()
        time.sleep(0.5)


def main(_argv):
    client, news = Client("system"), threading.Event()
    kubelet, kueue = Kubelet(client), Kueue(client)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    for plural in ("rayclusters", "rayjobs", "pods", "deployments"):
        threading.Thread(target=_watch, args=(client, plural, news), daemon=True).start()
    try:
        while True:
            news.wait(2)
            news.clear()
            for step in (kubelet.reconcile, kueue.reconcile, lambda: kuberay.reconcile(client, kubelet)):
                try:
                    step()
                except (Refused, OSError):
                    traceback.print_exc()
            time.sleep(0.05)
    finally:
        kubelet.stop()

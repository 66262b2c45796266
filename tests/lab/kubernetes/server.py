"""Starts etcd, the API server, its controllers, the scheduler and the stand-ins, on loopback."""

import base64
import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from .. import CHECKOUT, LabError, call
from . import supplies
from .client import Client, Refused

# `member` starts with no rights, for tests to give it some. The calls of `system` stay out of the log.
USERS = {"admin": "system:masters", "member": "team", "system": "system:masters"}
CONTROLLERS = (
    "garbagecollector,namespace,resourcequota,serviceaccount,root-ca-cert-publisher,deployment,replicaset,"
    "persistentvolume-binder,pvc-protection,pv-protection"
)
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [{"level": "Metadata", "users": ["admin", "member"]}],
}
CLUSTER_FILE = """\
plugin: rayfleet.cluster.kubernetes
name: ray
platform: aks
pools:
  cpu: {min: 0, initial: 2, max: 2}
"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _credentials(folder, port):
    key, certificate = folder / "tls.key", folder / "tls.crt"
    call("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
    names = ["-subj", "/CN=lab", "-addext", "subjectAltName=IP:127.0.0.1"]
    call("openssl", "req", "-x509", "-key", key, "-days", "7", *names, "-out", certificate)
    tokens = {user: secrets.token_hex(16) for user in USERS}
    (folder / "tokens.csv").write_text("".join(f"{tokens[user]},{user},{user},{USERS[user]}\n" for user in USERS))
    authority = base64.b64encode(certificate.read_bytes()).decode()
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": authority}
    for user, token in tokens.items():
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
            "current-context": "lab",
        }
        (folder / user).touch(0o600)
        (folder / user).write_text(json.dumps(config))


def _wait(what, ready, started, folder):
    deadline = time.monotonic() + 180
    while True:
        with contextlib.suppress(OSError, Refused):
            if ready():
                return
        ended = [name for name, process in started.items() if process.poll() is not None]
        if ended or time.monotonic() > deadline:
            log = (folder / f"{(ended or list(started))[-1]}.log").read_text()[-3000:]
            raise LabError(f"{what} did not become ready:\n{log}")
        time.sleep(0.1)


@contextlib.contextmanager
def running(folder, env=None):
    """Yield the variables that point a command at it. Ray's processes get `env`."""
    folder, env, started = Path(folder), dict(os.environ if env is None else env), {}
    folder.mkdir(parents=True, exist_ok=True)
    programs, chart = supplies.programs(), folder / "chart"
    shutil.copytree(Path(__file__).with_name("chart"), chart)
    shutil.copytree(supplies.crds(), chart / "crds")
    port, store, peer = free_ports(3)
    _credentials(folder, port)
    (folder / "audit.json").write_text(json.dumps(AUDIT))
    (folder / "cluster.rayfleet.yml").write_text(CLUSTER_FILE)

    def start(name, flags, *command):
        with (folder / f"{name}.log").open("w") as log:
            started[name] = subprocess.Popen(
                [*(command or [programs / name]), *flags.split()],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    try:
        store, peer = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
        start("etcd", f"--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}")
        start(
            "kube-apiserver",
            f"--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} --advertise-address=192.0.2.1 "
            "--endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key "
            "--token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 "
            "--service-account-key-file=tls.key --service-account-signing-key-file=tls.key "
            "--service-account-issuer=lab --disable-admission-plugins=TaintNodesByCondition,ServiceAccount "
            "--kubelet-preferred-address-types=InternalIP --audit-policy-file=audit.json --audit-log-path=audit.jsonl",
        )
        client = Client(folder / "system")
        _wait("the API server", lambda: client.open("GET", "readyz").read() == b"ok", started, folder)
        for path in sorted((chart / "crds").iterdir()):
            client.create("customresourcedefinitions", path.read_bytes(), kind="application/yaml")
        _wait("KubeRay's API", lambda: len(client.call("GET", "apis/ray.io/v1")["resources"]) >= 6, started, folder)
        common = "--kubeconfig=system --leader-elect=false --secure-port=0"
        start("kube-controller-manager", f"{common} --controllers={CONTROLLERS} --kube-api-qps=500")
        start("kube-scheduler", common)
        start("stand-ins", "", sys.executable, CHECKOUT / "tests/lab/bin/launch.py", "kubernetes.stand_ins")
        _wait("the controllers", lambda: client.list("nodes") and client.list("serviceaccounts"), started, folder)
        yield {
            "KUBECONFIG": str(folder / "admin"),
            "PATH": f"{programs}{os.pathsep}{env.get('PATH', os.defpath)}",
            "RAYFLEET_KUBERAY_CHART": str(chart),
            "LAB_INVENTORY": str(folder / "cluster.rayfleet.yml"),
            "LAB_KUBERNETES": "1",
            "LAB_KUBERNETES_REQUESTS": str(folder / "audit.jsonl"),
        }
    finally:
        for name, process in reversed(started.items()):
            # The stand-ins must end Ray's processes first.
            process.terminate() if name == "stand-ins" else process.kill()
            process.wait()


def writes():
    """The writing calls of `admin` and `member` so far, dry runs included."""
    calls = map(json.loads, Path(os.environ["LAB_KUBERNETES_REQUESTS"]).read_text().splitlines())
    found = [f"{each['verb']} {each['requestURI']}" for each in calls if each["verb"] not in ("get", "list", "watch")]
    # Asking who one is takes a POST.
    return [each for each in found if "selfsubjectreviews" not in each]

"""Stands in for every node: it calls bound pods ready, and serves their logs, port-forwards and execs.

It runs no container. A node appears for each new node selector, as with a cluster autoscaler, except one with the key
lab/nowhere. An image with `missing` in its name cannot be pulled. At a cluster's first port-forward, the commands of
its head and of up to four workers start as local processes, so that a real Ray answers. These annotations of a pod
change that:

    lab/run     It must first get through its setup.
    lab/idle    It is given no jobs, so one Ray answers for all such heads that have the same token.
    lab/slow    Its setup counts as taking this many seconds, which the probes must allow. With `on`, it never ends.
    lab/crash   The container of this name ends, once.

Of a container's files, only its home and /var/tmp are its own, and only volumes below /var/tmp are mounted.
"""

import asyncio
import base64
import contextlib
import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from aiohttp import WSMsgType, web
from kubernetes.utils import parse_quantity

from . import kuberay
from .server import free_ports

SPOT = "kubernetes.azure.com/scalesetpriority"
CAPACITY = {"cpu": "1000", "memory": "4Ti", "pods": "1000", "nvidia.com/gpu": "100", "ephemeral-storage": "10Ti"}
# The GCS, the dashboard and Ray Client.
PORTS = (6379, 8265, 10001)
CRASH = "lab/crash"


def _namespace(pid):
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/mnt")
    return None


def _listens(port):
    """KubeRay's readiness probe asks the node's agent."""
    sockets = (line.split() for path in Path("/proc/net").glob("tcp*") for line in path.read_text().splitlines())
    return any(fields[1].endswith(f":{port:04X}") and fields[3] == "0A" for fields in sockets)


def _patience(container):
    """The seconds after which a container is killed if Ray has not started. A startup probe holds the other back."""
    probe = container.get("startupProbe") or container["livenessProbe"]
    return probe.get("initialDelaySeconds", 0) + probe["periodSeconds"] * probe["failureThreshold"]


class Kubelet:
    def __init__(self, client):
        self._client, self._addresses = client, 0
        self._processes, self._ports, self._lock = {}, {}, threading.Lock()
        # A running container keeps its variables and volumes when their Secrets are deleted.
        self._entered = {}
        # The path of a Unix socket in here must stay short.
        self._temp = Path(tempfile.mkdtemp(prefix="pods", dir=os.environ.get("LAB_DIR")))
        # Below the range from which Ray's own connections take theirs.
        self._unused = itertools.count(21000)
        [self._port] = free_ports(1)
        threading.Thread(target=self._serve, daemon=True).start()
        self._add_node("system", {})
        self._add_node("spot", {SPOT: "spot"})

    def _add_node(self, name, labels, tolerated=()):
        taints = [{"key": SPOT, "value": "spot", "effect": "NoSchedule"}] if SPOT in labels else []
        # A node pool that was made for a Ray pool keeps other pods off its nodes.
        taints += [
            {key: each[key] for key in ("key", "value", "effect")}
            for each in tolerated
            if each.get("key") == "rayfleet-pool"
        ]
        status = {
            "capacity": CAPACITY,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._port}},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": name, "labels": {"kubernetes.io/os": "linux", **labels}}
        self._client.create("nodes", {"metadata": metadata, "spec": {"taints": taints}, "status": status})

    def reconcile(self):
        pods = self._client.list("pods")
        for pod in pods:
            meta, selector = pod["metadata"], pod["spec"].get("nodeSelector", {})
            if "deletionTimestamp" in meta:
                self._pre_stop(pod)
                self._end(meta["uid"])
                self._client.delete("pods", meta["name"], meta["namespace"], gracePeriodSeconds=0)
            elif "nodeName" in pod["spec"]:
                if "containerStatuses" not in pod["status"]:
                    self._admit(pod)
                elif CRASH in meta.get("annotations", {}):
                    self._crash(pod, meta["annotations"][CRASH])
            elif selector and "lab/nowhere" not in selector:
                labels = ",".join(f"{key}={value}" for key, value in sorted(selector.items()))
                if not self._client.list("nodes", labelSelector=labels):
                    name = f"node-{hashlib.sha256(labels.encode()).hexdigest()[:8]}"
                    self._add_node(name, selector, pod["spec"].get("tolerations", ()))

    def _pre_stop(self, pod):
        """The hook of a container that runs gets the grace period."""
        meta, hook = pod["metadata"], pod["spec"]["containers"][0].get("lifecycle", {}).get("preStop", {})
        if "exec" in hook and meta["uid"] in self._entered and meta["deletionGracePeriodSeconds"]:
            enter, options = self._entered[meta["uid"]]
            with contextlib.suppress(subprocess.TimeoutExpired):
                command, seconds = [*enter, *hook["exec"]["command"]], meta["deletionGracePeriodSeconds"]
                subprocess.run(command, **options, capture_output=True, timeout=seconds)

    def _try_setup(self, pod):
        """Run what comes before `ray start`, and say how it failed."""
        (env, command), container = self.environment(pod), pod["spec"]["containers"][0]
        own = self._temp / "termination-log"
        own.write_text("")
        command = command.partition("ulimit")[0].replace(container["terminationMessagePath"], str(own))
        env.update(PATH=os.environ["PATH"], PIP_TARGET=str(self._temp / "trial"), TMPDIR=str(self._temp))
        setup = ["bash", "-c", f"exec 2>&1; {command} true"]
        done = subprocess.run(setup, env={**os.environ, **env}, cwd=self._temp, capture_output=True, text=True)
        # The kubelet falls back on the last 80 lines of the log, and on 2,048 bytes at most.
        log = "".join(done.stdout.splitlines(True)[-80:])[-2048:]
        message = own.read_text() or log * (container["terminationMessagePolicy"] == "FallbackToLogsOnError")
        return done.returncode and {"exitCode": done.returncode, "reason": "Error", "message": message}

    def _uses_tls(self, pod, container):
        names = [each["name"] for each in container.get("env", ())]
        for source in container.get("envFrom", ()):
            secret = self._client.get("secrets", source["secretRef"]["name"], pod["metadata"]["namespace"])
            names += (secret or {}).get("data", ())
        return "RAY_USE_TLS" in names

    def _reaches_the_gcs(self, pod):
        """KubeRay's init container waits for ever if Ray uses TLS and it does not."""
        waiters = [each for each in pod["spec"]["initContainers"] if each["name"] == "wait-gcs-ready"]
        return all(self._uses_tls(pod, each) == self._uses_tls(pod, pod["spec"]["containers"][0]) for each in waiters)

    def _admit(self, pod):
        container, annotations = pod["spec"]["containers"][0], pod["metadata"].get("annotations", {})
        image, slow = container["image"], annotations.get("lab/slow")
        ready, self._addresses = "missing" not in image, self._addresses + 1
        state = {"running": {}} if ready else {"waiting": {"reason": "ImagePullBackOff"}}
        if not ready:
            kuberay.event(self._client, pod, "Failed", f'Failed to pull image "{image}": not found')
        elif "initContainers" in pod["spec"] and not self._reaches_the_gcs(pod):
            ready, state = False, {"waiting": {"reason": "PodInitializing"}}
        elif slow == "on":
            ready = False
        elif slow and int(slow) > _patience(container):
            ready, state = False, {"terminated": {"exitCode": 137, "reason": "Error"}}
        elif "lab/run" in annotations and (ended := self._try_setup(pod)):
            ready, state = False, {"terminated": ended}
        started = "running" in state and (ready or "startupProbe" not in container)
        fields = {"ready": ready, "started": started, "state": state, "restartCount": 0, "imageID": ""}
        status = {
            "phase": "Running" if "running" in state else "Failed" if "terminated" in state else "Pending",
            "podIP": f"127.1.{self._addresses // 250}.{self._addresses % 250 + 1}",
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [
                {"name": each["name"], "image": each["image"], **fields}
                for each in sorted(pod["spec"]["containers"], key=lambda each: each["name"])
            ],
        }
        self._client.set_status("pods", pod, status)

    def _crash(self, pod, name):
        """A pod is ready only if all its containers are, and it runs as long as one of them does."""
        meta, containers = pod["metadata"], pod["status"]["containerStatuses"]
        [container] = [each for each in containers if each["name"] == name]
        if name == pod["spec"]["containers"][0]["name"]:
            self._end(meta["uid"])
        ended = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
        if pod["spec"]["restartPolicy"] == "Never":
            container.update(ready=False, state=ended)
        else:
            container.update(restartCount=container["restartCount"] + 1, lastState=ended)
        status = {
            "phase": "Running" if any("running" in each["state"] for each in containers) else "Failed",
            "conditions": [{"type": "Ready", "status": str(all(each["ready"] for each in containers))}],
            "containerStatuses": containers,
        }
        self._client.patch("pods", f"{meta['name']}/status", meta["namespace"], {"status": status})
        self._client.patch("pods", meta["name"], meta["namespace"], {"metadata": {"annotations": {CRASH: None}}})

    def environment(self, pod):
        def secret(name):
            data = self._client.get("secrets", name, pod["metadata"]["namespace"]).get("data", {})
            return {key: base64.b64decode(value).decode() for key, value in data.items()}

        def expand(found):
            return "$" if found[0] == "$$" else env.get(found[1], found[0])

        env, container = {}, pod["spec"]["containers"][0]
        for source in container.get("envFrom", ()):
            env.update(secret(source["secretRef"]["name"]))
        for item in container.get("env", ()):
            if source := item.get("valueFrom", {}).get("secretKeyRef"):
                env[item["name"]] = secret(source["name"])[source["key"]]
            elif item.get("valueFrom", {}).get("resourceFieldRef", {}).get("resource") == "limits.ephemeral-storage":
                # Without a limit, a kubelet gives what its node can allocate.
                limit = (
                    container.get("resources", {})
                    .get("limits", {})
                    .get("ephemeral-storage", CAPACITY["ephemeral-storage"])
                )
                env[item["name"]] = str(int(parse_quantity(limit)))
            elif source := item.get("valueFrom", {}).get("fieldRef"):
                env[item["name"]] = {"status.podIP": pod["status"].get("podIP", "")}[source["fieldPath"]]
            else:
                env[item["name"]] = re.sub(r"\$\$|\$\((\w+)\)", expand, item.get("value", ""))
        return env, re.sub(r"\$\$|\$\((\w+)\)", expand, container.get("args", [""])[0])

    def _project(self, pod, volume, folder):
        """A file for each key of a Secret, or for each binary one of a ConfigMap."""
        namespace = pod["metadata"]["namespace"]
        if "secret" in volume:
            data = (self._client.get("secrets", volume["secret"]["secretName"], namespace) or {}).get("data", {})
        else:
            data = (self._client.get("configmaps", volume["configMap"]["name"], namespace) or {}).get("binaryData", {})
        folder.mkdir(parents=True, exist_ok=True)
        for key, value in data.items():
            draft = folder / f"..{threading.get_ident()}"
            draft.write_bytes(base64.b64decode(value))
            draft.replace(folder / key)

    def _holder(self, pod, name, own):
        """The folder that holds a volume: the pod's `own`, or that of its claim."""
        [volume] = [each for each in pod["spec"]["volumes"] if each["name"] == name]
        if "secret" in volume or "configMap" in volume:
            self._project(pod, volume, own / "volumes" / name)
        if "persistentVolumeClaim" not in volume:
            return own
        claim = volume["persistentVolumeClaim"]["claimName"]
        found = self._client.get("persistentvolumeclaims", claim, pod["metadata"]["namespace"])
        return self._temp / found["metadata"]["uid"][:8]

    def _inside(self, pod, key):
        """What goes before a command that runs in Ray's container, and the options of its process."""
        top = self._temp / key[:8]
        home, site = top / "layer/home", str(top / "site")
        home.mkdir(parents=True, exist_ok=True)
        mounts = {"/var/tmp": top / "layer/var"}
        for each in pod["spec"]["containers"][0].get("volumeMounts", ()):
            if each["mountPath"].startswith("/var/tmp/"):
                mounts[each["mountPath"]] = self._holder(pod, each["name"], top) / "volumes" / each["name"]
        script = "".join(f"mkdir -p {own} {path} && mount --rbind {own} {path} && " for path, own in mounts.items())
        own = {"HOME": str(home), "RAY_TMPDIR": "/var/tmp", "PIP_TARGET": site, "PYTHONPATH": site}
        own["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own.update(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="disabled", RAY_DISABLE_MEMORY_MONITOR="1")
        options = {"cwd": home, "env": {**os.environ, **self.environment(pod)[0], **own}}
        return ["unshare", "--mount", "sh", "-c", f'{script} exec "$@"', "sh"], options

    def _run(self, pod, key, flags, agent):
        enter, options = self._entered[key] = self._inside(pod, key)
        flags += f" --node-ip-address={pod['status']['podIP']} --object-store-memory=100000000"
        flags += f" --dashboard-agent-listen-port={agent} --min-worker-port=0 --max-worker-port=0"
        with (self._temp / key[:8] / "log").open("w") as log:
            self._processes[key] = subprocess.Popen(
                [*enter, "bash", "-c", f"{self.environment(pod)[1]} {flags}"],
                **options,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _key(self, head):
        """Which Ray answers for this pod."""
        if not kuberay.is_idle(head):
            return head["metadata"]["uid"]
        env = self.environment(head)[0]
        return hashlib.sha256(f"{env.get('RAY_AUTH_MODE')} {env.get('RAY_AUTH_TOKEN')}".encode()).hexdigest()

    def start_ray(self, head):
        """Return the real ports of the GCS, the dashboard, Ray Client and the node's agent."""
        key = self._key(head)
        with self._lock:
            if key not in self._ports:
                gcs, dashboard, ray_client, agent = self._ports[key] = [next(self._unused) for _ in range(4)]
                ports = f"--port={gcs} --dashboard-port={dashboard} --ray-client-server-port={ray_client}"
                self._run(head, key, f"{ports} --dashboard-host=127.0.0.1", agent)
            return self._ports[key]

    def _start_workers(self, head):
        meta = head["metadata"]
        labels = f"ray.io/cluster={meta['labels']['ray.io/cluster']},ray.io/node-type=worker"
        with self._lock:
            for pod in self._client.list("pods", meta["namespace"], labelSelector=labels)[:4]:
                if pod["metadata"]["uid"] not in self._processes and pod["status"]["phase"] == "Running":
                    address = f"{head['status']['podIP']}:{self._ports[meta['uid']][0]}"
                    self._run(pod, pod["metadata"]["uid"], f"--address={address}", next(self._unused))

    def _end(self, uid):
        self._ports.pop(uid, None)
        self._entered.pop(uid, None)
        if process := self._processes.pop(uid, None):
            # Jobs leave the process group, but not the container's mount namespace.
            inside = _namespace(process.pid)
            for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
                if inside not in (None, _namespace(os.getpid())) and _namespace(pid) == inside:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        shutil.rmtree(self._temp / uid[:8] / "layer", ignore_errors=True)

    def stop(self):
        for uid in list(self._processes):
            self._end(uid)
        shutil.rmtree(self._temp, ignore_errors=True)

    def _find(self, request):
        return self._client.get("pods", request.match_info["pod"], request.match_info["namespace"])

    async def _logs(self, request):
        path = self._temp / self._find(request)["metadata"]["uid"][:8] / "log"
        lines = path.read_text().splitlines(True) if path.exists() else ["The lab runs no container.\n"]
        return web.Response(text="".join(lines[-int(request.query.get("tailLines", 0)) :]))

    async def _connect(self, pod, port):
        """A ready head's dashboard answers, so a caller waits here while Ray starts."""
        if port not in PORTS:
            return await asyncio.open_connection(pod["status"]["podIP"], port)
        if not kuberay.runs_ray(pod):
            raise ConnectionRefusedError("connection refused")
        ports, key = self.start_ray(pod), self._key(pod)
        process = self._processes[key]
        while process.poll() is None:
            if "Ray runtime started" in (self._temp / key[:8] / "log").read_text() and _listens(ports[3]):
                if not kuberay.is_idle(pod):
                    self._start_workers(pod)
                break
            await asyncio.sleep(0.1)
        # A container runtime dials loopback, inside the pod.
        return await asyncio.open_connection("127.0.0.1", ports[PORTS.index(port)])

    async def _exec(self, request):
        """The channels are standard input, output and error, and the exit status. Nothing can close the first."""
        pod, link = self._find(request), web.WebSocketResponse(protocols=["v4.channel.k8s.io"], max_msg_size=0)
        if request.match_info["container"] != pod["spec"]["containers"][0]["name"] or not kuberay.runs_ray(pod):
            return web.Response(status=500, text=f"container not found ({request.match_info['container']!r})")
        await link.prepare(request)
        await link.send_bytes(b"\1")
        enter, options = self._inside(pod, pod["metadata"]["uid"])
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(*enter, *request.query.getall("command"), **options, **pipes)

        async def feed():
            async for message in link:
                if message.type == WSMsgType.BINARY and message.data[0] == 0 and request.query.get("input") == "1":
                    process.stdin.write(message.data[1:])

        async def back(channel, stream):
            while data := await stream.read(2**15):
                with contextlib.suppress(OSError):
                    await link.send_bytes(channel + data)

        feeding = asyncio.create_task(feed())
        await asyncio.gather(back(b"\1", process.stdout), back(b"\2", process.stderr))
        status = {"metadata": {}, "status": "Success"}
        if code := await process.wait():
            status.update(status="Failure", reason="NonZeroExitCode", message="command terminated with non-zero exit")
            status["details"] = {"causes": [{"reason": "ExitCode", "message": str(code)}]}
        await link.send_bytes(b"\3" + json.dumps(status).encode())
        await link.close()
        await feeding
        return link

    async def _forward(self, request):
        """The kubelet's WebSocket protocol: channel 0 has data and 1 errors, and each starts with the port."""
        port, link = int(request.query["port"]), web.WebSocketResponse(protocols=["v4.channel.k8s.io"], max_msg_size=0)
        await link.prepare(request)
        for channel in (b"\0", b"\1"):
            await link.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            reader, writer = await self._connect(self._find(request), port)
        except OSError as error:
            await link.send_bytes(f"\1error forwarding port {port} to pod: {error}".encode())
            return link

        async def back():
            with contextlib.suppress(OSError):
                while data := await reader.read(2**16):
                    await link.send_bytes(b"\0" + data)
            await link.close()

        returning = asyncio.create_task(back())
        async for message in link:
            if message.type == WSMsgType.BINARY:
                writer.write(message.data[1:])
        writer.close()
        await returning
        return link

    def _serve(self):
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._logs)
        app.router.add_route("*", "/portForward/{namespace}/{pod}", self._forward)
        app.router.add_route("*", "/exec/{namespace}/{pod}/{container}", self._exec)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("tls.crt", "tls.key")
        web.run_app(app, host="127.0.0.1", port=self._port, ssl_context=context, handle_signals=False, print=None)

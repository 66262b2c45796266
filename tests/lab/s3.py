"""A real S3 server on the bridge: SeaweedFS, from the lab's conda channel. It checks each request's signature."""

import contextlib
import json
import os
import subprocess
import tarfile
import time
from urllib.request import Request, urlopen

from . import BRIDGE_ADDRESS, LAB_DIR, LabError, call, mirrors

FOLDER = LAB_DIR / "s3"
KEY, SECRET = "lab-access-key", 'lab-secret-"$HOME`\\%n'
VARIABLES = {
    "AWS_ENDPOINT_URL": f"http://{BRIDGE_ADDRESS}:8333",
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
}
# SeaweedFS's own HTTP interface to the same files, with which a test looks at a bucket without S3.
_FILER = f"http://{BRIDGE_ADDRESS}:8888/buckets"


def put(path, data):
    """`path` starts with the bucket's name, and that is made if it is new."""
    urlopen(Request(f"{_FILER}/{path}", data, method="PUT"), timeout=30).close()


def get(path):
    with urlopen(f"{_FILER}/{path}", timeout=30) as answer:
        return answer.read()


def _install():
    channel = os.environ["LAB_CONDA_CHANNEL"]
    with urlopen(f"{channel}/{mirrors.CONDA_FILES[0]}") as packed, tarfile.open(fileobj=packed, mode="r|bz2") as tar:
        tar.extract(next(member for member in tar if member.name == "bin/micromamba"), FOLDER, filter="data")
    create = [FOLDER / "bin/micromamba", "create", "--yes", "--no-rc", f"--root-prefix={FOLDER}"]
    call(*create, f"--prefix={FOLDER}/env", "--override-channels", f"--channel={channel}", "seaweedfs")
    return FOLDER / "env/bin/weed"


@contextlib.contextmanager
def server():
    (FOLDER / "data").mkdir(parents=True)
    user = {"name": "lab", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (FOLDER / "users.json").write_text(json.dumps({"identities": [user]}))
    options = [f"-dir={FOLDER}/data", f"-ip={BRIDGE_ADDRESS}", "-volume.port=8380", "-master.volumeSizeLimitMB=64"]
    options += ["-volume.max=50", "-master.telemetry=false", "-s3", f"-s3.config={FOLDER}/users.json"]
    with (FOLDER / "log").open("w") as log:
        process = subprocess.Popen([_install(), "server", *options], stdout=log, stderr=log, cwd=FOLDER)
    try:
        deadline = time.monotonic() + 120
        while not _is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise LabError(f"SeaweedFS did not start:\n{(FOLDER / 'log').read_text()[-3000:]}")
            time.sleep(0.5)
        yield
    finally:
        process.kill()
        process.wait()


def _is_ready():
    with contextlib.suppress(OSError):
        put("ready/file", b"ready")
        urlopen(f"{VARIABLES['AWS_ENDPOINT_URL']}/healthz", timeout=5).close()
        return True
    return False

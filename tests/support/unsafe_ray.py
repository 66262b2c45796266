"""Ways in which a user may end up with a Ray that asks for no token."""

import zipfile

_SWITCH = """
import os, sys
if os.path.exists("/shared/switch/all"):
    os.environ["RAY_AUTH_MODE"] = "disabled"
if os.path.exists("/shared/switch/dashboard") and any(word.endswith("/dashboard.py") for word in sys.orig_argv):
    from ray._private.authentication import http_token_authentication as http
    pass_on = lambda request, handler: handler(request)
    http.get_token_auth_middleware = lambda aiohttp, *args, **options: aiohttp.web.middleware(pass_on)
"""


def switch(shared):
    """A PYTHONPATH that turns authentication off in what starts while switch/all or switch/dashboard exists."""
    (shared / "switch").mkdir(exist_ok=True)
    for name in ("all", "dashboard"):
        (shared / "switch" / name).unlink(missing_ok=True)
    (shared / "switch/sitecustomize.py").write_text(_SWITCH)
    return "/shared/switch"


def old_wheel(folder):
    """A wheel with the name and version of the last Ray that had no tokens."""
    files = {
        "ray/__init__.py": '__version__ = "2.51.2"\n',
        "ray-2.51.2.dist-info/METADATA": "Metadata-Version: 2.1\nName: ray\nVersion: 2.51.2\n",
        "ray-2.51.2.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "ray-2.51.2.dist-info/RECORD": "",
    }
    path = folder / "ray-2.51.2-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path

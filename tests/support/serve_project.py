"""A small Serve application with its config file, which a test edits."""

import yaml

SECRET = "a-secret-of-the-application"
_APPLICATION = """
import os, socket
from ray import serve
from words import WORD

@serve.deployment(graceful_shutdown_wait_loop_s=0.1)
class Hello:
    def __init__(self):
        if needed := os.environ.get("NEEDED"):
            open(needed).close()

    def __call__(self, request):
        return {"word": WORD, "secret": os.environ.get("API_KEY"), "host": socket.gethostname()}

app = Hello.bind()
"""


class Project:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "serve.yaml"
        (folder / "hello.py").write_text(_APPLICATION)
        self.say("first")
        self.configure()

    def say(self, word):
        (self.folder / "words.py").write_text(f"WORD = {word!r}\n")

    def configure(self, variables=None, deployment=None, **top):
        application = {
            "name": "hello",
            "route_prefix": "/hello",
            "import_path": "hello:app",
            "runtime_env": {"env_vars": {"API_KEY": SECRET, **(variables or {})}},
            "deployments": [{"name": "Hello", **(deployment or {})}],
        }
        self.path.write_text(yaml.safe_dump({"applications": [application], **top}))

"""Reads its secrets everywhere, and looks for them in all that Ray shows. Then it prints one, as careless code does."""

import contextlib
import hashlib
import os
from pathlib import Path

import ray
from ray.job_submission import JobSubmissionClient
from ray.util import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

NAMES = ("FROM_FILE", "FROM_SHELL")


def digest():
    return hashlib.sha256("".join(os.environ[name] for name in NAMES).encode()).hexdigest()


def shows_one(text):
    return any(os.environ[name].split()[0] in text for name in NAMES)


def leaks():
    """The command lines and the files of Ray's session on this node that hold a secret."""
    session = Path(ray._private.worker.global_worker.node.get_session_dir_path())
    found = []
    for path in (*Path("/proc").glob("[0-9]*/cmdline"), *session.rglob("*")):
        with contextlib.suppress(OSError):
            if path.is_file() and shows_one(path.read_text(errors="replace")):
                found.append(str(path))
    return found


@ray.remote(num_cpus=0, runtime_env={"env_vars": {"OF_THE_TASK": "1"}})
def task():
    return digest(), leaks()


@ray.remote(num_cpus=0)
class Actor:
    def look(self):
        return digest(), []


before_init = digest()
ray.init(runtime_env={"env_vars": {"OF_THE_DRIVER": "1"}})
places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes() if node["Alive"]]
actor = Actor.options(scheduling_strategy=places[-1]).remote()
answers = ray.get([actor.look.remote(), *(task.options(scheduling_strategy=place).remote() for place in places)])
listings = {
    "jobs": JobSubmissionClient().list_jobs(),
    "runtime environments": state.list_runtime_envs(detail=True),
    "actors": state.list_actors(detail=True),
    "tasks": state.list_tasks(detail=True),
    "timeline": ray.timeline(),
}
shown = [path for _, paths in answers for path in paths] + [name for name in listings if shows_one(str(listings[name]))]
print("digests:", *{before_init, *(answer for answer, _ in answers)}, "shown in:", shown)
print("printed:", os.environ["FROM_SHELL"], "end")

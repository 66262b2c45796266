"""The program in a head's pod, started from its manifest as KubeRay would. Folders stand for containers and volumes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._jobs import store
from ansible_collections.rayfleet.cluster.plugins.module_utils._kubernetes import additions, manifests, mirror, on_head
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import program
from kube_driver import eventually, pod_specs, ray, wish

KEPT = ".rayfleet/homes/ray"


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


class Head:
    def __init__(self, top):
        self.root, self.layer, self._program, self._shell = top / "volume", top / "layer", top / "run.pyz", None
        self.home = self.layer / "home"
        self.root.mkdir()
        self._program.write_bytes(program.archive())

    def _local(self, line):
        return line.replace(on_head.PROGRAM, str(self._program))

    def start(self, image=(), working="home", mounts=(), disk_bytes=2**30, has_claim=True, container=(), **file):
        """A new container, after the last one was killed."""
        self.kill()
        shutil.rmtree(self.layer, ignore_errors=True)
        put(self.layer, {f"{working}/.profile": "", "home/.profile": "", **dict(image)})
        mounts = [{"name": "rayfleet-jobs", "mountPath": str(self.root)}, *mounts]
        self.manifest = ray(head={"container": {"volumeMounts": mounts, **dict(container)}}, **file)
        if has_claim:
            additions.use_claim(pod_specs(self.manifest)["head"], "claim")
        self.container = pod_specs(self.manifest)["head"]["containers"][0]
        env = {each["name"]: each.get("value", str(disk_bytes)) for each in self.container["env"]}
        env.update(HOME=str(self.home), PATH=f"{Path(sys.executable).parent}:{os.defpath}")
        self._options = {"cwd": self.layer / working, "env": env}
        line = self._local(" ".join(self.container["args"]))
        self._shell = subprocess.Popen(["bash", "-c", line], **self._options, start_new_session=True)
        self._shell.wait()

    def save(self):
        words = map(self._local, self.container["lifecycle"]["preStop"]["exec"]["command"])
        return on_head.Saved(*json.loads(subprocess.check_output(words, **self._options)))

    def run_job(self):
        job = {"runtime_env": {}, "metadata": {"job_submission_id": "job"}}
        self._options["env"]["RAY_JOB_CONFIG_JSON_ENV_VAR"] = json.dumps(job)
        return subprocess.call(self._local(self.manifest["spec"]["entrypoint"]), shell=True, **self._options)

    def kill(self):
        if self._shell:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell = None


@pytest.fixture
def head(tmp_path):
    made = Head(tmp_path)
    yield made
    made.kill()


def test_what_jobs_write_is_copied_unasked_and_comes_back_beside_the_images_files(head):
    head.start({"home/code/main.py": "1", "home/code/dropped.py": "1", "home/conda/conda-meta/a": ""})
    put(head.home, {"code/out": "a", "ray_results/b": "b", ".aws/credentials": "secret", "conda/lib": "c"})
    written = (head.home / "code/out").stat().st_mtime_ns
    eventually(lambda: files(head.root / KEPT) == {"code/out": "a", "ray_results/b": "b"})
    head.start({"home/code/main.py": "2"})
    assert files(head.home) == {".profile": "", "code/main.py": "2", "code/out": "a", "ray_results/b": "b"}
    assert (head.home / "code/out").stat().st_mtime_ns == written
    assert head.save().given == [str(head.home / "code/main.py")]


def test_a_file_that_the_next_image_is_in_the_way_of_is_set_aside(head, tmp_path):
    head.start({"home/settings": "1"})
    put(head.home, {"settings": "mine", "out/a": "a", "data/b": "b"})
    head.save()
    head.start({"home/settings": "2", "home/out": "a file"}, mounts=[{"name": "d", "mountPath": f"{head.home}/data"}])
    assert files(head.home) == {".profile": "", "settings": "2", "out": "a file"}
    assert files(head.root / "earlier-home") == {"settings": "mine", "out/a": "a", "data/b": "b"}


def test_what_a_job_has_deleted_or_replaced_does_not_come_back(head, tmp_path):
    head.start()
    put(head.home, {"old/checkpoint": "1", "becomes-a-folder": "1"})
    put(tmp_path, {"outside/a": "theirs"})
    (head.home / "link").symlink_to(tmp_path / "outside")
    head.save()
    shutil.rmtree(head.home / "old")
    for name in ("becomes-a-folder", "link"):
        (head.home / name).unlink()
    put(head.home, {"becomes-a-folder/a": "2", "link/a": "2"})
    assert not head.save().unkept
    assert files(head.root / KEPT) == {"becomes-a-folder/a": "2", "link/a": "2"}
    assert files(tmp_path / "outside") == {"a": "theirs"}


def test_the_users_home_is_kept_as_a_folder_of_its_own_if_the_image_works_elsewhere(head):
    head.start(working="home/app")
    put(head.home, {"ray_results/a": "a", "app/b": "b"})
    head.save()
    assert files(head.root / "user-home-ray") == {"ray_results/a": "a"} and files(head.root / KEPT) == {"b": "b"}
    head.start(working="home/app")
    assert {"ray_results/a": "a", "app/b": "b"}.items() <= files(head.home).items()


def test_a_home_in_a_volume_of_the_users_is_not_copied(head):
    head.start(mounts=[{"name": "mine", "mountPath": str(head.layer)}])
    put(head.home, {"a": "a"})
    assert head.save() == (None, [], [], []) and not files(head.root / KEPT)


def test_a_copy_that_has_not_been_put_back_is_reported_and_left_alone(head):
    head.start()
    put(head.home, {"a": "a"})
    head.save()
    head.kill()
    assert "earlier head's home" in eventually(lambda: head.save().missed)[0] and files(head.root / KEPT) == {"a": "a"}


def test_a_ray_job_is_saved_before_it_ends_and_the_next_attempt_starts_from_the_image(head):
    job = {"vars": {"ray_entrypoint": "mkdir out && echo 'a $b' > out/a && exit 3 # c"}}
    for _ in range(2):
        head.start(**job)
        assert head.run_job() == 3 and files(head.root / KEPT) == {"out/a": "a $b\n"}
    assert files(head.root / "earlier-home") == {"out/a": "a $b\n"}


def test_a_job_of_submit_still_runs_after_a_ray_job_has_put_its_program_in_the_runners_place(head):
    head.start(vars={"ray_entrypoint": "true"})
    assert head.run_job() == 0 and (head.root / "job").is_dir()
    del head._options["env"]["RAY_JOB_CONFIG_JSON_ENV_VAR"]
    store.prepare(head.root, "save", True, "", "")
    assert subprocess.call(["python", head.root / store.RUNNER, "save", "exit 3"], **head._options) == 3


def test_files_that_may_have_got_the_head_evicted_are_not_all_put_back(head):
    head.start(disk_bytes=100)
    put(head.home, {"large": "x" * 101, "small": "1"})
    head.save()
    head.start(disk_bytes=100)
    assert files(head.home) == {".profile": "", "small": "1"} and list(files(head.root / "earlier-home")) == ["large"]


def test_a_copy_in_an_empty_dir_never_brings_the_pod_to_its_limit(head):
    head.start(disk_bytes=100, has_claim=False)
    put(head.home, {"small": "1"})
    assert not head.save().unkept and files(head.root / KEPT) == {"small": "1"}
    put(head.home, {"large": "x" * 60})
    assert "ephemeral storage" in head.save().unkept[0] and not files(head.root / KEPT)


def test_a_file_that_is_being_written_anew_keeps_its_earlier_copy(head):
    head.start()
    put(head.home, {"model": "the first"})
    head.save()
    with (head.home / "model").open("w") as file:
        print("the", end="", file=file, flush=True)
        assert "being written" in head.save().unkept[0] and files(head.root / KEPT) == {"model": "the first"}
        file.write(" 2nd")
    assert not head.save().unkept and files(head.root / KEPT) == {"model": "the 2nd"}


def test_the_last_copy_is_made_before_the_users_own_hook(head):
    head.start(container={"lifecycle": {"preStop": {"exec": {"command": ["cp", f"{head.root / KEPT}/a", "seen $a"]}}}})
    put(head.home, {"a": "1"})
    head.save()
    assert (head.home / "seen $a").read_text() == "1"


def test_neither_the_volume_nor_the_nodes_disk_is_filled(tmp_path, monkeypatch):
    def begun(source):
        (tmp_path / source).mkdir()
        made = mirror.Mirror(
            tmp_path / "volume", tmp_path / source, tmp_path / "volume" / KEPT, "home", [], mirror.Allowance()
        )
        made.begin(restores=True)
        return made

    disk = SimpleNamespace(total=100, free=30)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    (tmp_path / "volume" / KEPT).mkdir(parents=True)
    first = begun("first")
    put(tmp_path / "first", {"small": "1", "medium": "1234", "large": "123456789"})
    [line] = first.save()
    assert "large has no current copy" in line
    disk.free = 22
    begun("second")
    assert files(tmp_path / "second") == {"small": "1"} and files(tmp_path / "volume/earlier-home") == {
        "medium": "1234"
    }


@pytest.mark.parametrize(
    "file",
    [
        {"head": {"container": {"command": ["sh", "-c"], "args": ["ray start --head --block"]}}},
        {"head": {"container": {"args": ["./start"]}}, "annotations": {"ray.io/overwrite-container-cmd": "true"}},
    ],
)
def test_a_command_that_starts_ray_by_itself_is_left_as_it_is(file):
    assert pod_specs(ray(**file))["head"]["containers"][0]["args"] == file["head"]["container"]["args"]


@pytest.mark.parametrize(
    "given",
    [{"ray_runtime_env": {"image_uri": "other"}}, {"ray_env_vars": {"RAY_JOB_ALLOW_DRIVER_ON_WORKER_NODES": "1"}}],
)
def test_an_entrypoint_that_may_start_where_the_program_is_not_is_left_as_it_is(given):
    assert ray(vars={"ray_entrypoint": "true", **given})["spec"]["entrypoint"] == "true"


def test_the_head_of_a_run_gets_its_home_back_and_has_time_for_that():
    desired = wish(vars={"ray_entrypoint": "supervise"})
    desired.for_run = True
    job = manifests.ray(desired)
    [container] = pod_specs(job)["head"]["containers"]
    [config] = [json.loads(each["value"]) for each in container["env"] if each["name"] == on_head.VARIABLE]
    assert config["restores"] and "startupProbe" in container and job["spec"]["entrypoint"] == "supervise"

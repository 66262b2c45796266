"""A job's results are kept, and running work is not ended unasked. The tests run in order, on one cluster."""

import json
import os
import re
import shutil
import time

import pytest
from ssh_cluster import ROOT, run

# After this long, Ray's task list has written off the method of an actor whose caller has gone.
WRITTEN_OFF_SECONDS = 65
seen = {}


def folder_in(done):
    return re.search(r"Its files are in (\S+) on the head", done.text)[1]


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_job_gets_the_files_that_git_would_keep_and_a_linked_folder(cluster, tmp_path):
    project, library = shutil.copytree(ROOT / "tests/contract/job", tmp_path / "project"), tmp_path / "library"
    library.mkdir()
    (library / "shared.py").touch()
    (project / "library").symlink_to(library)
    (project / ".gitignore").write_text("*.csv\n!small.csv\n")
    for name in ("big.csv", "small.csv"):
        (project / name).touch()
    done = cluster.submit("echo has: *.csv library/* && python actor.py start", "crawl", project)
    seen["actor"] = time.monotonic()
    assert "has: small.csv library/shared.py" in done.text


def test_a_job_runs_in_a_folder_that_keeps_its_results_and_not_its_code(cluster):
    done = cluster.submit("python train.py first", "night")
    assert "the driver reads: score of first" in done.text
    seen["night"] = folder_in(done)
    assert cluster.shell(f"cd {seen['night']}; find . -type f | sort") == "./results/model.pt ./results/score.txt"


def test_an_id_that_is_in_use_is_refused_by_name(cluster):
    done = cluster.submit("true", "night", ok=False)
    assert "ray_job_id is 'night', and the cluster has a job with that id already (SUCCEEDED)." in done.text
    assert not done.changed


def test_pull_fetches_from_the_latest_job_or_the_named_one(cluster):
    failed = cluster.submit("mkdir results; printf second > results/model.pt; exit 3", "day", ok=False)
    assert "exit code 3" in failed.text
    seen["day"] = folder_in(failed)
    assert files(cluster.pull("results")[1]) == {"results/model.pt": "second"}
    assert files(cluster.pull("results/*.pt", ray_job_id="night")[1]) == {"model.pt": "first"}


def test_pull_never_takes_another_job_s_file_for_the_missing_one(cluster):
    done, dest = cluster.pull("results/score.txt", ok=False)
    assert "These jobs have it, and ray_job_id chooses one: night." in done.text and not files(dest)


def test_running_work_stops_down_and_a_restart_and_is_named(cluster):
    cluster.submit("printf partial > progress.txt; sleep 3600", "long", ray_detach=True)
    for playbook, change in (("down", {}), ("up", cluster.restart)):
        done = cluster.play(playbook, ok=False, **change)
        assert "would end these jobs: long." in done.text and "ray_force=true" in done.text
        assert not done.changed
    assert cluster.jobs()["long"] == "RUNNING"


def test_the_guard_serves_a_playbook_of_the_user_s_own(cluster, tmp_path):
    guard = {"settings": "{{ __ray.settings | default(omit) }}", "disruption": {"change": "This play reboots it"}}
    tasks = [
        {"ansible.builtin.import_tasks": str(ROOT / "playbooks/tasks/settings.yml")},
        {"rayfleet.cluster.ray_guard": guard, "become": "{{ __ray.become | default(omit) }}"},
    ]
    play = tmp_path / "own.yml"
    play.write_text(json.dumps([{"hosts": "ray_head:rayfleet_gateway", "gather_facts": False, "tasks": tasks}]))
    refused = run(["ansible-playbook", play, "-i", cluster.inventory()], ok=False)
    assert "This play reboots it, which would end these jobs: long." in refused.text


def test_status_shows_the_folders_and_clear_deletes_only_those_that_it_may(cluster):
    status = cluster.play("status").text
    assert re.search(r"Job folders take [\d.]+ \w+ in \S+: .*night \(19 bytes\)", status), status
    assert "still runs" in cluster.play("submit", ray_job_action="clear", ray_job_id="long", ok=False).text
    assert (
        "Deleted the folders of day: 6 bytes." in cluster.play("submit", ray_job_action="clear", ray_job_id="day").text
    )
    cluster.play("submit", ray_job_action="stop", ray_job_id="long")


def test_a_detached_actor_is_work_while_it_runs_a_method(cluster):
    # Every target reads Ray's task list with the same code, so one of them waits for that.
    if os.environ["CONTRACT_TARGET"] == "local":
        time.sleep(max(seen["actor"] + WRITTEN_OFF_SECONDS - time.monotonic(), 0))
    assert "would end these jobs: detached actor crawler." in cluster.play("down", ok=False).text
    cluster.submit("python actor.py end")


def test_down_keeps_or_fetches_the_results_and_says_what_it_did(cluster):
    big = folder_in(cluster.submit("truncate -s 1100M big.bin; printf home > ~/note.txt", "big"))
    if cluster.erases:
        refused = cluster.play("down", ok=False).text
        assert "big (1.1 GiB)" in refused and "ray_outputs_limit=2GiB" in refused and "ray_force=true" in refused
        assert not cluster.outputs.exists()
    cluster.play("submit", ray_job_action="clear", ray_job_id="big")
    done = cluster.play("down")
    assert re.search(r"Removed the \w+", done.text)
    results = {"results/model.pt": "first", "results/score.txt": "score of first"}
    if cluster.erases:
        assert str(cluster.outputs) in done.text
        expected = {f"night/{name}": text for name, text in results.items()}
        assert files(cluster.outputs) == {**expected, "long/progress.txt": "partial", "home/note.txt": "home"}
    else:
        assert big.removesuffix("/big") in done.text
        assert files(cluster.pull("results", ray_job_id="night")[1]) == results
    again = cluster.play("down")
    assert "nothing" in again.text and not again.changed


@pytest.mark.full
def test_with_the_go_ahead_work_ends_and_its_results_are_still_kept(cluster):
    cluster.submit("printf kept > checkpoint; sleep 3600", "night", ray_detach=True)
    cluster.play("up", ray_force=True, **cluster.restart)
    assert "night" not in cluster.jobs()
    cluster.submit("sleep 3600", "last", ray_detach=True)
    assert "does not wait for these jobs: last." in cluster.play("down", ray_force=True).text
    if cluster.erases:
        assert files(cluster.outputs / "night.2") == {"checkpoint": "kept"}
        assert (cluster.outputs / "night/results/model.pt").read_text() == "first"
    else:
        assert files(cluster.pull(".", ray_job_id="night")[1]) == {"checkpoint": "kept"}

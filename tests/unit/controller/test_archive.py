import subprocess

from ansible_collections.rayfleet.cluster.plugins.plugin_utils._archive import job_files


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_environments_and_excludes_stay_behind(tmp_path):
    make(tmp_path, "a.py", "pkg/b.py", "pkg/data/c", "data/d", ".venv/e", "pkg/f.csv")
    assert job_files(tmp_path, ["/data/", "*.csv"]) == ["a.py", "pkg/b.py", "pkg/data/c"]


def test_what_git_ignores_stays_behind_unless_it_is_the_folder_itself(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    make(tmp_path, "new.py", "build/job.py")
    (tmp_path / ".gitignore").write_text("build/\n")
    assert job_files(tmp_path) == [".gitignore", "new.py"]
    assert job_files(tmp_path / "build") == ["job.py"]

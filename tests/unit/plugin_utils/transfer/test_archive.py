"""Which files `submit` and ray_file_mounts send. Real git is the judge."""

import os
import random
import subprocess
import zipfile

import pytest
from ansible.utils.display import Display
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import job_request
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer import archive as transfer_archive
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer import file_mounts
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._transfer.archive import job_files

# No `a**/b`: some versions of git let that cross folders, against their own manual.
NAMES = ["a", "b", "ab", "a.log", "B", "1", "é", "a b", "a ", "#a", "!a", "[a]", "]", "-", "*", "a\t"]
GLOBS = [
    "*",
    "**",
    "?",
    "??",
    "*.log",
    "a*",
    "*b",
    "?**",
    "**b",
    "***",
    "[ab]",
    "[!a]",
    "[^a]*",
    "[a-c]",
    "[b-a]",
    "[]]",
]
GLOBS += ["[a-]", "[[:upper:][:digit:]]", "[[:no:]a]", "[\\]a]", "[a", "a\\", "a\\ ", "\\#a", "\\!a", "\\*", "\\[a]"]
GLOBS += ["[!]]", "[[:a]", "[--1]", "[[]a]"]
ROUNDS = int(os.environ.get("RAYFLEET_IGNORE_ROUNDS", 150))


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(Display(), "warning", said.append)
    return said


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def git(folder, *words):
    return subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True).stdout


def git_lists(folder, *options):
    return sorted(os.fsdecode(git(folder, "ls-files", "-zco", "--exclude-standard", *options)).split("\0")[:-1])


def mounted(folder, excludes=()):
    entries = file_mounts.Source(str(folder), (*excludes, ".git"), (".gitignore",)).entries()
    return sorted(name.removeprefix("tree/") for name, _, _ in entries if not name.endswith("/"))


def a_pattern(dice):
    parts = [dice.choice(dice.choice([NAMES, GLOBS, ["*", "**"]])) for _ in range(dice.choice([1, 1, 1, 2, 2, 3]))]
    return dice.choice(["", "", "!"]) + dice.choice(["", "", "/"]) + "/".join(parts) + dice.choice(["", "", "/"])


def an_ignore_file(dice):
    """As editors save them: with a byte order mark, Windows' line ends, stray spaces, or no last line end."""
    end = dice.choice(["\n", "\r\n"])
    lines = [a_pattern(dice) + dice.choice(["", "", "  "]) for _ in range(dice.randint(1, 5))]
    return (dice.choice(["", "\ufeff"]) + end.join(lines) + dice.choice(["", end, f"{end}# a{end}{end}"])).encode()


def grow(dice, folder, depth=0):
    for name in dice.sample(NAMES, 6):
        if depth < 2 and dice.random() < 0.4:
            (folder / name).mkdir()
            grow(dice, folder / name, depth + 1)
        else:
            (folder / name).touch()
    if not depth or dice.random() < 0.4:
        (folder / ".gitignore").write_bytes(an_ignore_file(dice))


def test_jobs_and_mounts_choose_the_files_that_git_does(tmp_path):
    left_out = 0
    for seed in range(ROUNDS):
        dice, folder = random.Random(seed), tmp_path / str(seed)
        folder.mkdir()
        grow(dice, folder)
        excludes = [pattern for pattern in [a_pattern(dice)] if seed % 2 and pattern[0] != "#" and pattern[-1] != " "]
        outside_a_repository = job_files(folder, excludes), mounted(folder, excludes)
        git(folder, "init", "--template=")
        wanted = git_lists(folder, *(f"--exclude={pattern}" for pattern in excludes))
        assert (*outside_a_repository, job_files(folder, excludes)) == (wanted,) * 3, seed
        left_out += len(wanted) < git(folder, "ls-files", "-zo").count(b"\0")
    assert left_out > ROUNDS / 2


def test_a_job_follows_all_that_its_repository_says(tmp_path):
    git(tmp_path, "init")
    names = ["job.py", "a.log", "forced.log", "a.bak", "a.swp", "out/forced", "out/other", "top"]
    make(tmp_path / "src", *names)
    (tmp_path / ".gitignore").write_text("*.log\n/src/out\n/top\n")
    (tmp_path / ".git/info/exclude").write_text("*.bak\n")
    (tmp_path / "mine").write_text("*.swp\n")
    git(tmp_path, "config", "core.excludesFile", str(tmp_path / "mine"))
    git(tmp_path, "add", "--force", "src/forced.log", "src/out/forced")
    assert job_files(tmp_path / "src") == git_lists(tmp_path / "src") == ["forced.log", "job.py", "out/forced", "top"]
    assert job_files(tmp_path / "src", ["forced*", "!a.bak"]) == ["a.bak", "job.py", "top"]

    make(tmp_path / "src/library", "its.log", "its.tmp")
    git(tmp_path / "src/library", "init")
    (tmp_path / "src/library/.git/info/exclude").write_text("*.tmp\n")
    assert [name for name in job_files(tmp_path / "src") if "its" in name] == ["library/its.log"]


def test_environments_and_excludes_stay_behind(tmp_path):
    make(tmp_path, "a.py", "pkg/b.py", "pkg/data/c", "data/d", ".venv/e", "pkg/f.csv")
    assert job_files(tmp_path, ["/data/", "*.csv"]) == ["a.py", "pkg/b.py", "pkg/data/c"]


def test_what_git_ignores_stays_behind_unless_it_is_the_folder_itself(tmp_path):
    git(tmp_path, "init")
    make(tmp_path, "new.py", "build/job.py")
    (tmp_path / ".gitignore").write_text("build/\n")
    assert job_files(tmp_path) == [".gitignore", "new.py"]
    assert job_files(tmp_path / "build") == ["job.py"]


@pytest.mark.parametrize("in_a_repository", [False, True])
def test_a_jobs_linked_folder_is_sent_or_named(tmp_path, warnings, in_a_repository):
    make(tmp_path, "job/main.py", "common/util.py", "store/rows")
    links = {"job/lib": "../common", "job/data": "../store", "job/gone": "nowhere", "common/back": "../job"}
    for link, target in {**links, "job/self": "self"}.items():
        (tmp_path / link).symlink_to(target)
    if in_a_repository:
        git(tmp_path / "job", "init")
        git(tmp_path / "job", "add", ".")
    assert job_files(tmp_path / "job", ["data/"]) == ["lib/util.py", "main.py"]
    assert len(warnings) == 1 and all(f"{name} (a link" in warnings[0] for name in ("data", "gone", "lib/back", "self"))


def test_a_mounts_link_that_leads_out_of_it_is_named(tmp_path, warnings):
    make(tmp_path, "app/v1/main.py", "common/util.py")
    (tmp_path / "app/lib").symlink_to("../common")
    (tmp_path / "app/current").symlink_to("v1")
    file_mounts.pack(file_mounts.Source(str(tmp_path / "app"), (), ()), tmp_path / "app.zip")
    assert len(warnings) == 1 and "lib (sent as a link to ../common" in warnings[0] and "current" not in warnings[0]


def pack(folder, archive):
    settings = {"working_dir": str(folder), "job_id": None, "job_secrets_from_env": []}
    job_request.build(settings, "true", None, None, {})[1].pack(str(archive))


def test_an_oversize_folder_is_refused_before_it_is_packed(tmp_path):
    make(tmp_path / "job", "main.py", "data/0")
    (tmp_path / "job/data/0").write_bytes(random.Random(0).randbytes(2**20))
    for number in range(1, 130):
        os.link(tmp_path / "job/data/0", tmp_path / f"job/data/{number}")
    with pytest.raises(InputError, match=r"biggest parts are data/ \(130.0 MiB\), main.py .*ray_runtime_env.excludes"):
        pack(tmp_path / "job", tmp_path / "job.zip")
    assert not (tmp_path / "job.zip").exists()


def test_a_folder_that_packs_small_enough_is_sent(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer_archive, "MAX_JOB_BYTES", 2**20)
    make(tmp_path / "job", "table.csv")
    (tmp_path / "job/table.csv").write_text("1,2,3\n" * 2**20)
    pack(tmp_path / "job", tmp_path / "job.zip")
    assert zipfile.ZipFile(tmp_path / "job.zip").namelist() == ["table.csv"]

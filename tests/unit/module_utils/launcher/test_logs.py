import os

from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher.logs import prune


def session(root, day, **logs):
    folder = root / f"session_2026-01-{day:02}_00-00-00"
    for part in ("logs", "sockets", "runtime_resources"):
        (folder / part).mkdir(parents=True)
    (folder / "sockets/raylet").touch()
    for age, (name, size) in enumerate(logs.items()):
        (folder / "logs" / name).write_bytes(bytes(size))
        os.utime(folder / "logs" / name, (day * 100 + age,) * 2)
    return folder


def test_old_sessions_go_and_the_live_one_keeps_its_sockets(tmp_path):
    sessions = [session(tmp_path, day, raylet=10) for day in range(1, 6)]
    (tmp_path / "session_latest").symlink_to(sessions[-1])
    prune(str(tmp_path), 1000, set)
    assert [folder.exists() for folder in sessions] == [False, False, True, True, True]
    assert os.listdir(sessions[3]) == ["logs"]
    assert (sessions[4] / "sockets/raylet").exists()


def test_the_oldest_closed_logs_go_until_the_rest_fit(tmp_path):
    live = session(tmp_path, 1, raylet=100, dead1=100, dead2=100, dead3=100)
    (tmp_path / "session_latest").symlink_to(live)
    prune(str(tmp_path), 250, lambda: {os.path.realpath(live / "logs/raylet")})
    assert sorted(os.listdir(live / "logs")) == ["dead3", "raylet"]

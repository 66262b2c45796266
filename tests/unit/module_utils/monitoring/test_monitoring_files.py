import pytest
import yaml
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._monitoring import files
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.changes import Changes
from ansible_collections.rayfleet.cluster.plugins.module_utils._system.system import HostError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings.resolve import parse

HEAD = {"dashboard_host": "10.0.0.4", "dashboard_port": 8265, "token": "t0ken" * 8, "dashboards": {"a.json": "{}"}}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "it's: mine #1"


def settings(folder, **given):
    return parse({"ray_monitoring_dir": str(folder), **{f"ray_{name}": item for name, item in given.items()}})


def write(folder, head=(), check=False, on_head=False, **given):
    changes = Changes(check)
    files.write(settings(folder, **given), {**HEAD, **dict(head)}, on_head, changes)
    return changes.diff


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("[!.]*") if path.is_file())


def job(folder):
    return yaml.safe_load((folder / "scrape.yml").read_text())["scrape_configs"][0]


def test_check_mode_shows_the_change_without_the_token_and_a_rerun_changes_nothing(folder):
    diff = write(folder, check=True)
    assert not folder.exists() and diff == write(folder) and "t0ken" not in str(diff)
    assert job(folder)["http_sd_configs"][0]["authorization"]["credentials_file"] == str(folder / "token")
    provider = yaml.safe_load((folder / "grafana.yml").read_text())["providers"][0]
    assert provider["options"]["path"] == str(folder / "dashboards")
    assert write(folder) == []


def test_only_our_own_files_are_replaced_or_removed(folder):
    write(folder)
    (folder / "dashboards/mine.json").write_text("mine")
    with pytest.raises(HostError, match="rayfleet did not write it"):
        write(folder, {"dashboards": {"mine.json": "{}"}})
    with pytest.raises(HostError, match="has the files of ray"):
        write(folder, cluster_name="other")
    write(folder, {"dashboards": {"b.json": "{}"}}, monitoring_servers="grafana")
    assert listing(folder) == ["dashboards/b.json", "dashboards/mine.json", "grafana.yml"]
    files.remove(settings(folder), Changes())
    assert listing(folder) == ["dashboards/mine.json"]


def test_a_dashboard_on_loopback_serves_only_the_head_or_a_tunnel(folder):
    head = {"dashboard_host": "127.0.0.1"}
    with pytest.raises(HostError, match=r"ray_dashboard_host is '127\.0\.0\.1'.*ray_monitoring_url"):
        write(folder, head)
    assert not folder.exists()
    write(folder, head, on_head=True)
    assert job(folder)["http_sd_configs"][0]["url"] == "http://127.0.0.1:8265/api/prometheus/sd"
    write(folder, head, monitoring_url="http://127.0.0.1:9000/")
    assert job(folder)["http_sd_configs"][0]["url"] == "http://127.0.0.1:9000/api/prometheus/sd"


def test_a_cluster_without_a_token_needs_no_login(folder):
    write(folder, {"token": ""})
    assert "authorization" not in str(job(folder)) and "token" not in listing(folder)


@pytest.mark.parametrize(
    "given",
    [
        {"monitoring_servers": ["graphana"]},
        {"monitoring_url": "head:8265"},
        {"monitoring_url": "http://me:secret@head:8265"},
        {"monitoring_interval": 0},
        {"monitoring_dir": "relative"},
        {"monitoring_user": "no-such-account"},
    ],
)
def test_bad_settings_are_named_before_anything_is_written(folder, given):
    with pytest.raises((InputError, HostError), match=f"ray_{next(iter(given))}") as error:
        write(folder, **given)
    assert not folder.exists() and "secret" not in str(error.value)

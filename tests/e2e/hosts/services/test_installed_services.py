"""The verify step of the Molecule scenario `services`, which has installed what these tests use."""

import json
from urllib.parse import quote

import pytest
from browser import EVERYWHERE, chromium, log_in, run_in_new_notebook, run_in_terminal
from ssh_cluster import STATE, Cluster, address, can_connect, sh, until

FILES = "/etc/rayfleet-monitoring/ray"


@pytest.fixture(scope="module")
def page():
    with chromium() as page:
        yield page


@pytest.fixture
def tunnel(tmp_path):
    """`down` closes it."""
    (STATE / "jupyter_token").unlink()
    assert "JupyterLab: http://127.0.0.1:8888/lab" in Cluster(tmp_path, ["head", "worker1"]).play("connect").text
    return "http://127.0.0.1:8888"


def prometheus(query):
    text = sh("worker1", f"curl -s 'http://127.0.0.1:9090/api/v1/query?query={quote(query)}' || true")
    return json.loads(text)["data"]["result"] if text.startswith("{") else []


def test_the_timeline_shows_each_node_and_holds_no_secret(page):
    (path,) = STATE.glob("timeline-*.html")
    page.goto(path.as_uri())
    assert page.requested == [path.as_uri()]
    assert "2 of 2 joined" in page.inner_text("h1")
    for name in ("head", "worker1"):
        row = page.locator(".row", has=page.get_by_title(name, exact=True))
        assert all(row.locator(f".bar.{phase}").first.is_visible() for phase in ("check", "start", "join"))
    assert page.locator(".critical").first.is_visible()
    assert not any(secret in path.read_text() for secret in ("not-for-any-page", (STATE / "token").read_text()))


def test_a_notebook_behind_the_token_runs_tasks_on_every_node(page, tunnel):
    page.requested.clear()
    assert page.request.get(f"{tunnel}/api/contents").status == 403
    page.goto(f"{tunnel}/lab")
    log_in(page, (STATE / "token").read_text())
    page.get_by_text("Invalid credentials").wait_for()
    log_in(page, (STATE / "jupyter_token").read_text())
    assert "answer ['head', 'worker1']" in run_in_new_notebook(page, EVERYWHERE)
    assert f"/opt/ray/bin/ray {address('head')}:6379" in run_in_terminal(page, "echo $(which ray) $RAY_ADDRESS")
    assert [url for url in page.requested if url.startswith("http") and not url.startswith(tunnel)] == []


def test_jupyter_is_private_and_has_left_the_node_as_it_was():
    token = (STATE / "jupyter_token").read_text()
    assert not can_connect("worker1", address("head"), 8888)
    assert token not in sh("head", "journalctl --no-pager; ps -ewwo args; cat /etc/rayfleet/ray/jupyter.json")
    assert sh("head", "stat -c '%a %U' /etc/rayfleet/ray/jupyter_token") == "600 ray-ray"
    assert sh("head", "find /opt/rayfleet/ray/jupyter ! -type l -perm /o+w") == ""
    assert sh("head", "find /opt/ray -maxdepth 4 -name 'jupyter*' -o -maxdepth 4 -name 'ipykernel*'") == ""
    assert sh("head", "ls -d /var/lib/rayfleet/ray/tmp/session_2* | wc -l") == "1"


def test_prometheus_scrapes_every_node_with_the_token():
    def scraped():
        return {series["metric"]["ip"] for series in prometheus('ray_node_cpu_count{ray_io_cluster="ray"}')}

    until(lambda: scraped() == {address("head"), address("worker1")})
    # Debian's own job for a node exporter, which is not installed, may have failed once before ours replaced it.
    until(lambda: {series["value"][1] for series in prometheus('up{ray_io_cluster="ray"}')} == {"1"})
    assert sh("worker1", f"curl -so /dev/null -w '%{{http_code}}' http://{address('head')}:6385/metrics") == "401"
    assert sh("worker1", f"stat -c '%a %U' {FILES}/token") == "600 prometheus"
    assert "SUCCESS" in sh("worker1", f"promtool check config {FILES}/scrape.yml")


def test_the_dashboards_are_those_of_the_running_ray():
    theirs = sh("head", "cd /var/lib/rayfleet/ray/tmp/session_latest/metrics/grafana/dashboards && sha256sum *")
    assert "default_grafana_dashboard.json" in theirs
    assert sh("worker1", f"cd {FILES}/dashboards && sha256sum *") == theirs

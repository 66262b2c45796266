"""JupyterLab through site.yml.

tests/lab/run --hosts 2 --baked -- pytest tests/e2e/hosts/services/test_public_jupyter.py

One cluster serves every test, in this order. Its only node is the head, and worker1 is a stranger.
"""

import pytest
from browser import EVERYWHERE, chromium, log_in, run_in_new_notebook
from lab import api
from ssh_cluster import STATE, Cluster, address, close_connections, node_ids, run, sh, until

CONTROLLER = "10.77.0.1"
UNIT = "rayfleet-ray-jupyter"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=head -keyout {folder}/key -out {folder}/cert"
    run(request.split())
    sh("head", "apt-get update && apt-get install -y ufw && ufw allow 22/tcp && ufw --force enable")
    public = {"public": True, "allowed_cidrs": [CONTROLLER], "tls_cert": f"{folder}/cert", "tls_key": f"{folder}/key"}
    return Cluster(folder, ["head"], ray_jupyter=True, **{f"ray_jupyter_{key}": item for key, item in public.items()})


def status_from(host, target):
    return sh(host, f"curl -skm 3 -o /dev/null -w '%{{http_code}}' https://{target}:8888/api || true")


def pid():
    return sh("head", f"systemctl show -P MainPID {UNIT}")


def test_a_missing_key_is_refused_before_the_host_is_changed(cluster):
    assert "ray_jupyter_tls_key is 'nowhere'" in cluster.up(ok=False, ray_jupyter_tls_key="nowhere").text
    assert sh("head", "ls -d /etc/rayfleet /opt/rayfleet 2>/dev/null || true") == ""


def test_an_allowed_browser_runs_a_notebook_over_tls_and_no_secret_is_printed(cluster):
    output = cluster.up("-vvv", "--diff").output
    token = (STATE / "jupyter_token").read_text()
    key_line = (cluster.path.parent / "key").read_text().splitlines()[1]
    assert token not in output and key_line not in output
    assert f"https://{address('head')}:8888/lab" in output
    with chromium(ignore_https_errors=True) as page:
        page.goto(f"https://{address('head')}:8888/lab")
        log_in(page, token)
        assert "answer ['head']" in run_in_new_notebook(page, EVERYWHERE)


def test_a_stranger_is_turned_away_with_or_without_a_firewall(cluster):
    assert f"from {CONTROLLER} to any port 8888" in sh("head", "ufw show added")
    sh("head", "ufw allow 8888/tcp")
    assert sh("worker1", f"bash -c 'echo > /dev/tcp/{address('head')}/8888' && echo reached") == "reached"
    assert status_from("worker1", address("head")) == "000"
    assert status_from("head", "127.0.0.1") == "200"
    sh("head", "ufw delete allow 8888/tcp")


def test_another_controller_gets_the_token_and_restarts_nothing(cluster):
    token, before = (STATE / "jupyter_token").read_text(), pid()
    (STATE / "jupyter_token").unlink()
    assert cluster.up().changed == set()
    assert ((STATE / "jupyter_token").read_text(), pid()) == (token, before)


def test_a_failed_install_leaves_it_running_and_a_change_restarts_it_but_not_ray(cluster):
    before, nodes = pid(), node_ids()
    assert "no-such-package" in cluster.up(ok=False, ray_jupyter_packages=["no-such-package"]).text
    cluster.vars["ray_jupyter_public"] = False
    assert cluster.up("--check").changed == {"head"}
    assert pid() == before
    cluster.up()
    assert pid() != before and node_ids() == nodes
    assert "8888" not in sh("head", "ufw show added")
    assert sh("head", "ss -Hltn sport = 8888 | awk '{print $4}'") == "127.0.0.1:8888"


def test_it_survives_a_reboot_and_its_removal_keeps_the_notebooks(cluster):
    api.reboot("head")
    close_connections()
    until(lambda: status_from("head", "127.0.0.1") == "200")
    cluster.up(ray_jupyter=False)
    assert (
        sh("head", "find /etc /opt/rayfleet -name cache -prune -o -name pip -prune -o -iname '*jupyter*' -print") == ""
    )
    assert not (STATE / "jupyter_token").exists()
    assert "holds files that jobs wrote" in cluster.play("down").text
    assert sh("head", "ls /var/lib/rayfleet/ray/home") == "Untitled.ipynb"

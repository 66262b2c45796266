"""Ray in the user's image, under real Podman: tests/lab/run --hosts 2 -- pytest tests/e2e/hosts/test_containers.py

One cluster serves every test, in this order.
"""

import signal

import pytest
from in_containers import in_tasks
from lab import api
from lab.registry import LOGIN, prepare
from ssh_cluster import BUILT, Cluster, node_ids, sh, until

HOSTS = ("head", "worker1")
SECRET = "a-secret-of-the-users"
OLDER_RAY = "cd $(python -c 'import ray; print(ray.__path__[0])')/.. && mv ray-*.dist-info ray-2.51.2.dist-info"
EXEC = "/opt/rayfleet/ray/exec"


@pytest.fixture(scope="module")
def cluster(registry, tmp_path_factory):
    for host in HOSTS:
        prepare(host)
        sh(host, "mkdir '/srv/my data'; hostname > '/srv/my data/name'; hostname > /dev/shm/name")
    cluster = Cluster(
        tmp_path_factory.mktemp("cluster"),
        HOSTS,
        **BUILT,
        ray_container_image=registry.push("cpu", "cpu 1"),
        ray_container_login=LOGIN,
        ray_container_mounts=["/srv/my data:/data:ro"],
        ray_container_options=["--env 'GREETING=100% $HOME'"],
        ray_pip_packages=["cowsay"],
        ray_env_vars={"KEY": SECRET},
        ray_setup_commands=["printf $KEY | wc -c >> /prepared"],
        ray_eviction_watch=True,
    )
    cluster.hosts["worker1"] = {"ray_container_image": registry.push("gpu", "gpu 1")}
    cluster.first = cluster.up("-vvv", "--diff")
    return cluster


def test_tasks_run_in_each_hosts_image_with_what_the_user_added(cluster):
    seen = in_tasks(
        "cat /edition; echo; cat /data/name /dev/shm/name /prepared; echo $FROM_IMAGE $GREETING $KEY; id -u;"
        "python -m cowsay --version; test -w /data || echo read-only; ls -d $(dirname $RAYFLEET_EVICTION_NOTICE)"
    )
    for host, edition in zip(HOSTS, ("cpu 1", "gpu 1")):
        assert seen[host] == [
            *(edition, host, host, str(len(SECRET)), f"yes 100% $HOME {SECRET}", sh(host, "id -u ray-ray")),
            *("6.1", "read-only", "/run/rayfleet-ray-eviction"),
        ]
        assert sh(host, "ls /prepared /edition || true") == ""


def test_no_secret_is_shown_or_kept_in_an_image(cluster):
    look = "journalctl --no-pager; ps axww; podman inspect $(podman images -aq) rayfleet-ray"
    shown = cluster.first.output + "".join(sh(host, look) for host in HOSTS)
    assert "FROM_IMAGE" in shown and SECRET not in shown and LOGIN["password"] not in shown
    assert (
        sh("worker1", f"grep -rlE '{LOGIN['password']}|\"auths\"' /etc /root /run/containers /run/user || true") == ""
    )


def test_exec_passes_on_input_variables_signals_and_the_exit_status(cluster):
    done = api.execute("head", f"ONE=1 TWO=2 {EXEC} -e ONE sh -c 'cat; echo $ONE$TWO; exit 7'", "in ", check=False)
    assert (done.stdout, done.returncode) == ("in 1\n", 7)
    waiting = "trap 'echo ended; exit 3' TERM; touch ready; while :; do sleep 0.1; done"
    script = f'{EXEC} sh -c "{waiting}" & until rm ~ray-ray/ready; do sleep 0.1; done; kill $!; wait $!'
    done = api.execute("head", script, check=False, timeout=60)
    assert (done.stdout, done.returncode) == ("ended\n", 3)


def test_a_rerun_changes_nothing_and_reloads_nothing_though_the_tag_has_moved(cluster, registry):
    registry.push("gpu", "gpu 2")
    before, reloads = node_ids(), "journalctl _PID=1 | grep -c Reloading || true"
    reloaded = sh("worker1", reloads)
    assert cluster.up().changed == set()
    assert (node_ids(), sh("worker1", reloads)) == (before, reloaded)


def test_a_missing_image_names_the_host_and_leaves_the_cluster_running(cluster):
    before = node_ids()
    run = cluster.up(ok=False, ray_container_image=cluster.vars["ray_container_image"] + "-absent")
    assert "[head]" in run.text and "Cannot pull" in run.text and "manifest unknown" in run.text
    assert node_ids() == before


def test_a_node_whose_engine_is_killed_comes_back_and_a_stop_is_clean(cluster):
    before = node_ids()
    sh("worker1", f"systemctl kill --kill-who=main --signal={signal.SIGKILL} ray-ray")
    until(lambda: len(set(node_ids().values()) - set(before.values())) == 1)
    sh("worker1", "systemctl stop ray-ray")
    assert sh("worker1", "systemctl show --value --property=Result ray-ray; podman ps -aq") == "success"


@pytest.mark.full
def test_a_later_worker_gets_the_heads_digest_until_the_user_follows_the_tag(cluster):
    sh("worker1", "podman rmi --all --force")
    cluster.up("--limit=worker1")
    assert in_tasks("cat /edition") == {"head": ["cpu 1"], "worker1": ["gpu 1"]}
    head = node_ids()[api.hosts()["head"]["address"]]
    cluster.up(ray_container_pull="always")
    assert in_tasks("cat /edition") == {"head": ["cpu 1"], "worker1": ["gpu 2"]}
    assert head in node_ids().values()
    cluster.everywhere()


@pytest.mark.full
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ray_container_login": {**LOGIN, "password": "wrong"}, "ray_container_pull": "always"}, "unauthorized"),
        ({"ray_container_options": ["--no-such-option"]}, "unknown flag: --no-such-option"),
        ({"ray_container_mounts": ["/absent"]}, "ray_container_mounts names /absent"),
        ({"ray_setup_commands": ["echo on fire; exit 3"]}, "on fire"),
        ({"ray_setup_commands": [OLDER_RAY]}, "with 2.51.2, which has no tokens"),
        ({"ray_pip_packages": ["no-such-package"]}, "Cannot add"),
    ],
)
def test_a_bad_setting_fails_with_the_tools_words_and_restarts_nothing(cluster, change, words):
    before = node_ids()
    run = cluster.up(ok=False, **change)
    assert "[head]" in run.text and words in run.text
    assert node_ids() == before


def test_down_removes_our_containers_and_layers_and_keeps_the_users_image(cluster):
    cluster.play("down")
    for host in HOSTS:
        assert sh(host, "podman ps -aq; ls -d /opt/rayfleet /etc/rayfleet /run/rayfleet-* || true") == ""
        assert "rayfleet" not in sh(host, "podman images")
    assert "team/ray" in sh("head", "podman images")


@pytest.mark.full
def test_docker_runs_a_head_and_its_jupyterlab_from_an_image_that_has_no_ray(cluster, registry):
    del cluster.hosts["worker1"]
    cluster.vars.update(ray_container_engine="docker", ray_container_image=registry.push("plain", "plain", False))
    cluster.up(ray_jupyter=True)
    assert in_tasks("cat /edition; echo; cat /prepared") == {"head": ["plain", str(len(SECRET))]}
    assert sh("head", f"{EXEC} id -u") == sh("head", "id -u ray-ray")
    assert sh("head", "docker ps --format '{{.Names}}'") == "rayfleet-ray"
    cluster.play("down")
    assert sh("head", "docker ps -aq; docker images | grep rayfleet || true") == ""

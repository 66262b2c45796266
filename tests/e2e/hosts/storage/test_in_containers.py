"""The shared folder under real Podman, which starts the node's container before the folder is mounted."""

from in_containers import in_tasks
from lab.registry import LOGIN, prepare
from ssh_cluster import BUILT, Cluster, fresh_hosts, sh

HOSTS = ("head", "worker1")


def test_tasks_in_containers_write_to_the_shared_folder(registry, tmp_path):
    fresh_hosts()
    for host in HOSTS:
        prepare(host)
    image = registry.push("cpu", "cpu 1")
    cluster = Cluster(
        tmp_path, HOSTS, **BUILT, ray_container_image=image, ray_container_login=LOGIN, ray_shared_storage=True
    )
    cluster.up()
    assert in_tasks("mktemp -p ~/ray_results >/dev/null && echo made") == {host: ["made"] for host in HOSTS}
    assert sh("head", "ls /srv/rayfleet/ray/shared/ray_results | wc -l") == "2"
    cluster.play("down")
    assert sh("worker1", "ls /srv; grep -c fuse.sshfs /proc/mounts || true") == "0"
    assert sh("head", "ls /srv/rayfleet/ray/shared/ray_results | wc -l") == "2"
    cluster.play("sync", ray_pull="ray_results", ray_sync_dest=str(tmp_path))
    assert len(list(tmp_path.glob("ray_results/*"))) == 2

"""`down` on hosts that are full, and that have the user's own folders below ours."""

from lab import api
from ssh_cluster import HOSTS, Cluster, sh

_DATA = "/var/lib/rayfleet/ray"
_MOUNTS = (f"{_DATA}/tmp/data", "/opt/rayfleet/ray/cache/data")
_THEIRS = "find /srv/theirs -printf '%p %u %s\\n' | sort"


def test_down_works_on_full_disks_leaves_mounts_and_says_so(cluster, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text("pass")
    cluster = Cluster(tmp_path, HOSTS[:2], ray_file_mounts={"/srv/app": str(tmp_path / "app")})
    sh("head", "mkdir -p /srv/theirs/deep; echo rows > /srv/theirs/deep/data.csv")
    before = sh("head", _THEIRS)
    # The folder is root's at first, so Ray's account has to be given all that is in it.
    for point in _MOUNTS:
        sh("head", f"mkdir -p {point}; mount --bind /srv/theirs {point}")
    cluster.up()
    sh("head", f"ln -s /srv/theirs {_DATA}/link")
    sh("worker1", f"cd {_DATA}; mkdir checkpoints; echo weights | tee home/model checkpoints/model")
    cluster.vars["ansible_pipelining"] = False
    for host in cluster.hosts:
        api.disk(host, f"{int(sh(host, 'df --output=used -BM / | tail -1').strip('M ')) + 20}M")
        assert "No space left" in api.execute(host, "cat /dev/zero > /big", check=False).stderr

    said = cluster.play("down").text
    assert sh("head", _THEIRS) == before
    assert "Removed the cluster ray from head, worker1: the node" in said
    assert f"Left on head, because it is a mount: {_MOUNTS[1]}, {_MOUNTS[0]}" in said
    assert f"Left on worker1, because it holds files that jobs wrote: {_DATA}/checkpoints, {_DATA}/home" in said
    for host in cluster.hosts:
        assert sh(host, "pgrep -x raylet; getent passwd ray-ray; ls -d /etc/rayfleet /srv/app; true") == ""
    again = cluster.play("down")
    assert again.changed == set() and "nothing of the cluster ray to remove on head, worker1" in again.text

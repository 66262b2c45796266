import os
import re

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.module_utils._launcher import storage
from ansible_collections.rayfleet.cluster.plugins.module_utils._storage import buckets, sftp
from ansible_collections.rayfleet.cluster.plugins.module_utils._system import units
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve


def test_each_end_has_its_own_key_and_the_token_decides_both():
    keys = [sftp.public_key(token, end) for token in ("a" * 64, "b" * 64) for end in ("server", "client")]
    assert len(set(keys)) == 4 and all(key.startswith("ecdsa-sha2-nistp256 ") for key in keys)
    assert sftp.public_key("a" * 64, "server") == keys[0]


@pytest.mark.parametrize(
    ("url", "given", "name", "options"),
    [
        ("s3://data/set", {"AWS_DEFAULT_REGION": "eu-west-1"}, ":s3:data/set", {"RCLONE_S3_REGION": "eu-west-1"}),
        ("s3://data", {"AWS_ENDPOINT_URL": "https://s3.example"}, ":s3:data", {"RCLONE_S3_PROVIDER": "Other"}),
        ("gs://data/set", {}, ":gcs:data/set", {"RCLONE_GCS_BUCKET_POLICY_ONLY": "true"}),
        (
            "https://store.blob.core.windows.net/box/set/",
            {},
            ":azureblob:box/set",
            {"RCLONE_AZUREBLOB_ACCOUNT": "store", "RCLONE_AZUREBLOB_USE_MSI": "true"},
        ),
        ("s3://data", {"RCLONE_DIR_CACHE_TIME": "1h"}, ":s3:data", {"RCLONE_DIR_CACHE_TIME": "1h"}),
    ],
)
def test_a_url_becomes_a_remote_of_rclone(url, given, name, options):
    settings = resolve.parse({"ray_bucket_mounts": {"/mnt//data/": url}})
    remote = buckets.remote(settings["bucket_mounts"]["/mnt/data"], given)
    assert remote.name == name and options.items() <= remote.variables.items()


def test_root_s_rclone_gets_no_variable_that_loads_code_and_asks_no_proxy_for_its_identity():
    given = {"LD_PRELOAD": "/tmp/x.so", "AWS_CONFIG_FILE": "/tmp/config", "https_proxy": "http://proxy:3128"}
    variables = buckets.remote("gs://data", given).variables
    assert variables.keys() & given.keys() == {"https_proxy"}
    assert "169.254.169.254" in variables["no_proxy"].split(",")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ray_bucket_mounts": {"data": "s3://data"}}, "Give a full path"),
        ({"ray_bucket_mounts": {"/var/lib/rayfleet/ray/jobs": "s3://data"}}, "Give a full path of your own"),
        ({"ray_bucket_mounts": {"/mnt/a": "s3://one", "/mnt/a/b": "s3://two"}}, "apart from /mnt/a"),
        ({"ray_bucket_mounts": {"/mnt/a": "hdfs://host/data"}}, "Use s3://BUCKET/PATH"),
        ({"ray_bucket_mounts": {"/mnt/a": "s3://key:hunter2@data"}}, "s3://********@data"),
        ({"ray_bucket_mounts": {"/mnt/a": "https://store.blob.core.windows.net/box?sig=hunter2"}}, "box?..."),
        ({"ray_bucket_mounts": {"/mnt/a": "s3://data"}, "ray_file_mounts": {"/mnt/a/b": "."}}, "apart from /mnt/a"),
        ({"ray_shared_storage": True, "ray_file_mounts": {"/srv/rayfleet/ray/shared/b": "."}}, "with sync"),
        ({"ray_shared_storage": True, "ray_auth_mode": "disabled"}, "needs the cluster's token"),
        ({"ray_shared_storage": True, "ray_dashboard_port": 6392}, "needs port 6392"),
        ({"ray_shared_storage": True, "ray_service": "user"}, "a mount needs root"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        resolve.place(resolve.parse(given), is_head=True, embedded=False)
    assert "hunter2" not in str(caught.value)


def test_a_unit_s_command_keeps_the_user_s_text():
    assert units.command(["/bin/x", 'a "b" $C %n \\']) == r'/bin/x "a \"b\" $$C %%n \\"'


@pytest.mark.parametrize("is_head", [True, False])
def test_earlier_results_are_never_lost_to_the_link(tmp_path, monkeypatch, is_head):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home/ray_results/run").mkdir(parents=True)
    (tmp_path / "shared").mkdir()
    for _ in range(2):
        storage.link_results(str(tmp_path / "shared"), is_head)
    assert os.readlink(tmp_path / "home/ray_results") == str(tmp_path / "shared/ray_results")
    assert len(list(tmp_path.glob("shared/ray_results/run" if is_head else "home/ray_results-until-*/run"))) == 1

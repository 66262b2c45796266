"""A job's secrets reach its driver and its tasks on every node, and nothing shows them."""

import hashlib
import json
import secrets
import tarfile

import pytest

pytestmark = pytest.mark.full

FROM_FILE, FROM_SHELL = f'{secrets.token_hex()} it\'s "${{HOME}}"\nzwölf', secrets.token_hex()


def test_secrets_reach_the_job_and_show_nowhere(cluster, tmp_path, monkeypatch):
    (tmp_path / "vault.json").write_text(json.dumps({"ray_job_secrets": {"FROM_FILE": FROM_FILE}}))
    monkeypatch.setenv("FROM_SHELL", FROM_SHELL)
    job = {"ray_entrypoint": "python uses_secrets.py", "ray_working_dir": "tests/contract/job"}
    done = cluster.play("submit", "-vvv", f"-e@{tmp_path}/vault.json", ray_job_secrets_from_env=["FROM_SHELL"], **job)
    assert f"digests: {hashlib.sha256((FROM_FILE + FROM_SHELL).encode()).hexdigest()} shown in: []" in done.text
    assert "printed: ******** end" in done.text
    assert FROM_SHELL not in done.output and FROM_FILE.split()[0] not in done.output


def test_a_later_job_lacks_them_and_the_bundle_of_logs_hides_one_that_was_printed(cluster, tmp_path):
    assert cluster.shell("printenv FROM_SHELL || echo unset") == "unset"
    cluster.play("logs", ray_logs_dest=str(tmp_path / "logs.tar.gz"))
    with tarfile.open(tmp_path / "logs.tar.gz") as bundle:
        text = b"".join(bundle.extractfile(member).read() for member in bundle if member.isfile())
    assert b"printed: ******** end" in text and FROM_SHELL.encode() not in text

"""The jobs' secrets in the logs of a head's pod."""

import json
from types import SimpleNamespace

from ansible_collections.rayfleet.cluster.plugins.module_utils._ray import job_secrets
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.kubernetes import logs


class Dashboard:
    """It lists a job for each set of secrets. The GCS has lost a set that is None."""

    def __init__(self, **sets):
        self.sets, self.reads = sets, []

    def request(self, *_):
        return [{"metadata": {"rayfleet_secrets": f"gcs://{name}"}} for name in self.sets]

    def stored(self, key):
        self.reads.append(name := key.removeprefix("gcs://"))
        return json.dumps({"A": self.sets[name]}).encode() if self.sets[name] else b""

    def listed(self, *_):
        return [{"node_id": "1", "is_head_node": True}]

    def log(self, *_, follow):
        yield b"saw first-w"
        yield b"ord \xc3"
        self.sets["b"] = "second-word"
        yield b"\xa9 second-word\n"


def test_a_followed_log_hides_the_secrets_of_old_and_new_jobs_and_reads_each_once():
    dashboard, shown = Dashboard(a="first-word"), []
    logs.follow(SimpleNamespace(dashboard=dashboard), "job-driver-a.log", shown.append)
    assert "".join(shown) == "saw ******** é ********\n" and dashboard.reads == ["a", "b"]


def test_secrets_that_the_gcs_has_lost_do_not_count_as_known():
    dashboard = Dashboard(a="first-word", lost=None)
    assert job_secrets.read(dashboard, job_secrets.names(dashboard.request())) == {"a": ["first-word"]}

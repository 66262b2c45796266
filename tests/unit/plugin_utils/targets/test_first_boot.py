"""How long a run waits for a head that does not answer SSH."""

import os
import time
from datetime import UTC, datetime

import pytest
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._targets.cloud import first_boot


@pytest.mark.parametrize(
    ("age", "last_login", "waits"), [(10, None, True), (10, 60, True), (10, 5, False), (3600, None, False)]
)
def test_only_a_new_head_that_this_controller_has_not_reached_is_waited_for(tmp_path, age, last_login, waits):
    if last_login:
        (tmp_path / "known_hosts").touch()
        os.utime(tmp_path / "known_hosts", (time.time() - last_login,) * 2)
    created = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
    head = {"rayfleet_created": created, "rayfleet_cloud": {"state_dir": str(tmp_path)}}
    assert bool(first_boot.seconds_left(head)) == waits

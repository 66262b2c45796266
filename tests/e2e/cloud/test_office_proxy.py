"""A cloud behind a proxy: tests/lab/run --cloud gcp --baked -- pytest tests/e2e/cloud/test_office_proxy.py"""

import os

import office
from contract_targets import TARGETS
from lab import BRIDGE_ADDRESS


def test_the_clouds_api_and_the_installs_go_through_the_proxy_and_nothing_else_does(tmp_path, monkeypatch):
    cluster = TARGETS[os.environ["LAB_CLOUD"]](tmp_path)
    cluster.file["vars"].update(
        ray_env_vars=office.VARIABLES,
        ray_pip_index_url=office.outside(os.environ["LAB_PIP_INDEX"]),
        ray_pip_packages=["humanize"],
    )
    for name, value in office.VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_PROXY")
    with office.proxy(tmp_path) as proxy:
        assert "2 of 2 nodes ran a task" in cluster.play("up").text
        assert cluster.shell("python -c 'import humanize; print(humanize.ordinal(2))'") == "2nd"
        cluster.play("down")
    assert sum(url.endswith(".whl") and "/humanize-" in url for url in proxy.requests()) == 2
    api = os.environ[f"RAYFLEET_{os.environ['LAB_CLOUD'].upper()}_ENDPOINT"].removeprefix("https://")
    assert api.startswith(BRIDGE_ADDRESS) and proxy.targets() == {office.MIRROR, api}

"""A job's code at a URL is judged as Ray would judge it, before any cluster is made."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._commands import job_request
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve


def build(runtime_env):
    return job_request.build(resolve.parse({}), "true", runtime_env, {}, "unused")[0]["runtime_env"]


@pytest.mark.parametrize("url", ["https://example.com/a.zip?sig=1", "s3://code.zip", "gs://b/a.tar.gz", "local:///tmp"])
def test_what_ray_takes_is_passed_on(url):
    from ray._private.runtime_env.validation import validate_working_dir_uri

    validate_working_dir_uri(url)
    assert build({"working_dir": url})["working_dir"] == url


@pytest.mark.parametrize(
    "url", ["https://me:secret@example.com/a.git", "s3://b/code/", "https://example.com/a?secret=.zip"]
)
def test_what_ray_refuses_is_refused_without_its_secrets(url):
    from ray._private.runtime_env.validation import validate_working_dir_uri

    with pytest.raises(ValueError, match="Only"):
        validate_working_dir_uri(url)
    for runtime_env in ({"working_dir": url}, {"py_modules": ["https://example.com/a.whl", url]}):
        with pytest.raises(InputError, match=r"give a URL that ends in \.zip") as raised:
            build(runtime_env)
        assert "secret" not in str(raised.value)

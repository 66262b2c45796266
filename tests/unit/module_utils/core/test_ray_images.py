"""Images whose names show that their Ray has no tokens."""

import pytest
from ansible_collections.rayfleet.cluster.plugins.module_utils._core import ray_images, versions
from ansible_collections.rayfleet.cluster.plugins.module_utils._core.values import InputError
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._planning import cluster_plan
from ansible_collections.rayfleet.cluster.plugins.plugin_utils._settings import resolve
from imported import local

NEW = f"rayproject/ray:{versions.RAY}-py312"


@pytest.mark.parametrize(
    ("image", "why", "instead"),
    [
        ("rayproject/ray-ml:latest-gpu", "Ray 2.30", f"{NEW}-gpu, and name the libraries"),
        ("rayproject/ray-ml", "Ray 2.30", f"{NEW}-gpu,"),
        ("docker.io/rayproject/ray-ml:latest-py310-cpu", "Ray 2.30", f"docker.io/{NEW},"),
        ("rayproject/ray-ml:nightly-cpu", "Ray 2.49", f"{NEW},"),
        ("rayproject/ray-ml:2.49.2.deprecated-py311-gpu", "Ray 2.49.2", f"{NEW}-gpu,"),
        ("mirror.example.com:5000/hub/rayproject/ray:2.9.0-cu118", "Ray 2.9.0", f"hub/{NEW}-gpu."),
        ("rayproject/ray:latest-py38-cpu", "Python 3.8", f"{NEW}."),
        (f"rayproject/ray:2.51.2@sha256:{'0' * 64}", "Ray 2.51.2", f"{NEW}."),
        ("rayproject/ray-llm:2.44.1-py311-cu124", "Ray 2.44.1", "a newer release of it"),
    ],
)
def test_an_old_image_is_refused_before_a_start_with_the_one_to_use(image, why, instead):
    settings = resolve.parse({"ray_container_image": image})
    with pytest.raises(InputError) as refusal:
        cluster_plan.require_agreement({"head": settings})
    assert why in str(refusal.value) and instead in str(refusal.value)
    assert f"`up` will refuse {image}" in local(docker={"image": image}).warnings


@pytest.mark.parametrize(
    "image",
    ["rayproject/ray", "rayproject/ray:nightly-py310", "rayproject/ray:2.52.0-gpu", "mine/ray-ml:1.0", "python:3.9"],
)
def test_any_other_image_is_left_to_the_check_of_what_it_holds(image):
    assert ray_images.problem(image) is None

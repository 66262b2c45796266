"""How conda and containers fit into a host's other settings."""

from __future__ import annotations

from ...module_utils._core.settings import Settings
from ...module_utils._core.values import InputError


def place(settings: Settings) -> Settings:
    """`env_path` is set for every environment that exists already. For conda's it holds the name."""
    if settings["container_image"] and settings["service"] != "systemd":
        raise InputError("ray_container_image is set, which needs root. Unset it, or set ray_service to systemd.")
    if any(settings[name] for name in ("conda_env", "conda_packages", "conda_file", "container_image")):
        return {**settings, "env_path": settings["conda_env"]}
    return settings

"""The steps of the role ray_image on a host. None but `lend` is ever run on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError
from ..module_utils._image import identity
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._images import image_secrets, user_roles
from ..plugin_utils._settings import placement

_OPTIONS = {
    "stage": {"type": "str", "required": True, "choices": ["check", "seal", "lend"]},
    "settings": {"type": "dict", "required": True},
    "lock": {"type": "raw"},
}


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        _, options = self.validate_argument_spec(_OPTIONS)
        stage, settings = options["stage"], options["settings"]
        if stage == "lend":
            return self.call("ray_image", stage=stage, settings=settings)
        if self._connection.transport.rpartition(".")[2] == "local":
            raise InputError(identity.IS_CONTROLLER)
        if settings["service"] != "systemd":
            raise InputError(f"ray_service is {settings['service']!r}, and an image needs systemd. Unset it.")
        common = {"stage": stage, "settings": settings, "controller": identity.of_this_machine()}
        if stage == "seal":
            return self.call(
                "ray_image", **common, secrets=image_secrets.find(placement.read(self.vars, self._templar))
            )
        roles = user_roles.to_include(settings["image_roles"], self.vars)
        return {**self.call("ray_image", **common, lock=options["lock"]), "roles": roles}

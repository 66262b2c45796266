"""The steps of the role ray_image on a host. Only `read_lock` may run on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._core.values import InputError
from ..module_utils._image import identity, image
from ..module_utils._system.system import this_machine
from ..plugin_utils._ansible.action import Action
from ..plugin_utils._images import image_secrets, user_roles
from ..plugin_utils._settings import resolve


class ActionModule(Action):
    def work(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        stage, settings = args["stage"], args["settings"]
        if stage == "read_lock":
            return self.call(image.read_lock, settings)
        if self.is_local:
            raise InputError(identity.IS_CONTROLLER)
        if settings["service"] != "systemd":
            raise InputError(f"ray_service is {settings['service']!r}, and an image needs systemd. Unset it.")
        controller = this_machine()
        if stage == "seal":
            secrets = image_secrets.find(resolve.read(self.vars, self._templar))
            return self.call(image.seal, settings, controller, secrets, self.changes)
        roles = user_roles.to_include(settings["image_roles"], self.vars)
        return {**self.call(image.prepare, settings, controller, args["lock"], self.changes), "roles": roles}

"""A run's turn is a launch template that launches nothing. EC2 refuses a second of one name, however its reads lag."""

from __future__ import annotations

import time
import uuid
from collections.abc import Mapping

from .._cloud import tags, turn_store
from .._cloud.turn_store import TAG, NameInUse, Stored
from . import bodies, parts, tagging
from .client import Client, eventually, filters
from .errors import AwsError, ignoring
from .parts import TEMPLATE


class AwsTurns:
    def __init__(self, client: Client, marks: Mapping[str, str]) -> None:
        self._client, self._marks, self._name = client, marks, parts.turn_name(client.owner)

    def read(self) -> Stored | None:
        named = filters({"launch-template-name": self._name})
        for found in self._client.items(TEMPLATE.describe, TEMPLATE.plural, Filters=named):
            if not tags.owned(marks := tagging.of(found), self._client.owner):
                raise NameInUse(f"launch template {self._name}")
            return Stored(found[TEMPLATE.id], marks.get(TAG, ""))
        return None

    def create(self, text: str) -> Stored | None:
        with ignoring("duplicate"):
            answer = self._client.write(
                f"create the launch template {self._name}",
                TEMPLATE.create,
                LaunchTemplateName=self._name,
                LaunchTemplateData={"MetadataOptions": bodies.METADATA_OPTIONS},
                TagSpecifications=tagging.on({**self._marks, "Name": self._name, TAG: text}, TEMPLATE.tagged_as),
                ClientToken=uuid.uuid4().hex,
            )
            return Stored(answer["LaunchTemplate"][TEMPLATE.id], text, time.time())
        return None

    def renew(self, own: Stored) -> bool:
        with ignoring("missing"):
            doing, marks = f"tag the launch template {self._name}", tagging.as_list({TAG: own.text})
            self._client.write(doing, "ec2:CreateTags", Resources=[own.identity], Tags=marks)
            return True
        return False

    def _delete(self, found: Stored) -> None:
        self._client.write(f"delete the launch template {self._name}", TEMPLATE.delete, LaunchTemplateId=found.identity)

    def evict(self, other: Stored) -> None:
        with ignoring("missing"):
            self._delete(other)

    def release(self, own: Stored) -> None:
        def is_too_new(error: AwsError) -> bool:
            return error.missing and time.time() - own.made < turn_store.LAPSE_SECONDS

        with ignoring("missing"):
            eventually(lambda: self._delete(own), is_too_new)

"""A machine's MQTT topics, and the messages that announce it to Home Assistant."""

import os
import re
import zlib
from dataclasses import dataclass
from typing import Any

from oddhum.support.text import escape_control_characters
from oddhum.support.version import VERSION

_MAX_SLUG_LENGTH = 64
_ENTITIES: dict[tuple[str, str], dict[str, str]] = {
    ("binary_sensor", "alarm"): {
        "device_class": "problem",
        "value_template": "{{ 'ON' if value_json.alarm else 'OFF' }}",
    },
    # A null renders as "None", which Home Assistant shows as unknown.
    ("sensor", "verdict"): {"value_template": "{{ value_json.verdict }}"},
    ("sensor", "score"): {"state_class": "measurement", "value_template": "{{ value_json.score }}"},
    ("sensor", "change"): {
        "state_class": "measurement",
        "unit_of_measurement": "dB",
        "value_template": "{{ value_json.change_db }}",
    },
    ("sensor", "fault"): {"value_template": "{{ (value_json.fault or '-')[:255] }}"},
    # Home Assistant rejects a state of more than 255 characters.
    ("sensor", "reason"): {"value_template": "{{ value_json.reason[:255] or '-' }}"},
}


@dataclass(frozen=True)
class Topics:
    name: str

    @property
    def slug(self) -> str:
        """The name in the characters that discovery allows. An altered name gets a checksum."""
        sanitized = re.sub(r"[^A-Za-z0-9_-]+", "_", self.name)[:_MAX_SLUG_LENGTH]
        checksum = zlib.crc32(os.fsencode(self.name))
        return sanitized if sanitized == self.name else f"{sanitized}-{checksum:08x}"

    @property
    def device(self) -> str:
        return f"oddhum-{self.slug}"

    @property
    def root(self) -> str:
        return f"oddhum/{self.slug}"

    @property
    def state(self) -> str:
        return f"{self.root}/state"

    @property
    def events(self) -> str:
        return f"{self.root}/events"

    @property
    def availability(self) -> str:
        return f"{self.root}/availability"

    def build_discovery_messages(self) -> dict[str, dict[str, Any]]:
        """Return each entity's configuration, by topic."""
        shared = {
            "state_topic": self.state,
            "availability_topic": self.availability,
            "device": {"identifiers": [self.device], "name": escape_control_characters(self.name)},
            "origin": {"name": "oddhum", "sw_version": VERSION},
        }
        return {
            f"homeassistant/{component}/{self.device}/{entity}/config": {
                "name": entity.capitalize(),
                "unique_id": f"{self.device}-{entity}",
                **settings,
                **shared,
            }
            for (component, entity), settings in _ENTITIES.items()
        }

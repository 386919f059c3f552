"""An event sink that publishes to an MQTT broker."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from oddhum.monitor.bus import EventBus, MonitorState
from oddhum.monitor.events import (
    SCHEMA_VERSION,
    Component,
    ConnectedEvent,
    Event,
    LearningEvent,
    WindowEvent,
)
from oddhum.monitor.sinks.home_assistant import Topics
from oddhum.support.errors import InputError, require_extra

with require_extra("mqtt"):
    from paho.mqtt.client import Client, MQTTMessageInfo
    from paho.mqtt.enums import CallbackAPIVersion
    from paho.mqtt.reasoncodes import ReasonCode

PASSWORD_VARIABLE = "ODDHUM_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MAX_QUEUED_EVENT_COUNT = 1000
_KEEPALIVE_SECONDS, _MAX_RETRY_SECONDS, _TIMEOUT_SECONDS = 30, 15, 3


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: bool
    user: str | None

    @classmethod
    def parse(cls, url: str) -> Self:
        """Parse `url`, or raise an `InputError` that omits it, as it might hold a password."""
        with suppress(ValueError, KeyError):
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            host = (parts.hostname or "").encode("idna").decode()
            extras = parts.password, parts.path.strip("/"), parts.query, parts.fragment
            if host and not any(extras):
                default_port, user = (
                    _PORTS[parts.scheme],
                    parts.username and unquote(parts.username),
                )
                return cls(host, parts.port or default_port, parts.scheme == "mqtts", user)
        raise InputError(
            f"a broker is mqtt[s]://[USER@]HOST[:PORT]; a password goes in {PASSWORD_VARIABLE}"
        )

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@contextmanager
def connect_to_broker(broker: Broker, event_bus: EventBus) -> Iterator[None]:
    """Publish the events of `event_bus` within the block, reconnecting after any failure."""
    publisher = _MqttSink(broker, event_bus)
    event_bus.sinks.append(publisher)
    try:
        yield
    finally:
        publisher.close()


class _MqttSink:
    """Its callbacks run on paho's network thread, so they only publish to the event bus."""

    def __init__(self, broker: Broker, event_bus: EventBus) -> None:
        self._broker, self._event_bus, self._topics = (
            broker,
            event_bus,
            Topics(event_bus.state.name),
        )
        self._has_response = threading.Event()
        self._last_event: MQTTMessageInfo | None = None
        # With a fixed id, a restart ends the old session, whose will could otherwise come late.
        self._client = client = Client(CallbackAPIVersion.VERSION2, self._topics.device)
        if broker.tls:
            client.tls_set_context()
        client.username_pw_set(broker.user, os.environ.get(PASSWORD_VARIABLE))
        client.will_set(self._topics.availability, "offline", qos=1, retain=True)
        client.max_queued_messages_set(_MAX_QUEUED_EVENT_COUNT)
        client.reconnect_delay_set(max_delay=_MAX_RETRY_SECONDS)
        client.on_connect = self._on_connect
        # paho passes no error, but calls this while it handles one.
        client.on_connect_fail = lambda *_: self._fail(f"cannot be reached: {sys.exception()}")
        client.on_disconnect = lambda *_: self._fail("closed the connection")
        client.connect_async(broker.host, broker.port, _KEEPALIVE_SECONDS)
        client.loop_start()
        self._has_response.wait(_TIMEOUT_SECONDS)

    def __call__(self, event: Event, state: MonitorState) -> None:
        """Events are queued while the broker is unreachable. Only the current state is sent."""
        client, topics = self._client, self._topics
        if not isinstance(event, WindowEvent | LearningEvent):
            payload = json.dumps(event.to_json(state.name, state.provisional))
            self._last_event = client.publish(topics.events, payload, qos=1)
        if not client.is_connected():
            return
        members = {"schema": SCHEMA_VERSION, **vars(state), "problems": sorted(state.problems)}
        client.publish(topics.state, json.dumps(members), retain=True)
        if isinstance(event, ConnectedEvent):
            for topic, entity in topics.build_discovery_messages().items():
                client.publish(topic, json.dumps(entity), retain=True)
            client.publish(topics.availability, "online", retain=True)

    def close(self) -> None:
        if not self._client.is_connected():
            self._client.disconnect()  # ends the retries
            return
        offline_message = self._client.publish(self._topics.availability, "offline", retain=True)
        for message in filter(None, [self._last_event, offline_message]):
            with suppress(RuntimeError, ValueError):  # it was not sent, or not queued
                message.wait_for_publish(_TIMEOUT_SECONDS)
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, _: Client, data: Any, flags: Any, reason: ReasonCode, more: Any) -> None:
        if reason.is_failure:
            self._fail(f"refused the login ({reason}); check the user and {PASSWORD_VARIABLE}")
            return
        self._event_bus.report_recovery(Component.BROKER)
        self._event_bus.publish(
            ConnectedEvent(message=f"publishing to {self._topics.root} at {self._broker}")
        )
        self._has_response.set()

    def _fail(self, what: str) -> None:
        self._event_bus.report_problem(Component.BROKER, f"the broker at {self._broker} {what}")
        self._has_response.set()

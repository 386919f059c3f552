"""The events of a monitor. docs/monitoring.md specifies their JSON form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from oddhum.model.model import Model
from oddhum.scoring.results import Row, ScoredWindow, Verdict

SCHEMA_VERSION = 1


class Component(StrEnum):
    """A part of the monitor that can fail without stopping it."""

    SOURCE = "source"
    BROKER = "broker"
    OUTPUT = "output"
    ALARM_AUDIO = "alarm_audio"
    RECORD = "record"
    LEDGER = "ledger"
    MODEL = "model"


def format_time(time: datetime) -> str:
    """Return `time` in ISO 8601, in UTC and to the millisecond."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True, kw_only=True)
class Event:
    """`time` is when it happened. A field with `repr=False` has no JSON form."""

    event_type: ClassVar[str]
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    def to_json(self, name: str, provisional: bool | None) -> dict[str, Any]:
        """Return the JSON object for the machine `name`. Nested records are flattened."""
        members: dict[str, Any] = {"schema": SCHEMA_VERSION, "time": format_time(self.time)}
        members |= {"event": self.event_type, "name": name}
        for event_field in fields(self):
            value = getattr(self, event_field.name)
            if event_field.name == "time" or not event_field.repr:
                continue
            if isinstance(value, datetime):
                members[event_field.name] = format_time(value)
            elif is_dataclass(value):
                members |= asdict(value)  # type: ignore[arg-type]
            else:
                members |= value if isinstance(value, Mapping) else {event_field.name: value}
        return members | {"provisional": provisional}


@dataclass(frozen=True, kw_only=True)
class WindowEvent(Event):
    """A window was scored. The times are totals since the monitor started, in seconds."""

    event_type = "window"
    row: Row
    scored: ScoredWindow = field(repr=False)
    recorded_at: datetime | None = None
    running_seconds: float = 0.0
    stopped_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class MessageEvent(Event):
    """An event with a `message` for people."""

    message: str


@dataclass(frozen=True, kw_only=True)
class LearningEvent(MessageEvent):
    event_type = "learning"
    heard_seconds: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class WatchingEvent(MessageEvent):
    """A model is ready, or has been replaced. `summary` is the result of `summarize_model`."""

    event_type = "watching"
    model: Model = field(repr=False)
    summary: Mapping[str, Any]
    needed: int
    span: int
    clear_at: int
    advice: list[str]


@dataclass(frozen=True, kw_only=True)
class AlarmEvent(MessageEvent):
    """An alarm begins or changes kind. `audio` is the directory of its clips."""

    event_type = "alarm"
    kind: Verdict
    severity: str
    flagged: int
    file: str
    start: float
    score: float | None
    reason: str
    audio: str | None
    change_db: float | None = None
    fault: str | None = None
    recorded_at: datetime | None = None
    running_seconds: float = 0.0
    stopped_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class ClearEvent(MessageEvent):
    event_type = "clear"
    recorded_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class TrendEvent(MessageEvent):
    """A small lasting change. `since`, `file` and `start` locate the first of its `windows`."""

    event_type = "trend"
    change_db: float
    since: datetime | None
    file: str
    start: float
    windows: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class ProblemEvent(MessageEvent):
    event_type = "problem"
    part: Component


@dataclass(frozen=True, kw_only=True)
class RecoveredEvent(MessageEvent):
    event_type = "recovered"
    part: Component


@dataclass(frozen=True, kw_only=True)
class DroppedEvent(MessageEvent):
    event_type = "dropped"
    seconds: float


@dataclass(frozen=True, kw_only=True)
class BacklogEvent(MessageEvent):
    event_type = "backlog"
    files: int


@dataclass(frozen=True, kw_only=True)
class UnfinishedEvent(MessageEvent):
    event_type = "unfinished"
    file: str


@dataclass(frozen=True, kw_only=True)
class ConnectedEvent(MessageEvent):
    event_type = "connected"


@dataclass(frozen=True, kw_only=True)
class ServingEvent(MessageEvent):
    event_type = "serving"
    url: str


@dataclass(frozen=True, kw_only=True)
class StopEvent(MessageEvent):
    event_type = "stop"
    error: str | None

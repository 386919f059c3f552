"""Delivery of events to sinks, and the monitor state that the events accumulate to."""

import logging
from collections import deque
from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self

from oddhum.monitor.events import (
    AlarmEvent,
    ClearEvent,
    Component,
    DroppedEvent,
    Event,
    LearningEvent,
    ProblemEvent,
    RecoveredEvent,
    StopEvent,
    TrendEvent,
    WatchingEvent,
    WindowEvent,
    format_time,
)
from oddhum.scoring.alarm import SEVERITIES
from oddhum.scoring.results import Verdict

_MAX_PENDING_EVENT_COUNT = 1000
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MonitorState:
    """The state of one machine. The fields from `time` to `fault` are the last window's."""

    name: str
    phase: Literal["starting", "learning", "watching", "stopped"] = "starting"
    provisional: bool | None = None
    unfamiliar_threshold: float | None = None
    anomaly_threshold: float | None = None
    alarm: Verdict | None = None
    severity: str | None = None
    time: str | None = None
    score: float | None = None
    verdict: Verdict | None = None
    reason: str = ""
    change_db: float | None = None
    fault: str | None = None
    running_seconds: float = 0.0
    stopped_seconds: float = 0.0
    trends: int = 0
    problems: frozenset[Component] = frozenset()
    windows: frozendict[Verdict, int] = frozendict.fromkeys(Verdict, 0)
    alarms: int = 0
    dropped_seconds: float = 0.0

    def apply_event(self, event: Event) -> Self:
        """Return the state after `event`."""
        match event:
            case WindowEvent(row=row):
                return replace(
                    self,
                    time=format_time(event.time),
                    score=row.score,
                    verdict=row.verdict,
                    reason=row.reason,
                    change_db=row.change_db,
                    fault=row.fault,
                    running_seconds=event.running_seconds,
                    stopped_seconds=event.stopped_seconds,
                    windows=self.windows | {row.verdict: self.windows[row.verdict] + 1},
                )
            case LearningEvent():
                return replace(self, phase="learning")
            case WatchingEvent(summary=summary):
                return replace(
                    self,
                    phase="watching",
                    provisional=summary["status"] == "provisional",
                    unfamiliar_threshold=summary["unfamiliar_threshold"],
                    anomaly_threshold=summary["anomaly_threshold"],
                )
            case AlarmEvent(kind=kind, severity=severity):
                return replace(self, alarm=kind, severity=severity, alarms=self.alarms + 1)
            case ClearEvent():
                return replace(self, alarm=None, severity=None)
            case TrendEvent():
                return replace(self, trends=self.trends + 1)
            case ProblemEvent(part=part):
                return replace(self, problems=self.problems | {part})
            case RecoveredEvent(part=part):
                return replace(self, problems=self.problems - {part})
            case DroppedEvent(seconds=seconds):
                return replace(self, dropped_seconds=self.dropped_seconds + seconds)
            case StopEvent():
                return replace(self, phase="stopped")
        return self


class EventSink(Protocol):
    def __call__(self, event: Event, state: MonitorState, /) -> None:
        """Consume `event`. `state` already includes it."""


class EventBus:
    """Accepts events on any thread, and passes them to `sinks` on the thread that delivers.

    A problem is delivered when it begins and when it ends, however often it is reported.
    """

    def __init__(self, name: str) -> None:
        self.state = MonitorState(name)
        self.sinks: list[EventSink] = []
        self.discarded_count = 0
        self._pending: deque[Event] = deque(maxlen=_MAX_PENDING_EVENT_COUNT)

    def publish(self, event: Event) -> None:
        if len(self._pending) == self._pending.maxlen:
            self.discarded_count += 1
            _logger.warning("%s: %d events discarded", self.state.name, self.discarded_count)
        self._pending.append(event)

    def restore_alarm(self, kind: Verdict) -> None:
        """Put an alarm that an earlier process raised into `state`, without an event."""
        self.state = replace(self.state, alarm=kind, severity=SEVERITIES[kind])

    def report_problem(self, part: Component, message: str) -> None:
        self.publish(ProblemEvent(part=part, message=message))

    def report_recovery(self, part: Component) -> None:
        self.publish(RecoveredEvent(part=part, message=f"{part.replace('_', ' ')}: working again"))

    def deliver(self) -> None:
        """Apply the pending events to `state` and pass them to each sink, in order."""
        while self._pending:
            event = self._pending.popleft()
            previous, self.state = self.state, self.state.apply_event(event)
            is_status = isinstance(event, ProblemEvent | RecoveredEvent)
            if not is_status or self.state.problems != previous.problems:
                for sink in self.sinks:
                    sink(event, self.state)

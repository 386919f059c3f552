"""From windows to verdicts, alarms, trends and their events."""

from typing import TypedDict

from oddhum.audio.windows import DecodeFailure, Window
from oddhum.features.types import ExtractedWindow
from oddhum.model.model import Model
from oddhum.model.summary import get_model_warnings, summarize_model
from oddhum.monitor.bus import EventBus
from oddhum.monitor.events import AlarmEvent, ClearEvent, TrendEvent, WatchingEvent, WindowEvent
from oddhum.monitor.recorder import ClipRecorder
from oddhum.scoring.alarm import Alarm
from oddhum.scoring.results import ScoredWindow, Verdict
from oddhum.scoring.trend import TrendDetector


class _OperatingTimes(TypedDict):
    running_seconds: float
    stopped_seconds: float


class MonitorPipeline:
    """Scores one machine's windows with one model. One alarm spans all the files.

    It continues from `event_bus.state`: an open alarm stays open, and the running and stopped
    times keep accumulating. Creating it publishes a `watching` event.
    """

    def __init__(
        self,
        model: Model,
        event_bus: EventBus,
        recorder: ClipRecorder,
        max_stop_seconds: float | None = None,
    ) -> None:
        self._model, self._event_bus, self._recorder = model, event_bus, recorder
        self._initial_state, self._rule = event_bus.state, model.alarm_rule
        self._alarm = Alarm(self._rule, max_stop_seconds, event_bus.state.alarm or Verdict.HEALTHY)
        self._trend_detector = TrendDetector(model.calibration, model.extractor.window_seconds)
        # `score_windows` takes one window for each that it yields, so this list is never empty.
        self._extracted: list[ExtractedWindow] = []
        self._scored_windows = model.score_windows(iter(self._extracted.pop, None))
        self._publish_watching_event()

    def process_window(self, window: Window | DecodeFailure) -> None:
        """Score the next window, and publish its events."""
        self._extracted.append(self._model.extractor.extract_window(window))
        scored = next(self._scored_windows)
        has_alarm_changed = self._alarm.step(scored)
        self._event_bus.publish(
            WindowEvent(
                row=scored.row,
                scored=scored,
                recorded_at=scored.recorded_at,
                **self._get_operating_times(),
            )
        )
        if isinstance(window, Window) and not window.overlaps:
            self._recorder.record_window(window, scored, self._alarm)
        if has_alarm_changed:
            self._publish_alarm_change(scored)
        if trend := self._trend_detector.step(scored):
            self._event_bus.publish(
                TrendEvent(
                    change_db=trend.change_db,
                    since=trend.started_at,
                    file=trend.first_row.file,
                    start=trend.first_row.start,
                    windows=trend.window_count,
                    reason=trend.reason,
                    message=trend.message,
                )
            )

    def _get_operating_times(self) -> _OperatingTimes:
        initial, alarm = self._initial_state, self._alarm
        return {
            "running_seconds": round(initial.running_seconds + alarm.running_seconds, 3),
            "stopped_seconds": round(initial.stopped_seconds + alarm.stopped_seconds, 3),
        }

    def _publish_watching_event(self) -> None:
        model, rule = self._model, self._rule
        self._event_bus.publish(
            WatchingEvent(
                model=model,
                summary=summarize_model(model),
                needed=rule.needed,
                span=rule.span,
                clear_at=rule.clear_at,
                advice=get_model_warnings(model),
                message=f"watching{' with a provisional model' * model.provisional}: an alarm "
                f"needs {rule.needed} of {rule.span} windows of "
                f"{model.extractor.window_seconds:.3g} s",
            )
        )

    def _publish_alarm_change(self, scored: ScoredWindow) -> None:
        alarm, recorded_at = self._alarm, scored.recorded_at
        if alarm.severity is None:
            message = "the alarm has cleared"
            self._event_bus.publish(ClearEvent(recorded_at=recorded_at, message=message))
            return
        cause = alarm.cause or scored.row  # a restored alarm has no evidence
        directory = self._recorder.save_alarm(alarm, recorded_at)
        self._event_bus.publish(
            AlarmEvent(
                kind=alarm.kind,
                severity=alarm.severity,
                flagged=alarm.flagged,
                file=cause.file,
                start=cause.start,
                score=cause.score,
                reason=cause.reason,
                change_db=cause.change_db,
                fault=cause.fault,
                audio=str(directory) if directory else None,
                recorded_at=recorded_at,
                **self._get_operating_times(),
                message=f"{alarm.kind}: {cause.reason}",
            )
        )

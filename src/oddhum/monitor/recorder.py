"""Which windows are saved: those around an alarm, those for `--record`, and a healthy example."""

import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from oddhum.audio.windows import Window
from oddhum.monitor.bus import EventBus
from oddhum.monitor.clip_store import ClipStore
from oddhum.monitor.clips import Clip, create_timestamped_name
from oddhum.monitor.config import MonitorConfig
from oddhum.monitor.events import Component
from oddhum.scoring.alarm import Alarm
from oddhum.scoring.results import ScoredWindow, Verdict
from oddhum.support.atomic_write import write_atomic
from oddhum.support.errors import InputError

HEALTHY_CLIP_INTERVAL_SECONDS = 600
_FAULT_DIRECTORY = "anomaly"  # `fit` and `update` refuse a directory of this name


class ClipRecorder:
    """Buffers the last `span` windows, and older ones for as long as an alarm could cite them."""

    def __init__(self, config: MonitorConfig, event_bus: EventBus) -> None:
        max_bytes, self._event_bus = config.max_disk_bytes, event_bus
        self._alarm_store = ClipStore(
            config.state_directory / "alarms", max_bytes, event_bus, Component.ALARM_AUDIO
        )
        self._record_store = None
        if directory := config.record_directory:
            self._record_store = ClipStore(
                directory, max_bytes, event_bus, Component.RECORD, evicts=False
            )
        self._stores = list(filter(None, [self._alarm_store, self._record_store]))
        self._healthy_clip_path, self._healthy_clip_deadline = config.healthy_clip_path, 0.0
        self._clips: dict[ScoredWindow, Clip] = {}
        self._alarm_subdirectory, self._trailing_count = "", 0

    @property
    def directories(self) -> list[Path]:
        return [store.directory for store in self._stores]

    def create_directories(self) -> None:
        for store in self._stores:
            store.create_directory()

    def record_training_window(self, window: Window) -> None:
        if self._record_store:
            self._record_store.save_clip(Clip.from_window(window))

    def record_window(self, window: Window, scored: ScoredWindow, alarm: Alarm) -> None:
        """Buffer and save a window, after `alarm` has taken it."""
        row, clip, span = scored.row, Clip.from_window(window), alarm.rule.span
        self._clips[scored] = clip
        recent = list(self._clips)[-span:]
        retained = {*alarm.retained_windows, *recent}
        self._clips = {key: value for key, value in self._clips.items() if key in retained}

        if self._trailing_count:
            self._trailing_count -= 1
            self._alarm_store.save_clip(clip, self._alarm_subdirectory)
        if self._record_store and (row.score is not None or row.verdict is Verdict.STOPPED):
            is_faulty = alarm.kind is Verdict.ANOMALY
            self._record_store.save_clip(clip, _FAULT_DIRECTORY if is_faulty else "")
        if alarm.kind is Verdict.HEALTHY and len(recent) == span:
            self._refresh_healthy_clip(recent)

    def save_alarm(self, alarm: Alarm, raised_at: datetime | None) -> Path | None:
        """Save the alarm's evidence, the last `span` windows and the next `span` together.

        Returns:
            Their new directory, or None if it holds no clip.
        """
        positions = {(row.file, row.start) for row in alarm.evidence}
        cited = [key for key in self._clips if (key.row.file, key.row.start) in positions]
        if any(key.transient_db for key in cited):  # a knock counts only after earlier ones
            cited += [key for key in self._clips if key.transient_db]
        selected = {*cited, *list(self._clips)[-alarm.rule.span :]}
        clips = [clip for key, clip in self._clips.items() if key in selected]

        if self._record_store and alarm.kind is Verdict.ANOMALY:
            self._record_store.move_clips(clips, _FAULT_DIRECTORY)  # a fault precedes its alarm
        self._alarm_subdirectory = f"{create_timestamped_name(raised_at)}-{alarm.kind}"
        self._trailing_count = alarm.rule.span
        for clip in clips:
            self._alarm_store.save_clip(clip, self._alarm_subdirectory)
        directory = self._alarm_store.directory / self._alarm_subdirectory
        return directory if any(directory.glob("*.wav")) else None

    def clear_buffer(self) -> None:
        """Forget windows that a model with other feature settings could not read."""
        self._clips, self._trailing_count, self._healthy_clip_deadline = {}, 0, 0.0

    def _refresh_healthy_clip(self, recent: Sequence[ScoredWindow]) -> None:
        """Save the oldest of `recent` if it is healthy, and so not the onset of a fault."""
        verdicts = [scored.row.verdict for scored in recent]
        is_healthy = verdicts[0] is Verdict.HEALTHY and not any(v.is_flagged for v in verdicts)
        path, now = self._healthy_clip_path, time.monotonic()
        if not (path and is_healthy and now >= self._healthy_clip_deadline):
            return
        self._healthy_clip_deadline = now + HEALTHY_CLIP_INTERVAL_SECONDS
        try:
            write_atomic(path, self._clips[recent[0]].content)
        except (OSError, InputError) as error:
            message = f"cannot save the healthy clip: {error}"
            self._event_bus.report_problem(Component.ALARM_AUDIO, message)
        else:
            self._event_bus.report_recovery(Component.ALARM_AUDIO)

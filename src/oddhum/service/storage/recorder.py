"""Turns one machine's events into rows of the history, a transaction at a time."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from oddhum.scoring.results import ScoredWindow
from oddhum.service.spectra import SpectrumLayout, encode_spectrum
from oddhum.service.storage.alarms import TREND, AlarmLog, AlarmRecord
from oddhum.service.storage.database import Database, Statement, create_insert
from oddhum.service.storage.history import HOUR_SECONDS, MINUTE_SECONDS, MachineHistory
from oddhum.support.text import escape_control_characters
from oddhum.support.types import FloatArray


@dataclass(frozen=True)
class RecordedState:
    """What a machine's events add up to.

    Attributes:
        window: The latest row of `windows`.
        received_at: When that window arrived, which may be long after it was recorded.
        spectrum_db: The latest spectrum, in `layout`.
    """

    alarm: AlarmRecord | None
    window: dict[str, Any] | None
    received_at: float
    layout: SpectrumLayout | None = None
    spectrum_db: FloatArray | None = None


class Recorder:
    """Collects statements until `commit`. One thread writes; any thread may read `state`.

    Args:
        target_count: The number of notification targets.
        on_alarm: Called with each new alarm or trend, after the commit that includes it.
    """

    def __init__(
        self,
        history: MachineHistory,
        target_count: int,
        on_alarm: Callable[[AlarmRecord], None],
    ) -> None:
        self._database: Database = history.database
        self._history, self._machine_id = history, history.machine_id
        self._log = AlarmLog(self._database, [self._machine_id])
        self._target_count, self._on_alarm = target_count, on_alarm
        window = next(iter(history.get_windows(-math.inf, math.inf, 1)), None)
        alarm = next(iter(self._log.get_active_alarms()), None)
        self.state = self._draft = RecordedState(alarm, window, window["time"] if window else 0)
        self._statements: list[Statement] = []
        self._new_alarms: list[AlarmRecord] = []
        self._spectrum_sums: dict[int, tuple[int, int, FloatArray]] = {}

    def add_window(self, scored: ScoredWindow, timestamp: float) -> None:
        file = escape_control_characters(scored.row.file)
        row = {"time": timestamp, **vars(scored.row), "file": file}
        window_id = self._database.generate_id()
        self._add_row("windows", id=window_id, **row)
        self._draft = replace(self._draft, window=row, received_at=time.time())
        if scored.spectrum_db is not None and (layout := self._draft.layout):
            spectrum_db = layout.group_bands(scored.spectrum_db)
            self._draft = replace(self._draft, spectrum_db=spectrum_db)
            if scored.row.score is not None:
                self._add_spectrum(spectrum_db, timestamp, layout.checksum)

    def set_model(self, layout: SpectrumLayout, digest: str, timestamp: float) -> None:
        """Adopt a model's `layout`, and record a change if its `digest` is new."""
        previous = self._history.get_model_changes(-math.inf, 1)
        if not previous or previous[0]["digest"] != digest:
            self._add_row("model_changes", time=timestamp, digest=digest)
        if not self._draft.layout or self._draft.layout.checksum != layout.checksum:
            self._spectrum_sums.clear()
            self._draft = replace(self._draft, spectrum_db=None)
        self._draft = replace(self._draft, layout=layout)

    def start_alarm(self, kind: str, severity: str, reason: str, audio: str | None) -> None:
        """Start an alarm at the latest window. It ends the active one."""
        self.end_alarm()
        window = self._draft.window or {}
        alarm = AlarmRecord(
            *(self._database.generate_id(), self._machine_id, kind, severity),
            reason=escape_control_characters(reason),
            started_at=self._get_window_time(),
            score=window.get("score"),
            change_db=window.get("change_db"),
            audio_directory=audio,
        )
        self._add_alarm(alarm)
        self._draft = replace(self._draft, alarm=alarm)

    def end_alarm(self) -> None:
        if alarm := self._draft.alarm:
            sql = "UPDATE alarms SET ended_at = max(started_at, ?) WHERE id = ?"
            self._statements.append((sql, [self._get_window_time(), alarm.id]))
            self._draft = replace(self._draft, alarm=None)

    def add_trend(self, reason: str, change_db: float, since: float | None) -> None:
        """Record a trend from `since` to the latest window, or extend one that is not reviewed.

        An active alarm already reports the change, so a trend is then ignored.
        """
        if self._draft.alarm:
            return
        now = self._get_window_time()
        added = (alarm for alarm in self._new_alarms if alarm.kind == TREND)
        if trend := next(added, None) or self._log.get_open_trends().get(self._machine_id):
            sql = "UPDATE alarms SET reason = ?, change_db = ?, ended_at = ? WHERE id = ?"
            self._statements.append((sql, [reason, change_db, now, trend.id]))
            return
        identity = self._database.generate_id(), self._machine_id, TREND, "notice"
        self._add_alarm(
            AlarmRecord(*identity, reason, min(since or now, now), now, change_db=change_db)
        )

    def commit(self, *statements: Statement) -> None:
        """Store what was collected, and `statements`, in one transaction."""
        self._database.submit([*self._statements, *statements])
        self.state, new_alarms = self._draft, self._new_alarms
        self.rollback()
        for alarm in new_alarms:
            self._on_alarm(alarm)

    def rollback(self) -> None:
        """Discard what was collected since the last commit."""
        self._draft, self._statements, self._new_alarms = self.state, [], []

    def _get_window_time(self) -> float:
        return float(self._draft.window["time"]) if self._draft.window else time.time()

    def _add_row(self, table: str, **values: object) -> None:
        insert = create_insert(table, {"machine_id": self._machine_id} | values)
        self._statements.append(insert)

    def _add_alarm(self, alarm: AlarmRecord) -> None:
        self._add_row("alarms", **asdict(alarm))
        self._statements += [
            create_insert("pending_notifications", {"alarm_id": alarm.id, "target_index": index})
            for index in range(self._target_count)
        ]
        self._new_alarms.append(alarm)

    def _add_spectrum(self, spectrum_db: FloatArray, timestamp: float, checksum: int) -> None:
        for interval_seconds in MINUTE_SECONDS, HOUR_SECONDS:
            start = int(timestamp // interval_seconds * interval_seconds)
            count, sum_db = 1, spectrum_db
            if (previous := self._spectrum_sums.get(interval_seconds)) and previous[0] == start:
                count, sum_db = previous[1] + 1, previous[2] + spectrum_db
            self._spectrum_sums[interval_seconds] = start, count, sum_db
            self._add_row(
                "spectra",
                interval_seconds=interval_seconds,
                time=start,
                layout=checksum,
                levels_db=encode_spectrum(sum_db / count),
            )

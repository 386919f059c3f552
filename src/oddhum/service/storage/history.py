"""Time series of one machine: windows, summaries and spectra, and their expiry."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from oddhum.service.storage.database import Database

MINUTE_SECONDS, HOUR_SECONDS, DAY_SECONDS = 60, 3600, 86_400
WINDOW_COLUMNS = (
    *("time", "file", "start", "end", "score", "p_value", "verdict", "reason"),
    *("change_db", "fault"),
)
SUMMARY_COLUMNS = (
    *("time", "window_count", "flagged_count", "stopped_count", "score_mean", "score_max"),
    *("change_mean_db", "change_max_db"),
)
_EXPORT_PAGE_SIZE = 2000
_MINUTE_SPECTRUM_RETENTION_SECONDS = 2 * DAY_SECONDS
_SPARKLINE_SECONDS, _SPARKLINE_STEP_SECONDS = 7 * DAY_SECONDS, 3 * HOUR_SECONDS
_MIN_SPARKLINE_POINTS, _SPARKLINE_WINDOW_COUNT = 8, 60


@dataclass(frozen=True)
class MachineHistory:
    """Queries that each read one range of a primary key. Times are Unix seconds."""

    database: Database
    machine_id: int

    def get_windows(self, since: float, until: float, limit: int) -> list[dict[str, Any]]:
        """Return the windows from `since` to `until` inclusive, newest first."""
        return self.database.query(
            f"""SELECT {", ".join(WINDOW_COLUMNS)} FROM windows
            WHERE machine_id = ? AND time BETWEEN ? AND ? ORDER BY time DESC, id DESC LIMIT ?""",
            *(self.machine_id, since, until, limit),
        )

    def iterate_windows(self, since: float) -> Iterator[dict[str, Any]]:
        """Yield the windows from `since` on, oldest first, without holding a read transaction."""
        position = since, 0
        while rows := self.database.query(
            f"""SELECT id, {", ".join(WINDOW_COLUMNS)} FROM windows
            WHERE machine_id = ? AND (time, id) > (?, ?) ORDER BY time, id LIMIT ?""",
            *(self.machine_id, *position, _EXPORT_PAGE_SIZE),
        ):
            position = rows[-1]["time"], rows[-1]["id"]
            yield from rows

    def get_summaries(self, since: float, step_seconds: int) -> list[dict[str, Any]]:
        """Return one summary for each step that has windows, oldest first.

        Steps of whole hours are read from the hourly summaries, which outlive the windows.
        """
        table = "window_summaries" if step_seconds % HOUR_SECONDS else "hourly_summaries"
        return self.database.query(
            f"""SELECT
                CAST(time / ?3 AS INTEGER) * ?3 AS time,
                sum(window_count) AS window_count,
                sum(flagged_count) AS flagged_count,
                sum(stopped_count) AS stopped_count,
                sum(score_sum) / sum(score_count) AS score_mean,
                max(score_max) AS score_max,
                sum(change_sum_db) / sum(change_count) AS change_mean_db,
                max(change_max_db) AS change_max_db
            FROM {table} WHERE machine_id = ?1 AND time >= ?2 GROUP BY 1 ORDER BY 1""",
            *(self.machine_id, since // step_seconds * step_seconds, step_seconds),
        )

    def get_sparkline(self) -> tuple[str, list[tuple[float, float]]]:
        """Return a caption and (time, score) points: a week, or the latest windows if it is new."""
        now = time.time()
        rows = self.get_summaries(now - _SPARKLINE_SECONDS, _SPARKLINE_STEP_SECONDS)
        points = [(row["time"], row["score_mean"]) for row in rows if row["score_max"] is not None]
        if len(points) >= _MIN_SPARKLINE_POINTS:
            return "Score, last 7 days", points
        rows = self.get_windows(0, now, _SPARKLINE_WINDOW_COUNT)
        scores = [row["score"] for row in reversed(rows) if row["score"] is not None]
        return "Score, latest windows", list(enumerate(scores))

    def get_spectra(self, since: float, step_seconds: int, layout: int) -> list[dict[str, Any]]:
        """Return the first stored spectrum of each step, oldest first."""
        interval_seconds = MINUTE_SECONDS if step_seconds < HOUR_SECONDS else HOUR_SECONDS
        # SQLite takes `levels_db` from the row that has the minimum.
        return self.database.query(
            """SELECT time / ?4 * ?4 AS time, min(time) AS sampled_at, levels_db FROM spectra
            WHERE machine_id = ?1 AND interval_seconds = ?2 AND time >= ?3 AND layout = ?5
            GROUP BY 1 ORDER BY 1""",
            *(self.machine_id, interval_seconds, since - interval_seconds, step_seconds, layout),
        )

    def get_model_changes(self, since: float, limit: int) -> list[dict[str, Any]]:
        """Return the times and digests of new models, newest first."""
        return self.database.query(
            """SELECT time, digest FROM model_changes WHERE machine_id = ? AND time >= ?
            ORDER BY time DESC LIMIT ?""",
            *(self.machine_id, since, limit),
        )

    def delete_expired(self, window_seconds: float, history_seconds: float) -> None:
        """Delete windows older than `window_seconds`, and the rest after `history_seconds`."""
        now = time.time()
        minute_spectra = f"interval_seconds = {MINUTE_SECONDS} AND time"
        rules = [
            ("windows", "time", window_seconds),
            ("spectra", minute_spectra, _MINUTE_SPECTRUM_RETENTION_SECONDS),
            ("spectra", f"interval_seconds = {HOUR_SECONDS} AND time", history_seconds),
            ("hourly_summaries", "time", history_seconds),
            ("alarms", "ended_at", history_seconds),
            ("problems", "ended_at", history_seconds),
            ("actions", "time", history_seconds),
            ("model_changes", "time", history_seconds),
        ]
        sql = "DELETE FROM {} WHERE machine_id = ? AND {} < ?"
        self.database.submit(
            [
                (sql.format(table, column), [self.machine_id, now - seconds])
                for table, column, seconds in rules
            ]
        )

"""Queries of alarms, problems and user actions."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from oddhum.service.storage.database import Database

TREND = "trend"
"""The `kind` of an alarm row that records a trend."""

_IS_OPEN = "(ended_at IS NULL OR review IS NULL)"
_IS_CONFIGURED = "machine_id IN (SELECT value FROM json_each(?))"
_MAX_ID = 2**63 - 1


class ActionKind(StrEnum):
    ACKNOWLEDGE = "acknowledge"
    MUTE = "mute"
    UPDATE = "update"
    LABEL = "label"
    UNDO = "undo"


@dataclass(frozen=True)
class AlarmRecord:
    """A row of `alarms`. An alarm is active until it ends, and open until it is reviewed too."""

    id: int
    machine_id: int
    kind: str
    severity: str
    reason: str
    started_at: float
    ended_at: float | None = None
    score: float | None = None
    change_db: float | None = None
    audio_directory: str | None = None
    review: str | None = None


@dataclass(frozen=True)
class ProblemRecord:
    """A row of `problems`."""

    id: int
    machine_id: int
    part: str
    message: str
    started_at: float
    ended_at: float | None = None


@dataclass(frozen=True)
class ActionRecord:
    """A row of `actions`."""

    id: int
    machine_id: int
    alarm_id: int | None
    time: float
    kind: str
    description: str
    client: str
    muted_until: float | None = None
    model_digest: str | None = None
    undone_at: float | None = None

    @property
    def is_undoable(self) -> bool:
        has_expired = self.muted_until is not None and self.muted_until < time.time()
        return self.kind != ActionKind.UNDO and self.undone_at is None and not has_expired


@dataclass(frozen=True)
class AlarmLog:
    """The records of the machines in `machine_ids`. Lists are newest first."""

    database: Database
    machine_ids: Collection[int]

    def get_alarm(self, alarm_id: int) -> AlarmRecord | None:
        return next(iter(self._select_alarms("id = ?", 1, alarm_id)), None)

    def get_alarms(self, since: float, limit: int) -> list[AlarmRecord]:
        """Return the alarms that were active at or after `since`."""
        return self._select_alarms("coalesce(ended_at, ?) >= ?", limit, since, since)

    def get_active_alarms(self) -> list[AlarmRecord]:
        return self._select_alarms("ended_at IS NULL", len(self.machine_ids))

    def get_open_trends(self) -> dict[int, AlarmRecord]:
        """Return, by machine id, the latest trend that is not reviewed."""
        trends = self._select_alarms(f"kind = '{TREND}' AND review IS NULL", _MAX_ID)
        return {trend.machine_id: trend for trend in reversed(trends)}

    def get_open_alarms(self, limit: int) -> list[AlarmRecord]:
        """Return the alarms that are active or not reviewed, the active ones first."""
        order = "ended_at IS NOT NULL, review IS NOT NULL, severity != 'critical', started_at DESC"
        rows = self._select(f"alarms WHERE {_IS_OPEN}", order, limit)
        return [AlarmRecord(**row) for row in rows]

    def count_open_alarms(self) -> int:
        sql = f"SELECT count(*) AS count FROM alarms WHERE {_IS_OPEN} AND {_IS_CONFIGURED}"
        return int(self.database.query(sql, json.dumps([*self.machine_ids]))[0]["count"])

    def get_problems(self, limit: int) -> list[ProblemRecord]:
        rows = self._select("problems WHERE true", "id DESC", limit)
        return [ProblemRecord(**row) for row in rows]

    def get_action(self, action_id: int) -> ActionRecord | None:
        return next(iter(self._select_actions("id = ?", 1, action_id)), None)

    def get_actions(self, limit: int, before_id: int | None = None) -> list[ActionRecord]:
        return self._select_actions("id < ?", limit, before_id or _MAX_ID)

    def get_alarm_actions(self, alarm_id: int, limit: int) -> list[ActionRecord]:
        return self._select_actions("alarm_id = ?", limit, alarm_id)

    def get_active_mutes(self) -> dict[int, ActionRecord]:
        """Return, by machine id, the mute that ends last."""
        rows = self.database.query(
            """SELECT * FROM actions WHERE muted_until > ? AND undone_at IS NULL
            ORDER BY muted_until""",
            time.time(),
        )
        return {row["machine_id"]: ActionRecord(**row) for row in rows}

    def _select_alarms(self, condition: str, limit: int, *values: object) -> list[AlarmRecord]:
        rows = self._select(f"alarms WHERE {condition}", "started_at DESC", limit, *values)
        return [AlarmRecord(**row) for row in rows]

    def _select_actions(self, condition: str, limit: int, *values: object) -> list[ActionRecord]:
        rows = self._select(f"actions WHERE {condition}", "id DESC", limit, *values)
        return [ActionRecord(**row) for row in rows]

    def _select(self, source: str, order: str, limit: int, *values: object) -> list[dict[str, Any]]:
        return self.database.query(
            f"SELECT * FROM {source} AND {_IS_CONFIGURED} ORDER BY {order} LIMIT ?",
            *(*values, json.dumps([*self.machine_ids]), limit),
        )

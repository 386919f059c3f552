"""What a user can do about an alarm. Every action is logged and can be undone."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Lock

from oddhum.model.editing import edit_model_file
from oddhum.model.model import Model, load
from oddhum.scoring.results import Row
from oddhum.service.evidence import find_alarm_clips
from oddhum.service.site import Site
from oddhum.service.storage.alarms import ActionKind, ActionRecord, AlarmRecord
from oddhum.service.storage.database import Statement, create_insert
from oddhum.service.worker import MachineWorker, compute_file_digest
from oddhum.support.atomic_write import write_atomic
from oddhum.support.errors import InputError
from oddhum.support.text import format_count

_SNAPSHOT_COUNT = 10
_UPDATE_REVIEW = """UPDATE alarms SET review = (
    SELECT kind FROM actions WHERE alarm_id = ?1 AND undone_at IS NULL AND kind != 'undo'
    ORDER BY id DESC LIMIT 1
) WHERE id = ?1"""
# Serializes each action's check with its write, so that a double click acts once.
_review_lock = Lock()


@dataclass(frozen=True)
class UpdatePreview:
    """The effect of `update_model`. The rows are those of the alarm's recordings."""

    model: Model
    updated_model: Model
    rows: list[Row]
    updated_rows: list[Row]
    requires_force: bool


@dataclass(frozen=True)
class UserActions:
    """The actions of the user at the address `client`. Each raises InputError if it is refused."""

    site: Site
    client: str

    def acknowledge_alarm(self, alarm: AlarmRecord) -> None:
        with _review_lock:
            if not self._get_review(alarm):
                action = self._create_alarm_action(alarm, ActionKind.ACKNOWLEDGE, "acknowledged")
                self.site.database.commit(self._create_statements(action))

    def mute_machine(self, machine: MachineWorker, hours: float) -> None:
        action = self._create_action(machine.id, ActionKind.MUTE, f"muted for {hours:g} h")
        action = replace(action, muted_until=action.time + 3600 * hours)
        self.site.database.commit(self._create_statements(action))

    def preview_update(self, alarm: AlarmRecord) -> UpdatePreview:
        clips = self._require_clips(alarm)
        model = load(self.site.machines_by_id[alarm.machine_id].config.model)
        try:
            updated, requires_force = model.update(clips), False
        except InputError:
            updated, requires_force = model.update(clips, force=True), True
        return UpdatePreview(
            model, updated, model.score(clips), updated.score(clips), requires_force
        )

    def update_model(self, alarm: AlarmRecord, *, force: bool) -> None:
        """Learn the alarm's recordings as healthy, and end the alarm."""
        clips = self._require_clips(alarm)
        text = f"learned {format_count(len(clips), 'recording')} as healthy{' (forced)' * force}"
        action = self._create_alarm_action(alarm, ActionKind.UPDATE, text)
        self._edit_model(alarm, action, lambda model: model.update(clips, force=force))
        if not alarm.ended_at:
            self.site.machines_by_id[alarm.machine_id].restart_session()

    def label_fault(self, alarm: AlarmRecord, fault: str) -> None:
        """Store the alarm's flagged windows as examples of `fault`."""
        clips = self._require_clips(alarm)

        def label_flagged_clips(model: Model) -> Model:
            files = {row.file for row in model.score(clips) if row.verdict.is_flagged}
            # An alarm for a repeated knock has no flagged window.
            return model.label(sorted(files) or clips, fault=fault)

        action = self._create_alarm_action(alarm, ActionKind.LABEL, f"labeled as “{fault}”")
        self._edit_model(alarm, action, label_flagged_clips)

    def undo_action(self, action_id: int) -> None:
        with _review_lock:
            action = self.site.alarm_log.get_action(action_id)
            if not action or not action.is_undoable:
                raise InputError("this action has expired, or was already undone")
            text = f"undid: {action.description}"
            undo = self._create_action(action.machine_id, ActionKind.UNDO, text)
            statements: list[Statement] = [
                ("UPDATE actions SET undone_at = ? WHERE id = ?", [undo.time, action.id]),
                *([self._restore_model(action)] if action.model_digest else []),
                *self._create_statements(replace(undo, alarm_id=action.alarm_id)),
            ]
            database = self.site.database
            (database.submit if action.model_digest else database.commit)(statements)

    def _edit_model(
        self, alarm: AlarmRecord, action: ActionRecord, edit: Callable[[Model], Model]
    ) -> None:
        path = self.site.machines_by_id[alarm.machine_id].config.model
        snapshot_path = self._get_snapshot_path(action)

        def edit_with_snapshot(model: Model) -> Model:
            edited = edit(model)
            write_atomic(snapshot_path, path.read_bytes())
            return edited

        with _review_lock:
            if self._get_review(alarm) in (ActionKind.UPDATE, ActionKind.LABEL):
                raise InputError("the model has already learned from this alarm; undo that first")
            edit_model_file(path, path, edit_with_snapshot)
            action = replace(action, model_digest=compute_file_digest(path))
            # The model has changed, so the log entry is queued if it cannot be written now.
            self.site.database.submit(self._create_statements(action))
            for expired in sorted(snapshot_path.parent.glob("*.oddhum"))[:-_SNAPSHOT_COUNT]:
                expired.unlink()

    def _restore_model(self, action: ActionRecord) -> Statement:
        """Return the statement that lets the preceding model change be undone next."""
        path = self.site.machines_by_id[action.machine_id].config.model
        snapshot_path = self._get_snapshot_path(action)

        def load_snapshot(_: Model) -> Model:
            if compute_file_digest(path) != action.model_digest:
                raise InputError("the model has changed since; undo the later change first")
            if not snapshot_path.exists():
                raise InputError(f"only the last {_SNAPSHOT_COUNT} model changes can be undone")
            return load(snapshot_path)

        edit_model_file(path, path, load_snapshot)
        digests = [compute_file_digest(path), compute_file_digest(snapshot_path)]
        snapshot_path.unlink()
        sql = "UPDATE actions SET model_digest = ? WHERE model_digest = ? AND machine_id = ?"
        return sql, [*digests, action.machine_id]

    def _get_snapshot_path(self, action: ActionRecord) -> Path:
        directory = self.site.machines_by_id[action.machine_id].directory
        return directory / "snapshots" / f"{action.id}.oddhum"

    def _get_review(self, alarm: AlarmRecord) -> str | None:
        return (self.site.alarm_log.get_alarm(alarm.id) or alarm).review

    def _require_clips(self, alarm: AlarmRecord) -> list[Path]:
        if clips := find_alarm_clips(self.site.machines_by_id[alarm.machine_id], alarm):
            return clips
        raise InputError("this alarm has no recordings to learn from")

    def _create_action(self, machine_id: int, kind: ActionKind, text: str) -> ActionRecord:
        action_id = self.site.database.generate_id()
        return ActionRecord(action_id, machine_id, None, time.time(), kind, text, self.client)

    def _create_alarm_action(self, alarm: AlarmRecord, kind: ActionKind, text: str) -> ActionRecord:
        return replace(self._create_action(alarm.machine_id, kind, text), alarm_id=alarm.id)

    def _create_statements(self, action: ActionRecord) -> list[Statement]:
        return [create_insert("actions", asdict(action)), (_UPDATE_REVIEW, [action.alarm_id])]

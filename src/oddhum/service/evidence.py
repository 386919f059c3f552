"""An alarm's recordings, and the report's evidence for them."""

from functools import lru_cache
from pathlib import Path

from oddhum.model.model import Model
from oddhum.scoring.results import Verdict
from oddhum.service.config import HEALTHY_CLIP_NAME
from oddhum.service.storage.alarms import AlarmRecord
from oddhum.service.worker import MachineWorker
lazy from oddhum.report import evidence


def find_alarm_clips(machine: MachineWorker, alarm: AlarmRecord) -> list[Path]:
    """Return the alarm's recordings that are still stored, oldest first."""
    if not alarm.audio_directory:
        return []
    paths = sorted((machine.directory / "alarms" / alarm.audio_directory).glob("*.wav"))
    return [path for path in paths if path.resolve().is_relative_to(machine.directory.resolve())]


def create_alarm_evidence(
    machine: MachineWorker, alarm: AlarmRecord
) -> evidence.EvidenceCard | None:
    """Return the evidence of the alarm's worst window, or None if no window can be measured."""
    clips, healthy_path = find_alarm_clips(machine, alarm), machine.directory / HEALTHY_CLIP_NAME
    if not machine.model or not clips:
        return None
    return _create_card(machine.model, tuple(clips), healthy_path)


@lru_cache(maxsize=8)
def _create_card(
    model: Model, clips: tuple[Path, ...], healthy_path: Path
) -> evidence.EvidenceCard | None:
    rows = model.score(healthy_path) if healthy_path.exists() else []
    healthy_paths = [healthy_path] if rows and rows[0].verdict is Verdict.HEALTHY else []
    return next(iter(evidence.create_evidence_cards(model, clips, healthy_paths, 1)), None)

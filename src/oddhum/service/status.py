"""The one state of a machine that the pages, the API and the metrics show."""

import time
from dataclasses import dataclass
from enum import StrEnum

from oddhum.monitor.events import Component
from oddhum.scoring.results import Verdict
from oddhum.service.storage.alarms import AlarmRecord
from oddhum.service.storage.problems import NO_DATA, WORKER
from oddhum.service.worker import MachineWorker


class MachineState(StrEnum):
    """In order, worst first."""

    CRITICAL = "critical"
    FAILED = "failed"
    NO_DATA = "no_data"
    WARNING = "warning"
    TREND = "trend"
    LEARNING = "learning"
    STARTING = "starting"
    HEALTHY = "healthy"
    FLAGGED = "flagged"
    STOPPED = "stopped"

    @property
    def rank(self) -> int:
        """The states without an alarm rank equally, so that their order on a page is stable."""
        states = list(MachineState)
        return min(states.index(self), states.index(MachineState.HEALTHY))


@dataclass(frozen=True)
class MachineStatus:
    """`progress` is the fraction of the learning time that has been recorded."""

    state: MachineState
    label: str
    detail: str
    alarm: AlarmRecord | None = None
    progress: float | None = None


def compute_status(machine: MachineWorker, trend: AlarmRecord | None) -> MachineStatus:
    """Return the worst state that applies. Only a recent healthy window gives `healthy`."""
    candidates = [_compute_input_status(machine)]
    if alarm := machine.recorder.state.alarm:
        state = MachineState(alarm.severity)
        candidates.append(MachineStatus(state, f"Alarm: {alarm.kind}", alarm.reason, alarm))
    if trend:
        candidates.append(MachineStatus(MachineState.TREND, "Trending", trend.reason, trend))
    return min(candidates, key=lambda status: status.state.rank)


def _compute_input_status(machine: MachineWorker) -> MachineStatus:
    recorded, problems = machine.recorder.state, machine.problems.active
    if problem := problems.get(WORKER):
        return MachineStatus(MachineState.FAILED, "Failed", problem.message)
    if problem := problems.get(Component.SOURCE) or problems.get(NO_DATA):
        return MachineStatus(MachineState.NO_DATA, "No data", problem.message)
    if progress := machine.learning_progress:
        fraction, message = progress
        return MachineStatus(MachineState.LEARNING, "Learning", message, progress=fraction)
    window = recorded.window
    if not window or time.time() - recorded.received_at > machine.window_timeout_seconds:
        if time.time() - machine.started_at < machine.window_timeout_seconds:
            return MachineStatus(MachineState.STARTING, "Starting", "waiting for the first window")
        return MachineStatus(MachineState.NO_DATA, "No data", "no recent sound has been received")
    match window["verdict"]:
        case Verdict.HEALTHY:
            return MachineStatus(MachineState.HEALTHY, "Healthy", "within its healthy range")
        case Verdict.STOPPED:
            return MachineStatus(MachineState.STOPPED, "Stopped", "not running; this is expected")
        case verdict:
            detail = f"the latest window is {verdict}: {window['reason']}"
            return MachineStatus(MachineState.FLAGGED, "Flagged, no alarm", detail)

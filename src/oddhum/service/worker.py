"""One machine's monitor on its own thread, restarted whenever it fails."""

import hashlib
import logging
import time
from contextlib import nullcontext
from pathlib import Path
from threading import Event, Semaphore

from oddhum.model.model import Model
from oddhum.monitor import events
from oddhum.monitor.bus import EventBus, MonitorState
from oddhum.monitor.session import create_session
from oddhum.monitor.sources.protocol import LiveSource
from oddhum.scoring.results import ScoredWindow, Verdict
from oddhum.service.config import MachineConfig, SiteConfig
from oddhum.service.notifications import MachineNotifier, Notifier
from oddhum.service.resources import ThrottledSource
from oddhum.service.spectra import SpectrumLayout
from oddhum.service.storage.alarms import ActionKind, AlarmLog
from oddhum.service.storage.database import Database
from oddhum.service.storage.history import MachineHistory
from oddhum.service.storage.problems import NO_DATA, WORKER, ProblemTracker
from oddhum.service.storage.processed_files import DatabaseFileLog
from oddhum.service.storage.recorder import Recorder
from oddhum.support.errors import OddhumError
lazy from oddhum.monitor.sinks.mqtt import Broker, connect_to_broker

_FIRST_RESTART_SECONDS, _MAX_RESTART_SECONDS = 1, 30
_STABLE_SESSION_SECONDS = 3
_LATE_WINDOW_COUNT, _LATE_MARGIN_SECONDS = 2, 5
_logger = logging.getLogger(__name__)


def compute_file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class MachineWorker:
    """Runs monitor sessions, and stores their events.

    Attributes:
        model: The model in use, or None until there is one.
        learning_progress: While learning, the fraction recorded and a message.
        source: Replaces the configured source if it is set before `run`.
    """

    def __init__(
        self, config: MachineConfig, site: SiteConfig, database: Database, notifier: Notifier
    ) -> None:
        self.config, self.name, self._site = config, config.name, site
        self.id = database.register_machine(config.name)
        self.directory = site.state_directory / f"machine-{config.slug}"
        self.history = MachineHistory(database, self.id)
        self.notifier = MachineNotifier(notifier, config.name)
        self.recorder = Recorder(self.history, len(notifier.targets), self.notifier.send_alarm)
        self.problems = ProblemTracker(self.history, config.name, self.notifier.send_problem)
        self.event_bus = EventBus(config.name)
        self.event_bus.sinks.append(self._handle_event)
        self.model: Model | None = None
        self.learning_progress: tuple[float, str] | None = None
        self.source: LiveSource | None = None
        self.started_at = self._last_input_at = time.time()
        self._session_started_at: float | None = None
        self._processed_files = DatabaseFileLog(self.history, self.recorder)
        self._interrupt, self._is_stopping = Event(), False

    @property
    def window_timeout_seconds(self) -> float:
        """How long after its arrival a window still describes the machine."""
        if self.config.directory or not self.model:
            return self.config.stale_seconds
        return _LATE_WINDOW_COUNT * self.model.extractor.window_seconds + _LATE_MARGIN_SECONDS

    def run(self, scoring_slots: Semaphore, start_delay_seconds: float) -> None:
        """Monitor until `stop` is called."""
        self._interrupt.wait(start_delay_seconds)
        url = None if self._is_stopping else self._site.mqtt
        with connect_to_broker(Broker.parse(url), self.event_bus) if url else nullcontext():
            self._run_with_restarts(scoring_slots)

    def stop(self) -> None:
        self._is_stopping = True
        self._interrupt.set()

    def restart_session(self) -> None:
        self._interrupt.set()

    def check_liveness(self) -> None:
        """Report missing input. Another thread calls this, so it also detects a hung session."""
        now, started_at = time.time(), self._session_started_at
        if started_at and now - started_at > _STABLE_SESSION_SECONDS:
            self.problems.resolve(WORKER)
        if started_at and now - self._last_input_at > self.config.stale_seconds:
            self.problems.report(
                NO_DATA,
                f"no sound has arrived within stale_after ({self.config.stale_seconds:g} s); "
                "check the recorder",
            )

    def _run_with_restarts(self, scoring_slots: Semaphore) -> None:
        delay_seconds = _FIRST_RESTART_SECONDS
        while not self._is_stopping:
            try:
                self._run_session(scoring_slots)
            except Exception as error:
                if WORKER in self.problems.active:
                    delay_seconds = min(2 * delay_seconds, _MAX_RESTART_SECONDS)
                else:
                    delay_seconds = _FIRST_RESTART_SECONDS
                    if not isinstance(error, OddhumError | OSError):
                        _logger.exception("%s: the monitor crashed", self.name)
                self.problems.report(WORKER, f"{str(error) or repr(error)} (restarting)")
                self._interrupt.wait(delay_seconds)
            self._interrupt.clear()

    def _run_session(self, scoring_slots: Semaphore) -> None:
        try:
            self._clear_dismissed_alarm()
            alarm = self.recorder.state.alarm
            session = create_session(
                self.config.create_monitor_config(self.directory),
                self.event_bus,
                self._interrupt,
                processed_files=self._processed_files,
                open_alarm=Verdict(alarm.kind) if alarm else None,
                source=self.source,
            )
            session.source = ThrottledSource(session.source, scoring_slots)
            self._session_started_at = time.time()
            session.run()
        finally:
            self._session_started_at = self.learning_progress = None
            self.recorder.rollback()  # A partly scored file is scored again.
        if not self._interrupt.is_set():
            raise OddhumError("the input has ended")

    def _clear_dismissed_alarm(self) -> None:
        """An alarm whose sound the model has since learned as healthy is not restored."""
        active_alarms = AlarmLog(self.history.database, [self.id]).get_active_alarms()
        if any(alarm.review == ActionKind.UPDATE for alarm in active_alarms):
            self.event_bus.publish(events.ClearEvent(message="the alarm was marked as fine"))
            self.event_bus.deliver()
            self.recorder.commit()

    def _handle_event(self, event: events.Event, _: MonitorState) -> None:
        recorder = self.recorder
        match event:
            case events.WindowEvent():
                self._note_input()
                recorder.add_window(event.scored, self._get_window_time(event.scored))
            case events.AlarmEvent():
                audio = event.audio and Path(event.audio).name
                recorder.start_alarm(event.kind, event.severity, event.reason, audio)
            case events.ClearEvent():
                recorder.end_alarm()
            case events.TrendEvent():
                since = event.since.timestamp() if event.since else None
                recorder.add_trend(event.message, event.change_db, since)
            case events.LearningEvent():
                fraction = event.heard_seconds / event.seconds
                if self.learning_progress and fraction > self.learning_progress[0]:
                    self._note_input()
                self.learning_progress = fraction, event.message
            case events.WatchingEvent():
                self._adopt_model(event.model)
            case events.ProblemEvent():
                self.problems.report(event.part, event.message)
            case events.RecoveredEvent():
                self.problems.resolve(event.part)
        if not self.config.directory:  # `DatabaseFileLog` commits a directory's files.
            recorder.commit()

    def _adopt_model(self, model: Model) -> None:
        self.model, self.learning_progress = model, None
        digest = compute_file_digest(self.config.model)
        self.recorder.set_model(SpectrumLayout.create_for_model(model), digest, time.time())
        self.recorder.commit()

    def _note_input(self) -> None:
        self._last_input_at = time.time()
        self.problems.resolve(NO_DATA)

    def _get_window_time(self, scored: ScoredWindow) -> float:
        """The recording's own time, unless it is in the future or would expire at once."""
        now = time.time()
        recorded_at = scored.recorded_at.timestamp() if scored.recorded_at else now
        is_plausible = 0 <= now - recorded_at < self._site.window_retention_seconds
        # The API shows milliseconds, and its times must work as `since` and `until`.
        return round(recorded_at if is_plausible else now, 3)

"""The supervisor of a site: its database, workers, notifications and periodic maintenance."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from threading import Event, Semaphore, Thread

from filelock import FileLock, Timeout

from oddhum.service.config import SiteConfig
from oddhum.service.notifications import Notifier
from oddhum.service.resources import limit_malloc_arenas
from oddhum.service.status import MachineStatus, compute_status
from oddhum.service.storage.alarms import AlarmLog, ProblemRecord
from oddhum.service.storage.database import Database
from oddhum.service.worker import MachineWorker
from oddhum.support.errors import OddhumError
from oddhum.support.parallel import limit_blas_threads

_MAINTENANCE_SECONDS, _SHUTDOWN_SECONDS = 1, 10
# More threads would only wait for the interpreter lock, and delay the pages.
_SCORING_SLOT_COUNT = 2
# Streams that connect together would all complete their windows at the same instant.
_STAGGER_SECONDS = 0.05
_logger = logging.getLogger(__name__)


class Site:
    """The machines of one server. `open_site` creates it, and `run_workers` runs it."""

    def __init__(self, config: SiteConfig, database: Database, base_url: str) -> None:
        self.config, self.database, self.is_simulated = config, database, False
        self.notifier = Notifier(config.notify, database, config.base_url or base_url)
        machines = [
            MachineWorker(item, config, database, self.notifier) for item in config.machines
        ]
        self.machines_by_id = {machine.id: machine for machine in machines}
        self.machines_by_name = {machine.name: machine for machine in machines}
        self.alarm_log = AlarmLog(database, list(self.machines_by_id))
        self._stop = Event()

    def get_statuses(self) -> dict[MachineWorker, MachineStatus]:
        trends = self.alarm_log.get_open_trends()
        return {
            machine: compute_status(machine, trends.get(machine.id))
            for machine in self.machines_by_id.values()
        }

    def get_problems(self) -> list[ProblemRecord]:
        return [*machine.problems.active.values() for machine in self.machines_by_id.values()]

    def get_warnings(self) -> list[str]:
        """Return the failures that affect every machine."""
        targets = [target for target in self.notifier.targets if target.is_failing]
        warnings = [f"Notifications to {target.label} are failing; retrying." for target in targets]
        if error := self.database.write_error:
            warnings.append(f"The history cannot be written ({error}). Monitoring continues.")
        return warnings

    @contextmanager
    def run_workers(self) -> Iterator[None]:
        """Monitor every machine for the duration of the block."""
        machines, slots = self.machines_by_id.values(), Semaphore(_SCORING_SLOT_COUNT)
        limit_malloc_arenas()
        self._restore_notifications()
        threads = [
            Thread(target=self._run_maintenance, daemon=True),
            *self.notifier.create_threads(self._stop),
            *(
                Thread(target=machine.run, args=[slots, index * _STAGGER_SECONDS], daemon=True)
                for index, machine in enumerate(machines)
            ),
        ]
        with limit_blas_threads():
            for thread in threads:
                thread.start()
            try:
                yield
            finally:
                self._stop.set()
                for machine in machines:
                    machine.stop()
                deadline = time.monotonic() + _SHUTDOWN_SECONDS
                for thread in threads:
                    thread.join(max(deadline - time.monotonic(), 0))

    def _restore_notifications(self) -> None:
        """Queue what an earlier run left undelivered."""
        targets = dict(enumerate(self.notifier.targets))
        for row in self.database.query("SELECT * FROM pending_notifications"):
            alarm = self.alarm_log.get_alarm(row["alarm_id"])
            if alarm and (target := targets.get(row["target_index"])):
                notifier = self.machines_by_id[alarm.machine_id].notifier
                target.enqueue(notifier.create_alarm_notification(alarm))

    def _run_maintenance(self) -> None:
        """Expiry takes one machine at a time, which keeps each transaction short."""
        retention = self.config.window_retention_seconds, self.config.history_retention_seconds
        for expiring in cycle(self.machines_by_id.values()):
            if self._stop.wait(_MAINTENANCE_SECONDS):
                return
            try:
                self.database.flush_queue()
                for machine in self.machines_by_id.values():
                    machine.check_liveness()
                if not self.database.write_error:
                    expiring.history.delete_expired(*retention)
            except Exception:
                _logger.exception("periodic maintenance failed")


@contextmanager
def open_site(config: SiteConfig, base_url: str) -> Iterator[Site]:
    """Lock the state directory and open its database.

    Args:
        base_url: The start of links in notifications, unless `config` has one.

    Raises:
        OddhumError: Another server uses the state directory, or the database cannot be opened.
    """
    directory = config.state_directory
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / "lock", blocking=False))
        except Timeout:
            raise OddhumError(
                f"another server is using {directory}; stop it, or set the key 'state'"
            ) from None
        database = Database(directory / "history.sqlite")
        stack.callback(database.close)
        yield Site(config, database, base_url)

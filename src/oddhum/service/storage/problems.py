"""The failures of one machine's monitoring."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from threading import Lock

from oddhum.service.storage.alarms import ProblemRecord
from oddhum.service.storage.database import create_insert
from oddhum.service.storage.history import MachineHistory
from oddhum.support.text import escape_control_characters

WORKER, NO_DATA = "worker", "no_data"
"""The parts that the service reports, besides the monitor's `Component`s."""

_logger = logging.getLogger(__name__)


class ProblemTracker:
    """Stores one row for each failure of a part, however often it is reported. Thread-safe.

    Attributes:
        active: The current problems by part. It is replaced, never mutated.
    """

    def __init__(
        self, history: MachineHistory, name: str, on_problem: Callable[[ProblemRecord], None]
    ) -> None:
        self.active: Mapping[str, ProblemRecord] = {}
        self._database, self._machine_id = history.database, history.machine_id
        self._name, self._on_problem, self._lock = name, on_problem, Lock()
        sql = "UPDATE problems SET ended_at = ? WHERE machine_id = ? AND ended_at IS NULL"
        self._database.submit([(sql, [time.time(), self._machine_id])])

    def report(self, part: str, message: str) -> None:
        message = escape_control_characters(message)
        with self._lock:
            previous = self.active.get(part)
            if previous and previous.message == message:
                return
            problem = previous or ProblemRecord(
                self._database.generate_id(), self._machine_id, part, message, time.time()
            )
            problem = replace(problem, message=message)
            self.active = {**self.active, part: problem}
            self._database.submit([create_insert("problems", asdict(problem))])
        if not previous:
            _logger.warning("%s: %s", self._name, message)
            self._on_problem(problem)

    def resolve(self, part: str) -> None:
        with self._lock:
            if problem := self.active.get(part):
                self.active = {key: value for key, value in self.active.items() if key != part}
                row = asdict(replace(problem, ended_at=time.time()))
                self._database.submit([create_insert("problems", row)])

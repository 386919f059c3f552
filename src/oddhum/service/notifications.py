"""Notifications through Apprise, with retries."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event, Lock, Thread

lazy from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from oddhum.service.storage.alarms import TREND, AlarmLog, AlarmRecord, ProblemRecord
from oddhum.service.storage.database import Database
from oddhum.service.storage.problems import NO_DATA, WORKER
from oddhum.support.errors import InputError

_POLL_SECONDS = 0.2
_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS, _EXPIRY_SECONDS = 1, 300, 86_400
_MAX_PENDING_COUNT = 1000
_PROBLEM_INTERVAL_SECONDS = 3600
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Notification:
    """`alarm_id` is None for a problem, whose delivery is not resumed after a restart."""

    machine_id: int
    alarm_id: int | None
    title: str
    body: str
    is_critical: bool


@dataclass(eq=False)
class _Delivery:
    notification: Notification
    expires_at: float
    was_muted: bool = False


class NotificationTarget:
    """One Apprise URL with its own queue and thread, so that an outage delays no other target.

    Attributes:
        label: Names the target without its credentials.
        is_failing: The latest attempt failed.

    Raises:
        InputError: Apprise does not accept `url`.
    """

    def __init__(self, index: int, url: str, database: Database) -> None:
        self.index, self.is_failing = index, False
        self._database, self._lock = database, Lock()
        self._pending: list[_Delivery] = []
        self._client = Apprise(asset=AppriseAsset(app_id="oddhum", app_desc="oddhum"))
        if not self._client.add(url):
            raise InputError(
                f"notify: entry {index + 1} is not an Apprise URL; expected one such as "
                "ntfy://HOST/TOPIC, json://HOST/PATH or mailtos://USER:PASSWORD@HOST"
            )
        self.label = f"notify entry {index + 1} ({self._client[0].service_name})"

    def enqueue(self, notification: Notification) -> None:
        with self._lock:
            self._pending.append(_Delivery(notification, time.time() + _EXPIRY_SECONDS))
            del self._pending[:-_MAX_PENDING_COUNT]

    def run_deliveries(self, stop: Event) -> None:
        """Deliver in order until `stop` is set, with exponential backoff after a failure."""
        delay_seconds = _POLL_SECONDS
        while not stop.wait(delay_seconds):
            try:
                self.is_failing = not self._deliver_pending()
            except Exception as error:  # The thread must survive; the text may hold the URL.
                self.is_failing = True
                _logger.error("%s raised %s", self.label, type(error).__name__)
            backoff_seconds = min(max(2 * delay_seconds, _FIRST_RETRY_SECONDS), _MAX_RETRY_SECONDS)
            delay_seconds = backoff_seconds if self.is_failing else _POLL_SECONDS

    def _deliver_pending(self) -> bool:
        with self._lock:
            deliveries = list(self._pending)
        mutes = AlarmLog(self._database, []).get_active_mutes() if deliveries else {}
        succeeded = True
        for delivery in deliveries:
            if delivery.notification.machine_id in mutes:
                delivery.was_muted, delivery.expires_at = True, time.time() + _EXPIRY_SECONDS
            elif self._is_obsolete(delivery) or self._send(delivery.notification):
                self._remove(delivery)
            else:
                succeeded = False
        return succeeded

    def _is_obsolete(self, delivery: _Delivery) -> bool:
        """After a mute, only an alarm that is still active and not reviewed is sent."""
        if not delivery.was_muted:
            return time.time() > delivery.expires_at
        log = AlarmLog(self._database, [delivery.notification.machine_id])
        alarm = log.get_alarm(delivery.notification.alarm_id or 0)
        return not alarm or bool(alarm.review or (alarm.ended_at and alarm.kind != TREND))

    def _send(self, notification: Notification) -> bool:
        result = self._client.notify(
            title=notification.title,
            body=notification.body,
            body_format=NotifyFormat.TEXT,
            notify_type=NotifyType.FAILURE if notification.is_critical else NotifyType.WARNING,
        )
        if not result and not self.is_failing:
            _logger.warning("%s failed; retrying", self.label)
        return bool(result)

    def _remove(self, delivery: _Delivery) -> None:
        with self._lock:
            self._pending = [other for other in self._pending if other is not delivery]
        sql = "DELETE FROM pending_notifications WHERE alarm_id = ? AND target_index = ?"
        self._database.submit([(sql, [delivery.notification.alarm_id, self.index])])


class Notifier:
    """The notification targets of a site. Links start with `base_url`."""

    def __init__(self, urls: Sequence[str], database: Database, base_url: str) -> None:
        # Both libraries log URLs, whose paths and queries hold tokens.
        for name in ("apprise", "urllib3") if urls else ():
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        self.base_url = base_url.rstrip("/")
        self.targets = [NotificationTarget(index, url, database) for index, url in enumerate(urls)]

    def create_threads(self, stop: Event) -> list[Thread]:
        return [
            Thread(target=item.run_deliveries, args=[stop], daemon=True) for item in self.targets
        ]

    def send(self, notification: Notification) -> None:
        for target in self.targets:
            target.enqueue(notification)


@dataclass(eq=False)
class MachineNotifier:
    """Composes the notifications of the machine `name`."""

    notifier: Notifier
    name: str
    _problem_sent_at: float = 0

    def create_alarm_notification(self, alarm: AlarmRecord) -> Notification:
        title = f"{self.name}: {alarm.kind} ({alarm.severity})"
        body = f"{self.name}: {alarm.reason}\n{self.notifier.base_url}/alarms/{alarm.id}"
        return Notification(alarm.machine_id, alarm.id, title, body, alarm.severity == "critical")

    def send_alarm(self, alarm: AlarmRecord) -> None:
        _logger.warning("%s: %s: %s", self.name, alarm.kind, alarm.reason)
        self.notifier.send(self.create_alarm_notification(alarm))

    def send_problem(self, problem: ProblemRecord) -> None:
        """Send the problems that stop the monitoring without raising an alarm."""
        is_due = problem.started_at - self._problem_sent_at > _PROBLEM_INTERVAL_SECONDS
        if is_due and problem.part in (WORKER, NO_DATA):
            self._problem_sent_at = problem.started_at
            title = f"{self.name}: not monitored"
            body = f"{self.name}: {problem.message}\n{self.notifier.base_url}/inbox"
            self.notifier.send(Notification(problem.machine_id, None, title, body, True))

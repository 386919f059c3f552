"""The record of which files in a monitored directory have been scored."""

from collections.abc import Set
from pathlib import Path
from typing import Protocol

from oddhum.monitor.bus import EventBus
from oddhum.monitor.events import Component
from oddhum.support.atomic_write import write_atomic
from oddhum.support.errors import InputError


class ProcessedFileLog(Protocol):
    """A persistent set of keys, each of which identifies one version of a file."""

    def __contains__(self, key: str) -> bool: ...

    def add(self, key: str) -> None:
        """Record a file. All the events of its windows have been delivered by then."""

    def prune_keys(self, present_keys: Set[str]) -> None:
        """Take the keys of a complete scan. The log may forget all others."""


def should_prune(known_count: int, present_count: int) -> bool:
    """Return whether most known files are gone. An empty directory may only be unmounted."""
    return 0 < 2 * present_count < known_count


class TextFileLog:
    """A `ProcessedFileLog` with one key per line. A lost line repeats a file, and skips none."""

    def __init__(self, path: Path, event_bus: EventBus) -> None:
        self._path, self._event_bus = path, event_bus
        self._keys = set(path.read_text("latin-1").split()) if path.exists() else set()
        self._can_append = False

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, key: str) -> None:
        self._keys.add(key)
        try:
            if self._can_append:
                with self._path.open("a", encoding="latin-1") as file:
                    file.write(f"{key}\n")
            else:
                write_atomic(self._path, "".join(f"{known}\n" for known in self._keys))
        except (OSError, InputError) as error:
            self._can_append = False
            message = f"cannot list processed files ({error}); a restart will repeat them"
            self._event_bus.report_problem(Component.LEDGER, message)
        else:
            self._can_append = True
            self._event_bus.report_recovery(Component.LEDGER)

    def prune_keys(self, present_keys: Set[str]) -> None:
        if should_prune(len(self._keys), len(present_keys)):
            self._keys &= present_keys
            self._can_append = False


class TransactionalLog:
    """Adds transactions to a `ProcessedFileLog`, so that interrupted training marks no file."""

    def __init__(self, log: ProcessedFileLog) -> None:
        self._log = log
        self._uncommitted_keys: set[str] | None = None

    def __contains__(self, key: str) -> bool:
        return key in (self._uncommitted_keys or ()) or key in self._log

    def add(self, key: str) -> None:
        (self._log if self._uncommitted_keys is None else self._uncommitted_keys).add(key)

    def prune_keys(self, present_keys: Set[str]) -> None:
        self._log.prune_keys(present_keys)

    def begin_transaction(self) -> None:
        """Keep added keys in memory until `commit_transaction`."""
        self._uncommitted_keys = set()

    def commit_transaction(self) -> None:
        keys, self._uncommitted_keys = self._uncommitted_keys or (), None
        for key in keys:
            self._log.add(key)

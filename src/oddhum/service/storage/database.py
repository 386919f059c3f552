"""Connections, schema migrations, and writes that outlast a full disk."""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from threading import Lock
from typing import Any

from oddhum.support.errors import OddhumError
from oddhum.support.text import escape_control_characters

type Statement = tuple[str, Sequence[object]]

_MAX_QUEUED_STATEMENTS = 200_000
_logger = logging.getLogger(__name__)


def create_insert(table: str, row: Mapping[str, object]) -> Statement:
    """Return the statement that inserts or replaces `row`. Its keys are never user input."""
    placeholders = ", ".join("?" * len(row))
    return f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({placeholders})", [*row.values()]


class Database:
    """A SQLite file in WAL mode, with one writer connection and one connection for each read.

    Attributes:
        write_error: Why queued transactions cannot be committed, or None.

    Raises:
        OddhumError: The file cannot be opened, or has a newer schema.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.write_error: str | None = None
        self._lock, self._id_lock, self._last_id = Lock(), Lock(), 0
        self._queue: deque[Sequence[Statement]] = deque()
        self._queued_statement_count = 0
        try:
            self._writer = sqlite3.connect(path, check_same_thread=False)
            self._writer.execute("PRAGMA journal_mode = WAL")
            # A power cut may lose the last transactions, but never a part of one.
            self._writer.execute("PRAGMA synchronous = NORMAL")
            self._writer.execute("PRAGMA journal_size_limit = 16000000")
            self._migrate_schema()
        except sqlite3.Error as error:
            raise OddhumError(f"cannot open the history database {path}: {error}") from error

    def generate_id(self) -> int:
        """Return an increasing row id. It needs no write, so alarms get one on a full disk too."""
        with self._id_lock:
            self._last_id = max(self._last_id + 1, time.time_ns() // 1000)
            return self._last_id

    def register_machine(self, name: str) -> int:
        """Return the id of the machine, which is added if it is new."""
        self.commit([("INSERT OR IGNORE INTO machines (name) VALUES (?)", [name])])
        return int(self.query("SELECT id FROM machines WHERE name = ?", name)[0]["id"])

    def query(self, sql: str, *parameters: object) -> list[dict[str, Any]]:
        """Return the rows of a SELECT. Reads never wait for the writer."""
        with closing(sqlite3.connect(self.path)) as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql, parameters)]

    def commit(self, statements: Sequence[Statement]) -> None:
        """Commit one transaction now.

        Raises:
            OddhumError: The database cannot be written.
        """
        try:
            with self._lock:
                self._execute_transaction(statements)
        except sqlite3.OperationalError as error:
            raise OddhumError(f"cannot write the history database: {error}") from error

    def submit(self, statements: Sequence[Statement]) -> None:
        """Commit one transaction, or queue it in order until the database can be written."""
        with self._lock:
            self._queue.append(statements)
            self._queued_statement_count += len(statements)
            while self._queued_statement_count > _MAX_QUEUED_STATEMENTS and self.write_error:
                self._queued_statement_count -= len(self._queue.popleft())
        self.flush_queue()

    def flush_queue(self) -> None:
        """Commit the queued transactions, up to the first that fails."""
        with self._lock:
            while self._queue:
                statements = self._queue.popleft()
                self._queued_statement_count -= len(statements)
                try:
                    self._execute_transaction(statements)
                except sqlite3.OperationalError as error:
                    self._queue.appendleft(statements)
                    self._queued_statement_count += len(statements)
                    if not self.write_error:
                        _logger.error("cannot write %s: %s", self.path, error)
                    self.write_error = str(error)
                    return
            self.write_error = None

    def close(self) -> None:
        self.flush_queue()
        with self._lock:
            self._writer.close()

    def _execute_transaction(self, statements: Sequence[Statement]) -> None:
        with self._writer:
            for sql, parameters in statements:
                self._writer.execute(sql, [_encode_value(value) for value in parameters])

    def _migrate_schema(self) -> None:
        directory = files("oddhum.service.storage") / "migrations"
        scripts = sorted(directory.iterdir(), key=lambda script: script.name)
        [stored_version] = self._writer.execute("PRAGMA user_version").fetchone()
        if stored_version > len(scripts):
            self._writer.close()
            raise OddhumError(
                f"{self.path} has schema version {stored_version}, and this release reads up to "
                f"{len(scripts)}; upgrade oddhum"
            )
        for version, script in enumerate(scripts[stored_version:], stored_version + 1):
            self._writer.executescript(
                f"BEGIN; {script.read_text()} PRAGMA user_version = {version}; COMMIT;"
            )


def _encode_value(value: object) -> object:
    """SQLite rejects the surrogates that stand for undecodable bytes in a file name."""
    return escape_control_characters(value) if isinstance(value, str) else value

"""The processed files of a directory, committed together with their windows."""

from collections.abc import Set

from oddhum.monitor.sources.processed_files import should_prune
from oddhum.service.storage.database import create_insert
from oddhum.service.storage.history import MachineHistory
from oddhum.service.storage.recorder import Recorder


class DatabaseFileLog:
    """A `ProcessedFileLog`. A file's key, windows and alarms share one transaction, so after a
    crash the file is either stored completely or scored again."""

    def __init__(self, history: MachineHistory, recorder: Recorder) -> None:
        self._database, self._machine_id = history.database, history.machine_id
        self._recorder = recorder
        sql = "SELECT key FROM processed_files WHERE machine_id = ?"
        self._keys = {row["key"] for row in self._database.query(sql, self._machine_id)}

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, key: str) -> None:
        self._keys.add(key)
        row = {"machine_id": self._machine_id, "key": key}
        self._recorder.commit(create_insert("processed_files", row))

    def prune_keys(self, present_keys: Set[str]) -> None:
        if should_prune(len(self._keys), len(present_keys)):
            sql = "DELETE FROM processed_files WHERE machine_id = ? AND key = ?"
            absent_keys = self._keys - present_keys
            self._database.submit([(sql, [self._machine_id, key]) for key in absent_keys])
            self._keys -= absent_keys

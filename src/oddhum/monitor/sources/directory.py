"""Recordings from a directory that a recorder writes to."""

import os
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import ClassVar
from weakref import WeakSet

from oddhum.audio.directories import find_audio_files
from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import is_header_final
from oddhum.audio.windows import DecodeFailure, Window, read_windows
from oddhum.features.extractor import DEFAULT_WINDOW_SECONDS, FeatureExtractor
from oddhum.monitor.bus import EventBus
from oddhum.monitor.events import BacklogEvent, Component, UnfinishedEvent
from oddhum.monitor.sources.processed_files import ProcessedFileLog
from oddhum.monitor.sources.protocol import IDLE_SECONDS, WindowStream
from oddhum.monitor.sources.tracked_file import TrackedFile
from oddhum.support.errors import InputError

MIN_SCAN_INTERVAL_SECONDS = 0.5
INCOMPLETE_FILE_TIMEOUT_SECONDS = 60.0
CHANGING_FILE_TIMEOUT_SECONDS = 60.0
RECORDER_TIMEOUT_MARGIN_SECONDS = 60.0
_RECORDER_TIMEOUT_FACTOR = 3
_MIN_ARRIVAL_COUNT, _MAX_ARRIVAL_COUNT = 4, 100
_MAX_SCAN_CPU_FRACTION = 0.1
_MIN_BACKLOG_FILE_COUNT = 5
_MAX_BUFFERED_WINDOW_COUNT = 8
_MAX_PROBED_FILE_COUNT = 40


class DirectorySource:
    """Yields each recording below `path` once it is complete, and again if it changes.

    It polls, because network shares send no change notifications. The routine scans of all the
    instances together use a tenth of a core. A new entry in the directory, or in the subdirectory
    of the latest recording, triggers a scan ahead of that schedule.

    Args:
        output_directories: Directories that the monitor writes to, which are not scanned.

    Raises:
        InputError: `path` is not a directory, or is inside an output directory.
    """

    _open_sources: ClassVar[WeakSet[DirectorySource]] = WeakSet()

    def __init__(
        self,
        path: Path,
        processed_files: ProcessedFileLog,
        event_bus: EventBus,
        *,
        output_directories: Sequence[Path] = (),
    ) -> None:
        if not path.is_dir():
            raise InputError(f"there is no folder {path}")
        self._path, self._processed_files, self._event_bus = path, processed_files, event_bus
        self._ignored_prefixes = _find_ignored_prefixes(path, output_directories)
        self._files: dict[Path, TrackedFile] = {}
        self._pending_files: list[TrackedFile] = []
        self._arrival_times: deque[float] = deque(maxlen=_MAX_ARRIVAL_COUNT)
        self._latest_directory, self._directory_times = path, list[int]()
        self._scan_time, self._scan_cpu_seconds = -float("inf"), 0.0
        self._open_sources.add(self)

    def infer_extractor(
        self, options: ReadOptions, window_seconds: float | None
    ) -> FeatureExtractor | None:
        complete_paths = (
            file.path
            for file in self._find_settled_files()
            if self._read_if_complete(file, DEFAULT_WINDOW_SECONDS, options) is not None
        )
        if paths := list(islice(complete_paths, _MAX_PROBED_FILE_COUNT)):
            return FeatureExtractor.infer_from_sources(
                paths, options, window_seconds=window_seconds
            )
        time.sleep(IDLE_SECONDS)
        return None

    def iterate_windows(self, extractor: FeatureExtractor) -> WindowStream:
        seconds, options = extractor.window_seconds, extractor.read_options
        while True:
            files, has_new_file = self._find_settled_files(), False
            if (count := sum(not file.is_incomplete for file in files)) >= _MIN_BACKLOG_FILE_COUNT:
                message = f"{count:,} files are waiting"
                self._event_bus.publish(BacklogEvent(files=count, message=message))
            for file in files:
                yield None
                if (windows := self._read_if_complete(file, seconds, options)) is not None:
                    yield from windows
                    # The caller has now delivered the events of the file's last window.
                    self._processed_files.add(file.key)
                    file.is_reported, has_new_file = False, True
                    self._latest_directory = file.path.parent
            if has_new_file:
                self._arrival_times.append(time.monotonic())
            yield None
            time.sleep(IDLE_SECONDS)

    def close(self) -> None:
        self._open_sources.discard(self)

    def _find_settled_files(self) -> list[TrackedFile]:
        """Return the unprocessed files that have stopped changing, in natural order."""
        if self._is_scan_due():
            self._scan_directory()
        now, log = time.monotonic(), self._processed_files
        self._pending_files = [file for file in self._pending_files if file.key not in log]
        for file in self._pending_files:
            if file.changed_at - file.changing_since >= CHANGING_FILE_TIMEOUT_SECONDS:
                self._report_unfinished(file, "keeps changing")
        return [file for file in self._pending_files if file.is_settled(now)]

    def _is_scan_due(self) -> bool:
        elapsed_seconds = time.monotonic() - self._scan_time
        interval_seconds = self._scan_cpu_seconds / _MAX_SCAN_CPU_FRACTION
        if elapsed_seconds < max(interval_seconds, MIN_SCAN_INTERVAL_SECONDS):
            return False
        return (
            elapsed_seconds >= interval_seconds * len(self._open_sources)
            or self._get_directory_times() != self._directory_times
        )

    def _get_directory_times(self) -> list[int]:
        with suppress(OSError):
            return [path.stat().st_mtime_ns for path in (self._path, self._latest_directory)]
        return []

    def _scan_directory(self) -> None:
        self._scan_time, self._directory_times = time.monotonic(), self._get_directory_times()
        if not os.access(self._path, os.R_OK):
            message = f"the folder {self._path} is gone or cannot be read"
            self._pending_files = []
            self._event_bus.report_problem(Component.SOURCE, message)
            return
        self._check_recorder()
        cpu_start, log = time.thread_time(), self._processed_files
        previous_files, self._files = self._files, {}
        for path in find_audio_files(self._path):
            if str(path).startswith(self._ignored_prefixes):
                continue
            file = previous_files.get(path) or TrackedFile(path)
            try:
                is_unchanged = file.refresh_version(time.monotonic())
            except OSError:
                continue
            self._files[path] = file
            is_new = not is_unchanged and file.key not in log
            if is_new and file.compute_path_key(self._path) in log:
                log.add(file.key)
        log.prune_keys({file.key for file in self._files.values()})
        self._pending_files = list(self._files.values())
        self._scan_cpu_seconds = time.thread_time() - cpu_start

    def _check_recorder(self) -> None:
        """Report a recorder that is overdue, so that its machine does not stay healthy forever."""
        if len(self._arrival_times) >= _MIN_ARRIVAL_COUNT:
            max_interval = max(later - earlier for earlier, later in pairwise(self._arrival_times))
            timeout = _RECORDER_TIMEOUT_FACTOR * max_interval + RECORDER_TIMEOUT_MARGIN_SECONDS
            if (elapsed := time.monotonic() - self._arrival_times[-1]) > timeout:
                message = f"no new recording for {elapsed / 60:.0f} min; is the recorder running?"
                self._event_bus.report_problem(Component.SOURCE, message)
                return
        self._event_bus.report_recovery(Component.SOURCE)

    def _read_if_complete(
        self, file: TrackedFile, seconds: float, options: ReadOptions
    ) -> Iterable[Window | DecodeFailure] | None:
        """Return the file's windows, or None if it has changed or may still be written to."""
        if file.key in self._processed_files or not self._is_unchanged(file):
            return None
        windows = read_windows([file.path], seconds=seconds, options=options)
        is_overdue = time.monotonic() - file.changed_at >= INCOMPLETE_FILE_TIMEOUT_SECONDS
        if is_overdue or not file.path.is_file():
            return windows
        if file.is_incomplete:
            return None
        # ffmpeg and arecord write placeholder sizes until they close a file, and may pause.
        cause = "its header is not final"
        if is_header_final(file.path):
            head = list(islice(windows, _MAX_BUFFERED_WINDOW_COUNT))
            failures = [item for item in chain(head, windows) if isinstance(item, DecodeFailure)]
            if not self._is_unchanged(file):
                return None
            if not failures:
                is_buffered = len(head) < _MAX_BUFFERED_WINDOW_COUNT
                return (
                    head
                    if is_buffered
                    else read_windows([file.path], seconds=seconds, options=options)
                )
            cause = failures[0].reason
        file.is_incomplete = True
        self._report_unfinished(file, f"may be half-written: {cause}")
        return None

    def _is_unchanged(self, file: TrackedFile) -> bool:
        with suppress(OSError):
            return file.refresh_version(time.monotonic())
        return False

    def _report_unfinished(self, file: TrackedFile, cause: str) -> None:
        if not file.is_reported:
            file.is_reported, message = True, f"waiting for {file.path}, which {cause}"
            self._event_bus.publish(UnfinishedEvent(file=str(file.path), message=message))


def _find_ignored_prefixes(path: Path, output_directories: Sequence[Path]) -> tuple[str, ...]:
    """Return the output directories that lie below `path`, spelled as a scan spells them."""
    real_path, prefixes = path.resolve(), []
    for output in map(Path.resolve, output_directories):
        if real_path.is_relative_to(output):
            raise InputError(f"cannot watch {path} and write to {output}; choose another")
        if output.is_relative_to(real_path):
            prefixes.append(f"{path / output.relative_to(real_path)}{os.sep}")
    return tuple(prefixes)

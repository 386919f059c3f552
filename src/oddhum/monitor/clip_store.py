"""Size-limited storage of clips."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oddhum.monitor.bus import EventBus
from oddhum.monitor.clips import CLIP_NAME_PATTERN, Clip
from oddhum.monitor.events import Component
from oddhum.support.atomic_write import write_atomic


class ClipStore:
    """A directory with at most `max_bytes` of clips. Other files are never counted or deleted.

    A failed write is reported as a problem of `part`, and does not raise.

    Args:
        evicts: Whether a full store deletes its oldest clips, instead of refusing new ones.
    """

    def __init__(
        self,
        directory: Path,
        max_bytes: float,
        event_bus: EventBus,
        part: Component,
        *,
        evicts: bool = True,
    ) -> None:
        self.directory = directory
        self._max_bytes, self._evicts = max_bytes, evicts
        self._event_bus, self._part = event_bus, part
        self._scan_directory()

    def create_directory(self) -> None:
        """Create the directory, so that missing permissions are reported before the first alarm."""
        with self._report_errors():
            self.directory.mkdir(parents=True, exist_ok=True)

    def save_clip(self, clip: Clip, subdirectory: str = "") -> None:
        path, size = self.directory / subdirectory / clip.name, len(clip.content)
        with self._report_errors():
            self._reserve_space(size)
            write_atomic(path, clip.content)
            self._entries.append((path, size))
            self._total_bytes += size
            self._event_bus.report_recovery(self._part)

    def move_clips(self, clips: Iterable[Clip], subdirectory: str) -> None:
        """Move those of `clips` that are at the top level into `subdirectory`."""
        with self._report_errors():
            for path in filter(Path.exists, (self.directory / clip.name for clip in clips)):
                (self.directory / subdirectory).mkdir(exist_ok=True)
                path.rename(self.directory / subdirectory / path.name)

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"cannot save clips in {self.directory}: {error.strerror or error}"
            self._event_bus.report_problem(self._part, message)

    def _scan_directory(self) -> None:
        paths = self.directory.rglob("*.wav")
        statuses = {path: path.stat() for path in paths if CLIP_NAME_PATTERN.fullmatch(path.name)}
        # A name holds the time of recording, which for a replay is not the time of saving.
        by_age = sorted(statuses, key=lambda path: (statuses[path].st_mtime_ns, path.name))
        self._entries = deque((path, statuses[path].st_size) for path in by_age)
        self._total_bytes = sum(size for _, size in self._entries)

    def _reserve_space(self, size: int) -> None:
        def is_full() -> bool:
            return self._total_bytes + size > self._max_bytes

        if is_full() and not all(path.exists() for path, _ in self._entries):
            self._scan_directory()  # clips have been moved or deleted
        while is_full() and self._entries and self._evicts:
            oldest_path, oldest_size = self._entries[0]
            oldest_path.unlink(missing_ok=True)
            self._entries.popleft()
            self._total_bytes -= oldest_size
            with suppress(OSError):  # fails unless that was the subdirectory's last clip
                oldest_path.parent.rmdir()
        if is_full():
            raise OSError(f"it has reached the cap of {self._max_bytes / 1e6:g} MB")

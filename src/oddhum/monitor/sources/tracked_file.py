"""The identity of a file in a monitored directory, and how it changes between scans."""

import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SETTLE_SECONDS = 2.0
_SAMPLE_SIZE = 4096
_MIN_REPEAT_COUNT = 2


@dataclass(eq=False, slots=True)
class TrackedFile:
    """The latest version of the file at `path`. Times are from `time.monotonic`.

    Attributes:
        key: Identifies the version by its name, size, modification time and a sample of its
            content, so it is the same after a move to another directory.
        changing_since: The start of the current series of changes under `SETTLE_SECONDS` apart.
        replacement_count: How many of those changes were not appends.
        is_incomplete: Whether this version is known to be truncated or damaged.
        is_reported: Whether an `unfinished` event has named the file since it was last scored.
    """

    path: Path
    key: str = ""
    size: int = -1
    modified_ns: int = 0
    inode: int = 0
    sample_digest: bytes = b""
    changed_at: float = -float("inf")
    changing_since: float = 0.0
    replacement_count: int = 0
    is_incomplete: bool = False
    is_reported: bool = False

    def refresh_version(self, now: float) -> bool:
        """Read the file's status, and return whether it is unchanged.

        Raises:
            OSError: The file is gone.
        """
        status = self.path.stat()
        if (status.st_size, status.st_mtime_ns) == (self.size, self.modified_ns):
            return True
        is_regular = stat.S_ISREG(status.st_mode)  # reading a FIFO would block
        if now - self.changed_at >= SETTLE_SECONDS:
            self.changing_since, self.replacement_count = now, 0
        elif is_regular and (
            status.st_ino != self.inode or self._hash_sample() != self.sample_digest
        ):
            self.replacement_count += 1
        self.size, self.modified_ns, self.inode = status.st_size, status.st_mtime_ns, status.st_ino
        self.sample_digest = self._hash_sample() if is_regular else b""
        self.key = self._hash_version(f"{self.path.name} {self.sample_digest.hex()}")
        self.changed_at, self.is_incomplete = now, False
        return False

    def is_settled(self, now: float) -> bool:
        """Return whether the file has stopped changing, or is replaced too often ever to stop."""
        is_replaced = self.replacement_count >= _MIN_REPEAT_COUNT
        return is_replaced or now - self.changed_at >= SETTLE_SECONDS

    def compute_path_key(self, directory: Path) -> str:
        """Return the key that release 0.1.0 logged, which holds the path below `directory`."""
        return self._hash_version(os.path.relpath(self.path, directory))

    def _hash_version(self, identity: str) -> str:
        version = f"{identity} {self.size} {self.modified_ns}"
        return hashlib.blake2b(os.fsencode(version), digest_size=10).hexdigest()

    def _hash_sample(self) -> bytes:
        """Hash bytes from the middle of the first `size`, which an append leaves unchanged."""
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(self.size // 2)
            sample = file.read(min(_SAMPLE_SIZE, self.size // 2))
            return hashlib.blake2b(sample, digest_size=10).digest()
        return b""

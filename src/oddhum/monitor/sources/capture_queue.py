"""A bounded queue of sample blocks, filled by a capture thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from numpy.typing import NDArray

_CAPACITY_SECONDS = 60
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1.0, 5.0


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive integer or float samples of shape (frame_count, channel_count)."""

    frames: NDArray[Any]
    sample_rate: int
    lossy_encoding: str = ""

    @property
    def seconds(self) -> float:
        return len(self.frames) / self.sample_rate


@dataclass(frozen=True)
class Outage:
    """A failure that reconnecting may end."""

    reason: str


@dataclass(frozen=True, eq=False)
class CapturedBlock:
    """A block that begins `start` seconds into the stream, time lost to outages included."""

    block: Block
    start: float
    received_at: datetime


@dataclass(frozen=True)
class EndOfStream:
    error: Exception | None = None


type Connection = Generator[Block | Outage]
"""The blocks of one connection. It ends with an `Outage` if it should be reopened."""


class CaptureQueue:
    """Reads connections on its own thread, and buffers up to a minute of signal.

    Args:
        connect: Opens a connection. It is called again, with backoff, after each `Outage`.
        start: The stream position of the first block, in seconds.
        blocks_when_full: Whether a full queue delays the sender instead of discarding its blocks.
    """

    def __init__(
        self, connect: Callable[[], Connection], *, start: float = 0.0, blocks_when_full: bool
    ) -> None:
        self._connect, self._blocks_when_full = connect, blocks_when_full
        self._position, self._queued_seconds = start, 0.0
        self._items: deque[CapturedBlock | Outage | EndOfStream] = deque()
        self._condition, self._closed = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="capture", daemon=True)
        self._thread.start()

    def get_item(self, timeout_seconds: float) -> CapturedBlock | Outage | EndOfStream | None:
        """Remove and return the oldest item, or return None after `timeout_seconds`."""
        with self._condition:
            if not self._condition.wait_for(lambda: self._items, timeout_seconds):
                return None
            if isinstance(item := self._items.popleft(), CapturedBlock):
                self._queued_seconds -= item.block.seconds
                self._condition.notify_all()
            return item

    def close(self, timeout_seconds: float) -> None:
        """End the capture at its next block, and wait up to `timeout_seconds` for that."""
        with self._condition:
            self._closed.set()
            self._condition.notify_all()
        self._thread.join(timeout_seconds)

    def _run(self) -> None:
        try:
            self._capture()
        except Exception as error:
            self._append_item(EndOfStream(error))
        else:
            self._append_item(EndOfStream())

    def _capture(self) -> None:
        last_block_time, retry_seconds = time.monotonic(), _MIN_RETRY_SECONDS
        outage: Outage | None = None
        while not self._closed.is_set():
            with closing(self._connect()) as connection:
                for item in connection:
                    if self._closed.is_set():
                        return
                    if isinstance(item, Outage):
                        self._append_item(outage := item)
                        break
                    if outage:
                        self._position += time.monotonic() - last_block_time
                        outage, retry_seconds = None, _MIN_RETRY_SECONDS
                    self._append_block(item)
                    last_block_time = time.monotonic()
                else:
                    return
            self._closed.wait(retry_seconds)
            retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS)

    def _append_block(self, block: Block) -> None:
        def has_capacity() -> bool:
            return self._queued_seconds < _CAPACITY_SECONDS or self._closed.is_set()

        captured = CapturedBlock(block, self._position, datetime.now(UTC))
        self._position += block.seconds
        with self._condition:
            if self._condition.wait_for(has_capacity, None if self._blocks_when_full else 0):
                self._queued_seconds += block.seconds
                self._append_item(captured)

    def _append_item(self, item: CapturedBlock | Outage | EndOfStream) -> None:
        with self._condition:
            self._items.append(item)
            self._condition.notify_all()

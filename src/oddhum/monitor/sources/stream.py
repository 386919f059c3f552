"""Windows from a continuous signal: a microphone, a stream URL or standard input."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Protocol

from oddhum.audio.channels import select_channels
from oddhum.audio.options import ReadOptions
from oddhum.audio.resample import covers_bandwidth, get_max_frequency_hz
from oddhum.audio.samples import convert_to_float32
from oddhum.audio.windows import DecodeFailure, Window, segment_blocks
from oddhum.features.extractor import DEFAULT_WINDOW_SECONDS, FeatureExtractor
from oddhum.monitor.bus import EventBus
from oddhum.monitor.events import Component, DroppedEvent
from oddhum.monitor.sources.capture_queue import (
    Block,
    CapturedBlock,
    CaptureQueue,
    Connection,
    EndOfStream,
    Outage,
)
from oddhum.monitor.sources.protocol import IDLE_SECONDS, WindowStream
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

GRACE_SECONDS = 3.0
_CLOSE_TIMEOUT_SECONDS = 1.0
_MIN_GAP_SECONDS = 0.01


class Capture(Protocol):
    """A way to obtain blocks of samples."""

    @property
    def name(self) -> str:
        """The `file` of its windows."""

    @property
    def is_live(self) -> bool:
        """Whether samples arrive as they are recorded, and the input can be reopened."""

    @property
    def blocks_when_full(self) -> bool:
        """Whether the sender can wait for a consumer that is behind."""

    def connect(self, options: ReadOptions) -> Connection:
        """Open the input. `options` states the channels needed and the preferred rate."""


class StreamSource:
    """Segments the blocks of a `Capture`. No window spans a gap.

    A gap is reported as `dropped`. A window that is `GRACE_SECONDS` overdue is replaced by a
    `DecodeFailure`, so that a dead source raises an alarm.
    """

    def __init__(self, capture: Capture, event_bus: EventBus) -> None:
        self._capture, self._event_bus = capture, event_bus
        self._queue: CaptureQueue | None = None
        self._options: ReadOptions | None = None
        self._first_block: CapturedBlock | None = None
        self._outage_reason = self._timeout_reason = f"no signal is arriving from {capture.name}"
        self._window_end = 0.0

    def infer_extractor(
        self, options: ReadOptions, window_seconds: float | None
    ) -> FeatureExtractor | None:
        if not isinstance(captured := self._receive_item(options), CapturedBlock):
            return None
        self._first_block, block = captured, captured.block
        self._options = replace(options, sample_rate=block.sample_rate)
        return FeatureExtractor(
            block.sample_rate,
            DEFAULT_WINDOW_SECONDS if window_seconds is None else window_seconds,
            ReadOptions(options.channel),
            tuple(map(str, _select_channel_indices(block, options))),
        )

    def iterate_windows(self, extractor: FeatureExtractor) -> WindowStream:
        options = ReadOptions(extractor.read_options.channel, extractor.sample_rate)
        timeout_seconds = extractor.window_seconds + GRACE_SECONDS
        deadline = time.monotonic() + timeout_seconds
        segmenter: _Segmenter | None = None
        while not isinstance(item := self._receive_item(options), EndOfStream):
            if item:
                if not segmenter or not segmenter.is_continued_by(item):
                    segmenter = _Segmenter(item, extractor, self._capture)
                for window in segmenter.append_block(item):
                    yield self._accept_window(window)
                    deadline = time.monotonic() + timeout_seconds
            elif time.monotonic() > deadline:
                self._event_bus.report_problem(Component.SOURCE, self._outage_reason)
                yield DecodeFailure(self._capture.name, self._window_end, self._outage_reason)
                deadline = time.monotonic() + extractor.window_seconds
            yield None
        if segmenter:
            yield from map(self._accept_window, segmenter.flush_windows())

    def close(self) -> None:
        if self._queue:
            # A read from a pipe may never return, and holds nothing that must be released.
            self._queue.close(_CLOSE_TIMEOUT_SECONDS if self._capture.is_live else 0)

    def _receive_item(self, options: ReadOptions) -> CapturedBlock | EndOfStream | None:
        capture = self._capture
        if self._first_block:
            item, self._first_block = self._first_block, None
            return item
        if not self._queue or (capture.is_live and options != self._options):
            self.close()
            self._options = options
            self._queue = CaptureQueue(
                lambda: capture.connect(options),
                start=self._window_end,
                blocks_when_full=capture.blocks_when_full,
            )
        match self._queue.get_item(IDLE_SECONDS):
            case EndOfStream(error) if error:
                raise error
            case Outage(reason):
                self._outage_reason = reason
                self._event_bus.report_problem(Component.SOURCE, reason)
                return None
            case other:
                return other

    def _accept_window(self, window: Window) -> Window:
        self._event_bus.report_recovery(Component.SOURCE)
        if (gap_seconds := window.start - self._window_end) > _MIN_GAP_SECONDS:
            message = f"{gap_seconds:.1f} s of signal were lost"
            self._event_bus.publish(DroppedEvent(seconds=round(gap_seconds, 3), message=message))
        self._window_end, self._outage_reason = window.end, self._timeout_reason
        return window


class _Segmenter:
    """Applies `segment_blocks` to contiguous blocks as they arrive, without blocking."""

    def __init__(self, first: CapturedBlock, extractor: FeatureExtractor, capture: Capture) -> None:
        sample_rate = first.block.sample_rate
        if not covers_bandwidth(sample_rate, get_max_frequency_hz(extractor.sample_rate)):
            raise InputError(
                f"the {sample_rate} Hz of {capture.name} is too low for the model's bands; "
                f"record at {extractor.sample_rate} Hz"
            )
        self._start, self._last, self._is_live = first.start, first, capture.is_live
        self._indices = list(_select_channel_indices(first.block, extractor.read_options))
        if len(self._indices) != len(extractor.channel_names):
            raise InputError(
                f"the model expects {len(extractor.channel_names)} channels, and {capture.name} "
                f"has {len(self._indices)}"
            )
        self._window_size, self._pending_count = round(extractor.window_seconds * sample_rate), 0
        self._blocks: deque[FloatArray] = deque()
        self._windows = segment_blocks(
            self._drain_blocks(),
            file=capture.name,
            sample_rate=sample_rate,
            seconds=extractor.window_seconds,
            lossy_encoding=first.block.lossy_encoding,
            channel_names=tuple(map(str, self._indices)),
        )

    def is_continued_by(self, captured: CapturedBlock) -> bool:
        last, block = self._last.block, captured.block
        return (
            captured.start == self._last.start + last.seconds
            and block.sample_rate == last.sample_rate
            and block.frames.shape[1] == last.frames.shape[1]
        )

    def append_block(self, captured: CapturedBlock) -> Iterator[Window]:
        """Return the windows that `captured` completes."""
        self._last, frames = captured, captured.block.frames
        self._blocks.append(convert_to_float32(frames.T[self._indices]))
        count, self._pending_count = divmod(self._pending_count + len(frames), self._window_size)
        return map(self._set_times, islice(self._windows, count))

    def flush_windows(self) -> Iterator[Window]:
        """Return the last window, which is aligned to the end of the signal."""
        return map(self._set_times, self._windows)

    def _drain_blocks(self) -> Iterator[FloatArray]:
        while self._blocks:
            yield self._blocks.popleft()

    def _set_times(self, window: Window) -> Window:
        recorded_at = self._last.received_at - timedelta(seconds=window.end - window.start)
        return replace(
            window,
            start=self._start + window.start,
            recorded_at=recorded_at if self._is_live else None,
        )


def _select_channel_indices(block: Block, options: ReadOptions) -> tuple[int, ...]:
    return select_channels(options.channel, tuple(map(str, range(block.frames.shape[1]))))

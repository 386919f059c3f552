"""A stream of samples, segmented into the windows that are scored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import open_recording
from oddhum.audio.sources import Source
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray


@dataclass(frozen=True, eq=False)
class Window:
    """A segment of a recording, at the recording's own sample rate.

    Attributes:
        start: Seconds from the start of the recording.
        samples: float32, shape (channel_count, sample_count).
        lossy_encoding: The name of the source's lossy encoding, or "".
        overlaps: Whether it shares samples with the previous window.
        has_full_scale: Whether the samples come from a converter that can clip.
        recorded_at: The time of its first sample, if the file's name or metadata gives one.
    """

    file: str
    start: float
    samples: FloatArray
    sample_rate: int
    lossy_encoding: str = ""
    overlaps: bool = False
    channel_names: tuple[str, ...] = ("0",)
    has_full_scale: bool = True
    recorded_at: datetime | None = None

    @property
    def end(self) -> float:
        return float(self.start + self.samples.shape[1] / self.sample_rate)


@dataclass(frozen=True)
class DecodeFailure:
    """Replaces the windows of a source from `start` (seconds) on, which could not be decoded."""

    file: str
    start: float
    reason: str


def segment_blocks(
    blocks: Iterable[FloatArray],
    *,
    file: str,
    sample_rate: int,
    seconds: float,
    recorded_at: datetime | None = None,
    **fields: Any,
) -> Iterator[Window]:
    """Yield consecutive windows of (channels, samples) blocks, and one aligned to the end.

    A stream shorter than a window yields one short window. `recorded_at` is the time of the
    stream's first sample, and `fields` are passed to `Window`.
    """

    def create_window(start_index: int, samples: FloatArray, *, overlaps: bool) -> Window:
        start = start_index / sample_rate
        time = recorded_at + timedelta(seconds=start) if recorded_at else None
        return Window(
            file, start, samples, sample_rate, overlaps=overlaps, recorded_at=time, **fields
        )

    size = round(seconds * sample_rate)
    pending: list[FloatArray] = []
    previous: list[FloatArray] = []
    pending_count = emitted_count = 0
    for block in blocks:
        pending.append(block)
        pending_count += block.shape[1]
        if pending_count < size:
            continue
        samples = pending[0] if len(pending) == 1 else np.hstack(pending)
        end = pending_count - pending_count % size
        # A view would keep `samples` alive for the whole of the next window.
        pending, pending_count = [samples[:, end:].copy()], pending_count - end
        for offset in range(0, end, size):
            previous = [samples[:, offset : offset + size]]
            yield create_window(emitted_count + offset, previous[0], overlaps=False)
        emitted_count += end
    # A remainder of up to a millisecond is a resampler's rounding.
    if pending_count > sample_rate / 1000 or not emitted_count:
        tail = np.hstack([*previous, *pending] or [np.empty((1, 0), np.float32)])[:, -size:]
        start_index = emitted_count + pending_count - tail.shape[1]
        yield create_window(start_index, tail, overlaps=emitted_count > 0)


def read_windows(
    sources: Iterable[Source], *, seconds: float, options: ReadOptions
) -> Iterator[Window | DecodeFailure]:
    """Yield the windows of each source in turn. A failure affects only its own source."""
    for source in sources:
        end = 0.0
        try:
            with open_recording(source, options) as recording:
                for window in segment_blocks(
                    recording.iterate_blocks(),
                    file=str(source),
                    sample_rate=recording.sample_rate,
                    seconds=seconds,
                    recorded_at=recording.recorded_at,
                    lossy_encoding=recording.stream.lossy_encoding,
                    has_full_scale=recording.stream.has_full_scale,
                    channel_names=recording.channel_names,
                ):
                    end = window.end
                    yield window
        except InputError as error:
            yield DecodeFailure(str(source), end, str(error))

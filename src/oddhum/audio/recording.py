"""The selected channels of a file or an array, as blocks of float32 samples."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from oddhum.audio.channels import find_named_channels, is_single_channel_spec, select_channels
from oddhum.audio.decoders.formats import SIGNATURE_BYTE_COUNT, select_decoder
from oddhum.audio.decoders.protocol import (
    MAX_SAMPLE_RATE,
    MIN_SAMPLE_RATE,
    SampleStream,
    validate_channel_count,
)
from oddhum.audio.files import open_regular_file
from oddhum.audio.options import ReadOptions
from oddhum.audio.samples import convert_to_float32 as convert_to_float32
from oddhum.audio.sources import Source
from oddhum.audio.timestamps import parse_path_timestamp
from oddhum.audio.waveforms import Waveform
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray
lazy from oddhum.audio.decoders.arrays import create_frame_stream, create_waveform_stream


@dataclass(frozen=True)
class Recording:
    """An open recording, with a selection of its channels.

    Attributes:
        sample_rate: In Hz.
        recorded_at: The time of the first sample, if the file's name or metadata states it.
    """

    stream: SampleStream
    sample_rate: int
    channel_indices: tuple[int, ...]
    recorded_at: datetime | None

    @property
    def seconds(self) -> float:
        """The duration. It is an estimate for a long text table and for some compressed audio."""
        return self.stream.frame_count / self.sample_rate

    @property
    def channel_count(self) -> int:
        """The number of signal channels in the source, selected or not."""
        return len(self.stream.channel_names)

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The names of the selected channels."""
        return tuple(self.stream.channel_names[index] for index in self.channel_indices)

    def iterate_blocks(self) -> Iterator[FloatArray]:
        """Yield the selected channels once, in blocks of shape (channel_count, sample_count).

        Raises:
            InputError: After the last valid block, if the source is truncated, corrupt or empty.
        """
        is_empty = True
        for block in self.stream.read_blocks(self.channel_indices):
            is_empty = False
            yield convert_to_float32(block)
        if is_empty:
            raise InputError("the recording holds no samples; it may still be being written")


def validate_sample_rate(sample_rate: int) -> None:
    """Raise InputError unless `sample_rate` (Hz) is within the supported range."""
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise InputError(
            f"a sample rate of {sample_rate} Hz is outside "
            f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
        )


@contextmanager
def open_recording(source: Source, options: ReadOptions) -> Iterator[Recording]:
    """Open a source, with the decoder that its content calls for.

    Raises:
        InputError: On any failure to open or to read it.
    """
    if isinstance(source, Waveform):
        if isinstance(source.samples, Mapping):
            stream = create_frame_stream(source.samples)
        else:
            stream = create_waveform_stream(source.samples, source.sample_rate)
        yield _create_recording(stream, options, source.sample_rate or options.sample_rate, None)
        return
    with _open_file(source) as stream:
        recorded_at = parse_path_timestamp(source) or stream.recorded_at
        yield _create_recording(stream, options, options.sample_rate, recorded_at)


def read_samples(source: Source, options: ReadOptions) -> tuple[FloatArray, int]:
    """Return the selected channels whole, as (channel_count, sample_count), and the rate in Hz."""
    with open_recording(source, options) as recording:
        blocks = list(recording.iterate_blocks())
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks), recording.sample_rate


def is_header_final(path: Path) -> bool:
    """Whether the file opens, and its header describes the data that follows it.

    A recorder leaves the sizes zero, stale or at a placeholder until it closes the file. A format
    that declares no size, such as CSV, counts as final.
    """
    with suppress(InputError), _open_file(path) as stream:
        return stream.is_header_final
    return False


@contextmanager
def _open_file(path: Path) -> Iterator[SampleStream]:
    try:
        with open_regular_file(path) as file:
            if not (head := file.peek(SIGNATURE_BYTE_COUNT)[:SIGNATURE_BYTE_COUNT]):
                raise InputError("the file is empty; record or copy it again")
            with select_decoder(head)(file) as stream:
                yield stream
    except FileNotFoundError as error:
        raise InputError("no such file") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error


def _create_recording(
    stream: SampleStream,
    options: ReadOptions,
    default_sample_rate: int | None,
    recorded_at: datetime | None,
) -> Recording:
    sample_rate = default_sample_rate if stream.sample_rate is None else stream.sample_rate
    if sample_rate is None:
        raise InputError(
            "the sample rate is unknown: no time column has regular steps in a known unit; "
            "give --sample-rate (in Python, sample_rate=)"
        )
    validate_sample_rate(sample_rate)
    channel_count = len(stream.channel_names)
    validate_channel_count(channel_count)
    if stream.is_preselected and (
        channel_count == 1 or not is_single_channel_spec(options.channel)
    ):
        channel_indices = tuple(range(channel_count))
    elif training_indices := find_named_channels(options.training_names, stream.channel_names):
        channel_indices = training_indices
    else:
        channel_indices = select_channels(options.channel, stream.channel_names)
    return Recording(stream, sample_rate, channel_indices, recorded_at)

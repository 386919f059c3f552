"""Samples that can be sliced as arrays: waveforms, and tables in memory or in a binary file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddhum.audio.decoders.columns import Column, analyze_columns
from oddhum.audio.decoders.protocol import (
    BLOCK_VALUE_COUNT,
    MAX_CHANNEL_COUNT,
    SampleBlocks,
    SampleStream,
    create_channel_names,
)
from oddhum.audio.samples import convert_to_float32
from oddhum.support.errors import InputError

_ANALYZED_ROW_COUNT = 1 << 15


@dataclass(frozen=True)
class Vector:
    """One column of a table. `read_slice` returns a 1-D array."""

    name: str
    length: int
    read_slice: Callable[[slice], NDArray[Any]]


def create_waveform_stream(samples: NDArray[Any], sample_rate: int | None) -> SampleStream:
    """A stream of (samples[, channels]) floats or PCM integers. Every channel is a signal."""
    channels = np.atleast_2d(samples.T)

    def read_blocks(channel_indices: Sequence[int]) -> SampleBlocks:
        step = BLOCK_VALUE_COUNT // len(channel_indices)
        for start in range(0, len(samples), step):
            block = channels[:, start : start + step]
            yield block if len(channels) == 1 else block[list(channel_indices)]

    return SampleStream(
        sample_rate=sample_rate,
        frame_count=len(samples),
        channel_names=create_channel_names(len(channels)),
        read_blocks=read_blocks,
        lossy_encoding="8-bit" if samples.itemsize == 1 else "",
    )


def create_frame_stream(columns: Mapping[str, NDArray[Any]]) -> SampleStream:
    """A stream of the signal columns among named 1-D arrays."""
    return create_table_stream(
        [Vector(name, len(values), values.__getitem__) for name, values in columns.items()]
    )


def split_matrix(
    name: str, shape: tuple[int, ...], read: Callable[[tuple[Any, ...]], NDArray[Any]]
) -> list[Vector]:
    """The channels of a 1-D or 2-D array, whose longer axis is time. `read` indexes the array."""
    if len(shape) == 1:
        return [Vector(name, shape[0], lambda rows: read((rows,)))]
    if len(shape) != 2 or min(shape) > MAX_CHANNEL_COUNT:
        return []

    def create_vector(index: int) -> Vector:
        order = 1 if shape[0] >= shape[1] else -1
        channel = slice(index, index + 1)
        return Vector(
            f"{name}_{index}" if name and min(shape) > 1 else name,
            max(shape),
            lambda rows: read((rows, channel)[::order]).ravel(),
        )

    return [create_vector(index) for index in range(min(shape))]


def create_table_stream(vectors: Sequence[Vector], sample_rate: int | None = None) -> SampleStream:
    """A stream of the signal columns. Without `sample_rate` (Hz), a time column supplies it."""
    vectors = [vector for vector in vectors if vector.length > 0]
    if not vectors:
        raise InputError(
            f"the file holds no numeric array of samples with up to {MAX_CHANNEL_COUNT} channels"
        )
    layout = analyze_columns([_read_first_rows(vector) for vector in vectors])
    signals = [vectors[index] for index in layout.signal_indices]

    def read_blocks(channel_indices: Sequence[int]) -> SampleBlocks:
        selected = [signals[index] for index in channel_indices]
        if len({vector.length for vector in selected}) > 1:
            lengths = ", ".join(f"{vector.name} has {vector.length:,}" for vector in selected)
            raise InputError(f"the selected channels differ in sample count: {lengths}")
        step = BLOCK_VALUE_COUNT // len(selected)
        for start in range(0, selected[0].length, step):
            rows = slice(start, min(start + step, selected[0].length))
            yield np.stack([convert_to_float32(vector.read_slice(rows)) for vector in selected])

    return SampleStream(
        sample_rate=sample_rate or layout.sample_rate,
        frame_count=signals[0].length,
        channel_names=layout.channel_names,
        read_blocks=read_blocks,
        has_full_scale=False,
    )


def _read_first_rows(vector: Vector) -> Column:
    values = vector.read_slice(slice(0, min(vector.length, _ANALYZED_ROW_COUNT)))
    if values.dtype.kind in "mM":
        return Column(vector.name, (values - values[0]) / np.timedelta64(1, "s"), is_timestamp=True)
    return Column(vector.name, values.astype(np.float64))

"""Recordings in memory: arrays, tensors, lists of numbers, Series and DataFrames."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddhum.audio.decoders.protocol import MAX_CHANNEL_COUNT
from oddhum.support.errors import InputError

# More rows than this are likelier to be a batch of clips than the channels of one.
_MAX_LEADING_CHANNEL_COUNT = 8


@dataclass(frozen=True, eq=False)
class Waveform:
    """A recording in memory.

    Attributes:
        samples: (samples[, channels]) as floats or full-scale integers, or a table's columns.
        sample_rate: In Hz. A table with a time column needs none.
    """

    name: str
    samples: NDArray[Any] | Mapping[str, NDArray[Any]]
    sample_rate: int | None

    def __str__(self) -> str:
        return self.name


def is_waveform_like(value: object) -> bool:
    """Whether `value` holds the samples of one recording, and not paths or several clips."""
    if isinstance(value, list | tuple):
        first = value[0] if value else None
        is_frame = isinstance(first, list | tuple) and 0 < len(first) <= MAX_CHANNEL_COUNT
        return isinstance(first[0] if is_frame else first, Real)  # type: ignore[index]
    if not hasattr(value, "__array__"):
        return False
    return hasattr(value, "columns") or _convert_to_array(value).dtype.kind not in "OUST"


def create_waveform(name: str, value: Any, sample_rate: int | None) -> Waveform:
    """Wrap a value that `is_waveform_like` accepts, without changing it.

    Raises:
        InputError: The shape is ambiguous, the type has no known scale, or `sample_rate` is
            missing.
    """
    if hasattr(value, "to_frame") or hasattr(value, "columns"):
        columns = _extract_columns(value if hasattr(value, "columns") else value.to_frame())
        return Waveform(name, columns, sample_rate)
    if sample_rate is None:
        raise InputError("arrays need sample_rate=, in Hz")
    return Waveform(name, _orient_samples(convert_to_samples(value)), sample_rate)


def convert_to_samples(value: Any) -> NDArray[Any]:
    """An array of floats or PCM integers. Python's integers and int64 are 16-bit PCM."""
    samples = _convert_to_array(value)
    if samples.dtype.kind not in "fiu":
        raise InputError(f"samples must be floats or integers, not {samples.dtype}")
    if samples.dtype.kind == "f" or samples.itemsize <= 4:
        return samples
    pcm = samples.astype(np.int16)
    if not np.array_equal(pcm, samples):
        raise InputError(
            f"{samples.dtype} samples are read as 16-bit PCM, but these range from "
            f"{samples.min()} to {samples.max()}; convert them to int32 or to floats"
        )
    return pcm


def _convert_to_array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # a PyTorch tensor may require gradients or be on a GPU
        value = value.detach().cpu()
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot convert {type(value).__name__} to an array: {error}") from error


def _orient_samples(samples: NDArray[Any]) -> NDArray[Any]:
    """(samples[, channels]), also from (channels, samples)."""
    if samples.ndim == 1:
        return samples
    if samples.ndim == 2 and samples.shape[1] <= MAX_CHANNEL_COUNT:
        return samples
    if samples.ndim == 2 and samples.shape[0] <= _MAX_LEADING_CHANNEL_COUNT:
        return samples.T
    raise InputError(
        f"an array of shape {samples.shape} is not one recording: expected (samples[, channels]) "
        f"with up to {MAX_CHANNEL_COUNT} channels, or (channels, samples) with up to "
        f"{_MAX_LEADING_CHANNEL_COUNT}. Pass several clips as list(array)"
    )


def _extract_columns(frame: Any) -> dict[str, NDArray[Any]]:
    """The numeric columns of a DataFrame, after its index if that holds times."""
    names = getattr(frame, "column_names", None) or frame.columns
    columns = {str(name): _convert_column(frame[name]) for name in names}
    if hasattr(frame, "index") and (index := _convert_column(frame.index)).dtype.kind in "fmM":
        columns = {str(frame.index.name or "time"): index} | columns
    return {
        name: values
        for name, values in columns.items()
        if values.ndim == 1 and values.dtype.kind in "fiumM"
    }


def _convert_column(column: Any) -> NDArray[Any]:
    if getattr(column.dtype if hasattr(column, "dtype") else None, "tz", None):
        return np.asarray(column, dtype="datetime64[ns]")
    return _convert_to_array(column)

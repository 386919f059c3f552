"""Validation of log-Mel input."""

import numpy as np

from oddhum.detectors.autoencoder.network import CONTEXT_FRAMES
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

# No float64 power is this far from 0 dB, and float32 still holds the square of any error.
LIMIT_DB = 10_000


def validate_log_mel(levels: FloatArray, *axes: str) -> FloatArray:
    """Return `levels` as an array in dB with the named `axes`: bands, frames and any others.

    Raises:
        InputError: The shape is wrong, or a value is masked, not finite or beyond `LIMIT_DB`.
    """
    if np.ma.is_masked(levels):
        raise InputError("the spectrogram has masked entries; the detectors need complete clips")
    array = np.asarray(levels)
    if array.ndim != len(axes) or array.dtype.kind not in "fiu" or not array.size:
        raise InputError(
            f"expected log-Mel levels of shape ({', '.join(axes)}), "
            f"but got {array.dtype} values of shape {array.shape}"
        )
    if array.shape[1] < CONTEXT_FRAMES:
        raise InputError(
            f"the network reads {CONTEXT_FRAMES} frames at a time, but a clip has only "
            f"{array.shape[1]}; use longer clips"
        )
    # NaN fails both comparisons, and neither makes an array of the tensor's size.
    if not (array.min() >= -LIMIT_DB and array.max() <= LIMIT_DB):
        raise InputError(
            f"the spectrogram holds NaN, infinity or values beyond ±{LIMIT_DB:,} dB; "
            "give levels in dB, such as 10·log10(power + 2.2e-16)"
        )
    return array

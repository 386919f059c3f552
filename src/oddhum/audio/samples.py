"""Conversion of decoded samples to the type that the features use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddhum.support.types import FloatArray


def convert_to_float32(samples: NDArray[Any]) -> FloatArray:
    """C-contiguous float32. Integers of up to 32 bits are PCM: their full scale becomes ±1."""
    if samples.dtype.kind == "f" or samples.itemsize > 4:
        with np.errstate(over="ignore"):  # the signal checks report infinite samples
            return np.ascontiguousarray(samples, dtype=np.float32)
    scaled: FloatArray = samples.astype(np.float32, order="C")
    scaled *= 2.0 ** (1 - 8 * samples.itemsize)
    return scaled - 1 if samples.dtype.kind == "u" else scaled

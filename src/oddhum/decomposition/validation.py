"""Validation of the arrays and masks that callers pass."""

from math import hypot, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddhum.decomposition.algebra import compute_chunk_slices
from oddhum.decomposition.backend import get_backend, get_namespace, is_jax_array
from oddhum.support.errors import InputError
from oddhum.support.types import BoolArray, FloatArray


def validate_array(data: ArrayLike, mask: ArrayLike | None) -> tuple[Any, BoolArray | None]:
    """Return `data` as a NumPy or JAX array, and its observed entries, or None if all are.

    An entry is missing where `mask` is false, or where `data` is a masked array that hides it.

    Raises:
        InputError: `data` is sparse or not real, or `mask` is not boolean or not broadcastable.
    """
    if hasattr(data, "toarray"):
        raise InputError(
            f"sparse input ({type(data).__name__}) is not supported; pass data.toarray(), and "
            "mask= if the entries that are not stored are missing rather than zero"
        )
    array: Any = data if is_jax_array(data) else np.asarray(data)
    if array.ndim < 2 or not array.size:
        raise InputError(f"the data must be a matrix or a tensor with entries, not {array.shape}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"the data must be real numbers, not {array.dtype}")
    is_observed = None if mask is None else _validate_mask(mask, array.shape)
    if np.ma.isMaskedArray(data):
        is_unmasked = ~np.ma.getmaskarray(data)
        is_observed = is_unmasked if is_observed is None else is_observed & is_unmasked
    if is_observed is None or is_observed.all():
        return array, None
    if not is_observed.any():
        raise InputError("every entry is missing; mask must be True where an entry is observed")
    return array, is_observed


def compute_max_magnitude(array: FloatArray) -> float:
    """Return the largest absolute value, or raise `InputError` if it is not finite."""
    magnitude = max(float(array.max()), -float(array.min()))
    if not np.isfinite(magnitude):
        raise InputError("the data hold NaN or infinite values; replace them, or pass mask=")
    return magnitude


def compute_validated_norm(array: FloatArray) -> float:
    """Return the Frobenius norm, without overflow or underflow.

    Raises:
        InputError: A value is negative or not finite, or the norm is near the limits of the dtype.
    """
    xp, norms = get_namespace(array), []
    for rows in compute_chunk_slices(array.shape, get_backend(array).chunk_size):
        chunk, scale = array[rows], 1.0
        sum_of_squares = float(xp.vdot(chunk, chunk))
        if not 1e-20 < sum_of_squares < 1e30:
            scale = compute_max_magnitude(chunk) or 1.0
            sum_of_squares = float(xp.square(chunk / scale).sum())
        if chunk.min() < 0:
            raise InputError("the data hold negative values; shift them so that none is left")
        norms.append(scale * sqrt(sum_of_squares))
    norm, limits = hypot(*norms), np.finfo(array.dtype)
    if norm and not float(limits.tiny) * 1e4 < norm < float(limits.max) / 1e4:
        raise InputError(f"the data's norm, {norm:.0e}, is extreme for {array.dtype}; rescale them")
    return norm


def _validate_mask(mask: ArrayLike, shape: tuple[int, ...]) -> BoolArray:
    values = np.asarray(mask)
    is_observed = values.astype(bool, copy=False)
    if values.dtype != bool and not np.array_equal(values, is_observed):
        raise InputError("mask must hold only True (observed) and False (missing), or 1 and 0")
    try:
        return np.broadcast_to(is_observed, shape)
    except ValueError as error:
        raise InputError(f"mask has shape {values.shape}, but the data have {shape}") from error

"""Khatri-Rao products and chunking. Factors have shape (K, size), so components are contiguous."""

from collections.abc import Sequence
from math import prod

from oddhum.decomposition.backend import NumpyBackend, get_namespace
from oddhum.support.types import FloatArray


def compute_khatri_rao(factors: Sequence[FloatArray]) -> FloatArray:
    """Return each component's outer product in C order, shape (K, product of the sizes)."""
    product, xp = factors[0], get_namespace(factors[0])
    for factor in factors[1:]:
        product = xp.einsum("ki,kj->kij", product, factor).reshape(len(factor), -1)
    return product


def contract_other_modes(
    partial: FloatArray, factors: Sequence[FloatArray], mode: int
) -> FloatArray:
    """Contract `partial`, shape (K, product of the sizes), with all factors but `mode`."""
    rank, size = factors[mode].shape
    if before := factors[:mode]:
        left = compute_khatri_rao(before)
        partial = left[:, None, :] @ partial.reshape(rank, left.shape[1], -1)
    if after := factors[mode + 1 :]:
        partial = partial.reshape(rank, size, -1) @ compute_khatri_rao(after)[:, :, None]
    return partial.reshape(rank, size)


def compute_chunk_slices(
    shape: Sequence[int], element_count: int = NumpyBackend.chunk_size
) -> list[slice]:
    """Return slices of the first axis that each hold about `element_count` elements."""
    step = max(element_count // prod(shape[1:]), 1)
    return [slice(start, start + step) for start in range(0, shape[0], step)]

"""The unit-norm matrix unfolding of a tensor, and its low-rank sketch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod, sqrt
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from oddhum.decomposition.algebra import compute_chunk_slices, compute_khatri_rao
from oddhum.decomposition.backend import Backend, get_backend, get_namespace
from oddhum.decomposition.validation import compute_validated_norm, validate_array
from oddhum.support.errors import InputError
from oddhum.support.types import BoolArray, FloatArray

# A group of modes may lie inside the other. The array is then a stack of matrices, which must
# not be so narrow that their products are slow.
_MIN_MATRIX_WIDTH = 16


class Contractions(Protocol):
    """The two products with a (short, long) matrix that the solver needs."""

    def contract_short(self, factor_product: FloatArray) -> FloatArray:
        """Map shape (K, short) to (K, long)."""

    def contract_long(self, factor_product: FloatArray) -> FloatArray:
        """Map shape (K, long) to (K, short)."""


@dataclass(frozen=True)
class Unfolding:
    """A tensor whose modes are split in two groups, as evenly as its memory layout allows.

    Attributes:
        array: The NumPy or JAX array, with its axes in memory order. Missing entries are 0.
        modes: The caller's index of each of those axes.
        short, long: The modes of each group, in memory order.
        norm: The Frobenius norm, by which all products are divided.
        mask: True where `array` is observed, or None if no entry is missing.
    """

    array: Any
    modes: tuple[int, ...]
    short: tuple[int, ...]
    long: tuple[int, ...]
    norm: float
    mask: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in the caller's order of modes."""
        return tuple(self.array.shape[self.modes.index(mode)] for mode in range(len(self.modes)))

    @property
    def backend(self) -> Backend:
        return get_backend(self.array)

    def get_size(self, group: Sequence[int]) -> int:
        """Return the product of the sizes of the modes in `group`."""
        return prod(self.array.shape[self.modes.index(mode)] for mode in group)

    def contract_short(self, factor_product: FloatArray) -> FloatArray:
        return self._contract(factor_product / self.norm, self.short, self.long)

    def contract_long(self, factor_product: FloatArray) -> FloatArray:
        products = self._contract(factor_product, self.long, self.short)
        return products.ravel().reshape(products.shape) / self.norm  # in C order

    def _contract(
        self, factor_product: FloatArray, over: tuple[int, ...], kept: tuple[int, ...]
    ) -> FloatArray:
        if not isinstance(self.array, np.ndarray):
            axes = [self.modes.index(mode) for mode in over]
            factor_product = factor_product.reshape(-1, *(self.array.shape[axis] for axis in axes))
            pairs = list(range(1, factor_product.ndim)), axes
            result: FloatArray = get_namespace(self.array).tensordot(
                factor_product, self.array, pairs
            )
            return result.reshape(len(factor_product), -1)
        # NumPy's tensordot would copy the array where one group lies inside the other.
        rows = kept if self.modes[-1] in over else over
        before = self.get_size(self.modes[: self.modes.index(rows[0])])
        stack = self.array.reshape(before, self.get_size(rows), -1)
        return (
            _contract_rows(stack, factor_product)
            if rows == over
            else _contract_columns(stack, factor_product)
        )

    def iterate_model_chunks(
        self, factors: Sequence[FloatArray]
    ) -> Iterator[tuple[slice, FloatArray]]:
        """Yield slices of `array`, each with the reconstruction from (K, size) `factors`."""
        first, *others = (factors[mode] for mode in self.modes)
        middle, last = compute_khatri_rao([first, *others[:-1]]), others[-1]
        middle = middle.reshape(len(first), first.shape[1], -1)
        for rows in compute_chunk_slices(self.array.shape, self.backend.chunk_size):
            model = middle[:, rows].reshape(len(first), -1).T @ last
            yield rows, model.reshape(-1, *self.array.shape[1:])

    def compute_relative_error(self, factors: Sequence[FloatArray]) -> float:
        """Return the relative error on the observed entries, from the explicit residual."""
        sum_of_squares = 0.0
        for rows, residual in self.iterate_model_chunks(factors):
            residual -= self.array[rows] / self.norm
            if self.mask is not None:
                residual *= self.mask[rows]
            sum_of_squares += float(get_namespace(residual).vdot(residual, residual))
        return sqrt(sum_of_squares)


def _contract_rows(stack: FloatArray, factor_product: FloatArray) -> FloatArray:
    """Multiply `factor_product` by the horizontally concatenated matrices of `stack`."""
    product = np.empty((len(factor_product), len(stack), stack.shape[2]), stack.dtype)
    np.matmul(factor_product, stack, out=product.transpose(1, 0, 2))
    return product.reshape(len(factor_product), -1)


def _contract_columns(stack: FloatArray, factor_product: FloatArray) -> FloatArray:
    """Multiply `factor_product` by the transpose of the concatenated matrices of `stack`."""
    if len(stack) == 1:
        # A long result must come out contiguous. For a short one, BLAS is faster transposed.
        matrix: FloatArray = stack[0]
        return (
            factor_product @ matrix.T
            if len(matrix) > matrix.shape[1]
            else (matrix @ factor_product.T).T
        )
    chunks = factor_product.reshape(len(factor_product), len(stack), -1).transpose(1, 2, 0)
    product = np.zeros((stack.shape[1], len(factor_product)), stack.dtype)
    for part in compute_chunk_slices(stack.shape):
        product += (stack[part] @ chunks[part]).sum(axis=0)
    return product.T


@dataclass(frozen=True)
class Sketch:
    """An unfolding projected on a few directions of its short side: basis.T @ core."""

    basis: FloatArray
    core: FloatArray

    @classmethod
    def from_directions(cls, unfolding: Unfolding, directions: FloatArray) -> Self:
        """Span the rows of `directions`. Basis vectors that are only rounding error are zero."""
        xp, precise = get_namespace(directions), directions.astype(np.float64)
        values, vectors = xp.linalg.eigh(precise @ precise.T)
        scales = xp.sqrt(xp.where(values > 1e-13 * values[-1], values, np.inf))
        basis = ((vectors / scales).T @ precise).astype(directions.dtype)
        return cls(basis, unfolding.contract_short(basis))

    def contract_short(self, factor_product: FloatArray) -> FloatArray:
        return (factor_product @ self.basis.T) @ self.core

    def contract_long(self, factor_product: FloatArray) -> FloatArray:
        return (self.core @ factor_product.T).T @ self.basis


def unfold_array(data: ArrayLike, mask: ArrayLike | None = None) -> Unfolding:
    """Validate and unfold `data`. A contiguous float32 or float64 array is copied only if masked.

    Raises:
        InputError: `data` or `mask` is invalid, or a required copy does not fit in memory.
    """
    array, is_observed = validate_array(data, mask)
    try:
        with get_backend(array).configure_precision_and_threads(array.size):
            layout = _convert_to_memory_order(array, is_observed)
    except MemoryError as error:
        raise InputError(
            "the data need a contiguous floating-point copy, which does not fit in memory; "
            "store them as float32 in a .npy file, and pass numpy.load(file, mmap_mode='r')"
        ) from error
    modes, get_size = layout.modes, layout.get_size
    cuts = [
        (modes[start:end], modes[:start] + modes[end:])
        for start, end in combinations(range(len(modes)), 2)
        if start == 0 or min(get_size(modes[:start]), get_size(modes[end:])) >= _MIN_MATRIX_WIDTH
    ]

    # Ties are broken by the caller's modes, so that C and Fortran order take the same steps.
    def get_sort_key(group: tuple[int, ...]) -> tuple[int, list[int]]:
        return get_size(group), sorted(group)

    splits = [sorted(cut, key=get_sort_key) for cut in cuts]
    short, long = min(splits, key=lambda split: get_sort_key(split[1]))
    return replace(layout, short=short, long=long)


def _convert_to_memory_order(array: Any, mask: BoolArray | None) -> Unfolding:
    """Return an unfolding whose groups are not set yet."""
    dtype = np.float32 if array.dtype.itemsize <= 4 else np.float64
    xp, modes = get_namespace(array), tuple(range(array.ndim))
    if isinstance(array, np.ndarray):
        modes = tuple(sorted(modes, key=lambda mode: -abs(array.strides[mode])))
        array = np.ascontiguousarray(array.transpose(modes), dtype)
    array = array.astype(dtype, copy=False)
    if mask is not None:
        mask = xp.asarray(np.ascontiguousarray(mask.transpose(modes)))
        array = xp.where(mask, array, 0)
    return Unfolding(array, modes, (), (), compute_validated_norm(array), mask)

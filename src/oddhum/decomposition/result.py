"""The result of a decomposition, and the projection of new data on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from oddhum.decomposition.algebra import compute_chunk_slices, compute_khatri_rao
from oddhum.decomposition.nnls import solve_nnls
from oddhum.decomposition.validation import compute_max_magnitude, validate_array
from oddhum.support.errors import InputError
from oddhum.support.parallel import map_in_threads
from oddhum.support.types import BoolArray, FloatArray

StopReason = Literal["tolerance", "max_iterations", "solved"]


@dataclass(frozen=True, eq=False)
class Decomposition:
    """data ≈ Σₖ weights[k] · factors[0][:, k] ∘ factors[1][:, k] ∘ …

    It unpacks as `weights, factors`, which is the form that tensorly takes.

    Attributes:
        weights: Shape (K,), in descending order.
        factors: One non-negative (size, K) array per mode, with columns of unit norm.
        errors: ‖data − reconstruction‖ / ‖data‖ over the observed entries, after each iteration.
        stop_reason: The criterion that ended the fit, or "solved" for a projection, which is exact.
    """

    weights: FloatArray
    factors: tuple[FloatArray, ...]
    errors: tuple[float, ...] = ()
    stop_reason: StopReason = "solved"

    @property
    def rank(self) -> int:
        return len(self.weights)

    @property
    def error(self) -> float:
        """The relative error of these weights and factors."""
        return self.errors[-1]

    @property
    def converged(self) -> bool:
        return self.stop_reason != "max_iterations"

    @property
    def loadings(self) -> FloatArray:
        """The last factor times the weights: (last size, K)."""
        return self.factors[-1] * self.weights

    def __iter__(self) -> Iterator[Any]:
        return iter((self.weights, list(self.factors)))

    def reconstruct(self) -> FloatArray:
        """Return the model as a dense array in Fortran order, with missing entries completed."""
        flat = self.loadings @ compute_khatri_rao([factor.T for factor in self.factors[-2::-1]])
        return flat.reshape([len(factor) for factor in self.factors[::-1]]).T

    def project(self, data: ArrayLike, *, mask: ArrayLike | None = None) -> Decomposition:
        """Fit the last factor to `data`, with the other factors and the component order fixed.

        Args:
            data: Only its last size may differ from the fitted shape, and it may be negative.
                Each slice along that mode is solved exactly, independently of the others.
            mask: As for `nncp`.

        Raises:
            InputError: The shape differs, or an observed value is not finite.
        """
        leading, dtype = self.factors[:-1], self.weights.dtype
        array, is_observed = validate_array(data, mask)
        array, sizes = np.asarray(array), tuple(len(factor) for factor in leading)
        if array.shape[:-1] != sizes:
            expected = ", ".join(map(str, sizes))
            raise InputError(
                f"these factors take an array of shape ({expected}, n), not {array.shape}"
            )
        if is_observed is not None:
            array, is_observed = np.where(is_observed, array, 0), is_observed.T
        scale = compute_max_magnitude(array) or 1.0
        loadings, error = _solve_loadings(array.T, is_observed, scale, leading)
        last, norms = normalize_columns(loadings)
        return Decomposition((norms * scale).astype(dtype), (*leading, last), (error,))


def normalize_columns(factor: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return unit-norm columns and the original norms. A zero column becomes constant."""
    norms = np.sqrt(np.einsum("ik,ik->k", factor, factor, dtype=np.float64))
    unit = factor / np.where(norms > 0, norms, 1).astype(factor.dtype)
    unit[:, norms == 0] = len(factor) ** -0.5
    return unit, norms


def _solve_loadings(
    slices: FloatArray, mask: BoolArray | None, scale: float, leading: Sequence[FloatArray]
) -> tuple[FloatArray, float]:
    """Return the loadings and relative error of `slices / scale`, whose modes are reversed."""
    # Similar components amplify rounding, so float32 would make loadings depend on the batch.
    factors = [factor.astype(np.float64) for factor in leading]
    gram = np.prod([factor.T @ factor for factor in factors], axis=0)
    loadings = np.empty((len(slices), len(gram)), leading[0].dtype)
    basis = None if mask is None else compute_khatri_rao([factor.T for factor in factors[::-1]])

    def solve_chunk(rows: slice) -> tuple[float, float]:
        chunk = np.divide(slices[rows], scale, dtype=np.float64, order="C")
        products = chunk @ factors[0]
        for factor in factors[1:]:
            products = np.einsum("...ik,ik->...k", products, factor)
        chunk_gram = gram
        if mask is not None and basis is not None:
            observed_basis = basis[:, mask[rows].ravel()]
            chunk_gram = observed_basis @ observed_basis.T
        loadings[rows] = solution = solve_nnls(chunk_gram, products)
        explained = np.vdot(solution, 2 * products - solution @ chunk_gram)
        return float(np.vdot(chunk, chunk)), float(explained)

    # With a mask each slice has its own Gram matrix, and so its own chunk.
    chunks = compute_chunk_slices(slices.shape, 2**19 if mask is None else 1)
    map_chunks = map_in_threads if len(chunks) > 1 and mask is None else map
    total, explained = np.sum(list(map_chunks(solve_chunk, chunks)), axis=0)
    return loadings, float(np.sqrt(max(total - explained, 0) / (total or 1)))

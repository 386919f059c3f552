"""Non-negative matrix factorization (NMF)."""

from typing import Literal

from numpy.typing import ArrayLike

from oddhum.decomposition.rank import resolve_rank
from oddhum.decomposition.result import Decomposition
from oddhum.decomposition.solver import MAX_ITERATIONS, TOLERANCE, SolverConfig, fit_decomposition
from oddhum.decomposition.unfolding import unfold_array
from oddhum.support.errors import InputError


def nmf(
    matrix: ArrayLike,
    rank: int | Literal["auto"],
    *,
    mask: ArrayLike | None = None,
    seed: int = 0,
    restarts: int = 1,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
) -> Decomposition:
    """Fit matrix ≈ A · diag(weights) · Bᵀ with non-negative `factors` (A, B), by HALS.

    The arguments and errors are those of `nncp`.

    Where one side of a complete NumPy matrix is much longer than the other, the short factor is
    learned from a sample and the long one is then solved exactly. The last of `errors` is on the
    whole matrix, and those before it are on the sample.
    """
    config = SolverConfig(seed, restarts, max_iterations, tolerance)
    data = unfold_array(matrix, mask)
    if len(data.shape) != 2:
        raise InputError(f"NMF needs a matrix, not shape {data.shape}; for a tensor, use nncp")
    return fit_decomposition(data, resolve_rank(data, rank, seed), config)

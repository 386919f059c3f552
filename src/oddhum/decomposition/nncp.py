"""Non-negative CP decomposition (nnCP, also called non-negative PARAFAC)."""

from typing import Literal

from numpy.typing import ArrayLike

from oddhum.decomposition.rank import resolve_rank
from oddhum.decomposition.result import Decomposition
from oddhum.decomposition.solver import MAX_ITERATIONS, TOLERANCE, SolverConfig, fit_decomposition
from oddhum.decomposition.unfolding import unfold_array
from oddhum.support.errors import InputError


def nncp(
    tensor: ArrayLike,
    rank: int | Literal["auto"],
    *,
    mask: ArrayLike | None = None,
    seed: int = 0,
    restarts: int = 1,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
) -> Decomposition:
    """Fit tensor ≈ Σₖ wₖ · aₖ ∘ bₖ ∘ cₖ ∘ … with non-negative factors, by HALS.

    Args:
        tensor: Non-negative, of order 3 or more: a NumPy array, masked array or memory map, or a
            JAX array, which is decomposed on its device. Contiguous float32 and float64 arrays
            without missing entries are not copied, and give factors of the same dtype.
        rank: The number of components, or "auto" to select it by the error on held-out entries.
        mask: True where an entry is observed, as in tensorly; broadcast to the tensor's shape.
            The other entries, and those that a masked array hides, are ignored and may be NaN.
        seed: The seed of the random initialization.
        restarts: The number of initializations. The fit with the lowest error is returned.
        max_iterations: An iteration updates every factor five times.
        tolerance: Stop once the error's relative change per iteration, over two, is below this.

    Raises:
        InputError: An observed value is negative or not finite, or another argument is invalid.
    """
    config = SolverConfig(seed, restarts, max_iterations, tolerance)
    data = unfold_array(tensor, mask)
    if len(data.shape) < 3:
        raise InputError("nnCP needs a tensor of order 3 or more; for a matrix, use nmf")
    return fit_decomposition(data, resolve_rank(data, rank, seed), config)

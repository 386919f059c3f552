"""Many small non-negative least-squares problems that share one Gram matrix."""

import numpy as np

from oddhum.decomposition.algebra import compute_chunk_slices
from oddhum.support.parallel import map_in_threads
from oddhum.support.types import BoolArray, FloatArray, IntArray

# Eigenvalues of the Gram matrix of unit columns. Below the first, its inverse loses too many
# digits. The second is added where columns are zero or repeat, so that the solution is unique.
_MIN_INVERTIBLE_EIGENVALUE = 1e-8
_RIDGE = 1e-13
_MAX_PIVOT_COUNT = 10


def solve_nnls(gram: FloatArray, products: FloatArray) -> FloatArray:
    """Return, for each row y of a matrix Y, the x ≥ 0 that minimizes ‖y − Ax‖.

    `gram` is AᵀA, (K, K), and `products` is YA, (n, K). The result has the shape and type of
    `products`. Each row is solved exactly, in float64, whatever the other rows are.
    """
    norms = np.sqrt(gram.diagonal(), dtype=np.float64)
    norms[norms == 0] = 1
    unit = gram / np.outer(norms, norms)
    # Rounding, above all to float32, can make the least eigenvalue negative.
    minimum = np.linalg.eigvalsh(unit)[0]
    unit += max(_RIDGE - 2 * minimum, 0) * np.eye(len(unit))
    inverse = np.linalg.inv(unit) if minimum > _MIN_INVERTIBLE_EIGENVALUE else None

    def solve_block(block: FloatArray) -> FloatArray:
        targets = block / norms
        if inverse is None:
            solution = _solve_active_set(unit, targets)
        else:
            solution, unsolved = _solve_block_pivoting(inverse, targets @ inverse)
            if len(unsolved):
                solution[unsolved] = _solve_active_set(unit, targets[unsolved])
        return np.asarray(solution / norms, products.dtype)

    blocks = [products[rows] for rows in compute_chunk_slices(products.shape)]
    return (
        np.concatenate(list(map_in_threads(solve_block, blocks)))
        if len(blocks) > 1
        else solve_block(products)
    )


def _solve_block_pivoting(
    inverse: FloatArray, unconstrained: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Run block principal pivoting (Júdice and Pires, 1994); return solutions and unsolved rows.

    Active sets are usually small, so the unknowns are their Lagrange multipliers. It can cycle.
    """
    solution = unconstrained.copy()
    rows = np.flatnonzero(unconstrained.min(axis=1) < 0)
    zero = unconstrained[rows] < 0
    for _ in range(_MAX_PIVOT_COUNT):
        if not len(rows):
            break
        start = unconstrained[rows]
        multipliers = _solve_on_support(zero, inverse, -start)
        solution[rows] = candidate = np.where(zero, 0, start + multipliers @ inverse)
        is_infeasible = (multipliers < 0) | (candidate < 0)
        unsolved = is_infeasible.any(axis=1)
        rows, zero = rows[unsolved], (zero ^ is_infeasible)[unsolved]
    return solution, rows


def _solve_active_set(gram: FloatArray, targets: FloatArray) -> FloatArray:
    """Run Lawson and Hanson's active-set method, which decreases the error at every step."""
    solution, free = np.zeros(targets.shape), np.zeros(targets.shape, bool)
    gradient_tolerance = 1e-14 * np.abs(targets).max(axis=1)
    rows = np.arange(len(targets))
    for _ in range(10 * len(gram)):
        if not len(rows):
            break
        current, support = solution[rows], free[rows]
        target = _solve_on_support(support, gram, targets[rows])
        # Step towards the target until an entry reaches zero, and fix that entry there.
        max_steps = np.divide(
            current, current - target, out=np.ones_like(current), where=target < 0
        )
        step = max_steps.min(axis=1, keepdims=True)
        support &= (max_steps > step) | (target >= 0)
        solution[rows] = current = np.maximum(current + step * (target - current), 0) * support
        # Where the target was reached, free the entry with the steepest gradient.
        gradients = np.where(support, 0, targets[rows] - current @ gram)
        is_feasible = target.min(axis=1) >= 0
        is_extended = is_feasible & (gradients.max(axis=1) > gradient_tolerance[rows])
        support[is_extended, gradients[is_extended].argmax(axis=1)] = True
        free[rows] = support
        rows = rows[is_extended | ~is_feasible]
    return solution


def _solve_on_support(support: BoolArray, matrix: FloatArray, targets: FloatArray) -> FloatArray:
    """Solve z @ matrix = target on each row's support, with z = 0 elsewhere."""
    solution = np.zeros(targets.shape)
    sizes = support.sum(axis=1)
    for size in np.flatnonzero(np.bincount(sizes)[1:]) + 1:
        rows = np.flatnonzero(sizes == size)
        columns = np.nonzero(support[rows])[1].reshape(-1, size)
        systems = matrix[columns[:, :, None], columns[:, None, :]]
        where = rows[:, None], columns
        solution[where] = np.linalg.solve(systems, targets[where][..., None])[..., 0]
    return solution

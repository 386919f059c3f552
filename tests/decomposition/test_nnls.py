import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize

from oddhum.decomposition.nnls import solve_nnls


def create_basis(kind, rank, rng):
    random = rng.random((80, rank))
    return {
        "random": random,
        "correlated": random + 100,
        "smooth": np.exp(-100 * (np.linspace(0, 1, 80)[:, None] - random[0]) ** 2),
        "very smooth": np.exp(-5 * (np.linspace(0, 1, 80)[:, None] - random[0]) ** 2),
        "wide": random[: rank // 2 + 1],
        "repeated": random[:, np.arange(rank) // 2],
        "zero": random * (np.arange(rank) != 1),
        "badly_scaled": random * np.logspace(-8, 8, rank),
    }[kind]


@pytest.mark.parametrize("rank", [1, 5, 14, 40])
@pytest.mark.parametrize(
    "kind",
    ["random", "correlated", "smooth", "very smooth", "wide", "repeated", "zero", "badly_scaled"],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-3)])
def test_residuals_match_scipy(kind, rank, dtype, tolerance):
    rng = np.random.default_rng(rank)
    basis = create_basis(kind, rank, rng)
    rows = np.maximum(rng.normal(size=(40, rank)), 0) @ basis.T
    rows += rng.normal(size=rows.shape) * np.repeat([0, 1e-3, 0.1, 3], 10)[:, None]
    solution = solve_nnls((basis.T @ basis).astype(dtype), (rows @ basis).astype(dtype))
    expected = [scipy.optimize.nnls(basis, row, maxiter=10_000)[1] for row in rows]
    assert solution.dtype == dtype
    assert solution.min() >= 0
    residuals = np.linalg.norm(rows - solution @ basis.T, axis=1)
    assert np.all(residuals <= expected + tolerance * np.linalg.norm(rows, axis=1))


def test_solution_independent_of_batch():
    rng = np.random.default_rng(0)
    basis = create_basis("smooth", 8, rng)
    gram, products = basis.T @ basis, rng.normal(1, 1, (40_000, 80)) @ basis
    batched = solve_nnls(gram, products)
    for row in (0, 20_000, 39_999):
        np.testing.assert_allclose(solve_nnls(gram, products[[row]])[0], batched[row], atol=1e-8)


def test_empty_input():
    assert solve_nnls(np.eye(3), np.empty((0, 3))).shape == (0, 3)


def test_projection_imports_only_numpy():
    script = "import sys, oddhum.decomposition.result; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "jax", "sklearn"} & set(loaded)

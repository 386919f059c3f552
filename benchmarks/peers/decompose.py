"""One library's decomposition of a .npy file, timed after a warm-up on a corner of the data.

    decompose.py SOLVER FILE RANK [MISSING_FRACTION]

The report holds the seconds, the library's own error history, and the relative error on all
entries, which is computed here in the same way for every library.
"""

import json
import sys
import time

import numpy as np

MIN_TOTAL_SECONDS = 0.3


def run_oddhum(data, rank, mask):
    import oddhum

    result = (oddhum.nmf if data.ndim == 2 else oddhum.nncp)(data, rank, mask=mask)
    return [*result.factors[:-1], result.loadings], result.errors


def run_tensorly(data, rank, mask):
    from tensorly.decomposition import non_negative_parafac_hals

    (weights, factors), errors = non_negative_parafac_hals(
        data, rank, init="random", random_state=0, return_errors=True
    )
    return [factors[0] * weights, *factors[1:]], errors


def run_tensorly_mu(data, rank, mask):
    """Run multiplicative updates, tensorly's only non-negative CP solver that takes a mask."""
    from tensorly.decomposition import non_negative_parafac

    weights, factors = non_negative_parafac(data, rank, init="random", random_state=0, mask=mask)
    return [factors[0] * weights, *factors[1:]], []


def run_tensortools(data, rank, mask):
    from tensortools import ncp_hals

    result = ncp_hals(data, rank, random_state=0, verbose=False)
    return list(result.factors), result.obj_hist


def run_nn_fac(data, rank, mask):
    from nn_fac.ntf import ntf

    np.random.seed(0)  # noqa: NPY002 - nn-fac draws from the global generator
    return list(ntf(data, rank)), []


SOLVERS = {
    "oddhum": run_oddhum,
    "tensorly": run_tensorly,
    "tensorly MU": run_tensorly_mu,
    "tensortools": run_tensortools,
    "nn-fac": run_nn_fac,
}


def compute_relative_error(data, factors):
    """Compute it in float64, in chunks that do not add to the peak memory."""
    basis = np.asarray(factors[0], np.float64)
    for factor in factors[1:-1]:
        basis = basis[..., None, :] * factor
    basis = basis.reshape(-1, basis.shape[-1])
    step = max(1, 2**18 // len(basis))
    residual = total = 0.0
    for start in range(0, data.shape[-1], step):
        chunk = data[..., start : start + step].reshape(len(basis), -1).astype(np.float64)
        residual += np.sum((chunk - basis @ factors[-1][start : start + step].T) ** 2)
        total += np.sum(chunk**2)
    return float(np.sqrt(residual / total))


def main(solver, path, rank, missing_fraction=None):
    solve, data = SOLVERS[solver], np.load(path)
    observed, mask = data, None
    if missing_fraction:
        mask = np.random.default_rng(1).random(data.shape) > float(missing_fraction)
        observed = data * mask
    solve(data[(slice(12),) * data.ndim].copy("K"), 2, None)
    times = []
    while sum(times) < MIN_TOTAL_SECONDS:
        start = time.perf_counter()
        factors, errors = solve(observed, int(rank), mask)
        times.append(time.perf_counter() - start)
    report = {"seconds": np.median(times), "error": compute_relative_error(data, factors)}
    print(json.dumps(report | {"errors": [float(error) for error in errors]}))


if __name__ == "__main__":
    main(*sys.argv[1:])

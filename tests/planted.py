"""Arrays of known rank, and the error of a decomposition as tensorly reconstructs it."""

import numpy as np
import tensorly

from oddhum import nmf, nncp


def decompose_array(data, rank, **options):
    return (nmf if np.ndim(data) == 2 else nncp)(data, rank, **options)


def create_planted_array(shape, rank, *, noise=0.0, dtype=np.float64):
    rng = np.random.default_rng(1)
    factors = [rng.random((size, rank)) ** 3 for size in shape]
    data = tensorly.cp_to_tensor((None, factors))
    return (data + noise * data.mean() * rng.random(shape)).astype(dtype), factors


def compute_reference_error(data, result, mask=True):
    data = np.asarray(data, np.float64) * mask
    weights, factors = result
    model = tensorly.cp_to_tensor((weights.astype(float), [f.astype(float) for f in factors]))
    scale = np.abs(data).max() or 1
    return np.linalg.norm((data - model * mask) / scale) / (np.linalg.norm(data / scale) or 1)


def assert_factors_close(result, expected, atol):
    for factor, expected_factor in zip(result.factors, expected.factors, strict=True):
        np.testing.assert_allclose(factor, expected_factor, atol=atol)

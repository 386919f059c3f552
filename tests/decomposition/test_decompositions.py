import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import (
    assert_factors_close,
    compute_reference_error,
    create_planted_array,
    decompose_array,
)
from prerequisites import get_dataset_path
from sklearn.decomposition import NMF
from tensorly.decomposition import non_negative_parafac_hals
from tensorly.metrics import congruence_coefficient

from oddhum import InputError, elbow, nmf, nncp


@pytest.fixture(scope="module")
def toy_car():
    levels = np.load(get_dataset_path("arrays/toycar_id_01.npz"))["train"].astype(np.float32)
    return np.asfortranarray(levels.max() - levels)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    shape=st.lists(st.sampled_from([1, 2, 5, 13]), min_size=2, max_size=4),
    rank=st.sampled_from([1, 2, 3, 9]),
    dtype=st.sampled_from([np.float32, np.float64]),
    kind=st.sampled_from(["dense", "sparse", "constant", "zero slice", "zero"]),
    scale=st.sampled_from([1e-25, 1, 1e28]),
    order=st.sampled_from("CF"),
    seed=st.integers(0, 100),
)
def test_result_invariants(shape, rank, dtype, kind, scale, order, seed):
    data = np.random.default_rng(seed).random(shape)
    data = {
        "dense": data,
        "sparse": data * (data > 0.9),
        "constant": np.ones(shape),
        "zero slice": data * (np.arange(shape[-1]) > 0),
        "zero": 0 * data,
    }[kind]
    data = np.asarray(data * scale, dtype, order=order)
    data.flags.writeable = False
    result = decompose_array(data, rank, seed=seed, max_iterations=4)
    assert result.rank == rank
    assert result.weights.dtype == dtype
    assert np.all(np.diff([*result.weights, 0]) <= 0)
    for factor, size in zip(result.factors, shape, strict=True):
        assert (factor.shape, factor.dtype) == ((size, rank), dtype)
        assert factor.min() >= 0
        np.testing.assert_allclose(np.linalg.norm(factor, axis=0), 1, rtol=1e-5)
    assert np.all(np.diff(result.errors) <= 0)
    assert result.error == pytest.approx(compute_reference_error(data, result), rel=1e-3, abs=1e-6)
    assert result.project(data).error <= result.error + 1e-6


@pytest.mark.parametrize("shape", [(20, 25, 30), (15, 16, 200), (9, 10, 11, 12), (6, 7, 8, 5, 6)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_planted_factors_are_recovered(shape, dtype):
    tensor, factors = create_planted_array(shape, 4, dtype=dtype)
    result = nncp(tensor, 4)
    assert result.error < 2e-4
    assert congruence_coefficient(factors, list(result.factors))[0] > 0.9999
    np.testing.assert_allclose(result.reconstruct(), tensorly.cp_to_tensor(result), atol=1e-6)


def test_nncp_error_matches_tensorly_on_recordings(toy_car):
    tensor = np.ascontiguousarray(toy_car[:, :40, :130])
    reference = non_negative_parafac_hals(tensor, 10, random_state=0)
    result = nncp(tensor, 10)
    assert result.error == pytest.approx(compute_reference_error(tensor, result), rel=1e-3)
    assert result.error < 1.005 * compute_reference_error(tensor, reference)


@pytest.mark.parametrize("rank", [10, 20])
def test_nmf_error_near_svd_bound(toy_car, rank):
    matrix = toy_car.reshape(64, -1, order="F")
    energies = np.linalg.eigvalsh(matrix.astype(float) @ matrix.T)
    result = nmf(matrix, rank)
    assert result.error == pytest.approx(compute_reference_error(matrix, result), rel=1e-4)
    assert result.error < 1.03 * np.sqrt(energies[:-rank].sum() / energies.sum())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(40, 50), (20, 9000), (9000, 20)])
def test_nmf_error_matches_scikit_learn_on_heavy_tails(shape):
    matrix = np.random.default_rng(0).lognormal(0, 2, shape)
    result = nmf(matrix, 5, restarts=3)
    reference = NMF(5, random_state=0).fit(matrix).reconstruction_err_ / np.linalg.norm(matrix)
    assert result.error == pytest.approx(compute_reference_error(matrix, result))
    assert result.error < 1.02 * reference
    assert np.all(np.diff(result.weights) <= 0)


def test_nmf_grows_sample_for_rare_component():
    matrix, _ = create_planted_array((10, 40_000), 2)
    matrix[0] = 0
    matrix[:, 12_345] = np.eye(10)[0] * matrix.sum(axis=0).mean()
    assert nmf(matrix, 3).error < 2e-3


def test_seeds_restarts_and_stopping():
    tensor = np.random.default_rng(0).random((8, 9, 10))
    first, repeated, other = (nncp(tensor, 6, seed=seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.factors[0], repeated.factors[0])
    assert first.error != other.error
    assert nncp(tensor, 6, restarts=8).error < first.error
    assert (first.converged, first.stop_reason) == (True, "tolerance")
    truncated = nncp(tensor, 6, max_iterations=3, tolerance=0)
    assert (truncated.converged, truncated.stop_reason, len(truncated.errors)) == (
        False,
        "max_iterations",
        3,
    )


def test_projection_recovers_loadings_per_slice():
    fitted = nncp(create_planted_array((12, 14, 16), 3)[0], 3)
    loadings = np.random.default_rng(0).normal(1, 1, (7000, 3))
    data = tensorly.cp_to_tensor((None, [*fitted.factors[:2], loadings]))
    projected = fitted.project(data)
    assert projected.factors[0] is fitted.factors[0]
    assert projected.loadings.min() == 0
    assert projected.error == pytest.approx(compute_reference_error(data, projected))
    is_feasible = loadings.min(axis=1) > 0
    np.testing.assert_allclose(projected.loadings[is_feasible], loadings[is_feasible], atol=1e-9)
    for index in np.flatnonzero(~is_feasible)[[0, -1]]:
        single = fitted.project(data[:, :, [index]])
        np.testing.assert_allclose(single.loadings[0], projected.loadings[index], atol=1e-9)


@pytest.mark.parametrize(
    "shape", [(12, 14, 60), (16, 40, 17), (16, 300, 16), (10, 10, 10), (5, 6, 6, 5), (10, 9000)]
)
def test_factors_independent_of_layout_and_dtype(shape):
    data = np.round(100 * create_planted_array(shape, 3, noise=0.3)[0])
    expected = decompose_array(data, 3)
    strided = np.repeat(data, 2, axis=1)[:, ::2]
    for form in (np.asfortranarray(data), strided, data.astype(int), data.astype(">f8")):
        assert_factors_close(decompose_array(form, 3), expected, 1e-7)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(64, 313, 100), (64, 313, 320), (64, 1876, 30), (200, 210, 220)])
def test_peak_memory_below_30_percent_of_tensor(order, shape):
    tensor = np.asarray(np.random.default_rng(0).random(shape, np.float32), order=order)
    tracemalloc.start()
    try:
        nncp(tensor, 20, max_iterations=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.3 * tensor.nbytes


MEMORY_LIMIT_SCRIPT = """
import re, resource, sys, numpy, oddhum
oddhum.nncp(numpy.ones((64, 64, 400), "f"), 5, max_iterations=1)
used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
tensor = numpy.load(sys.argv[1], mmap_mode="r")
resource.setrlimit(resource.RLIMIT_DATA, (used + tensor.nbytes // 3, resource.RLIM_INFINITY))
numpy.savez(sys.argv[2], *oddhum.nncp(tensor, 5, max_iterations=3).factors)
try:
    oddhum.nncp(tensor[:, ::-1], 5)
except oddhum.InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_DATA and /proc")
def test_memory_map_larger_than_memory_limit(tmp_path):
    tensor = np.asfortranarray(
        create_planted_array((64, 313, 600), 5, noise=0.3, dtype=np.float32)[0]
    )
    files = tmp_path / "tensor.npy", tmp_path / "factors.npz"
    np.save(files[0], tensor)
    output = subprocess.check_output([sys.executable, "-c", MEMORY_LIMIT_SCRIPT, *files], text=True)
    assert "does not fit in memory" in output
    expected = nncp(tensor, 5, max_iterations=3)
    for factor, expected_factor in zip(np.load(files[1]).values(), expected.factors, strict=True):
        np.testing.assert_allclose(factor, expected_factor, atol=1e-5)


def create_tensor_with(value):
    tensor = np.ones((3, 4, 5), np.float32)
    tensor[1, 2, 3] = value
    return tensor


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nncp(create_tensor_with(-1), 2), "negative"),
        (lambda: nncp(create_tensor_with(np.nan), 2), "NaN"),
        (lambda: nncp(create_tensor_with(np.inf), 2), "infinite"),
        (lambda: nncp(create_tensor_with(3e38), 2), "rescale"),
        (lambda: nncp(create_tensor_with(1) * 1j, 2), "real numbers"),
        (lambda: nncp(np.ones((3, 0, 5)), 2), "with entries"),
        (lambda: nncp("tensor.npy", 2), "matrix or a tensor"),
        (lambda: nncp(np.ones((3, 4)), 2), "use nmf"),
        (lambda: nmf(create_tensor_with(1), 2), "use nncp"),
        (lambda: nmf(scipy.sparse.eye_array(4).tocsr(), 2), r"sparse input .* data.toarray"),
        (
            lambda: nncp(create_tensor_with(1), 2, mask=np.ones((3, 4), bool)),
            r"mask has shape \(3, 4\)",
        ),
        (lambda: nncp(create_tensor_with(1), 2, mask=create_tensor_with(0.5)), "only True"),
        (lambda: nncp(create_tensor_with(1), 2, mask=False), "every entry is missing"),
        (lambda: nncp(create_tensor_with(np.nan), 2, mask=[0, 1, 1, 1, 1]), "NaN"),
        (lambda: nncp(create_tensor_with(1), 0), "rank"),
        (lambda: nncp(create_tensor_with(1), 2.5), "rank"),
        (lambda: nncp(create_tensor_with(1), 10**6), "from 1 to 500"),
        (lambda: nncp(create_tensor_with(1), 2, seed=-1), "seed"),
        (lambda: nncp(create_tensor_with(1), 2, restarts=0), "restarts"),
        (lambda: nncp(create_tensor_with(1), 2, max_iterations=0), "max_iterations"),
        (lambda: nncp(create_tensor_with(1), 2, tolerance=np.nan), "tolerance"),
        (lambda: elbow(create_tensor_with(1), ranks=[]), "at least one"),
        (lambda: nncp(create_tensor_with(1), 1).project(np.ones((3, 4))), r"\(3, 4, n\)"),
        (lambda: nncp(create_tensor_with(1), 1).project(create_tensor_with(np.nan)), "NaN"),
    ],
)
def test_invalid_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()

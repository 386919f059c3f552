import jax
import jax.numpy as jnp
import numpy as np
import pytest
from planted import assert_factors_close, compute_reference_error, create_planted_array

from oddhum import InputError, nmf, nncp
from oddhum.decomposition.hals import initialize_state, run_iteration
from oddhum.decomposition.unfolding import unfold_array


def test_jax_takes_same_steps_as_numpy():
    matrix, _ = create_planted_array((8, 30), 3, noise=0.3)
    with jax.enable_x64():
        device_matrix = jnp.asarray(matrix)
    assert_factors_close(nmf(device_matrix, 3), nmf(matrix, 3), 1e-7)


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_sketched_float32_fit_matches_numpy(missing_fraction):
    tensor, _ = create_planted_array((16, 40, 17), 3, noise=0.3, dtype=np.float32)
    mask = np.random.default_rng(0).random(tensor.shape) >= missing_fraction
    result = nncp(jnp.asarray(tensor), 3, mask=jnp.asarray(mask))
    assert all(type(f) is np.ndarray and f.dtype == np.float32 for f in result.factors)
    assert result.error == pytest.approx(compute_reference_error(tensor, result, mask), rel=1e-3)
    assert_factors_close(result, nncp(tensor, 3, mask=mask), 1e-2)


def test_iteration_stays_on_device():
    data = unfold_array(jnp.asarray(create_planted_array((16, 40, 17), 3)[0], jnp.float32))
    rng = np.random.default_rng(0)
    with data.backend.configure_precision_and_threads(data.array.size):
        state = run_iteration(data, initialize_state(data, 3, rng), rng)
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(state))


@pytest.mark.parametrize(("value", "message"), [(-1, "negative"), (np.nan, "NaN")])
def test_invalid_jax_array_error(value, message):
    with pytest.raises(InputError, match=message):
        nmf(jnp.asarray([[1.0, value]]), 1)

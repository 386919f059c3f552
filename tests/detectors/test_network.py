import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddhum.detectors.autoencoder.network import (
    Network,
    compute_error_map,
    compute_mean_error,
    initialize_network,
    stack_context_frames,
)


def test_layer_shapes_and_glorot_initialization():
    network = initialize_network(64, np.random.default_rng(0))
    shapes = [(320, 64), (64, 64), (64, 8), (8, 64), (64, 64), (64, 320)]
    assert [weight.shape for weight in network.weights] == shapes
    for weight, bias in zip(network.weights, network.biases, strict=True):
        limit = np.sqrt(6 / sum(weight.shape))
        assert 0.95 * limit < np.abs(weight).max() <= limit
        assert weight.std() == pytest.approx(limit / np.sqrt(3), rel=0.1)
        assert not bias.any()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(length=st.integers(5, 12), bands=st.integers(1, 7), order=st.sampled_from("CF"))
def test_stack_context_frames(length, bands, order):
    frames = np.arange(length * bands, dtype=float).reshape((length, bands), order=order)
    expected = [np.concatenate(frames[start : start + 5]) for start in range(length - 4)]
    np.testing.assert_array_equal(stack_context_frames(frames), expected)


def test_mean_error_matches_reference_forward_pass():
    rng = np.random.default_rng(0)
    start = initialize_network(6, rng)
    network = Network(start.weights, tuple(rng.normal(size=bias.shape) for bias in start.biases))
    frames = rng.normal(size=(20, 6))
    values = vectors = stack_context_frames(frames)
    for weight, bias in zip(network.weights, network.biases, strict=True):
        output = values @ weight + bias
        values = np.maximum(output, 0)
    assert compute_mean_error(network, frames) == pytest.approx(np.mean((output - vectors) ** 2))


def test_error_map_alignment():
    rng = np.random.default_rng(0)
    start = initialize_network(6, rng)
    zero_network = Network(tuple(0 * weight for weight in start.weights), start.biases)
    frames = rng.normal(size=(9, 6))
    np.testing.assert_allclose(compute_error_map(zero_network, frames), frames**2, rtol=1e-5)

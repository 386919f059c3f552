from itertools import islice

import jax
import numpy as np
import pytest
from prerequisites import skip_or_fail

from oddhum.detectors.autoencoder.network import (
    compute_mean_error,
    initialize_network,
    stack_context_frames,
)
from oddhum.detectors.autoencoder.optimizer import train_network_grid, train_networks
from oddhum.detectors.autoencoder.schedule import create_paper_schedule, create_short_schedule
from oddhum.support.errors import InputError

BAND_COUNT = 12


def create_low_rank_clips(clips=12):
    """Return activations and motifs whose product is in the range of levels in dB."""
    rng = np.random.default_rng(0)
    return rng.uniform(size=(clips, 54, 3)), rng.uniform(-30, 0, (BAND_COUNT, 3))


def train_with_pytorch(frames, schedule, seed):
    """Return the parameters before and after training on the same batches with PyTorch."""
    try:
        import torch
    except ModuleNotFoundError:
        skip_or_fail("PyTorch")
    rng = np.random.default_rng(seed)
    start = initialize_network(BAND_COUNT, rng)
    parts = [torch.tensor(part, requires_grad=True) for part in (*start.weights, *start.biases)]
    vectors = torch.tensor(np.concatenate([stack_context_frames(clip) for clip in frames]))
    adam = torch.optim.Adam(parts, lr=1e-3, eps=1e-7)
    for indices in islice(schedule.iterate_batches(rng), len(schedule.learning_rates)):
        values = batch = vectors[indices]
        for weight, bias in zip(parts[:6], parts[6:], strict=True):
            output = torch.nn.functional.linear(values, weight.T, bias)
            values = output.relu()
        adam.zero_grad()
        torch.nn.functional.mse_loss(output, batch).backward()
        adam.step()
    return (*start.weights, *start.biases), [part.detach().numpy() for part in parts]


# Rounding flips a ReLU now and then, so the two drift apart. 17 epochs take more than one block.
@pytest.mark.parametrize(("epochs", "tolerance"), [(1, 1e-3), (17, 3e-2)])
@pytest.mark.parametrize("factored", [False, True])
def test_training_matches_pytorch(factored, epochs, tolerance):
    activations, motifs = create_low_rank_clips()
    frames = activations @ motifs.T
    schedule = create_paper_schedule(12 * 50, epochs=epochs)  # batches of 512 and 28
    before, after = train_with_pytorch(frames, schedule, seed=3)
    if factored:
        [network] = train_networks(activations, schedule, seeds=[3], motifs=motifs)
    else:
        [network] = train_networks(frames, schedule, seeds=[3])
    for part, start, end in zip((*network.weights, *network.biases), before, after, strict=True):
        assert np.linalg.norm(part - end) < tolerance * np.linalg.norm(end - start)


def test_paper_schedule_epochs_and_batches():
    schedule = create_paper_schedule(2000)
    np.testing.assert_array_equal(schedule.learning_rates, np.full(50 * 4, 1e-3))
    batches = list(islice(schedule.iterate_batches(np.random.default_rng(0)), 8))
    assert [len(batch) for batch in batches] == [512, 512, 512, 264] * 2
    first, second = np.concatenate(batches[:4]), np.concatenate(batches[4:])
    assert sorted(first) == sorted(second) == list(range(1800))
    assert not np.array_equal(first, second)


def test_short_schedule_converges_deterministically():
    activations, motifs = create_low_rank_clips()
    frames = (activations - 0.5) @ motifs.T / 10
    networks = train_networks(frames, create_short_schedule(600), seeds=[0, 0, 1])
    first, repeated, other = (compute_mean_error(network, frames[0]) for network in networks)
    assert first == repeated != other
    assert first < 0.2 * frames.var()


def test_vectorized_ranks_and_seeds_match_serial_training():
    activations, motifs = create_low_rank_clips()
    frame_sets, motif_sets = [activations[..., :2], activations], [motifs[:, :2], motifs]
    schedule = create_paper_schedule(12 * 50, epochs=2)
    grid = train_network_grid(frame_sets, schedule, [3, 4], motif_sets, is_vectorized=True)
    for frames, set_motifs, networks in zip(frame_sets, motif_sets, grid, strict=True):
        for seed, network in zip([3, 4], networks, strict=True):
            [expected] = train_networks(frames, schedule, seeds=[seed], motifs=set_motifs)
            for weight, expected_weight in zip(network.weights, expected.weights, strict=True):
                np.testing.assert_allclose(weight, expected_weight, atol=1e-4)


def test_clip_count_change_does_not_recompile(caplog):
    def triggers_compilation(clips, bands):
        caplog.clear()
        with jax.log_compiles():
            train_networks(
                np.ones((clips, 54, bands)),
                create_paper_schedule(clips * 50, epochs=1),
                seeds=[clips],
            )
        return "Compiling" in caplog.text

    assert triggers_compilation(12, bands=11)
    assert not triggers_compilation(30, bands=11)


def test_frame_count_limit_error():
    frames = np.broadcast_to(np.float32(0), (60_000, 313, 64))
    with pytest.raises(InputError, match="at most 53,601"):
        train_networks(frames, create_short_schedule(100), seeds=[0])

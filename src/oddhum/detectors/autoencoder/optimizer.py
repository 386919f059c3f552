"""Trains the autoencoder with JAX and optax, on a GPU where JAX has one.

The frames go to the device once, and each step stacks its own batch from them. The compiled
code runs a fixed block of steps, so other seeds, schedules and folds reuse it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import ceil
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import stop_gradient

from oddhum.detectors.autoencoder.network import (
    CONTEXT_FRAMES,
    Network,
    get_layer_shapes,
    initialize_network,
)
from oddhum.detectors.autoencoder.schedule import Schedule
from oddhum.support.errors import InputError
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import FloatArray, IntArray

BLOCK_STEP_COUNT = 32
_ADAM = optax.scale_by_adam(eps=1e-7)


def train_networks(
    frames: FloatArray,
    schedule: Schedule,
    *,
    seeds: Sequence[int],
    motifs: FloatArray | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Network]:
    """Fit one network per seed to (clips, T, bands) frames, by Adam on the mean squared error.

    Args:
        motifs: Shape (bands, K). `frames` is then (clips, T, K) and represents
            `frames @ motifs.T`, which gives the same network in less time.
    """
    motif_sets = None if motifs is None else [motifs]
    return train_network_grid([frames], schedule, seeds, motif_sets, progress=progress)[0]


def train_network_grid(
    frame_sets: Sequence[FloatArray],
    schedule: Schedule,
    seeds: Sequence[int],
    motif_sets: Sequence[FloatArray] | None = None,
    *,
    is_vectorized: bool | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[list[Network]]:
    """`train_networks` for several sets of the same clips, which may differ in their rank K.

    Args:
        is_vectorized: Whether each step is one batched operation over all sets and seeds. By
            default it is on an accelerator, which one network cannot saturate. On a CPU it is
            slower.

    Returns:
        The networks, by set and then by seed.
    """
    clip_count, frame_count, band_count = frame_sets[0].shape
    rows, motifs = _pad_frames(frame_sets), None
    if motif_sets is not None:
        band_count = len(motif_sets[0])
        # Zero columns give all ranks one shape, and leave each loss unchanged.
        padded = [np.pad(each, ((0, 0), (0, rows.shape[1] - each.shape[1]))) for each in motif_sets]
        motifs = np.stack(padded, dtype=np.float32).repeat(len(seeds), axis=0)
    if is_vectorized is None:
        is_vectorized = jax.default_backend() != "cpu"
    generators = [np.random.default_rng(seed) for _ in frame_sets for seed in seeds]
    parameters = np.stack(
        [_flatten_network(initialize_network(band_count, rng)) for rng in generators]
    )
    # `_ADAM.init` would need a compilation of its own.
    zeros, counts = np.zeros_like(parameters), np.zeros(len(generators), np.int32)
    state = parameters, optax.ScaleByAdamState(count=counts, mu=zeros, nu=zeros)
    state, data = jax.device_put((state, (rows, motifs)))
    seed_blocks = (
        _iterate_blocks(schedule, frame_count, index // len(seeds) * clip_count, rng)
        for index, rng in enumerate(generators)
    )
    block_count = ceil(len(schedule.learning_rates) / BLOCK_STEP_COUNT)
    # A GPU would otherwise round the factors of each product to ten bits.
    with jax.default_matmul_precision("float32"):
        for blocks in progress(zip(*seed_blocks, strict=True), "Training", block_count):
            stacked_blocks = tuple(map(np.stack, zip(*blocks, strict=True)))
            # Dispatch is asynchronous. Waiting keeps the progress accurate and Ctrl-C responsive.
            state[0].block_until_ready()
            state = _compile_steps(is_vectorized)(state, stacked_blocks, *data)
    grid = np.array(state[0]).reshape(len(frame_sets), len(seeds), -1)
    return [[_unflatten_network(row, band_count) for row in set_rows] for set_rows in grid]


def _pad_frames(frame_sets: Sequence[FloatArray]) -> FloatArray:
    """Return all frames as rows, padded to a power of two, since each size is compiled anew."""
    clips, length = sum(map(len, frame_sets)), frame_sets[0].shape[1]
    width = max(frames.shape[2] for frames in frame_sets)
    if clips * length * width > 1 << 30:  # JAX's indices have 32 bits; padding may double the size
        raise InputError(
            f"the network trains on at most {(1 << 30) // (length * width):,} such clips, "
            f"but there are {clips:,}; use fewer"
        )
    rows = np.zeros((1 << max(16, (clips * length - 1).bit_length()), width), np.float32)
    targets = rows[: clips * length].reshape(len(frame_sets), -1, length, width)
    for target, frames in zip(targets, frame_sets, strict=True):
        target[..., : frames.shape[2]] = frames
    return rows


def _iterate_blocks(
    schedule: Schedule, length: int, first_clip: int, rng: np.random.Generator
) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
    """Yield each step's first frame indices, loss weights and learning rate.

    Zero weights pad a small batch, and zero learning rates pad the last block.
    """
    batches = schedule.iterate_batches(rng)
    learning_rates = np.pad(
        schedule.learning_rates, (0, -len(schedule.learning_rates) % BLOCK_STEP_COUNT)
    ).astype(np.float32)
    for block_learning_rates in learning_rates.reshape(-1, BLOCK_STEP_COUNT):
        indices = np.zeros((BLOCK_STEP_COUNT, schedule.batch_size), np.int32)
        loss_weights = np.zeros(indices.shape, np.float32)
        for step, batch in zip(range(BLOCK_STEP_COUNT), batches, strict=False):
            indices[step, : len(batch)] = batch
            loss_weights[step, : len(batch)] = 1 / len(batch)
        clips, offsets = np.divmod(indices, length - CONTEXT_FRAMES + 1)
        yield (first_clip + clips) * length + offsets, loss_weights, block_learning_rates


@cache
def _compile_steps(is_vectorized: bool) -> Callable[..., Any]:
    def run_seeds(states: Any, blocks: Any, rows: Any, motifs: Any) -> Any:
        def run_seed(inputs: Any) -> Any:
            return _run_steps(inputs[0], inputs[1], rows, inputs[2])

        run = jax.vmap(run_seed) if is_vectorized else partial(jax.lax.map, run_seed)
        return run((states, blocks, motifs))

    # XLA's own products are faster than those of its YNNPACK library at these sizes.
    return jax.jit(run_seeds, compiler_options={"xla_cpu_experimental_ynn_fusion_type": ""})


def _run_steps(state: Any, block: Any, rows: Any, motifs: Any) -> Any:
    def slice_vector(first_row: Any) -> Any:
        width = rows.shape[1]
        return jax.lax.dynamic_slice(rows.ravel(), [first_row * width], [CONTEXT_FRAMES * width])

    def run_step(state: Any, inputs: Any) -> tuple[Any, None]:
        (parameters, moments), (first_rows, loss_weights, learning_rate) = state, inputs
        batch = jax.vmap(slice_vector)(first_rows)
        loss = _compute_loss if motifs is None else partial(_compute_low_rank_loss, motifs=motifs)
        gradient = jax.grad(loss)(parameters, batch, loss_weights[:, None])
        direction, moments = _ADAM.update(gradient, moments)
        return (parameters - learning_rate * direction, moments), None

    return jax.lax.scan(run_step, state, block)[0]


def _compute_loss(parameters: Any, batch: Any, loss_weights: Any) -> Any:
    network = _unflatten_network(parameters, batch.shape[1] // CONTEXT_FRAMES)
    return (loss_weights * network.compute_squared_errors(batch)).sum() / batch.shape[1]


def _compute_low_rank_loss(parameters: Any, batch: Any, loss_weights: Any, motifs: Any) -> Any:
    """Return a surrogate with the gradient of `_compute_loss` for x = sP, from products 5K wide.

    s is a row of `batch`, and P repeats the motifs for five frames. The first layer's xW is
    s(PW). With h the last hidden layer and a one, and V the last weights and biases,
    ‖hV − x‖² = h(VVᵀ)hᵀ − 2h(VPᵀ)sᵀ + a constant. So the gradients for h and for V each take
    one product with [h s]. Automatic differentiation would take five smaller, slower ones.
    """
    bands = len(motifs)
    network = _unflatten_network(parameters, bands)
    first, *others = network.weights
    repeated = jnp.broadcast_to(motifs.T, (CONTEXT_FRAMES, *motifs.T.shape))
    narrow: Any = repeated @ first.reshape(CONTEXT_FRAMES, bands, -1)
    hidden = Network((narrow.reshape(batch.shape[1], -1), *others), network.biases).compute_hidden(
        batch
    )

    last = jnp.vstack([network.weights[-1], network.biases[-1]])
    folded = (last.reshape(-1, bands) @ motifs).reshape(len(last), -1)
    form = jnp.hstack([stop_gradient(last) @ last.T, -folded])
    joined = jnp.hstack([hidden, jnp.ones_like(loss_weights), batch])
    for_hidden = hidden * stop_gradient(loss_weights * (joined @ form[:-1].T))
    for_last = form * stop_gradient((loss_weights * joined[:, : len(last)]).T @ joined)
    return 2 * (for_hidden.sum() + for_last.sum()) / last.shape[1]


def _flatten_network(network: Network) -> FloatArray:
    """Concatenate all parameters, so that Adam is one loop and not twelve."""
    return np.concatenate([part.ravel() for part in (*network.weights, *network.biases)])


def _unflatten_network(parameters: Any, bands: int) -> Network:
    shapes = get_layer_shapes(bands)
    sizes = [inputs * outputs for inputs, outputs in shapes] + [outputs for _, outputs in shapes]
    # Slices would serve both libraries, but JAX adds up their gradients at full length.
    split: Any = np.split if isinstance(parameters, np.ndarray) else jnp.split
    parts = split(parameters, np.cumsum(sizes[:-1]))
    weights = tuple(part.reshape(shape) for part, shape in zip(parts, shapes, strict=False))
    return Network(weights, tuple(parts[len(shapes) :]))

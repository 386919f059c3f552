"""Rank selection by the error on held-out entries, and the elbow of the error curve."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from oddhum.decomposition.result import Decomposition
from oddhum.decomposition.solver import MAX_RANK, SolverConfig, fit_decomposition, validate_rank
from oddhum.decomposition.unfolding import Unfolding, unfold_array
from oddhum.support.errors import InputError
from oddhum.support.types import BoolArray, FloatArray

CANDIDATE_RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30)

_HELD_OUT_FRACTION = 0.1
# The search stops after this many successive candidates without an improvement.
_MAX_STALLED_COUNT = 3
# Held-out losses within this ratio of the lowest are near the minimum.
_MAX_LOSS_RATIO = 1.005
# Errors below this fraction of the data's RMS value are treated as equal.
_ERROR_FLOOR = 1e-3
_SEARCH_TOLERANCE = 1e-2
_SEARCH_ITERATION_COUNT = 40
# The search samples the longest mode down to about this many entries, within these slice counts.
_SAMPLE_ENTRY_COUNT = 2**21
_SAMPLE_SLICE_LIMITS = 100, 10_000


@dataclass(frozen=True)
class Elbow:
    """The relative error at each of `ranks`, and the `rank` beyond which it falls only slowly."""

    ranks: tuple[int, ...]
    errors: tuple[float, ...]
    rank: int


def elbow(
    data: ArrayLike,
    *,
    ranks: Iterable[int] | None = None,
    mask: ArrayLike | None = None,
    seed: int = 0,
) -> Elbow:
    """Decompose `data` at each rank, by NMF for a matrix and by nnCP for a tensor.

    The elbow is the point farthest below the chord of the error curve. `ranks` defaults to
    thirteen from 1 to 30, less those above the rank that fits any data of this shape. `mask` and
    `seed` are as for `nncp`.

    Raises:
        InputError: `ranks` is empty, or an argument is invalid.
    """
    unfolding = unfold_array(data, mask)
    if ranks is None:
        ranks = (rank for rank in CANDIDATE_RANKS if rank <= _get_full_rank(unfolding.shape))
    candidates = sorted({validate_rank(rank) for rank in ranks})
    if not candidates:
        raise InputError("ranks must hold at least one rank")
    errors = [fit_decomposition(unfolding, rank, SolverConfig(seed)).error for rank in candidates]
    chord = np.interp(candidates, [candidates[0], candidates[-1]], [errors[0], errors[-1]])
    # Rounding keeps the noise of a flat curve from being selected.
    distances = np.round(chord - errors, 4)
    return Elbow(tuple(candidates), tuple(errors), candidates[int(np.argmax(distances))])


def resolve_rank(data: Unfolding, rank: int | Literal["auto"], seed: int) -> int:
    """Return the validated `rank`, or for "auto" the result of `select_rank`."""
    return select_rank(data, seed) if rank == "auto" else validate_rank(rank)


def select_rank(
    data: Unfolding, seed: int, max_rank: int = MAX_RANK, *, keeps_row_variance: bool = False
) -> int:
    """Return the lowest rank that predicts held-out entries about as well as the best rank does.

    The two differ by less than twice the standard error of their paired losses. The search covers
    `CANDIDATE_RANKS` up to `max_rank`, and then the ranks just below the selected candidate.

    Variance that is specific to one row of a matrix predicts no held-out entry, so it counts as
    noise. With `keeps_row_variance` the rank is raised to fit it, if that lowers the generalized
    cross-validation (GCV) score of the training error and the held-out loss stays near its minimum.
    """
    rng = np.random.default_rng(seed)
    sample, is_observed = _sample_slices(data, rng)
    is_held_out = is_observed & (rng.random(sample.shape, np.float32) < _HELD_OUT_FRACTION)
    is_training = is_observed & ~is_held_out
    if is_held_out.sum() < 2 or not sample[is_training].any():
        return 1
    training, targets = unfold_array(sample, is_training), sample[is_held_out]
    rms = training.norm / float(is_training.sum()) ** 0.5
    config = SolverConfig(seed, max_iterations=_SEARCH_ITERATION_COUNT, tolerance=_SEARCH_TOLERANCE)

    @cache
    def fit_rank(rank: int) -> Decomposition:
        return fit_decomposition(training, rank, config)

    @cache
    def compute_losses(rank: int) -> FloatArray:
        predictions = fit_rank(rank).reconstruct()[is_held_out]
        # A narrow component is barely determined where its entries are held out. The square root
        # keeps those few large errors from deciding the rank.
        errors = np.maximum(np.abs(predictions - targets) / rms, _ERROR_FLOOR)
        return np.asarray(np.sqrt(errors), np.float64)

    max_rank = min(max_rank, _get_full_rank(sample.shape))
    ranks: list[int] = []
    for rank in dict.fromkeys(min(rank, max_rank) for rank in CANDIDATE_RANKS):
        ranks.append(rank)
        best_rank = min(ranks, key=lambda rank: float(compute_losses(rank).mean()))
        if best_rank in ranks[:-_MAX_STALLED_COUNT]:
            break

    def is_near_best(rank: int) -> bool:
        excess = compute_losses(rank) - compute_losses(best_rank)
        return bool(excess.mean() <= 2 * excess.std() / len(excess) ** 0.5)

    selected_rank = next(filter(is_near_best, ranks))
    while selected_rank > 1 and is_near_best(selected_rank - 1):
        selected_rank -= 1
    if not keeps_row_variance:
        return selected_rank

    def compute_gcv(rank: int) -> float:
        parameter_fraction = rank * sum(sample.shape) / int(is_training.sum())
        return max(fit_rank(rank).error, _ERROR_FLOOR) / max(1 - parameter_fraction, 1e-9)

    max_loss = _MAX_LOSS_RATIO * compute_losses(best_rank).mean()
    higher_ranks = (r for r in ranks if r > selected_rank and compute_losses(r).mean() <= max_loss)
    return min([selected_rank, *higher_ranks], key=compute_gcv)


def _sample_slices(data: Unfolding, rng: np.random.Generator) -> tuple[FloatArray, BoolArray]:
    """Return a sample of the longest mode on the host, and the mask of its observed entries."""
    mode = int(np.argmax(data.shape))
    size, axis = data.shape[mode], data.modes.index(mode)
    count = np.clip(_SAMPLE_ENTRY_COUNT * size // prod(data.shape), *_SAMPLE_SLICE_LIMITS)
    indices = np.sort(rng.permutation(size)[:count])

    def take_slices(array: FloatArray) -> FloatArray:
        return np.asarray(array.take(indices, axis)).transpose(np.argsort(data.modes))

    sample = take_slices(data.array)
    return sample, np.ones(sample.shape, bool) if data.mask is None else take_slices(data.mask) > 0


def _get_full_rank(shape: tuple[int, ...]) -> int:
    """Return a rank at which any array of `shape` has an exact decomposition."""
    return prod(shape) // max(shape)

"""Restarts, convergence criteria and column sampling around the HALS iteration."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import sqrt
from numbers import Integral

import numpy as np

from oddhum.decomposition.hals import Factors, initialize_state, run_iteration
from oddhum.decomposition.missing import Imputer
from oddhum.decomposition.result import Decomposition, StopReason, normalize_columns
from oddhum.decomposition.unfolding import Unfolding, unfold_array
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

MAX_RANK = 500
MAX_ITERATIONS = 200
TOLERANCE = 1e-3

_SAMPLES_PER_RANK = 200
_MIN_SAMPLE_COUNT = 2000


@dataclass(frozen=True)
class SolverConfig:
    """The solver options of `nncp`. An invalid value raises `InputError`."""

    seed: int
    restarts: int = 1
    max_iterations: int = MAX_ITERATIONS
    tolerance: float = TOLERANCE

    def __post_init__(self) -> None:
        for name, minimum in (("seed", 0), ("restarts", 1), ("max_iterations", 1)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < minimum:
                raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}")
        if not self.tolerance >= 0:
            raise InputError(f"tolerance must be 0 or more, not {self.tolerance!r}")


def validate_rank(rank: object) -> int:
    """Return `rank` as an int, or raise `InputError` unless it is in 1 to `MAX_RANK`."""
    if not isinstance(rank, Integral) or not 1 <= int(rank) <= MAX_RANK:
        raise InputError(f"the rank must be an integer from 1 to {MAX_RANK}, not {rank!r}")
    return int(rank)


def fit_decomposition(data: Unfolding, rank: int, config: SolverConfig) -> Decomposition:
    """Return the fit with the lowest error among `config.restarts` random starts."""
    if not data.norm:
        zeros = [np.zeros((rank, size), data.array.dtype) for size in data.shape]
        return _create_decomposition(zeros, 0, [0.0], "solved")
    is_sampled = len(data.shape) == 2 and data.mask is None and isinstance(data.array, np.ndarray)
    solve = _fit_matrix if is_sampled else _fit_full
    generators = np.random.default_rng(config.seed).spawn(config.restarts)
    return min((solve(data, rank, config, rng) for rng in generators), key=lambda fit: fit.error)


def _fit_full(
    data: Unfolding, rank: int, config: SolverConfig, rng: np.random.Generator
) -> Decomposition:
    epsilon = float(np.finfo(data.array.dtype).eps)
    stop_reason: StopReason = "max_iterations"
    errors: list[float] = []
    recent_errors = deque([np.inf], maxlen=3)
    with data.backend.configure_precision_and_threads(data.array.size):
        for factors, error in islice(_iterate_fits(data, rank, rng), config.max_iterations):
            # Extrapolation can increase the error.
            if not errors or error < errors[-1]:
                best_factors = factors
            errors.append(min([error, *errors[-1:]]))
            recent_errors.append(error)
            # Where the error is near 1, progress is relative to the explained part.
            scale = max(min(error, 1 - error), epsilon**0.5)
            if max(recent_errors) - min(recent_errors) < 2 * config.tolerance * scale:
                stop_reason = "tolerance"
                break
    return _create_decomposition(best_factors, data.norm, errors, stop_reason)


def _iterate_fits(
    data: Unfolding, rank: int, rng: np.random.Generator
) -> Iterator[tuple[Factors, float]]:
    """Yield the factors and their relative error after each iteration, indefinitely."""
    imputer = None if data.mask is None else Imputer(data)
    state = initialize_state(imputer.data if imputer else data, rank, rng)
    while True:
        state = run_iteration(imputer.data if imputer else data, state, rng)
        if imputer:
            yield state.factors, imputer.impute_entries(state.factors)
        elif (squared_error := 1 - float(state.explained)) > 1e4 * np.finfo(data.array.dtype).eps:
            yield state.factors, sqrt(squared_error)
        else:  # The subtraction has cancelled most digits.
            yield state.factors, data.compute_relative_error(state.factors)


def _fit_matrix(
    data: Unfolding, rank: int, config: SolverConfig, rng: np.random.Generator
) -> Decomposition:
    """Learn the short factor from a sample of a wide matrix, then solve for the long one.

    The sample grows until it predicts the error on the whole matrix.
    """
    wide = data.array if data.modes[:1] == data.short else data.array.T
    sample_count = max(_SAMPLES_PER_RANK * rank, _MIN_SAMPLE_COUNT, 4 * len(wide))
    while 4 * sample_count <= wide.shape[1]:
        sample_fit = _fit_full(
            unfold_array(_sample_columns(data, wide, sample_count, rng)), rank, config, rng
        )
        full_fit = sample_fit.project(wide)
        if full_fit.error < 1.1 * sample_fit.error + 1e-3:
            order = np.argsort(-full_fit.weights, kind="stable")
            factors = full_fit.factors if data.short == (0,) else full_fit.factors[::-1]
            return replace(
                sample_fit,
                weights=full_fit.weights[order],
                factors=tuple(factor[:, order] for factor in factors),
                errors=(*sample_fit.errors[:-1], full_fit.error),
            )
        sample_count *= 4
    return _fit_full(data, rank, config, rng)


def _sample_columns(
    data: Unfolding, wide: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Sample columns by energy, with importance weights that keep the error unbiased."""
    sums = data.contract_short(np.ones((1, len(wide)), wide.dtype))[0]
    energies = np.square(sums, dtype=np.float64)
    energies += energies.mean()
    # Evenly spaced draws cover a recording better than independent ones.
    bounds = np.cumsum(energies)
    indices = np.searchsorted(bounds, (np.arange(count) + rng.random(count)) / count * bounds[-1])
    weights = np.sqrt(energies.min() / energies[indices]).astype(wide.dtype)
    return np.asarray(wide[:, indices] * weights)


def _create_decomposition(
    factors: Sequence[FloatArray], norm: float, errors: list[float], stop_reason: StopReason
) -> Decomposition:
    units, norms = zip(
        *(normalize_columns(np.asarray(factor).T) for factor in factors), strict=True
    )
    weights = (norm * np.prod(norms, axis=0)).astype(factors[0].dtype)
    order = np.argsort(-weights, kind="stable")
    ordered = tuple(unit[:, order] for unit in units)
    return Decomposition(weights[order], ordered, tuple(errors), stop_reason)

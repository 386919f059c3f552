"""Hierarchical alternating least squares (HALS), for matrices and tensors alike.

Factors have shape (K, size) here, and model the data divided by its norm. An iteration is a pure
function of arrays, so NumPy runs it and JAX compiles it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from oddhum.decomposition.algebra import compute_khatri_rao, contract_other_modes
from oddhum.decomposition.backend import get_backend, get_namespace
from oddhum.decomposition.unfolding import Contractions, Sketch, Unfolding
from oddhum.support.types import FloatArray, IntArray

CYCLE_COUNT = 5
SWEEP_COUNT = 6
# The factor of successive over-relaxation.
_RELAXATION = 1.4
_INITIAL_STEP = 0.4
_MAX_STEP = 0.9
# A sketch and its products are as large as 3K rows of the unfolding. They save time up to this
# fraction of the data, but beyond a few megabytes they are limited to the second fraction.
_MAX_SMALL_SKETCH_FRACTION, _MAX_SKETCH_FRACTION = 0.6, 0.25
_SMALL_SKETCH_SIZE = 2**21

type Factors = tuple[FloatArray, ...]


class HalsState(NamedTuple):
    """The iterate. Its last component is a spare, which fits the residual of the others.

    Attributes:
        solved: The factors as last solved.
        extrapolated: Their starting points for the next update. `step` grows up to `max_step`
            while the error decreases (Ang, Cohen, Gillis and Hien, 2020).
        grams: The Gram matrices of `extrapolated`.
        factors: The current model, without the spare.
        explained: 1 − the squared relative error of `factors`.
        products: The data contracted with the factors of its long side.
        spare_energy: The squared norm of the spare after the previous iteration.
    """

    solved: Factors
    extrapolated: Factors
    grams: Factors
    factors: Factors
    explained: Any
    products: FloatArray
    step: Any
    max_step: Any
    spare_energy: Any


def initialize_state(data: Unfolding, rank: int, rng: np.random.Generator) -> HalsState:
    """Start from one constant component for the mean, and small random components."""
    draws = [rng.random((rank + 1, size)) for size in data.shape]
    for draw in draws:
        draw[0] = 1
        draw /= np.linalg.norm(draw, axis=1, keepdims=True)
    draws[min(data.short)][1:] *= 0.1 / (rank + 1)
    dtype = data.array.dtype
    factors = tuple(get_namespace(data.array).asarray(draw.astype(dtype)) for draw in draws)
    products = np.zeros((rank + 1, data.get_size(data.short)), dtype)
    if _is_sketched(data, rank):
        products = data.contract_long(_compute_group_product(factors, data.long))
    return HalsState(
        solved=factors,
        extrapolated=factors,
        grams=_compute_grams(factors),
        factors=tuple(factor[:-1] for factor in factors),
        explained=np.float64(0),
        products=products,
        step=dtype.type(_INITIAL_STEP),
        max_step=dtype.type(_MAX_STEP),
        spare_energy=np.float64(0),
    )


def run_iteration(data: Unfolding, state: HalsState, rng: np.random.Generator) -> HalsState:
    """Update every factor `CYCLE_COUNT` times. Every backend gets the same random draws."""
    # Non-negative components are strongly correlated. On such a Gram matrix a shuffled order
    # converges much faster than a fixed one.
    shape = CYCLE_COUNT, len(data.shape), SWEEP_COUNT, len(state.products)
    orders = rng.random(shape).argsort().reshape(*shape[:2], -1)
    spare = tuple((rng.random(size) / size**0.5).astype(data.array.dtype) for size in data.shape)
    compute = get_backend(data.array).compile_function(_compute_iteration)
    return compute(replace(data, array=None, norm=0), data.array, data.norm, state, orders, spare)


def sweep_components(
    factor: FloatArray, gram: FloatArray, products: FloatArray, order: IntArray
) -> FloatArray:
    """Move each component in `order` towards its non-negative optimum, with the others fixed.

    `gram`, (K, K), and `products`, (K, size), are the normal equations of `factor`.
    """
    xp, rank = get_namespace(factor), len(factor)
    # A component that is zero in another mode keeps its value here, so it can recover.
    diagonal = xp.maximum(gram.diagonal(), 1e-20)[:, None] / _RELAXATION
    identity = xp.eye(rank, dtype=factor.dtype)
    # With the factor stacked on the products, a component's update is one product and one clip.
    matrix = xp.concatenate([identity - gram / diagonal, identity / diagonal], axis=1)
    return get_backend(factor).update_rows(xp.concatenate([factor, products]), matrix, order)[:rank]


def _compute_iteration(
    layout: Unfolding,
    array: FloatArray,
    norm: float,
    state: HalsState,
    orders: IntArray,
    new_spare: Factors,
) -> HalsState:
    """Run the cycles on a sketch that preserves the current gradients, so `array` is read twice."""
    data, xp = replace(layout, array=array, norm=norm), get_namespace(array)
    view: Contractions = data
    if _is_sketched(data, len(state.factors[0])):
        short_product = _compute_group_product(state.extrapolated, data.short)
        view = Sketch.from_directions(data, xp.concatenate([short_product, state.products]))
    # Errors on different sketches are not comparable.
    state = state._replace(explained=np.float64(-np.inf))
    run_cycle = partial(_run_cycle, data, view)
    state = get_backend(array).fold_rows(partial(run_cycle, view), state, orders[:-1])
    return _swap_spare(run_cycle(data, state, orders[-1]), new_spare)


def _run_cycle(
    data: Unfolding,
    long_source: Contractions,
    short_source: Contractions,
    state: HalsState,
    orders: IntArray,
) -> HalsState:
    """Update the long side from `long_source`, then the short side, then the step size."""
    previous_explained = state.explained
    products = long_source.contract_short(_compute_group_product(state.extrapolated, data.short))
    state = _update_group(state, data.long, products, orders)
    del products  # as large as the next Khatri-Rao product
    products = short_source.contract_long(_compute_group_product(state.extrapolated, data.long))
    state = _update_group(state, data.short, products, orders)._replace(products=products)
    xp = get_namespace(products)
    accelerated = state._replace(
        step=xp.minimum(1.1 * state.step, state.max_step),
        max_step=xp.minimum(1.01 * state.max_step, _MAX_STEP),
    )
    restarted = state._replace(
        extrapolated=state.solved,
        grams=_compute_grams(state.solved),
        step=state.step / 1.5,
        max_step=state.step,
    )
    is_improved = state.explained >= previous_explained
    return get_backend(products).select_branch(is_improved, accelerated, restarted)


def _update_group(
    state: HalsState, group: Sequence[int], partial_products: FloatArray, orders: IntArray
) -> HalsState:
    """Update the factors of `group`, given the data contracted with all other factors."""
    xp = get_namespace(partial_products)
    solved, extrapolated, grams = map(list, (state.solved, state.extrapolated, state.grams))
    # The other components ignore the spare.
    coupling = np.ones(grams[0].shape, grams[0].dtype)
    coupling[:-1, -1] = 0
    for mode in sorted(group):
        members = [extrapolated[member] for member in group]
        products = contract_other_modes(partial_products, members, group.index(mode))
        gram = reduce(mul, grams[:mode] + grams[mode + 1 :]) * coupling
        factor = sweep_components(extrapolated[mode], gram, products, orders[mode])
        extrapolated[mode] = xp.maximum(factor + state.step * (factor - solved[mode]), 0)
        solved[mode], grams[mode] = factor, extrapolated[mode] @ extrapolated[mode].T
    model = (*extrapolated[:mode], factor, *extrapolated[mode + 1 :])
    return state._replace(
        solved=tuple(solved),
        extrapolated=tuple(extrapolated),
        grams=tuple(grams),
        factors=tuple(factor[:-1] for factor in model),
        explained=((2 * products - gram @ factor) * factor)[:-1].sum(dtype=np.float64),
    )


def _swap_spare(state: HalsState, new_spare: Factors) -> HalsState:
    """Replace the least useful component if the spare explains twice as much.

    This escapes local minima. A spare that is used, or has stopped growing, becomes `new_spare`.
    """
    xp = get_namespace(state.products)
    grams = xp.stack(_compute_grams(state.solved)).astype(np.float64)
    energies = grams.diagonal(axis1=1, axis2=2).prod(axis=0)
    losses = energies[:-1] * _compute_unique_fractions(grams[:, :-1, :-1])
    is_swapped = energies[-1] > 2 * losses.min()
    is_reset = is_swapped | (energies[-1] <= state.spare_energy)
    components = xp.arange(len(energies))[:, None]
    swapped_row = is_swapped & (components == losses.argmin())
    reset_row = is_reset & (components == len(losses))

    def replace_rows(factors: Factors) -> Factors:
        return tuple(
            xp.where(reset_row, spare, xp.where(swapped_row, solved[-1], factor))
            for factor, solved, spare in zip(factors, state.solved, new_spare, strict=True)
        )

    extrapolated = replace_rows(state.extrapolated)
    return state._replace(
        solved=replace_rows(state.solved),
        extrapolated=extrapolated,
        grams=_compute_grams(extrapolated),
        spare_energy=xp.where(is_reset, 0, energies[-1]),
    )


def _compute_unique_fractions(grams: FloatArray) -> Any:
    """Return the fraction of each component that no single-mode update of the others can absorb."""
    xp = get_namespace(grams)
    norms = xp.sqrt(grams.diagonal(axis1=1, axis2=2)) + 1e-30
    cosines = grams / norms[:, :, None] / norms[:, None, :]
    others = [xp.delete(cosines, mode, axis=0).prod(axis=0) for mode in range(len(grams))]
    inverses = xp.linalg.inv(xp.stack(others) + 1e-5 * xp.eye(norms.shape[1]))
    return 1 / inverses.diagonal(axis1=1, axis2=2).max(axis=0)


def _is_sketched(data: Unfolding, rank: int) -> bool:
    is_small = 3 * rank * data.get_size(data.long) <= _SMALL_SKETCH_SIZE
    max_fraction = _MAX_SMALL_SKETCH_FRACTION if is_small else _MAX_SKETCH_FRACTION
    return 3 * rank <= max_fraction * data.get_size(data.short)


def _compute_group_product(factors: Factors, group: Sequence[int]) -> FloatArray:
    return compute_khatri_rao([factors[mode] for mode in group])


def _compute_grams(factors: Factors) -> Factors:
    return tuple(factor @ factor.T for factor in factors)

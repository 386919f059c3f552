"""Missing entries, by expectation-maximization: the model imputes them after each iteration."""

from dataclasses import replace
from typing import Any

import numpy as np

from oddhum.decomposition.backend import get_namespace
from oddhum.decomposition.hals import Factors
from oddhum.decomposition.unfolding import Unfolding


class Imputer:
    """Holds a working copy of the data, whose missing entries start at a rank-one estimate.

    Plain imputation slows down as more entries are missing, so the imputed values get Nesterov
    momentum, which restarts when the error increases (O'Donoghue and Candès, 2015).

    Attributes:
        data: The completed data, without a mask. Its `norm` is that of the observed entries.
    """

    def __init__(self, data: Unfolding) -> None:
        xp = get_namespace(data.array)
        completed = xp.where(data.mask, data.array, _estimate_rank_one(data.array, data.mask))
        self.data = replace(data, array=completed, mask=None)
        self._observed = data
        self._previous: Factors = ()
        self._previous_error = np.inf
        self._step_count = 0

    def impute_entries(self, factors: Factors) -> float:
        """Impute from `factors`, and return their relative error on the observed entries."""
        observed, xp = self._observed, get_namespace(self.data.array)
        error = observed.compute_relative_error(factors)
        self._step_count = self._step_count + 1 if error < self._previous_error else 1
        momentum = (self._step_count - 1) / (self._step_count + 2)
        # The extrapolated model is itself a CP model, of twice the rank.
        pairs = list(zip(factors, self._previous or factors, strict=True))
        pairs[0] = (1 + momentum) * pairs[0][0], -momentum * pairs[0][1]
        array: Any = self.data.array
        for rows, model in observed.iterate_model_chunks([xp.concatenate(pair) for pair in pairs]):
            model *= observed.norm
            model *= ~observed.mask[rows]
            model += observed.array[rows]
            array = observed.backend.set_rows(array, rows, model)
        self.data = replace(self.data, array=array)
        self._previous, self._previous_error = factors, error
        return error


def _estimate_rank_one(array: Any, mask: Any) -> Any:
    """Return the mean of the observed entries, scaled by each slice's ratio to that mean."""
    mean = float(array.sum(dtype=np.float64)) / int(mask.sum())
    estimate: Any = mean
    for axis in range(array.ndim):
        others = tuple(other for other in range(array.ndim) if other != axis)
        totals, counts = (values.sum(others, keepdims=True) for values in (array, mask))
        # One pseudo-observation of the mean gives a slice without observations the ratio 1.
        estimate = estimate * ((totals / mean + 1) / (counts + 1)).astype(array.dtype)
    return estimate

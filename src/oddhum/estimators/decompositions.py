"""nnCP and NMF as scikit-learn transformers. Samples lie along the first axis."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from oddhum.decomposition.algebra import compute_khatri_rao
from oddhum.decomposition.nmf import nmf
from oddhum.decomposition.nncp import nncp
from oddhum.decomposition.solver import MAX_ITERATIONS, TOLERANCE
from oddhum.support.types import FloatArray

_FLOAT_DTYPES = (np.float64, np.float32)


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    _accepts_tensors: ClassVar[bool]

    def __init__(
        self,
        rank: int | Literal["auto"] = "auto",
        *,
        restarts: int = 1,
        max_iterations: int = MAX_ITERATIONS,
        tolerance: float = TOLERANCE,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.rank = rank
        self.restarts = restarts
        self.max_iterations = max_iterations
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the components of non-negative samples. `y` is ignored."""
        data = self._validate_samples(X, reset=True)
        check_non_negative(np.asarray(data), type(self).__name__)
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        self.decomposition_ = (nmf if data.ndim == 2 else nncp)(
            data,
            self.rank,
            seed=seed,
            restarts=self.restarts,
            max_iterations=self.max_iterations,
            tolerance=self.tolerance,
        )
        self.rank_ = self._n_features_out = self.decomposition_.rank
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return the non-negative loadings, shape (sample_count, rank)."""
        check_is_fitted(self)
        return self.decomposition_.project(self._validate_samples(X, reset=False)).loadings

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Reconstruct the samples from their loadings, shape (sample_count, rank)."""
        return np.tensordot(check_array(X, dtype=_FLOAT_DTYPES), self.components_, axes=1)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the negative relative error of the projection of `X`; higher is better."""
        check_is_fitted(self)
        return -self.decomposition_.project(self._validate_samples(X, reset=False)).error

    @property
    def components_(self) -> FloatArray:
        """The unit-norm components, shape (rank, *sample_shape)."""
        check_is_fitted(self)
        leading = self.decomposition_.factors[:-1]
        return compute_khatri_rao([factor.T for factor in leading]).reshape(-1, *map(len, leading))

    def _validate_samples(self, X: ArrayLike, *, reset: bool) -> FloatArray:
        """Validate `X`, and move its sample axis to the end."""
        # scikit-learn would drop the mask, and keep the hidden values.
        mask = np.ma.getmask(X)
        filled = X if mask is np.ma.nomask else np.ma.filled(X, 0)
        samples = np.asarray(
            validate_data(
                self, filled, reset=reset, dtype=_FLOAT_DTYPES, allow_nd=self._accepts_tensors
            )
        )
        return np.moveaxis(np.ma.array(samples, mask=mask) if mask.any() else samples, 0, -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.three_d_array = self._accepts_tensors
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class NNCP(_Transformer):
    """Non-negative CP of an array such as (clips, bands, frames). Of a matrix, it is the NMF.

    The settings are those of `oddhum.nncp`, with `random_state` for its seed. Fitting sets `rank_`,
    `components_` and `decomposition_`, in which the samples are the last mode. The hidden entries
    of a masked array are treated as missing.
    """

    _accepts_tensors = True


class NMF(_Transformer):
    """Non-negative factorization of a (samples, features) matrix. Settings are as for `NNCP`."""

    _accepts_tensors = False

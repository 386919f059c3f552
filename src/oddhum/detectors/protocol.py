"""The interfaces between a detection method and the rest of a model."""

from collections.abc import Mapping, Sequence
from typing import Protocol, Self

from oddhum.features.types import WindowFeatures
from oddhum.support.progress import ProgressCallback
from oddhum.support.types import FloatArray


class Detector(Protocol):
    """A fitted detector."""

    @property
    def rank(self) -> int | None:
        """The component count of its denoiser, or None if it has none."""

    def score_windows(self, features: Sequence[WindowFeatures]) -> FloatArray:
        """Return one score per window, on a logarithmic scale. Higher is more anomalous."""

    def compute_diagnostic_maps(self, features: WindowFeatures) -> Mapping[str, FloatArray]:
        """Return the (band_count, frame_count) maps in dB that explain a score, if any.

        The keys are among "kept" and "removed" (by a denoiser) and "errors".
        """


class DetectorTrainer(Protocol):
    """A detection method with its settings."""

    @property
    def requires_log_mel(self) -> bool:
        """Whether it needs spectrograms. A model stores none, so it then cannot be updated."""

    @property
    def calibration_fold_count(self) -> int:
        """The number of cross-validation folds that calibrate a small training set."""

    @property
    def drift_fold_count(self) -> int:
        """The maximum number of leave-runs-out folds."""

    @property
    def prior_tail_scale(self) -> float | None:
        """The mean excess of high healthy scores, if standardization makes it known."""

    def fit(self, features: Sequence[WindowFeatures], progress: ProgressCallback) -> Detector:
        """Fit on all windows."""

    def fit_with_held_out_scores(
        self, features: Sequence[WindowFeatures], progress: ProgressCallback
    ) -> tuple[Detector, FloatArray]:
        """Fit once, and return out-of-sample scores of some or all of the windows."""

    def add_suspects(self, detector: Detector, suspects: Sequence[WindowFeatures]) -> Detector:
        """Return `detector`, knowing `suspects` as far as it can without changing its scales."""

    def create_fold_trainer(self, detector: Detector, window_count: int) -> Self:
        """Return a trainer that refits `detector`'s settings on `window_count` windows."""

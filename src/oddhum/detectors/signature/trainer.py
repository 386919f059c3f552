"""The `DetectorTrainer` of the signature method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from oddhum.detectors.protocol import Detector
from oddhum.detectors.signature.detector import SignatureDetector, fit_signature
from oddhum.features.types import WindowFeatures
from oddhum.features.views import stack_views
from oddhum.support.progress import ProgressCallback
from oddhum.support.types import FloatArray


@dataclass(frozen=True)
class SignatureTrainer:
    channel_count: int = 1

    requires_log_mel = False
    prior_tail_scale = 1.3
    calibration_fold_count = 10
    drift_fold_count = 10

    def fit(self, features: Sequence[WindowFeatures], progress: ProgressCallback) -> Detector:
        return self.fit_with_held_out_scores(features, progress)[0]

    def fit_with_held_out_scores(
        self, features: Sequence[WindowFeatures], progress: ProgressCallback
    ) -> tuple[Detector, FloatArray]:
        """Fit on all windows. Their leave-one-out scores have a closed form."""
        return fit_signature(stack_views([window.views for window in features]), self.channel_count)

    def add_suspects(self, detector: Detector, suspects: Sequence[WindowFeatures]) -> Detector:
        assert isinstance(detector, SignatureDetector)
        return detector.add_neighbors(stack_views([window.views for window in suspects]))

    def create_fold_trainer(self, detector: Detector, window_count: int) -> Self:
        return self

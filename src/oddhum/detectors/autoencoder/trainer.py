"""The `DetectorTrainer` of the paper's three methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddhum.detectors.autoencoder.detector import SpectrogramDetector, fit_spectrograms
from oddhum.detectors.protocol import Detector
from oddhum.detectors.registry import Method, Rank
from oddhum.features.types import WindowFeatures
from oddhum.support.progress import ProgressCallback
from oddhum.support.types import FloatArray


@dataclass(frozen=True)
class AutoencoderTrainer:
    """Fits a `SpectrogramDetector` to the log-Mel spectrograms of windows."""

    method: Method
    rank: Rank
    seed: int

    requires_log_mel = True
    prior_tail_scale = None
    calibration_fold_count = 5
    drift_fold_count = 3

    def fit(
        self, features: Sequence[WindowFeatures], progress: ProgressCallback
    ) -> SpectrogramDetector:
        clips = np.stack([np.asarray(window.spectrogram).T for window in features]).T
        return fit_spectrograms(
            clips, method=self.method, rank=self.rank, seed=self.seed, progress=progress
        )

    def fit_with_held_out_scores(
        self, features: Sequence[WindowFeatures], progress: ProgressCallback
    ) -> tuple[Detector, FloatArray]:
        """Hold out every fifth window."""
        stride = self.calibration_fold_count
        training = [window for index, window in enumerate(features) if index % stride]
        detector = self.fit(training, progress)
        return detector, detector.score_windows(features[::stride])

    def add_suspects(self, detector: Detector, suspects: Sequence[WindowFeatures]) -> Detector:
        return detector

    def create_fold_trainer(self, detector: Detector, window_count: int) -> Self:
        return replace(self, rank=detector.rank and min(detector.rank, window_count))
